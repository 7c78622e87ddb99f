"""Prepares a model request and finishes its reply, for all three ways in and for `explain`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig, run_in_executor

from langchain_uimcp._compat.chat_model import Amend
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.agent.engine import AgentTools, Engine, settings_for
from langchain_uimcp.calls.extension import Extension, FinishedTurn
from langchain_uimcp.calls.reading import ReadingRule, last_called_unread, noted_tools
from langchain_uimcp.calls.translation import Translator
from langchain_uimcp.catalog.langchain_tools import names_of, tool_name
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.monitoring.explain import Explanation, explain
from langchain_uimcp.prompt.auto import choose_mode
from langchain_uimcp.prompt.build import build_prompt
from langchain_uimcp.prompt.history import History
from langchain_uimcp.prompt.notes import NOTE_VERSION, PREFIX_KEY, note_of, with_note
from langchain_uimcp.prompt.prefix import kind_of
from langchain_uimcp.prompt.prompt import PromptInput
from langchain_uimcp.prompt.references import tool_key
from langchain_uimcp.providers.breakpoints import Breakpoints
from langchain_uimcp.providers.model_info import ModelInfo, allow_unbound_calls
from langchain_uimcp.ranking.select import score
from langchain_uimcp.ranking.state import RankerState, last_turn, observe
from langchain_uimcp.schema.walk import Json

_CHOICE_WORDS = ("auto", "any", "none", "required")


class PreparedRequest:
    """One model call: `given` is all that decided it, `prompt` is what to send, and `finish` takes the reply.

    Args:
        state: The thread's state as it is stored.
        system, held: As in `PromptInput`.
        thread: As in `History`.
        plain_tool_node: Whether the reply's calls may be run without our hooks.
        agent, past_mode: Who the agent was and what `auto` came to, for a call that has been made already.
    """

    def __init__(
        self,
        engine: Engine,
        tools: AgentTools,
        state: RankerState,
        messages: Sequence[BaseMessage],
        model: ModelInfo,
        config: RunnableConfig,
        *,
        system: SystemMessage | None = None,
        thread: Sequence[BaseMessage] = (),
        held: Sequence[str] = (),
        tool_choice: Any = None,
        plain_tool_node: bool = False,
        agent: str = "",
        past_mode: str | None = None,
    ) -> None:
        self._engine, self._offer, self._tool_choice, self.config = engine, tools.offer, tool_choice, config
        snapshot, policy = engine.extended(tools, config), engine.policy_for(config)
        engine.check_patterns(snapshot, tools.others)
        state = observe(state, thread or messages, snapshot)
        view = engine.view(snapshot, tools, state, policy, config)
        others = [
            tool for tool in tools.others if tools.permits(tool, view) and not view.rules.archives(names_of(tool))
        ]
        query = engine.query(messages, state, policy, config, system.text if system else "")
        if unread := [*last_called_unread(messages, view.snapshot), *held]:
            query = replace(query, unread=list(dict.fromkeys(unread)))
        self.given = PromptInput(
            view=view,
            state=state,
            query=query,
            settings=settings_for(policy, model, past_mode),
            model=model,
            system=system,
            history=History(messages, thread),
            agent=agent or engine.identity(config, snapshot),
            is_adopted=engine.catalog is None,
            others=others,
            for_output=tools.for_output,
            forced=_forced_tool(tool_choice, view, [*others, *tools.for_output]),
            held=held,
        )
        self.why_policy = ""
        """Why `auto` chose as it did, or "" under any other policy."""
        if policy.preset == "auto" and not past_mode:
            mode, self.why_policy = choose_mode(self.given)
            self.given = replace(self.given, settings=settings_for(policy, model, mode))
        self.prompt = build_prompt(self.given)
        self.translator = Translator(
            view,
            ReadingRule(view, self.prompt.read),
            self.given.other_names,
            self.prompt.listed_names,
            answers_unknown_names=plain_tool_node and engine.allow.is_set,
            has_listing=bool(self.prompt.listing),
            repairs=policy.preset != "off",
        )

    @property
    def tool_choice(self) -> Any:
        """The caller's `tool_choice`, with a tool under the name by which the model knows it."""
        choice = self._tool_choice
        if self.given.forced is None:
            return choice
        name = self.given.forced.name
        if not isinstance(choice, str):
            if isinstance(choice.get("function"), dict):
                return choice | {"function": choice["function"] | {"name": name}}
            return choice | {"name": name}
        # OpenAI's client understands a bare name only if it is in the tool list.
        if self.prompt.native == "openai" and all(tool.name != name for tool in self.prompt.bound):
            return {"type": "function", "function": {"name": name}}
        return name

    @property
    def needs_translation(self) -> bool:
        """Whether the model was shown anything that it cannot call by the stored name and arguments."""
        if self.translator.answers_unknown_names or any(tool.name == CALL for tool in self.prompt.bound):
            return True
        if not self.translator.reading.is_all_read:
            return True
        entries = filter(None, map(self.given.view.snapshot.get, self.prompt.shown))
        return any(self.translator.may_rewrite(entry.name) for entry in entries if not entry.spec.as_text)

    @property
    def ask_for_cache(self) -> Amend | None:
        """What adds cache breakpoints to the call, if the policy relies on a cache and the provider needs them."""
        if self.given.model.host == "groq":  # it takes no breakpoints, but needs an amendment of its own
            return allow_unbound_calls
        settings, route = self.given.settings, self.given.model.cache_route
        if not (route and settings.appends and settings.provider.cache_control):
            return None
        return Breakpoints(route, self.prompt.listing).add

    def finish(self, reply: AIMessage) -> AIMessage:
        """Return the reply with real tool calls and our note."""
        reply = self.translator.inbound(reply)
        if note := self.note_for(reply):
            return with_note(reply, note)
        return reply

    def note_for(self, reply: AIMessage) -> Json:
        note, prompt = dict(self.prompt.note), self.prompt
        searches = any(call["name"] == FIND for call in reply.tool_calls)
        if searches and not self.given.settings.appends:  # or else the notes tell what was shown
            shown = " ".join(sorted(map(tool_key, prompt.shown)))
            note["search"] = {"provider": self.given.model.provider, "shown": shown}
        if self._offer and reply.tool_calls:
            note["offer"] = self._offer.dump()
        if signatures := self.translator.unparsed_signatures(reply, self.given.settings.provider.style):
            note["unparsed"] = signatures
        if note or searches or note_of(reply):
            return {"version": NOTE_VERSION, PREFIX_KEY: prompt.prefix_key} | note
        return {}

    def report_turn(self, replies: Sequence[BaseMessage]) -> None:
        """Check the replies' usage, and tell the extensions if one of them ends the turn."""
        if not self.given.is_small:  # tools that are all bound cost what they would without us
            self._engine.cache_watch.see(replies, self.given.model, self.given.settings)
        if any(map(self._ends_turn, replies)):
            given = self.given
            messages = last_turn(given.messages)
            turn = FinishedTurn(given.state.turn, messages, given.query, given.view.snapshot, self.config)
            for extension in self._listeners:
                extension.turn_ended(turn)

    async def areport_turn(self, replies: Sequence[BaseMessage]) -> None:
        if any(map(self._ends_turn, replies)):
            await run_in_executor(None, self.report_turn, replies)
        else:
            self.report_turn(replies)

    def explanation(self, runners_up: int | None = None) -> Explanation:
        """Say why each tool was sent or not. `runners_up` limits how many unsent tools are listed."""
        given, prompt = self.given, self.prompt
        scores = prompt.selection or score(given.view, given.state, given.query, given.settings)
        picks = {given.view.snapshot.row[pick.entry.id]: pick for pick in prompt.picks}
        selection = replace(scores, picks=picks)
        return explain(selection, given.view, given.settings, prompt.repeated, prompt.form, runners_up, prompt.listed)

    @property
    def _listeners(self) -> list[Extension]:
        return [extension for extension in self._engine.extensions if extension.hears_turns]

    def _ends_turn(self, reply: BaseMessage) -> bool:
        """Whether a turn in which some tool succeeded is over. A call for structured output ends one too."""
        if not (self._listeners and self.given.query.succeeded and isinstance(reply, AIMessage)):
            return False
        called = {call["name"] for call in reply.tool_calls}
        return called.isdisjoint([FIND, *map(tool_name, self.given.others), *self.given.view.snapshot.by_stored_name])


