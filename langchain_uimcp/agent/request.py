"""Prepares a model request and finishes its reply, for all three ways in and for `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig, run_in_executor

from langchain_uimcp._compat.chat_model import Amend
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.agent.engine import AgentTools, Engine, settings_for
from langchain_uimcp.calls.extension import Extension, FinishedTurn
from langchain_uimcp.calls.reading import ReadingRule, last_called_unread, noted_tools, read_tools
from langchain_uimcp.calls.translation import Translator, with_unparsed_calls_answered
from langchain_uimcp.catalog.langchain_tools import names_of, tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.monitoring.cache_watch import CacheWatch
from langchain_uimcp.monitoring.explain import Explanation, explain
from langchain_uimcp.prompt.auto import choose_mode
from langchain_uimcp.prompt.build import DELIVERIES
from langchain_uimcp.prompt.notes import NOTE_VERSION, note_of, noted_replies, with_note
from langchain_uimcp.prompt.placement import bound_definitions, with_additions, with_listing
from langchain_uimcp.prompt.prefix import lane_kind, lane_owners
from langchain_uimcp.prompt.prompt import Delivery, DeliveryInput
from langchain_uimcp.prompt.references import save_references, tool_key
from langchain_uimcp.prompt.thinking import PREFIX, with_valid_thinking
from langchain_uimcp.providers.breakpoints import Breakpoints
from langchain_uimcp.providers.groq import allow_unbound_calls
from langchain_uimcp.providers.model_info import ModelInfo
from langchain_uimcp.providers.quirks import binds_thinking
from langchain_uimcp.providers.tool_results import fit_results
from langchain_uimcp.ranking.history import last_turn, observe
from langchain_uimcp.ranking.select import Pick, score
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.walk import Json

_CHOICE_WORDS = ("auto", "any", "none", "required")


@dataclass(frozen=True)
class RequestInput:
    """What a way in knows of the model call that it is about to make."""

    tools: AgentTools
    state: RankerState
    """The thread's state as it is stored."""
    messages: Sequence[BaseMessage]
    model: ModelInfo
    config: RunnableConfig
    thread: Sequence[BaseMessage] | None = None
    """The whole history, if `messages` may be only a part of it."""
    tool_choice: Any = None
    system: SystemMessage | None = None
    """The system message, if it is not among `messages`."""
    held: Sequence[str] = ()
    """The ids of the tools for which earlier replies of this step were held."""
    plain_tool_node: bool = False
    """Whether the reply's calls may be run without our hooks."""
    past_mode: str | None = None
    agent: str = ""
    """What `auto` came to and who the agent was, for a call that has been made already."""


