"""The code that builds an agent as a strategy was played."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_uimcp.comparison.replay.strategies import EMBEDDING_PEERS, Strategy, ToolRules
from langchain_uimcp.ranking.policy import as_policy

_WIDTH = 78  # a terminal must not wrap a line


@dataclass
class _Program:
    """A snippet that is being written. `str()` gives it with its imports, and ends it by building the agent."""

    lines: list[str] = field(default_factory=list)
    our_imports: set[str] = field(default_factory=set)
    tool_search_imports: list[str] = field(default_factory=list)
    agent_arguments: str = "model, tools"

    def __str__(self) -> str:
        imports = ["from langchain.agents import create_agent"]
        imports += [f"from langchain.agents.middleware.tool_search import {name}" for name in self.tool_search_imports]
        if self.our_imports:
            imports.append(f"from langchain_uimcp import {', '.join(sorted(self.our_imports))}")
        agent = f"agent = create_agent({self.agent_arguments}, middleware=[middleware])"
        return "\n".join([*imports, "", *self.lines, agent])


@dataclass(frozen=True)
class Snippets:
    """What the user gave `compare`, in the terms of their own program."""

    patterns: ToolRules
    """The rules as the user wrote them."""
    config: str = ""
    """The path of their MCP config, if the tools came from one."""
    has_catalog: bool = False
    embeddings: str = ""
    """The value of `embeddings=` as code, unless it is the default."""
    embeds_locally: bool = True

    def code(self, strategy: Strategy, names: ToolRules) -> str:
        """Return the snippet. It takes `model`, and `tools` or `catalog`, from the user's program."""
        if strategy.side == "today":
            return ""
        program = _Program()
        if self.config:
            program.our_imports.add("Catalog")
            program.lines.append(_call("catalog", "Catalog.from_mcp", [_literal(self.config)]))
        if strategy.side == "ours":
            self._add_our_middleware(program, strategy)
        else:
            self._add_tool_search(program, strategy, names)
        return str(program)

    def _add_our_middleware(self, program: _Program, strategy: Strategy) -> None:
        program.our_imports.add("UIMCPMiddleware")
        arguments = []
        if self.has_catalog:
            arguments.append("catalog")
            program.agent_arguments = "model"
        fields = as_policy(strategy.setting).model_dump(exclude_defaults=True)
        if fields.keys() - {"preset"}:
            program.our_imports.add("Policy")
            policy = _bracketed("Policy(", [f"{key}={_literal(value)}" for key, value in fields.items()], ")", 12)
        else:
            policy = _literal(fields.get("preset", "auto"))
        arguments.append(f"policy={policy}")
        arguments += [f"{key}={_names(names)}" for key, names in vars(self.patterns).items() if names]
        if self.embeddings:
            arguments.append(f"embeddings={self.embeddings}")
        program.lines.append(_call("middleware", "UIMCPMiddleware", arguments))

    def _add_tool_search(self, program: _Program, strategy: Strategy, names: ToolRules) -> None:
        """Add LangChain's own middleware. It takes no patterns, so the rules are applied by name."""
        lines, searchable = program.lines, "tools"
        if self.has_catalog:
            lines.append("tools = list(catalog)")
        if names.allow is not None:
            lines += [f"allowed = {_names(names.allow)}", "tools = [tool for tool in tools if tool.name in allowed]"]
        if names.always:
            lines += [f"always = {_names(names.always)}", "rest = [tool for tool in tools if tool.name not in always]"]
            searchable = "rest"
        arguments = [f"searchable_tools={searchable}", f'loading="{strategy.loading}"']
        if strategy.setting in EMBEDDING_PEERS:
            program.tool_search_imports.append("EmbeddingToolRetriever")
            embeddings = "embeddings"
            if self.embeds_locally:
                program.our_imports.add("LocalEmbeddings")
                embeddings = "LocalEmbeddings()"
            arguments.append(f"retriever=EmbeddingToolRetriever({embeddings})")
        program.tool_search_imports.append("ToolSearchMiddleware")
        lines.append(_call("middleware", "ToolSearchMiddleware", arguments))


def _call(variable: str, function: str, arguments: Sequence[str]) -> str:
    return _bracketed(f"{variable} = {function}(", arguments, ")", 0)


def _names(names: Sequence[str]) -> str:
    return _bracketed("[", [_literal(name) for name in names], "]", 16)


def _bracketed(opening: str, items: Sequence[str], closing: str, column: int) -> str:
    """Return the items on one line if that fits after `column`, or else each on its own."""
    line = f"{opening}{', '.join(items)}{closing}"
    if column + len(line) <= _WIDTH and "\n" not in line:
        return line
    return "\n".join([opening, *(f"    {item},".replace("\n", "\n    ") for item in items), closing])


def _literal(value: Any) -> str:
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return 'float("inf")' if value == math.inf else repr(value)