def explain_request(
    engine: Engine,
    tools: AgentTools,
    state: RankerState,
    messages: Sequence[BaseMessage],
    model: ModelInfo,
    config: RunnableConfig,
    system: SystemMessage | None = None,
) -> Explanation:
    """Explain the request behind the last message if that is a reply, or else the next request."""
    history = History(messages)
    owner = history.prefix_owners.get(next(history.latest_prefixes(), ""), {})
    past: Json = {"agent": owner.get("agent", "")}
    if messages and isinstance(messages[-1], AIMessage):
        past["held"] = noted_tools(note_of(messages[-1]).get("asked_again", ""), engine.extended(tools, config))
        messages = messages[:-1]
    if owner and not model.provider:  # with no model at hand, the prefix says what is needed of it
        kind = kind_of(owner)
        native: Any = "openai" if kind.call_style == "native" else None
        model = ModelInfo(kind.provider, native=native, strict=kind.call_style == "text")
        past["past_mode"] = kind.mode
    return PreparedRequest(engine, tools, state, messages, model, config, system=system, **past).explanation()


def _forced_tool(choice: Any, view: ToolView, others: Sequence[Any]) -> CatalogTool | None:
    """Return the catalog's tool that `tool_choice` names, if it names one."""
    name = choice
    if isinstance(choice, dict):
        name = tool_name(choice)
    if not (name and isinstance(name, str)) or choice in _CHOICE_WORDS or name in map(tool_name, others):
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
