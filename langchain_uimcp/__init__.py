"""Send a LangChain or LangGraph agent only the tool schemas that its next step needs."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from langchain_uimcp.agent.channel import UIMCPChannel, UIMCPState
    from langchain_uimcp.api import UIMCPMiddleware, UIMCPNode, bind_tools
    from langchain_uimcp.automation.apps.adapters import detect_framework, scan_app
    from langchain_uimcp.automation.apps.model import Element, Outcome, Param, Scan
    from langchain_uimcp.automation.apps.opcodes import Opcode
    from langchain_uimcp.automation.apps.registry import Registry
    from langchain_uimcp.automation.macros.macros import Macros
    from langchain_uimcp.automation.macros.model import Macro
    from langchain_uimcp.automation.macros.planner import aplan, areach_goal, plan, plan_tool, reach_goal
    from langchain_uimcp.automation.macros.runner import MacroError
    from langchain_uimcp.catalog.catalog import Catalog
    from langchain_uimcp.comparison.api import compare
    from langchain_uimcp.comparison.langsmith.projects import compare_projects
    from langchain_uimcp.errors import ActionError, ConfigError, RecordError, ServerError, UIMCPError, UIMCPWarning
    from langchain_uimcp.extensions.memory import Memory
    from langchain_uimcp.extensions.optimizer.analysis import HierarchyBuilder, ToolWorthinessFilter
    from langchain_uimcp.extensions.optimizer.distiller import ToolDistiller
    from langchain_uimcp.extensions.optimizer.optimizer import MCPOptimizer
    from langchain_uimcp.extensions.optimizer.result import OptimizedMCP
    from langchain_uimcp.extensions.result_cache import ToolResultCache
    from langchain_uimcp.monitoring.meter import Meter
    from langchain_uimcp.ranking.policy import Policy
    from langchain_uimcp.search.local_embeddings import LocalEmbeddings
else:

    def __getattr__(name: str) -> object:
        """Import a name on first use, so that an agent does not load the features that it never uses."""
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(_importlib.import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {
    "agent.channel": ("UIMCPChannel", "UIMCPState"),
    "monitoring.meter": ("Meter",),
    "api": ("UIMCPMiddleware", "UIMCPNode", "bind_tools"),
    "automation.apps.adapters": ("detect_framework", "scan_app"),
    "automation.apps.model": ("Element", "Outcome", "Param", "Scan"),
    "automation.apps.opcodes": ("Opcode",),
    "automation.apps.registry": ("Registry",),
    "catalog.catalog": ("Catalog",),
    "search.local_embeddings": ("LocalEmbeddings",),
    "comparison.api": ("compare",),
    "comparison.langsmith.projects": ("compare_projects",),
    "errors": ("ActionError", "ConfigError", "RecordError", "ServerError", "UIMCPError", "UIMCPWarning"),
    "extensions.result_cache": ("ToolResultCache",),
    "automation.macros.macros": ("Macros",),
    "automation.macros.model": ("Macro",),
    "automation.macros.planner": ("aplan", "areach_goal", "plan", "plan_tool", "reach_goal"),
    "automation.macros.runner": ("MacroError",),
    "extensions.memory": ("Memory",),
    "extensions.optimizer.distiller": ("ToolDistiller",),
    "extensions.optimizer.optimizer": ("MCPOptimizer",),
    "extensions.optimizer.result": ("OptimizedMCP",),
    "extensions.optimizer.analysis": ("HierarchyBuilder", "ToolWorthinessFilter"),
    "ranking.policy": ("Policy",),
}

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
    "areach_goal",
    "bind_tools",
    "compare",
    "compare_projects",
    "detect_framework",
    "plan",
    "plan_tool",
    "reach_goal",
    "scan_app",
]
