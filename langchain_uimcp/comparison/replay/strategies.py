"""The ways of giving an agent its tools that can be compared."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware
from langchain_core.embeddings import Embeddings
from langchain_core.tools import BaseTool
from pydantic import ValidationError

from langchain_uimcp.api import UIMCPMiddleware
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.comparison.replay.results import Side
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.ranking.policy import Policy, as_policy
from langchain_uimcp.schema.walk import Json

NAIVE = "bind-everything"
OFF = "off"  # the middleware's name for the same
POLICIES = ("directory", "cached", "lean", "paper")
PEERS = ("langchain-bind", "langchain-dispatch")
EMBEDDING_PEERS = ("langchain-bind-embed", "langchain-dispatch-embed")

_ABOUT = {
    NAIVE: "sends every tool's schema on every model call",
    "auto": "adapts to the provider",
    "directory": "lists the tools in brief, and sends a full schema only when it is needed",
    "cached": "hides the tools until they are needed, and then adds them without breaking the prompt cache",
    "lean": "sends only the few tools that the next step needs, and lets the model search for the rest",
    "paper": "follows the research paper that this library began from, with no tuning",
    "langchain-bind": "searches by keyword, and binds the tools that it finds",
    "langchain-dispatch": "searches by keyword, and runs what it finds through one fixed tool",
    "langchain-bind-embed": "searches by meaning, and binds the tools that it finds",
    "langchain-dispatch-embed": "searches by meaning, and runs what it finds through one fixed tool",
}

Chosen = Iterable[str] | Mapping[str, Policy | str] | None


@dataclass(frozen=True)
class ToolRules:
    """The options of `UIMCPMiddleware` that name tools."""

    always: Sequence[str] = ()
    allow: Sequence[str] | None = None
    read_first: Sequence[str] = ()
    read_only: Sequence[str] = ()


@dataclass(frozen=True)
class Strategy:
    """One way to give an agent its tools: all bound, one of our policies, or one of LangChain's searches."""

    name: str
    setting: Policy | str
    options: Json = field(default_factory=dict)
    """Further options of `UIMCPMiddleware`."""

    @property
    def side(self) -> Side:
        if self.setting == NAIVE:
            return "today"
        if self.setting in (*PEERS, *EMBEDDING_PEERS):
            return "langchain"
        return "ours"

    @property
    def about(self) -> str:
        if isinstance(self.setting, Policy):
            return _ABOUT[self.setting.preset]
        return _ABOUT[self.setting]

    @property
    def is_auto(self) -> bool:
        return self.side == "ours" and as_policy(self.setting).preset == "auto"

    @property
    def loading(self) -> Literal["bind", "dispatch"]:
        return "bind" if "-bind" in str(self.setting) else "dispatch"

    def agent_parts(
        self, specs: Sequence[ToolSpec], embeddings: Embeddings | None, rules: ToolRules
    ) -> tuple[list[BaseTool], list[AgentMiddleware[Any, Any, Any]]]:
        """Return the tools and the middleware to give `create_agent`. The rules hold exact names."""
        if self.side == "ours":
            catalog = Catalog(embeddings=embeddings)
            catalog.internal.add(list(specs))
            return [], [UIMCPMiddleware(catalog, policy=self.setting, **vars(rules), **self.options)]
        tools = [spec.tool for spec in specs if spec.tool and (rules.allow is None or spec.tool.name in rules.allow)]
        if self.side == "today":
            return tools, []
        from langchain.agents.middleware.tool_search import EmbeddingToolRetriever, ToolSearchMiddleware

        searchable = [tool for tool in tools if tool.name not in rules.always]
        with warnings.catch_warnings(action="ignore"):  # it announces that it is in beta
            retriever = EmbeddingToolRetriever(embeddings) if self.setting in EMBEDDING_PEERS else None
            return tools, [ToolSearchMiddleware(searchable_tools=searchable, loading=self.loading, retriever=retriever)]


def policy_fields(policy: Policy | Mapping[str, Any] | str | None) -> Json:
    """Return the fields that the user set, checked."""
    if policy is None:
        return {}
    if not isinstance(policy, Mapping):
        return as_policy(policy).model_dump(exclude_unset=True)
    if unknown := policy.keys() - Policy.model_fields.keys():
        raise ConfigError(f"Unknown policy field {min(unknown)!r}. There are: {', '.join(Policy.model_fields)}.")
    try:
        return Policy.model_validate(dict(policy)).model_dump(exclude_unset=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(
            f"The policy field {'.'.join(map(str, first['loc']))} is not valid: {first['msg']}."
        ) from None


def strategies_for(chosen: Chosen, has_embeddings: bool, fields: Json) -> list[Strategy]:
    """Return the strategies to compare. Binding every tool comes first, since the rest are measured against it.

    `fields` change each of our policies. A preset among them is played, in place of the usual ones.
    """
    peers = list(PEERS)
    if has_embeddings:
        peers += EMBEDDING_PEERS
    changes = {key: value for key, value in fields.items() if (key, value) != ("preset", OFF)}
    strategies = [Strategy(NAIVE, NAIVE)]
    for name, setting in _settings_by_name(chosen, fields, peers).items():
        strategy = Strategy(name, _checked(setting, peers))
        if strategy.side == "ours":
            own = as_policy(strategy.setting).model_dump(exclude_unset=True)
            strategy = Strategy(name, Policy(**changes | own))
        is_baseline = name == NAIVE or (name == OFF and strategy.setting == NAIVE)
        if not is_baseline:
            strategies.append(strategy)
    return strategies


def _settings_by_name(chosen: Chosen, fields: Json, peers: list[str]) -> dict[str, Policy | str]:
    """Return what the user chose or else the default, after the preset in `fields` if there is one."""
    presets = [fields["preset"]] if "preset" in fields else []
    settings: dict[str, Policy | str] = {name: name for name in presets}
    if isinstance(chosen, Mapping):
        return settings | dict(chosen)
    if isinstance(chosen, str):
        chosen = [chosen]
    names = chosen or [*(presets or POLICIES), *peers]
    return settings | {name: name for name in names}


def _checked(setting: Policy | str, peers: list[str]) -> Policy | str:
    """Return a setting, with `off` under the baseline's name. Raise if it cannot be played."""
    if isinstance(setting, Policy):
        return NAIVE if setting.preset == OFF else setting
    if setting == OFF:
        return NAIVE
    if setting in (NAIVE, "auto", *POLICIES, *peers):
        return setting
    needs = " It needs an embedder." if setting in EMBEDDING_PEERS else ""
    known = ", ".join(["auto", *POLICIES, OFF, *peers])
    raise ConfigError(f"Cannot compare {setting!r}.{needs} There are: {known}.")
