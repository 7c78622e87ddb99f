"""Joins the chunks of a streamed response into the response that they spell."""

from collections import defaultdict
from typing import Any

from langchain_uimcp.comparison.logs.content import objects
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.schema.walk import Json

_ANTHROPIC = ("message_start", "message_delta", "message_stop", "content_block_", "ping")


def is_chunk(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if str(value.get("type")).startswith((*_ANTHROPIC, "response.")) or value.get("object") == "chat.completion.chunk":
        return True
    if value.keys().isdisjoint(("contents", "messages", "request")) and ("candidates" in value or _is_ollamas(value)):
        return True  # a whole response looks the same, and is a stream of one
    choices = objects(value.get("choices"))
    return any(choice.get("delta") is not None and not choice.get("message") for choice in choices)


def _is_ollamas(chunk: Json) -> bool:
    return "done" in chunk and isinstance(chunk.get("message"), dict)


def streamed(response: Any) -> Any:
    """Return the response that a list of chunks or a text of server-sent events spells. Any other stays as it is."""
    chunks = response
    if isinstance(response, str):
        chunks = objects([decoded(line[5:]) for line in response.split("\n") if line.startswith("data:")])
    if not (isinstance(chunks, list) and chunks and all(isinstance(chunk, dict) for chunk in chunks)):
        return response
    if "candidates" in chunks[0]:
        return _gemini(chunks)
    if _is_ollamas(chunks[0]):
        messages = objects([chunk.get("message") for chunk in chunks])
        calls = [call for message in messages for call in objects(message.get("tool_calls"))]
        return {"role": "assistant", "content": _joined(messages, "content"), "tool_calls": calls}
    if not any(map(is_chunk, chunks)):
        return response
    if any("choices" in chunk for chunk in chunks):
        return _chat(chunks)
    if any(chunk.get("type") == "content_block_start" for chunk in chunks):
        return _anthropic(chunks)
    finished = (chunk.get("response") for chunk in chunks if chunk.get("type") == "response.completed")
    return next(finished, None) or {"unfinished": True}


def _chat(chunks: list[Json]) -> Json:
    choices = [choice for chunk in chunks for choice in objects(chunk.get("choices")) if not choice.get("index")]
    deltas = [delta for choice in choices for delta in objects(choice.get("delta"))]
    pieces: dict[str, list[Json]] = defaultdict(list)
    for delta in deltas:
        for call in objects(delta.get("tool_calls")):
            for function in objects(call.get("function")):
                pieces[str(call.get("index", call.get("id")))].append(call | function)
    calls = [
        {"id": each[0].get("id"), "name": each[0].get("name"), "arguments": _joined(each, "arguments")}
        for each in pieces.values()
    ]
    return {"role": "assistant", "content": _joined(deltas, "content"), "tool_calls": calls}


def _anthropic(events: list[Json]) -> Json:
    deltas: dict[str, list[Json]] = defaultdict(list)
    for event in events:
        deltas[str(event.get("index"))] += objects(event.get("delta"))
    blocks = []
    for event in events:
        own = deltas[str(event.get("index"))]
        for block in objects(event.get("content_block")):
            text = {"text": _joined([block, *own], "text")} if "text" in block else {}
            blocks.append(block | text | {"partial_json": _joined(own, "partial_json")})
    return {"role": "assistant", "content": blocks}


def _gemini(chunks: list[Json]) -> Json:
    candidates = [candidate for chunk in chunks for candidate in objects(chunk.get("candidates"))[:1]]
    contents = [content for candidate in candidates for content in objects(candidate.get("content"))]
    return {"role": "model", "parts": [part for content in contents for part in objects(content.get("parts"))]}


def _joined(pieces: list[Json], key: str) -> str:
    return "".join(piece[key] for piece in pieces if isinstance(piece.get(key), str))


def split_streams(chunks: list[Json]) -> list[list[Json]]:
    """Tell apart the responses in a run of chunks, by their ids or their opening events."""
    streams: dict[tuple[int, str], list[Json]] = defaultdict(list)
    opened = 0
    for chunk in chunks:
        opened += chunk.get("type") in ("message_start", "response.created")
        if chunk.get("choices") != []:  # such a chunk has only usage or a filter's verdict
            streams[opened, str(chunk.get("id"))].append(chunk)
    return list(streams.values())
