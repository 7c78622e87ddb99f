"""The successful calls of a conversation, each with the earlier results that its arguments may have come from."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import StateSnapshot

from langchain_uimcp._fork import cached_property
from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.automation.apps.opcodes import Opcode, parse_opcodes
from langchain_uimcp.automation.macros.parameters import occurs_as_words
from langchain_uimcp.automation.macros.variables import Path, Ref, Result, as_text, looked_up, parts_of
from langchain_uimcp.calls.secret_arguments import secrets_in, write_only
from langchain_uimcp.catalog.app_names import MACRO_SERVER, RUN_ID
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.ranking.state import steps_of
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

LONG = "uimcp_long"
_VALUE_CHARS, _CALLS = 2000, 200
_LOOK_BACK, _ORIGINS = 12, 8
_MAX_PLACES, _MAX_DEPTH = 5000, 6  # in one result
_MIN_EMBEDDED_CHARS, _MAX_CHARS_AROUND = 8, 2000  # for a result that stands whole inside an argument

Thread = Sequence[Any] | Mapping[str, Any] | StateSnapshot


@dataclass(frozen=True)
class TracedCall:
    """One call that succeeded. The call history stores these fields by name."""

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
    """What the user asked for, and the calls that followed."""

    request: str
    calls: list[TracedCall]


def messages_of(thread: Thread) -> list[BaseMessage]:
    found: Any = thread
    if isinstance(found, StateSnapshot):
        found = found.values
    try:
        if isinstance(found, Mapping):
            found = found["messages"]
        return convert_to_messages(found)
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
    """Return a trace that is small enough for the call history."""
    calls = []
    for call in trace.calls[:_CALLS]:
        arguments = {name: _storable_value(value) for name, value in call.arguments.items()}
        calls.append(replace(call, arguments=arguments))
    return Trace(shorten(trace.request, 500), calls)


def _storable_value(value: Any) -> Any:
    """Keep a long value as a digest. That is enough to tell when two are the same, and it becomes a parameter."""
    text = as_text(value)
    if len(text) <= _VALUE_CHARS:
        return value
    return {LONG: hashlib.sha256(ascii(text).encode()).hexdigest()[:16], "like": type(value)()}


class _Tracer:
    """Builds a trace call by call, and masks its secrets once all of them are known."""

    def __init__(self, snapshot: Snapshot, request: str) -> None:
        self._snapshot, self._request, self._secrets = snapshot, request, Secrets()
        self.calls: list[TracedCall] = []
        self._results: list[Origins] = []
        self._untried: list[Any] = []
        """The values of opcodes that never ran, so that nothing tells whether they are secret."""

    def add(self, name: str, arguments: Json, message: ToolMessage, seen: int) -> None:
        """Add a call to the trace. `seen` is how many results the model had when it made the call."""
        entry = self._snapshot.by_stored_name.get(name)
        if entry is None:
            self._secrets.add(secrets_in(arguments))
            return
        self._secrets.add(secrets_in(arguments, write_only(entry.spec.input_schema)))
        steps = [] if _was_overruled(message) else steps_of(message)
        if entry.id == RUN_ID or entry.spec.as_text:
            self._add_steps(steps, _opcodes_of(entry, arguments), seen)
        elif steps and entry.spec.server != MACRO_SERVER:  # a plan's
            self._add_steps(steps, [], seen)
        elif message.status != "error" and not _was_overruled(message):
            self._add_call(entry, arguments, message, seen)

    def trace(self) -> Trace:
        calls = list(map(self._masked, self.calls))
        used = {str(part) for call in calls for part in parts_of(call.arguments)}
        self._secrets.add(value for value in self._untried if str(value) not in used)
        return Trace(self._secrets.mask(self._request), calls)

    def _add_call(self, entry: CatalogTool, arguments: Json, message: ToolMessage, seen: int) -> None:
        verb = "run" if entry.spec.server == MACRO_SERVER else "call"
        origins = self._all_origins(arguments, seen)
        self.calls.append(TracedCall(entry.spec.server, entry.spec.name, arguments, verb, origins))
        data = None
        if isinstance(message.artifact, dict):
            data = message.artifact.get("structured_content")
        self._results.append(Origins(Result(str(message.text), data)))

    def _add_steps(self, steps: list[Json], opcodes: list[Opcode], seen: int) -> None:
        """Add the steps that ran, each with the values of the opcode that the model wrote for it, if it wrote one."""
        written = [[*opcode.args, *opcode.kwargs.values()] for opcode in opcodes]
        for step, values in zip(steps, chain(written, repeat([])), strict=False):
            self._add_step(step, values, seen)
        for values in written[len(steps) :]:
            self._untried += values

    def _add_step(self, step: Json, written: list[Any], seen: int) -> None:
        """Add one step. Its secrets are masked, but what the model wrote holds them, and so may the user's request."""
        arguments = step["arguments"]
        secret = [key for key, value in arguments.items() if MASK in str(value) and value not in written]
        if any(arguments[key] == MASK for key in secret):
            shown = {str(part).casefold() for part in parts_of(arguments)}
            self._secrets.add(part for part in parts_of(written) if _is_hidden(part, shown))
        origins = self._all_origins({key: arguments[key] for key in arguments.keys() - secret}, seen)
        app, _, element = step["tool"].partition("/")
        verb = "live" if step["live"] else "opcode"
        self.calls.append(TracedCall(app, element, arguments, verb, origins, secret))
        self._results.append(Origins(Result(step.get("result", ""))))

    def _all_origins(self, arguments: Json, seen: int) -> dict[str, list[Any]]:
        return {key: list(islice(self._origins(value, seen), _ORIGINS)) for key, value in arguments.items()}

    def _origins(self, value: Any, seen: int) -> Iterator[list[Any]]:
        """Yield where in the `seen` results a value stands, latest first. One that the user gave is never traced."""
        is_from_user = isinstance(value, str | int | float) and occurs_as_words(str(value), self._request)
        if is_from_user or value is None or isinstance(value, bool) or value in ("", [], {}):
            return
        unseen = len(self.calls) - seen
        distances = range(unseen + 1, len(self.calls) + 1)[:_LOOK_BACK]
        for back in distances:
            for path in self._results[-back].paths_to(value):
                yield [back, list(path), "", ""]
        for back in distances:
            if ends := self._results[-back].around(value):
                yield [back, [], *ends]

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
    """Return whether a person answered for the tool or changed its call, so that the history's call never ran."""
    answered = message.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
    return answered or message.text.startswith("Note: a human reviewer replaced")


class Origins:
    """Finds where in one result a later argument's value stands."""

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
        if not isinstance(value, str) or len(text) < _MIN_EMBEDDED_CHARS:
            return []
        if 0 < len(value) - len(text) <= _MAX_CHARS_AROUND and text in value:
            return value.split(text, 1)
        return []

    @cached_property
    def _paths(self) -> dict[object, list[Path]]:
        paths: dict[object, list[Path]] = defaultdict(list, {_key(self._result.text): [()]})
        places = (place for source in self._result.sources for place in _within(source, ()))
        for path, found in islice(places, _MAX_PLACES):
            paths[_key(found)].append(path)
        return paths


def _key(value: Any) -> object:
    """Return a hashable stand-in that equal values share."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, dict | list):
        return type(value), len(value)
    return type(value), 0


def _within(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each part of a value with its path. A list's last item is also given at -1."""
    if path:
        yield path, value
    if len(path) >= _MAX_DEPTH or path == ("json",):
        return
    if isinstance(value, dict):
        for key, part in value.items():
            if isinstance(key, str | int):
                yield from _within(part, (*path, key))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from _within(part, (*path, index))
        if len(value) > 1:
            yield from _within(value[-1], (*path, -1))
