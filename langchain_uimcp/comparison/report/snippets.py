"""The code that builds an agent as a strategy was played."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_uimcp.comparison.replay.strategies import EMBEDDING_PEERS, Strategy, ToolRules
from langchain_uimcp.ranking.policy import as_policy

_WIDTH = 78  # a terminal must not wrap a line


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
        ours, lines = set(), []
        if self.config:
            ours.add("Catalog")
            lines.append(_call("catalog", "Catalog.from_mcp", [_literal(self.config)]))
        imports = ["from langchain.agents import create_agent"]
        if strategy.side == "ours":
            fields = as_policy(strategy.setting).model_dump(exclude_defaults=True)
            ours |= {"UIMCPMiddleware", *(["Policy"] if fields.keys() - {"preset"} else [])}
            lines.append(_call("middleware", "UIMCPMiddleware", self._our_arguments(fields)))
            agent = "model" if self.has_catalog else "model, tools"
        else:
            embeds = strategy.setting in EMBEDDING_PEERS
            classes = [*(["EmbeddingToolRetriever"] if embeds else []), "ToolSearchMiddleware"]
            imports += [f"from langchain.agents.middleware.tool_search import {name}" for name in classes]
            if embeds and self.embeds_locally:
                ours.add("LocalEmbeddings")
            lines += self._peer_lines(strategy, names)
            agent = "model, tools"
        if ours:
            imports.append(f"from langchain_uimcp import {', '.join(sorted(ours))}")
        return "\n".join([*imports, "", *lines, f"agent = create_agent({agent}, middleware=[middleware])"])

    def _our_arguments(self, fields: dict[str, Any]) -> list[str]:
        policy = _literal(fields.get("preset", "auto"))
        if fields.keys() - {"preset"}:
            policy = _bracketed("Policy(", [f"{key}={_literal(value)}" for key, value in fields.items()], ")", 12)
        arguments = [*(["catalog"] if self.has_catalog else []), f"policy={policy}"]
        arguments += [f"{key}={_names(names)}" for key, names in vars(self.patterns).items() if names]
        return [*arguments, f"embeddings={self.embeddings}"] if self.embeddings else arguments

    def _peer_lines(self, strategy: Strategy, names: ToolRules) -> list[str]:
        lines = ["tools = list(catalog)"] if self.has_catalog else []
        if names.allow is not None:
            lines += [f"allowed = {_names(names.allow)}", "tools = [tool for tool in tools if tool.name in allowed]"]
        if names.always:
            lines += [f"always = {_names(names.always)}", "rest = [tool for tool in tools if tool.name not in always]"]
        arguments = [f"searchable_tools={'rest' if names.always else 'tools'}", f'loading="{strategy.loading}"']
        if strategy.setting in EMBEDDING_PEERS:
            embeddings = "LocalEmbeddings()" if self.embeds_locally else "embeddings"
            arguments.append(f"retriever=EmbeddingToolRetriever({embeddings})")
        return [*lines, _call("middleware", "ToolSearchMiddleware", arguments)]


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