@dataclass(frozen=True)
class PreparedRequest:
    """What to send to the model, and what it takes to finish the reply."""

    messages: list[BaseMessage]
    """With the system message first, if there is one."""
    tools: list[Any]
    tool_choice: Any
    others: Sequence[Any]
    given: DeliveryInput
    delivery: Delivery
    translator: Translator
    note: Json
    """What every reply to this request is noted with."""
    offer: str
    config: RunnableConfig
    listeners: Sequence[Extension]
    cache_watch: CacheWatch
    why_policy: str
    """Why `auto` chose as it did, or "" under any other policy."""

    @property
    def needs_translation(self) -> bool:
        """Whether the model was shown anything that it cannot call by the stored name and arguments."""
        if self.translator.answers_unknown_names or any(tool.name == CALL for tool in self.delivery.bound):
            return True
        if not self.translator.reading.is_all_read:
            return True
        entries = filter(None, map(self.given.view.snapshot.get, self.delivery.shown))
        return any(self.translator.may_rewrite(entry.name) for entry in entries if not entry.spec.as_text)

    @property
    def ask_for_cache(self) -> Amend | None:
        """What adds cache breakpoints to the call, if the policy relies on a cache and the provider needs them."""
        if self.given.model.host == "groq":  # it takes no breakpoints, but needs an amendment of its own
            return allow_unbound_calls
        settings, route = self.given.settings, self.given.model.cache_route
        if not (route and settings.appends and settings.provider.cache_control):
            return None
        # A lane from before the head was marked is named by its kind. Its head must stay as it was sent.
        return Breakpoints(route, self.delivery.listing, marks_head=":" not in self.delivery.lane).add

    def finish(self, reply: AIMessage) -> AIMessage:
        """Return the reply with real tool calls and our note."""
        reply = self.translator.inbound(reply)
        return with_note(reply, note) if (note := self.note_for(reply)) else reply

    def note_for(self, reply: AIMessage) -> Json:
        note, delivery = dict(self.note), self.delivery
        searches = any(call["name"] == FIND for call in reply.tool_calls)
        in_lane = delivery.lane != self.given.settings.mode
        if searches and not in_lane:  # in a lane, the notes tell what was shown
            shown = " ".join(sorted(map(tool_key, delivery.shown)))
            note["search"] = {"provider": self.given.model.provider, "shown": shown}
        if self.offer and reply.tool_calls:
            note["offer"] = self.offer
        if signatures := self.translator.unparsed_signatures(reply, self.given.settings.provider.style):
            note["unparsed"] = signatures
        if note or searches or note_of(reply):
            return {"version": NOTE_VERSION, "lane": delivery.lane} | note
        return {}

    def report_turn(self, replies: Sequence[BaseMessage]) -> None:
        """Check the replies' usage, and tell the extensions if one of them ends the turn."""
        if not self.given.is_small:  # tools that are all bound cost what they would without us
            self.cache_watch.see(replies, self.given.model, self.given.settings)
        if any(map(self._ends_turn, replies)):
            given = self.given
            messages = last_turn(given.messages)
            turn = FinishedTurn(given.state.turn, messages, given.query, given.view.snapshot, self.config)
            for extension in self.listeners:
                extension.turn_ended(turn)

    async def areport_turn(self, replies: Sequence[BaseMessage]) -> None:
        if any(map(self._ends_turn, replies)):
            await run_in_executor(None, self.report_turn, replies)
        else:
            self.report_turn(replies)

    def explanation(self, runners_up: int | None = None) -> Explanation:
        """Say why each tool was sent or not. `runners_up` limits how many unsent tools are listed."""
        given, delivery = self.given, self.delivery
        scores = delivery.selection or score(given.view, given.state, given.query, given.settings)
        picks = {given.view.snapshot.row[pick.entry.id]: pick for pick in delivery.picks}
        selection = replace(scores, picks=picks)
        return explain(
            selection, given.view, given.settings, delivery.repeated, delivery.form, runners_up, delivery.listed
        )

    def _ends_turn(self, reply: BaseMessage) -> bool:
        """Whether a turn in which some tool succeeded is over. A call for structured output ends one too."""
        if not (self.listeners and self.given.query.succeeded and isinstance(reply, AIMessage)):
            return False
        called = {call["name"] for call in reply.tool_calls}
        return called.isdisjoint([FIND, *map(tool_name, self.others), *self.given.view.snapshot.by_local_name])


def prepare_request(engine: Engine, call: RequestInput) -> PreparedRequest:
    snapshot = engine.extended(call.tools, call.config)
    engine.check_patterns(snapshot, call.tools.others)
    state = observe(call.state, call.thread or call.messages, snapshot)
    policy = engine.policy_for(call.config)
    view = engine.view(snapshot, call.tools, state, policy, call.config)
    others = [
        tool for tool in call.tools.others if call.tools.permits(tool, view) and not view.rules.archives(names_of(tool))
    ]
    other_names = frozenset(map(tool_name, [*others, *call.tools.for_output]))
    agent = call.agent or engine.identity(call.config, snapshot)
    settings = settings_for(policy, call.model, call.past_mode)
    why_policy = ""
    if policy.preset == "auto" and not call.past_mode:
        mode, why_policy = choose_mode(view, settings, call.messages, agent, call.model.provider, len(others))
        settings = settings_for(policy, call.model, mode)
    query = engine.query(call.messages, state, policy, call.config, call.system.text if call.system else "")
    unread = [*last_called_unread(call.messages, view.snapshot), *call.held]
    given = DeliveryInput(
        view=view,
        state=state,
        query=replace(query, unread=list(dict.fromkeys(unread))),
        settings=settings,
        model=call.model,
        messages=call.messages,
        agent=agent,
        is_adopted=engine.catalog is None,
        other_names=other_names,
        other_tools=len(others) + len(call.tools.for_output),
        forced=_forced_tool(call.tool_choice, view, other_names),
        stored={message.id for message in call.thread or ()},
    )
    delivery = _with_unread_tools(DELIVERIES[given.settings.mode](given), given)
    answers_unknown_names = call.plain_tool_node and engine.allow.is_set
    reading = ReadingRule(view, read_tools(given, delivery))
    translator = Translator(
        view,
        delivery.lane,
        reading,
        other_names,
        delivery.promised,
        answers_unknown_names,
        bool(delivery.listing),
        repairs=settings.mode != "off",
    )
    messages = fit_results(translator.outbound(call.messages), call.model.result_limits)
    messages = with_additions(messages, delivery.appended, delivery.native)
    messages = [call.system, *messages] if call.system else messages
    messages = with_unparsed_calls_answered(
        with_listing(messages, delivery.listing, call.model.one_system_message), view
    )
    tools = [*others, *delivery.as_written, *bound_definitions(delivery.bound, call.model), *call.tools.for_output]
    note: Json = {key: part if isinstance(part, dict) else save_references(part) for key, part in delivery.note.items()}
    if call.held:
        note["asked_again"] = " ".join(map(tool_key, call.held))
    if binds_thinking(call.model.model):
        messages, note[PREFIX] = with_valid_thinking(messages, tools, delivery.lane, extends_lane=delivery.extends_lane)
    return PreparedRequest(
        messages=messages,
        tools=tools,
        tool_choice=_renamed_choice(call.tool_choice, given.forced, delivery),
        others=others,
        given=given,
        delivery=delivery,
        translator=translator,
        note=note,
        offer=call.tools.offer,
        config=call.config,
        cache_watch=engine.cache_watch,
        why_policy=why_policy,
        listeners=[extension for extension in engine.extensions if extension.hears_turns],
    )


