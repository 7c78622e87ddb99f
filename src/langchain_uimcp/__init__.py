"""Send a LangChain or LangGraph agent only the tool schemas that its next step needs."""

from langchain_uimcp.agent.bound import bind_tools
from langchain_uimcp.agent.channel import UIMCPChannel, UIMCPState
from langchain_uimcp.agent.meter import Meter
from langchain_uimcp.agent.middleware import UIMCPMiddleware
from langchain_uimcp.agent.node import UIMCPNode
from langchain_uimcp.apps.adapters import detect_framework, scan_app
from langchain_uimcp.apps.model import Element, Outcome, Param, Scan
from langchain_uimcp.apps.opcodes import Opcode
from langchain_uimcp.apps.registry import Registry
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.local_embeddings import LocalEmbeddings
from langchain_uimcp.compare.api import compare
from langchain_uimcp.compare.projects import compare_projects
from langchain_uimcp.errors import ActionError, ConfigError, RecordError, ServerError, UIMCPError, UIMCPWarning
from langchain_uimcp.execution.result_cache import ToolResultCache
from langchain_uimcp.macros.macros import Macros
from langchain_uimcp.macros.model import Macro
from langchain_uimcp.macros.planner import aplan, plan, plan_tool
from langchain_uimcp.macros.runner import MacroError
from langchain_uimcp.memory.memory import Memory
from langchain_uimcp.optimizer.distiller import ToolDistiller
from langchain_uimcp.optimizer.hierarchy import HierarchyBuilder
from langchain_uimcp.optimizer.optimizer import MCPOptimizer
from langchain_uimcp.optimizer.result import OptimizedMCP
from langchain_uimcp.optimizer.worthiness import ToolWorthinessFilter
from langchain_uimcp.ranking.policy import Policy

__all__ = [
    "ActionError",
    "Catalog",
    "ConfigError",
    "Element",
    "HierarchyBuilder",
    "LocalEmbeddings",
    "MCPOptimizer",
    "Macro",
    "MacroError",
    "Macros",
    "Memory",
    "Meter",
    "Opcode",
    "OptimizedMCP",
    "Outcome",
    "Param",
    "Policy",
    "RecordError",
    "Registry",
    "Scan",
    "ServerError",
    "ToolDistiller",
    "ToolResultCache",
    "ToolWorthinessFilter",
    "UIMCPChannel",
    "UIMCPError",
    "UIMCPMiddleware",
    "UIMCPNode",
    "UIMCPState",
    "UIMCPWarning",
    "aplan",
    "bind_tools",
    "compare",
    "compare_projects",
    "detect_framework",
    "plan",
    "plan_tool",
    "scan_app",
]
