"""Tells the model, briefly, what a run of steps did."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import ToolMessage

from langchain_uimcp.automation.steps.runner import StepRunner
from langchain_uimcp.automation.steps.step import StepResult
from langchain_uimcp.errors import ActionError
from langchain_uimcp.ranking.state import STEPS
from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

_RESULT_CHARS, _MAX_IMAGES = 2000, 4
_LAST_CHARS, _EARLIER_CHARS, _STEP_CHARS, _SHOWN_CHARS = 8000, 3000, 600, 3000


def summarize(steps: Sequence[StepResult], mask: Callable[[str], str] = str, *, with_controls: bool = True) -> str:
    """Return the steps' results as text. The last, and those that read the screen, get most of the space."""
    share = min(_STEP_CHARS, _EARLIER_CHARS // max(len(steps) - 1, 1))
    texts = []
    for step in steps:
        if step is steps[-1]:
            limit = _LAST_CHARS
        elif step.verb == "look":
            limit = _EARLIER_CHARS
        else:
            limit = share
        texts.append(_cut(mask(step.text), limit) or "ok")
    if len(texts) > 1:  # the indent keeps a result from passing for another step's
        texts = [f"{number}. " + text.replace("\n", "\n  ") for number, text in enumerate(texts, 1)]
    if with_controls and (shown := _still_in_view(steps)):
        texts.append(shorten("In view: " + mask(", ".join(shown)), _SHOWN_CHARS))
    return "\n".join(texts)


def _still_in_view(steps: Sequence[StepResult]) -> list[str]:
    """Return the opcodes that the steps brought into view and that are on the last screen."""
    in_view = next((set(step.detail("in_view") or ()) for step in reversed(steps) if step.detail("screen")), set())
    outlines = {line.partition("(")[0]: line for step in steps for line in step.detail("shown") or ()}
    return [line for opcode, line in outlines.items() if opcode in in_view]


def images(steps: Sequence[StepResult]) -> tuple[Json, ...]:
    """Return the screenshots that these steps took."""
    contents = (step.content for step in steps if step.verb == "look" and isinstance(step.content, list))
    return tuple(block for content in contents for block in content if block["type"] == "image")


def progress(finished: int, error: ActionError) -> str:
    """Say how far a run got before `error`."""
    if not finished and error.started:
        return "It may have taken effect; nothing else ran."
    if not finished:
        return "Nothing ran."
    before = "Step 1" if finished == 1 else f"Steps 1 to {finished}"
    failed = "may have" if error.started else "did not"
    return f"{before} took effect; step {finished + 1} {failed}; no later one ran."


def tool_message(run: StepRunner, content: Any, *, failed: bool = False) -> ToolMessage:
    """Return a run's message. Its artifact lists the steps and short results, for the ranker and for recording."""
    steps = []
    for step in run.done:
        record = {"tool": step.tool, "arguments": run.secrets.mask(step.arguments), "live": bool(step.detail("live"))}
        if step.verb in ("run", "call") and len(step.text) <= _RESULT_CHARS:
            record["result"] = run.secrets.mask(step.text)
        steps.append(record)
    if (taken := images(run.done)) and not failed:  # some providers refuse an image in an error
        if len(taken) > _MAX_IMAGES:
            content += f"\nOnly the last {_MAX_IMAGES} screenshots are shown."
        content = [{"type": "text", "text": content}, *taken[-_MAX_IMAGES:]]
    status: Any = "error" if failed else "success"
    return ToolMessage(content, artifact={STEPS: steps}, status=status, tool_call_id="")


def _cut(text: str, limit: int) -> str:
    text = printable(text.replace("\r\n", "\n")).strip()
    return shorten(text, limit, f"… ({len(text):,} characters)")
