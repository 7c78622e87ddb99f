"""A server's questions as a person is shown them, and the answers that the server may be sent."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Literal

from langchain_uimcp.errors import ServerError
from langchain_uimcp.schema.storable import storable
from langchain_uimcp.schema.walk import Json

Elicitation = Literal["interrupt"] | Callable[[Json], Any] | None

ANSWER_FORM = '{"action": "accept", "content": {...}}, {"action": "decline"} or {"action": "cancel"}'


def questions_in(result: Json, server: str) -> dict[str, Json]:
    """Return the params of each question in an `input_required` result, by its key."""
    requests = result.get("inputRequests") or {}
    if not (isinstance(requests, dict) and all(map(_is_question, requests.values()))):
        raise ServerError(f"MCP server {server!r} needs sampling, roots or other input that cannot be given here.")
    return {key: request["params"] for key, request in requests.items()}


def _is_question(request: Any) -> bool:
    is_elicitation = isinstance(request, dict) and request.get("method") == "elicitation/create"
    return is_elicitation and isinstance(request.get("params"), dict)


def described(key: str, params: Json) -> Json:
    """Return a question in the form that `langchain.mcp` gives it."""
    request = {"key": key, "message": str(params.get("message", ""))}
    if params.get("mode") == "url":
        return request | {"mode": "url", "url": str(params.get("url", ""))}
    return request | {"mode": "form", "requested_schema": storable(params.get("requestedSchema", {}))}


def checked_answer(answer: Any) -> Json | None:
    """Return an answer as the server is sent it, or `None` if it is not one."""
    if not isinstance(answer, Mapping) or answer.get("action") not in ("accept", "decline", "cancel"):
        return None
    if answer["action"] != "accept" or answer.get("content") is None:
        return {"action": answer["action"]}
    try:
        return {"action": "accept", "content": json.loads(json.dumps({**answer["content"]}, allow_nan=False))}
    except (TypeError, ValueError):
        return None


def checked_answers(resume: Any, keys: list[str]) -> Json | None:
    """Return the answers in a resume value, or `None` unless it answers every question."""
    if not isinstance(resume, Mapping):
        return None
    given = resume.get("responses", {keys[0]: resume})
    if not isinstance(given, Mapping):
        return None
    answers = {key: checked_answer(given.get(key)) for key in keys}
    if not all(answers.values()):
        return None
    return answers
