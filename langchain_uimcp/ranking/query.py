"""Reads from the end of a conversation what the model's next step is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langchain_uimcp.catalog.names import FIND
from langchain_uimcp.ranking.habits import Habits
from langchain_uimcp.ranking.policy import Policy
from langchain_uimcp.ranking.state import RankerState, is_from_user

_CHARS_PER_TOKEN = 4
_MAX_LOOK_BACK = 200  # messages; one turn of a long-running agent can have thousands
_NO_REPLY = AIMessage("")


@dataclass(frozen=True)
class RankingQuery:
    """The texts and counts that tools are ranked against. Every sequence has the latest item first."""

    request: str = ""
    """The user's latest message."""
    previous_reply: str = ""
    """What the assistant said just before `request`."""
    earlier_requests: Sequence[str] = ()
    called: Sequence[str] = ()
    """The stored names of the tools called in this turn."""
    succeeded: Sequence[str] = ()
    """The stored names of the tools whose calls succeeded in this turn."""
    previous_tool: str = ""
    """The id of the last tool that succeeded before this turn."""
    habits: Habits | None = None
    unread: Sequence[str] = ()
    """The ids of the tools that the model has just called without having their signatures."""
    queries: Sequence[str] = ()
    """What the model has searched for in this turn."""
    planned_queries: Sequence[str] = ()
    """The queries that it made together, which are a plan of several calls and not retries."""
    latest_queries: Sequence[str] = ()
    """The queries of the latest step."""
    searches: int = 0
    """How many of this turn's steps were searches."""
    searching: bool = False
    """Whether the latest step was a search, so that the model is about to use what it found."""
    remark: str = ""
    """What the assistant said beside its latest calls."""
    results: Sequence[str] = ()
    """What those calls returned."""
    system_prompt: str = ""
    message_count: int = 0
    history_tokens: int = 0
    """Roughly how long the latest messages are together."""


def read_query(
    messages: Sequence[BaseMessage], state: RankerState, policy: Policy, system_prompt: str = ""
) -> RankingQuery:
    """Return what tools are ranked against, read from the last `policy.context_turns` turns."""
    limit = max(_CHARS_PER_TOKEN * policy.context_tokens // policy.context_turns, 1)
    if not system_prompt and messages and messages[0].type == "system":
        system_prompt = messages[0].text
    recent = messages[-_MAX_LOOK_BACK:]
    requests, turns = _split_turns(recent, policy.context_turns)
    requests = [_ends(text, limit) for text in requests]
    replies, previous_replies = _replies(turns[0]), _replies(turns[1])
    latest_reply = next(iter(replies), _NO_REPLY)
    results = [each for each in turns[0] if isinstance(each, ToolMessage)]
    latest_step = takewhile(lambda each: not isinstance(each, AIMessage), turns[0])
    searches = [_queries_in(reply) for reply in replies if _searches(reply)]
    used_before = {tool: stamp for tool, stamp in state.used.items() if stamp[0] < state.turn}
    return RankingQuery(
        request=next(iter(requests), ""),
        previous_reply=next((reply.text[-limit:] for reply in previous_replies if reply.text), ""),
        earlier_requests=requests[1:],
        called=_tools_called(replies),
        succeeded=[result.name for result in results if result.name and result.status != "error"],
        previous_tool=max(used_before, key=used_before.__getitem__, default=""),
        queries=[query for queries in searches for query in queries],
        planned_queries=[query for queries in searches if len(queries) > 1 for query in queries],
        latest_queries=_queries_in(latest_reply),
        searches=len(searches),
        searching=_searches(latest_reply),
        remark=_ends(latest_reply.text, limit),
        results=[each.text[:limit] for each in latest_step if isinstance(each, ToolMessage) and each.name != FIND],
        system_prompt=system_prompt,
        message_count=len(messages),
        history_tokens=_text_length(recent) // _CHARS_PER_TOKEN,
    )


def as_queries(query: object) -> list[str]:
    """Return the distinct texts in a search's `query` argument, which is one text or a list of them."""
    values = query if isinstance(query, list) else [query]
    return list(dict.fromkeys(value.strip() for value in values if isinstance(value, str) and value.strip()))


def _split_turns(messages: Sequence[BaseMessage], count: int) -> tuple[list[str], list[list[BaseMessage]]]:
    """Return the last `count` user messages and, for each, the messages after it. All are latest first."""
    requests: list[str] = []
    turns: list[list[BaseMessage]] = [[] for _ in range(count + 1)]
    for message in reversed(messages):
        if len(requests) == count:
            break
        if is_from_user(message):
            requests.append(message.text)
        else:
            turns[len(requests)].append(message)
    return requests, turns


def _replies(messages: Sequence[BaseMessage]) -> list[AIMessage]:
    return [message for message in messages if isinstance(message, AIMessage)]


def _text_length(messages: Sequence[BaseMessage]) -> int:
    length = 0
    for message in messages:
        text = message.content
        if not isinstance(text, str):  # `text` is slow, which counts on a long history
            text = message.text
        length += len(text)
    return length


def _searches(reply: AIMessage) -> bool:
    return any(call["name"] == FIND for call in reply.tool_calls)


def _queries_in(reply: AIMessage) -> list[str]:
    return [text for call in reply.tool_calls if call["name"] == FIND for text in as_queries(call["args"].get("query"))]


def _tools_called(replies: Sequence[AIMessage]) -> list[str]:
    return [call["name"] for reply in replies for call in reply.tool_calls if call["name"] != FIND]


def _ends(text: str, limit: int) -> str:
    """Keep both ends of a long message, which is usually a paste with the request before or after it."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n{text[-max(half, 1) :]}"
