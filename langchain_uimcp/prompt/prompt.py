"""The one input from which a request is built, and the one result."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage, SystemMessage

from langchain_uimcp._fork import cached_property
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.instructions import INSTRUCTIONS
from langchain_uimcp.catalog.langchain_tools import tool_name
from langchain_uimcp.catalog.tool import CatalogTool, Form
from langchain_uimcp.prompt.costs import binding_all_is_cheapest
from langchain_uimcp.prompt.history import History
from langchain_uimcp.prompt.listing import Detail
from langchain_uimcp.prompt.notes import SentTool
from langchain_uimcp.prompt.references import instructions_by_server, sent_tool
from langchain_uimcp.providers.model_info import ModelInfo, Native
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.select import Pick, RequestBudget, Selection, select
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.walk import Json


@dataclass(frozen=True)
class PromptInput:
    """All that decides what one model call is sent."""

    view: ToolView
    state: RankerState
    query: RankingQuery
    settings: Settings
    model: ModelInfo
    system: SystemMessage | None
    """The system message, if it is not in `history`."""
    history: History
    agent: str
    """What tells this agent from others in the same history."""
    is_adopted: bool
    """Whether the catalog is made of the tools in the agent's request."""
    others: Sequence[Any]
    """The tools that are not the catalog's, which are bound as they are."""
    for_output: Sequence[Any]
    """The tools by which the agent asks for structured output."""
    forced: CatalogTool | None
    """The tool that `tool_choice` names."""
    held: Sequence[str]
    """The ids of the tools for which earlier replies of this step were held."""

    @property
    def messages(self) -> Sequence[BaseMessage]:
        return self.history.messages

    @cached_property
    def other_names(self) -> frozenset[str]:
        return frozenset(map(tool_name, [*self.others, *self.for_output]))

    @property
    def other_tools(self) -> int:
        return len(self.others) + len(self.for_output)

    @property
    def takes_text_arguments(self) -> bool:
        """Whether `tools_call` takes its arguments as JSON text, because the model cannot write an open object."""
        return self.model.strict or self.settings.provider.dialect == "gemini"

    @cached_property
    def is_small(self) -> bool:
        return is_small(self.view, self.settings, self.other_tools)

    def may_repeat(self, tool: SentTool) -> bool:
        """Whether a tool that was sent earlier may be sent again. One that has only left the catalog may."""
        if not tool.id:
            return tool.tag != INSTRUCTIONS or tool.digest not in self._hidden_servers
        if tool.name in self.other_names:
            return False
        if (row := self.view.snapshot.row.get(tool.id)) is not None:
            return bool(self.view.visible[row])
        rules, names = self.view.rules, [tool.id, tool.name, tool.id.partition("/")[2]]
        # A tool that middleware adds to some requests is withheld from the others.
        is_withheld = tool.name in rules.withheld or self.is_adopted
        return not is_withheld and rules.permits(names)

    @cached_property
    def _hidden_servers(self) -> set[str]:
        entries, view = self.view.snapshot.entries, self.view
        return view.snapshot.memoize(
            ("hidden servers", view.rules.digest),
            lambda: {entry.spec.server for entry in entries} - {entry.spec.server for entry in view.tools},
        )

    def instructions(self, tools: Iterable[str], sent: Collection[SentTool] = ()) -> list[SentTool]:
        """Return the instructions of these tools' servers, less any that have been sent."""
        if not (by_server := instructions_by_server(self.view.snapshot)):
            return []
        entries = filter(None, map(self.view.snapshot.get, filter(self.view.allows, tools)))
        servers = sorted({entry.spec.server for entry in entries})
        return [by_server[name] for name in servers if name in by_server and by_server[name] not in sent]

    def select(self, budget: RequestBudget) -> Selection:
        return select(self.view, self.state, self.query, self.settings, budget)

    def pick_all(self, form: Form, shown: Collection[str] = ()) -> list[Pick]:
        return [Pick(entry, form, "small catalog") for entry in self.view.tools if entry.id not in shown]

    def needs_original(self, entry: CatalogTool) -> bool:
        """Whether the optimizer's extract of a tool will not do, because the model must read it whole."""
        return self.view.reads_first(entry) or entry.id in self.query.unread

    def render(self, picks: Sequence[Pick], shown: Collection[str] = ()) -> list[SentTool]:
        """Write each pick out in its form. What all tools of a server say alike is said by the first of them only."""
        if not picks:
            return []
        style = self.settings.provider.style
        advised = {(entry.spec.server, entry.boilerplate) for entry in map(self.view.snapshot.get, shown) if entry}
        sent = []
        for pick in picks:
            entry = pick.entry
            if entry.tuning.description and self.needs_original(entry):
                entry = replace(entry, tuning=replace(entry.tuning, description=None, schema=None), token_counts={})
            advice = (entry.spec.server, entry.boilerplate) not in advised
            sent.append(sent_tool(entry, pick.form, style, advice=advice, read_first=self.view.reads_first(entry)))
            if pick.form not in ("skeleton", "line"):
                advised.add((entry.spec.server, entry.boilerplate))
        return sent


@dataclass(frozen=True)
class Prompt:
    """What one request carries. A policy says which tools go where, and `build_prompt` adds the last four fields."""

    prefix_key: str
    """Requests with one key extend each other. After a fallback, each provider keeps its own."""
    bound: Sequence[SentTool]
    """The request's tool list."""
    appended: Mapping[int, Sequence[SentTool]]
    """The tools that stand in the conversation, by the index of the message that they follow."""
    picks: Sequence[Pick]
    """The tools that were chosen on this call."""
    selection: Selection | None
    """The scores behind `picks`, if any were needed."""
    repeated: frozenset[str] = frozenset()
    """The ids of tools that earlier calls sent and this request repeats."""
    form: Form = "full"
    """The form in which a tool is sent unless its pick says otherwise."""
    listed_names: Mapping[str, str] = field(default_factory=dict)
    """The id behind each name that this thread was shown, which a restart may since have given away."""
    to_remember: Mapping[str, Json | Sequence[SentTool]] = field(default_factory=dict)
    """What the next request needs to know of this one."""
    native: Native | None = None
    """Whose way of adding tools the definitions in `appended` are sent in."""
    listing: str = ""
    """The text that opens the system prompt. With one, the model may call tools that it has not been shown."""
    listed: Mapping[str, Detail] = field(default_factory=dict)
    """How much that text, or a line appended since, says of each tool."""
    as_written: Sequence[Any] = ()
    """The tools that are bound untouched, for the model's own client to write out."""
    messages: Sequence[BaseMessage] = ()
    """The messages to send, with the system message first."""
    tools: Sequence[Any] = ()
    """The tools to bind."""
    read: frozenset[str] = frozenset()
    """The ids of the tools whose whole signatures the model will find in the request."""
    note: Json = field(default_factory=dict)
    """What every reply to the request is noted with."""

    @property
    def shown(self) -> frozenset[str]:
        """The ids of all the tools whose definitions the model has in this request."""
        return self.repeated.union(pick.entry.id for pick in self.picks if pick.form != "line")


def is_small(view: ToolView, settings: Settings, other_tools: int = 0) -> bool:
    """Whether `auto` binds the whole view, because sending tools on demand would save nothing."""
    if settings.policy.preset != "auto":
        return False
    bindable = np.count_nonzero(view.visible & ~view.snapshot.is_text)
    if bindable + other_tools > settings.provider.max_tools:
        return False
    return binding_all_is_cheapest(view, settings)
