"""Gives each value of a log to the reader of its form, and gathers the conversations."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, starmap
from typing import Any

from langchain_uimcp.comparison.langsmith.runs import WHERE, conversations_of, is_run
from langchain_uimcp.comparison.logs import langfuse, litellm, opentelemetry
from langchain_uimcp.comparison.logs.bodies import (
    has_body,
    has_history,
    is_embedding,
    is_response,
    other_histories,
    read_exchange,
)
from langchain_uimcp.comparison.logs.claude_code import Transcripts, is_bookkeeping, is_transcript_message
from langchain_uimcp.comparison.logs.codex import opens_rollout, read_rollout
from langchain_uimcp.comparison.logs.content import fields_of, object_in, objects
from langchain_uimcp.comparison.logs.conversation import Conversation, from_messages, from_record
from langchain_uimcp.comparison.logs.definitions import LoggedTools, definitions_in
from langchain_uimcp.comparison.logs.exchanges import Exchange, Histories, prefixes_of
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.comparison.logs.messages import has_role, is_message, read_messages
from langchain_uimcp.comparison.logs.spans import Span, exchanges_of
from langchain_uimcp.comparison.logs.streams import is_chunk, split_streams
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

SpanReader = Callable[[list[Json], Counter[str]], Iterator[Span]]

# Each tracing tool has a test for a record's folded fields, and a function from all such records to spans.
_TRACERS: list[tuple[Callable[[Json], bool], SpanReader]] = [
    (litellm.recognises, litellm.spans),
    (opentelemetry.recognises, opentelemetry.spans),
    (langfuse.recognises, langfuse.spans),
]
_MAX_DOUBTFUL_VALUES = 1000
_EXPECTED = (
    'expected an object with "turns", "messages", "contents" or "input", a message, a response, a span or a trace, '
    "a line of a Claude Code or Codex transcript, or a LangSmith run"
)


class NotALogError(ConfigError):
    """A file failed before it showed any sign of being a log, so nothing was taken from it."""


@dataclass
class _File:
    """What the lines of one file leave to be read together."""

    prefix: str
    """The start of its conversations' names."""
    is_log: bool = False
    is_transcript: bool = False
    count: int = 0
    unread: Counter[str] = field(default_factory=Counter)
    messages: list[Any] = field(default_factory=list)
    chunks: list[Json] = field(default_factory=list)
    rollout: list[Json] = field(default_factory=list)

    def add_message(self, value: Any) -> bool:
        """Keep a line that is one message or item, and return whether it surely is."""
        read_messages([value])  # so that an error names the line
        self.messages.append(value)
        return has_role(value)

    def failure(self, reason: str) -> ConfigError:
        if self.is_log:
            return ConfigError(reason)
        return NotALogError(reason)