def explain_request(engine: Engine, call: RequestInput) -> Explanation:
    """Explain the request behind the last message if that is a reply, or else the next request."""
    lane = next((note["lane"] for *_, note in reversed([*noted_replies(call.messages)]) if "lane" in note), "")
    kind, owner = lane_kind(lane, call.messages), lane_owners(call.messages).get(lane, {})
    is_answered = bool(call.messages) and isinstance(call.messages[-1], AIMessage)
    call = replace(call, agent=owner.get("agent", ""))
    if is_answered:
        held = noted_tools(note_of(call.messages[-1]).get("asked_again", ""), engine.extended(call.tools, call.config))
        call = replace(call, messages=call.messages[:-1], held=held)
    if kind and not call.model.provider:  # with no model at hand, the lane says what is needed of it
        mode, provider, way = kind
        model = ModelInfo(provider, native="openai" if way == "native" else None, strict=way == "text")
        call = replace(call, model=model, past_mode=mode)
    return prepare_request(engine, call).explanation()


def _with_unread_tools(delivery: Delivery, given: DeliveryInput) -> Delivery:
    """Bind the tools that were called unread and could not be appended, as after a prefill."""
    if not given.query.unread:
        return delivery
    read = read_tools(given, delivery)
    missing = [tool for tool in given.query.unread if tool not in read and given.view.allows(tool)]
    entries = [entry for entry in map(given.view.snapshot.get, missing) if entry and not entry.spec.as_text]
    if not entries:
        return delivery
    picks = [Pick(entry, "full", "called unread") for entry in entries]
    bound = [*delivery.bound, *given.render(picks)]
    return replace(delivery, bound=bound, picks=[*delivery.picks, *picks], extends_lane=False)


def _forced_tool(choice: Any, view: ToolView, other_names: frozenset[str]) -> CatalogTool | None:
    name = choice if isinstance(choice, str) else tool_name(choice) if isinstance(choice, dict) else ""
    if not name or choice in _CHOICE_WORDS or name in other_names:
        return None
    entry = view.snapshot.resolve(name)
    if entry and not view.has(entry):
        raise ConfigError(f"tool_choice names {name}, which is not among this caller's tools. Check `allow`.")
    if entry and entry.spec.as_text:
        runner = entry.spec.as_text.runner.partition("/")[2]
        raise ConfigError(f"tool_choice names {entry.name}, which is never bound. Name {runner}, which runs it.")
    if entry and not view.allows(entry.id):
        raise ConfigError(f"tool_choice names {entry.id}, which is archived. Promote it first.")
    return entry


def _renamed_choice(choice: Any, forced: CatalogTool | None, delivery: Delivery) -> Any:
    if forced is None:
        return choice
    name = forced.name
    if isinstance(choice, str):  # OpenAI's client understands a bare name only if it is in the tool list
        is_added = delivery.native == "openai" and all(tool.name != name for tool in delivery.bound)
        return {"type": "function", "function": {"name": name}} if is_added else name
    if isinstance(choice.get("function"), dict):
        return choice | {"function": choice["function"] | {"name": name}}
    return choice | {"name": name}
