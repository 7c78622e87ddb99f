"""Runs the inner steps of an opcode call or a macro, each through the checks that a direct call would get."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt

from langchain_uimcp._background import async_caller
from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.errors import ActionError, UIMCPError
from langchain_uimcp.execution.approval import Gate
from langchain_uimcp.execution.gate import archived, argument_refusal
from langchain_uimcp.execution.grants import Action
from langchain_uimcp.execution.journal import Journal
from langchain_uimcp.execution.run import run_admitted
from langchain_uimcp.execution.secrets import MASK, Secrets, secrets_in
from langchain_uimcp.execution.step_tool import Oversight
from langchain_uimcp.schema.walk import Json

_NO_CHECKPOINTER = "nobody can be asked here. Run it in a graph with a checkpointer, or give Registry(approve=...)"
_CROWDED = "only one call of a reply can wait for that. Call it again by itself"
_UNFINISHED = "It was started before, and did not finish. It may have taken effect; check before repeating it."


@dataclass(frozen=True)
class Call:
    """A step with nothing left to look up."""

    entry: Entry
    verb: str
    arguments: Json
    write: Callable[[Json], str]
    """Gives the step as text, with these arguments."""
    perform: Callable[[Json], ToolMessage]
    needs_grant: bool = False
    secret: Collection[str] = ()
    """Names of arguments."""
    unseen: bool = False
    """It is a tool for which the agent may have an approval rule, and its middleware has not seen this call."""


@dataclass(frozen=True)
class Done:
    tool: str
    verb: str
    action: str
    arguments: Json
    """These two with secret values masked."""
    content: Any
    artifact: Any = None

    @cached_property
    def text(self) -> str:
        return str(ToolMessage(self.content, tool_call_id="").text)

    def detail(self, key: str) -> Any:
        return self.artifact.get(key) if isinstance(self.artifact, dict) else None


@dataclass
class Run:
    gate: Gate
    oversight: Oversight
    config: RunnableConfig
    call_id: str | None
    request: str
    done: list[Done] = field(default_factory=list)
    secrets: Secrets = field(default_factory=Secrets)
    _count: int = 0

    @property
    def is_resumed(self) -> bool:
        return bool(self._journal.last(0))

    def admit(self, call: Call, unknown: Collection[str] = ()) -> None:
        """Raises for an archived tool or bad arguments. The values of those in `unknown` are yet to come."""
        self.secrets.add(secrets_in(call.arguments, call.secret))
        if self.oversight.archives(call.entry):
            raise ActionError(archived(call.entry.name).text)
        if refusal := argument_refusal(call.entry, call.arguments, unknown):
            raise ActionError(self.secrets.mask(refusal.text))

    def check(self, call: Call, unknown: Collection[str] = ()) -> Json | None:
        """For a call that is admitted: raises if it is not granted, and gives the rule if a person is to be asked."""
        action = self.action(call, call.arguments)
        if call.unseen:
            self.gate.require_rules(call.entry, self.config)
        if unknown and (rules := self.gate.rules_for(call.entry, action)):
            return rules[0]
        return self.gate.review(call.entry, action, self.config, needs_grant=call.needs_grant)

    def once(self, work: Callable[[], Any]) -> Any:
        """For what is no step, but must come out the same when the run is resumed."""
        number, self._count = self._count, self._count + 1
        if last := self._journal.last(number):
            return last["result"]
        self._journal.note(number, "done", result=(result := work()))
        return result

    def step(self, prepare: Callable[[], Call]) -> Done:
        """`prepare` is not called for a step that an earlier attempt finished."""
        number, self._count = self._count, self._count + 1
        last = self._journal.last(number)
        if last.get("event") == "done":
            for _ in self._journal.pauses(number):
                interrupt(None)  # answers are matched by order, so those of this step must be taken again
            done = Done(**last["result"])
        elif last.get("event") == "started":
            raise ActionError(_UNFINISHED, started=True)
        else:
            self.stop_if_cancelled()
            done = self._run(number, prepare())
            self._journal.note(number, "done", result=asdict(done))
        self.done.append(done)
        return done

    def stop_if_cancelled(self) -> None:
        if (caller := async_caller.get()) and caller.gone.is_set():
            raise ActionError("The run was cancelled.")

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.config, self.call_id, self.request)

    def _run(self, number: int, call: Call) -> Done:
        self.admit(call)
        rule, arguments = self.check(call), call.arguments
        if rule or "gate" in self._journal.pauses(number).values():  # an answer counts even if the rules have changed
            decision = self._ask(number, call, rule or {"allowed_decisions": ["approve", "reject"]})
            if decision["type"] == "respond":
                return self._done(call, arguments, ToolMessage(str(decision.get("message", "")), tool_call_id=""))
            if decision["type"] == "edit":
                edited = decision["edited_action"]["args"]
                shown = self.secrets.mask(arguments)
                arguments = {k: arguments[k] if k in shown and shown[k] == v else v for k, v in edited.items()}
                if refusal := argument_refusal(call.entry, arguments):
                    raise ActionError(self.secrets.mask(refusal.text))
        self._journal.note(number, "started")
        lookup = self.oversight.lookup(call.entry, arguments, self.config)
        try:
            with self._noting_pauses(number, "tool"):
                result = run_admitted(lookup, ToolCall(name="", args={}, id=""), lambda: call.perform(arguments))
        except GraphBubbleUp:
            raise
        except Exception as error:  # whatever a tool raises, the run must say how far it got
            started = getattr(error, "started", True)
            if not started:
                self._journal.note(number, "unstarted")
            text = str(error) if isinstance(error, UIMCPError) else f"{type(error).__name__}: {error}"
            raise ActionError(self.secrets.mask(text), started=started) from error
        if result.status == "error":
            raise ActionError(self.secrets.mask(str(result.text)), started=True)
        return self._done(call, arguments, result)

    def _ask(self, number: int, call: Call, rule: Json) -> Json:
        cannot_pause = _NO_CHECKPOINTER if not self._journal.is_kept else "" if self.oversight.may_pause else _CROWDED
        action, step_id = self.action(call, call.arguments), f"{self.call_id or 'step'}:{number + 1}"
        with self._noting_pauses(number, "gate"):
            return self.gate.ask(rule, call.entry, action, self.config, step_id, cannot_pause)

    @contextlib.contextmanager
    def _noting_pauses(self, number: int, by: str) -> Iterator[None]:
        try:
            yield
        except GraphInterrupt as pause:
            for each in pause.args[0]:
                self._journal.note(number, "paused", interrupt=each.id, by=by)
            raise

    def _done(self, call: Call, arguments: Json, result: ToolMessage) -> Done:
        if isinstance(result.artifact, dict) and result.artifact.get("secret") is True:  # known only once it is typed
            self.secrets.add([arguments.get("text")])
        action = self.action(call, arguments)
        return Done(call.entry.id, call.verb, action.text, action.arguments, result.content, result.artifact)

    def action(self, call: Call, arguments: Json) -> Action:
        self.secrets.add(secrets_in(arguments, call.secret))
        shown = self.secrets.mask(arguments) | {name: MASK for name in call.secret if name in arguments}
        return Action(call.entry.record.server, call.entry.record.name, call.verb, shown, call.write(shown))