class LogReader:
    """Collects the values of one or more files, since a conversation may span lines and files."""

    def __init__(self) -> None:
        self.unread: Counter[str] = Counter()
        self.tools = LoggedTools()
        self.whole: list[Conversation] = []
        self.runs: list[Json] = []
        self._loose: list[Conversation] = []
        self._exchanges: list[tuple[str, Exchange]] = []
        self._traced: dict[SpanReader, list[Json]] = defaultdict(list)
        self._transcripts = Transcripts(self.unread)

    def read(self, values: Iterable[tuple[str, Any]], prefix: str = "") -> None:
        """Read one file's values, each with its place for an error to name."""
        file, first, where = _File(prefix), "", ""
        try:
            for where, value in chain.from_iterable(starmap(_unwrapped, values)):
                first = first or where
                self._add_at(where, value, file)
                if not file.is_log and file.count > _MAX_DOUBTFUL_VALUES:
                    break
            if first and not file.is_log:
                raise ConfigError(f"{first}: {_EXPECTED}.")
        except ConfigError as error:
            raise file.failure(str(error)) from None
        except RecursionError:
            raise file.failure(f"{where or 'A log'} is nested too deeply.") from None
        self.unread.update(file.unread)
        self._end_streams(file)
        self._end_rollout(file, where)
        if file.messages:
            self._loose.append(from_messages(f"{prefix}log", read_messages(file.messages)))

    def conversations(self) -> list[Conversation]:
        """Return the conversations in all that has been read."""
        exchanges = self._exchanges
        if all(each.time and not each.is_reply for _, each in exchanges):
            exchanges = sorted(exchanges, key=lambda pair: pair[1].time or 0)
        spans = (span for read, records in self._traced.items() for span in read(records, self.unread))
        histories = Histories()
        for name, exchange in [*exchanges, *exchanges_of(spans, self.unread)]:
            histories.add(name, exchange)
            self.tools.add(exchange.tools)
        for run in self.runs:
            self.tools.add([*definitions_in(run), *definitions_in(run.get("inputs"))])
        logged = [from_messages(*each) for each in (*histories.threads(), *self._transcripts.threads())]
        return [*self.whole, *logged, *conversations_of(self.runs), *self._loose]

    def _add_at(self, where: str, value: Any, file: _File) -> None:
        file.count += 1
        try:
            file.is_log |= self._add(where, value, file)
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}.") from None
        except RecursionError:
            raise ConfigError(f"{where}: the JSON is nested too deeply.") from None

    def _add(self, where: str, value: Any, file: _File) -> bool:
        """Take in a value, and return whether only a log would hold it."""
        name = f"{file.prefix}{file.count}"
        if is_chunk(value):
            file.chunks.append(value)
            return True
        self._end_streams(file)
        if isinstance(value, Conversation):
            self.whole.append(value)
        elif isinstance(value, list) and (any(map(is_transcript_message, value)) or _is_rollout(value)):
            self.read(((where, line) for line in value), f"{name}:")
        elif isinstance(value, list):
            self._exchanges.append((name, Exchange(read_messages(value))))
        elif isinstance(value, dict):
            return self._add_line(where, value, file) or self._add_record(where, value, name, file)
        elif is_message(value):
            return file.add_message(value)
        else:
            raise ConfigError(_EXPECTED)
        return True

    def _add_line(self, where: str, value: Json, file: _File) -> bool:
        """Take in a line of a coding agent's transcript, if this is one."""
        fields = fields_of(value)
        if file.rollout or opens_rollout(fields):
            if fields.get("type") == "session_meta":
                self._end_rollout(file, where)
            file.rollout.append(fields)
            return True
        file.is_transcript = file.is_transcript or is_transcript_message(value) or is_bookkeeping(value)
        if file.is_transcript and fields.get("type") and not fields.get("role"):
            self._transcripts.add(value, file.prefix)
            return True
        return False

    def _add_record(self, where: str, value: Json, name: str, file: _File) -> bool:
        """Take in an object that is no line of a transcript, and return whether only a log would hold it."""
        fields = fields_of(value)
        name = str(fields.get("id") or name)
        if reader := _tracer_of(fields):
            self._traced[reader].append(fields)
            return True
        if is_run(value):
            self.runs.append(value | {WHERE: where})
            return True
        if _is_own_record(fields):
            self.whole.append(from_record(value, name))
            self.tools.add(list(definitions_in(value)))
            return True
        may_be_message = not has_body(value) and (bool(file.messages) or not is_response(value))
        if may_be_message and has_role(value):
            return file.add_message(value)
        if is_embedding(value):
            file.unread["request that is not a chat, such as an embedding"] += 1
            return False
        if not has_history(value, may_be_text=True) and (others := list(other_histories(value))):
            distinct = {prefixes_of(each.messages)[-1]: each for each in others}
            self._exchanges += [(name, each) for each in distinct.values()]
            return True
        if may_be_message and is_message(value):
            return file.add_message(value)
        return self._add_exchange(value, name, file)

    def _add_exchange(self, value: Json, name: str, file: _File) -> bool:
        exchange = read_exchange(value)
        if exchange is None:
            raise ConfigError(_EXPECTED)
        if all(message.type == "system" for message in exchange.messages):
            file.unread["request or response with no message in it"] += 1
            return False
        self._exchanges.append((name, exchange))
        return True

    def _end_streams(self, file: _File) -> None:
        for chunks in split_streams(file.chunks):
            if exchange := read_exchange({"response": chunks}):
                self._exchanges.append((f"{file.prefix}{file.count}", exchange))
        file.chunks = []

    def _end_rollout(self, file: _File, where: str) -> None:
        if not file.rollout:
            return
        name = object_in(file.rollout[0].get("payload")).get("id") or f"{file.prefix}rollout"
        try:
            self._exchanges.append((str(name), Exchange(read_rollout(file.rollout, self.unread))))
        except ConfigError as error:
            raise ConfigError(f"{where}: in the rollout that ends here, {error}.") from None
        file.rollout = []


def _tracer_of(fields: Json) -> SpanReader | None:
    return next((read for recognises, read in _TRACERS if recognises(fields)), None)


def _is_rollout(lines: list[Any]) -> bool:
    return any(opens_rollout(fields_of(line)) for line in objects(lines[:1]))


def _is_own_record(fields: Json) -> bool:
    """Return whether a record is in this library's own form. In other logs, `turns` is a count or holds messages."""
    turns = fields.get("turns")
    if isinstance(turns, list):
        return not any(map(has_role, turns))
    return turns is not None and not has_body(fields) and not any(other_histories(fields))


def _is_record(value: Any) -> bool:
    """Return whether a value holds a conversation or a part of one, and is not itself a message."""
    if not isinstance(value, dict):
        return False
    fields = fields_of(value)
    if _tracer_of(fields) or is_run(value) or is_chunk(value) or isinstance(fields.get("turns"), list):
        return True
    return has_history(value, may_be_text=True)


def _unwrapped(where: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the records in a list or in an API's envelope, such as `{"data": [...]}`, or else the value itself."""
    value = decoded(value)
    if isinstance(value, dict) and not _is_record(value) and "role" not in value and not has_body(value):
        for key, inner in value.items():
            is_named = str(key).lower() in ("runs", "conversations") and isinstance(inner, list)
            is_trace = isinstance(inner, dict) and _tracer_of(fields_of(inner))
            if is_named or is_trace or (isinstance(inner, list) and inner and _is_record(inner[0])):
                value = inner
                break
    if isinstance(value, list) and not _is_one_conversation(value):
        for number, item in enumerate(value, 1):
            yield from _unwrapped(f"{where}, item {number}", item)
    else:
        yield where, value


def _is_one_conversation(items: list[Any]) -> bool:
    if any(map(is_transcript_message, items[:_MAX_DOUBTFUL_VALUES])) or _is_rollout(items):
        return True
    if not any(map(has_role, items[:_MAX_DOUBTFUL_VALUES])):
        return False
    return all(is_message(item) and not has_body(item) and not _is_record(item) for item in items)
