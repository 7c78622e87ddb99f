"""The successful calls of a conversation, each with the earlier results that its arguments may have come from."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import StateSnapshot

from langchain_uimcp._fork import cached_property
from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.automation.apps.opcodes import Opcode, parse_opcodes
from langchain_uimcp.automation.macros.parameters import stands_in
from langchain_uimcp.automation.macros.variables import Path, Ref, Result, as_text, looked_up, parts_of
from langchain_uimcp.automation.steps.secrets import secrets_in, write_only
from langchain_uimcp.automation.steps.step_tool import MACRO_SERVER, RUN_ID
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.ranking.state import steps_of
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

LONG = "uimcp_long"
_VALUE_CHARS, _CALLS = 2000, 200
_LOOK_BACK, _ORIGINS = 12, 8

Thread = Sequence[Any] | Mapping[str, Any] | StateSnapshot
_LEAVES, _DEPTH, _EMBEDDED, _AROUND = 5000, 6, 8, 2000


@dataclass(frozen=True)
class TracedCall:
    server: str
    tool: str
    arguments: Json
    """With secret values masked."""
    verb: str = "call"
    """"call", "opcode", "run" for a promoted macro, or "live" for a control that only the running app has."""
    origins: dict[str, list[Any]] = field(default_factory=dict)
    """By argument: `[calls back, path in that result, text before, text after]` for each place that it is found."""
    secret: list[str] = field(default_factory=list)
    """The arguments in which something is masked."""


@dataclass(frozen=True)
class Trace:
    request: str
    calls: list[TracedCall]


def messages_of(thread: Thread) -> list[BaseMessage]:
    state: Any = thread.values if isinstance(thread, StateSnapshot) else thread
    try:
        return convert_to_messages(state["messages"] if isinstance(state, Mapping) else state)
    except (KeyError, NotImplementedError, TypeError, ValueError):
        raise ConfigError('A thread is a list of messages, or a graph\'s state that has "messages".') from None


def turns_of(messages: Sequence[BaseMessage]) -> list[Sequence[BaseMessage]]:
    starts = [0, *(n for n, message in enumerate(messages) if n and isinstance(message, HumanMessage))]
    return [messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def trace_of(messages: Sequence[BaseMessage], snapshot: Snapshot) -> Trace:
    tracer = _Tracer(snapshot, "\n".join(message.text for message in messages if isinstance(message, HumanMessage)))
    made: dict[str | None, Any] = {}
    seen = 0
    for message in messages:
        if isinstance(message, AIMessage):
            made, seen = {call["id"]: call for call in message.tool_calls}, len(tracer.calls)
        elif isinstance(message, ToolMessage) and (call := made.get(message.tool_call_id)):
            tracer.add(call["name"], call["args"], message, seen)
    return tracer.trace()


def storable(trace: Trace) -> Trace:
    """A long value is kept as a digest: that is enough to tell when two are the same, and it becomes a parameter."""

    def kept(value: Any) -> Any:
        text = as_text(value)
        return (
            value
            if len(text) <= _VALUE_CHARS
            else {LONG: hashlib.sha256(ascii(text).encode()).hexdigest()[:16], "like": type(value)()}
        )

    calls = [replace(call, arguments={k: kept(v) for k, v in call.arguments.items()}) for call in trace.calls[:_CALLS]]
    return Trace(shorten(trace.request, 500), calls)


class _Tracer:
    def __init__(self, snapshot: Snapshot, request: str) -> None:
        self._snapshot, self._request, self._secrets = snapshot, request, Secrets()
        self.calls: list[TracedCall] = []
        self._results: list[Origins] = []
        self._untried: list[Any] = []
        """The values of opcodes that never ran, so that nothing tells whether they are secret."""

    def add(self, name: str, arguments: Json, message: ToolMessage, seen: int) -> None:
        """Add a call to the trace. `seen` is how many results the model had when it made the call."""
        entry = self._snapshot.by_local_name.get(name)
        self._secrets.add(secrets_in(arguments, write_only(entry.spec.input_schema) if entry else ()))
        if entry is None:
            return
        steps = [] if _was_overruled(message) else steps_of(message)
        if entry.id == RUN_ID or entry.spec.as_text:
            self._add_steps(steps, _opcodes_of(entry, arguments), seen)
        elif steps and entry.spec.server != MACRO_SERVER:  # a plan's
            self._add_steps(steps, [], seen)
        elif message.status != "error" and not _was_overruled(message):
            data = message.artifact.get("structured_content") if isinstance(message.artifact, dict) else None
            verb = "run" if entry.spec.server == MACRO_SERVER else "call"
            origins = self._all_origins(arguments, seen)
            self.calls.append(TracedCall(entry.spec.server, entry.spec.name, arguments, verb, origins))
            self._results.append(Origins(Result(str(message.text), data)))

    def trace(self) -> Trace:
        calls = list(map(self._masked, self.calls))
        used = {str(part) for call in calls for part in parts_of(call.arguments)}
        self._secrets.add(value for value in self._untried if str(value) not in used)
        return Trace(self._secrets.mask(self._request), calls)

    def _add_steps(self, steps: list[Json], opcodes: list[Opcode], seen: int) -> None:
        """Steps have their secrets masked, but the model's own call holds them, and so may the user's request."""
        given = [[*opcode.args, *opcode.kwargs.values()] for opcode in opcodes]
        for step, values in zip(steps, [*given, *[[]] * len(steps)], strict=False):
            arguments, (app, _, element) = step["arguments"], step["tool"].partition("/")
            secret = [key for key, value in arguments.items() if MASK in str(value) and value not in values]
            if any(arguments[key] == MASK for key in secret):
                shown = {str(part).casefold() for part in parts_of(arguments)}
                self._secrets.add(part for part in parts_of(values) if _is_hidden(part, shown))
            origins = self._all_origins({key: arguments[key] for key in arguments.keys() - secret}, seen)
            self.calls.append(
                TracedCall(app, element, arguments, "live" if step["live"] else "opcode", origins, secret)
            )
            self._results.append(Origins(Result(step.get("result", ""))))
        self._untried += [value for values in given[len(steps) :] for value in values]

    def _all_origins(self, arguments: Json, seen: int) -> dict[str, list[Any]]:
        return {key: list(islice(self._origins(value, seen), _ORIGINS)) for key, value in arguments.items()}

    def _origins(self, value: Any, seen: int) -> Iterator[list[Any]]:
        """Find the earlier results that arguments came from. A value that the user gave is never traced to one."""
        is_named = isinstance(value, str | int | float) and stands_in(str(value), self._request)
        if is_named or value is None or isinstance(value, bool) or value in ("", [], {}):
            return
        earlier = [
            (back, self._results[-back]) for back in range(len(self.calls) - seen + 1, len(self.calls) + 1)[:_LOOK_BACK]
        ]
        yield from ([back, list(path), "", ""] for back, result in earlier for path in result.paths_to(value))
        yield from ([back, [], *ends] for back, result in earlier if (ends := result.around(value)))

    def _masked(self, call: TracedCall) -> TracedCall:
        mask = self._secrets.mask
        arguments = mask(call.arguments)
        secret = [key for key, value in call.arguments.items() if key in call.secret or arguments[key] != value]
        origins = {key: [o for o in found if mask(o[1:]) == o[1:]] for key, found in call.origins.items() if found}
        return replace(call, arguments=arguments, origins=origins, secret=secret)


def _opcodes_of(entry: CatalogTool, arguments: Json) -> list[Opcode]:
    if entry.id != RUN_ID:
        return [Opcode(entry.spec.server, entry.spec.name, (), arguments)]
    with contextlib.suppress(ConfigError):
        return parse_opcodes(arguments.get("opcodes", ""))
    return []


def _is_hidden(value: Any, shown: set[str]) -> bool:
    return isinstance(value, str | int) and str(value).casefold() not in shown


def _was_overruled(message: ToolMessage) -> bool:
    """A person answered for the tool or changed its call, so the call in the history is not one that ran."""
    answered = message.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
    return answered or message.text.startswith("Note: a human reviewer replaced")


class Origins:
    def __init__(self, result: Result) -> None:
        self._result = result

    def paths_to(self, value: Any) -> Iterator[Path]:
        """Return the paths to a value in a result. Each is tried as a macro would, since one may hide another."""
        for path in self._paths.get(_key(value), ()):
            with contextlib.suppress(ActionError):
                if repr(looked_up(Ref("", path), self._result)) == repr(value):
                    yield path

    def around(self, value: Any) -> list[str]:
        """Return the text before and after the result, if the whole of it stands inside `value`."""
        text = self._result.text
        fits = isinstance(value, str) and _EMBEDDED <= len(text) < len(value) <= len(text) + _AROUND
        return value.split(text, 1) if fits and text in value else []

    @cached_property
    def _paths(self) -> dict[object, list[Path]]:
        paths: dict[object, list[Path]] = defaultdict(list, {_key(self._result.text): [()]})
        places = (place for source in self._result.sources for place in _within(source, ()))
        for path, found in islice(places, _LEAVES):
            paths[_key(found)].append(path)
        return paths


def _key(value: Any) -> object:
    if isinstance(value, str | int | float):
        return value
    return type(value), len(value) if isinstance(value, dict | list) else 0


def _within(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if path:
        yield path, value
    if len(path) < _DEPTH and isinstance(value, dict | list) and path != ("json",):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str | int):
                yield from _within(part, (*path, key))
        if isinstance(value, list) and len(value) > 1:
            yield from _within(value[-1], (*path, -1))
