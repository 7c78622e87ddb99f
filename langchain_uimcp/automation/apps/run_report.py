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
    limits = [_LAST_CHARS if step is steps[-1] else _EARLIER_CHARS if step.verb == "look" else share for step in steps]
    texts = [_cut(mask(step.text), limit) or "ok" for step, limit in zip(steps, limits, strict=True)]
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
    if not finished:
        return "It may have taken effect; nothing else ran." if error.started else "Nothing ran."
    before = "Step 1" if finished == 1 else f"Steps 1 to {finished}"
    return f"{before} took effect; step {finished + 1} {'may have' if error.started else 'did not'}; no later one ran."


def tool_message(run: StepRunner, content: Any, *, failed: bool = False) -> ToolMessage:
    """Return a run's message. Its artifact lists the steps and short results, for the ranker and for recording."""
    steps = [
        {"tool": step.tool, "arguments": run.secrets.mask(step.arguments), "live": bool(step.detail("live"))}
        | (
            {"result": run.secrets.mask(step.text)}
            if step.verb in ("run", "call") and len(step.text) <= _RESULT_CHARS
            else {}
        )
        for step in run.done
    ]
    if (taken := images(run.done)) and not failed:  # some providers refuse an image in an error
        left_out = f"\nOnly the last {_MAX_IMAGES} screenshots are shown." if len(taken) > _MAX_IMAGES else ""
        content = [{"type": "text", "text": content + left_out}, *taken[-_MAX_IMAGES:]]
    status: Any = "error" if failed else "success"
    return ToolMessage(content, artifact={STEPS: steps}, status=status, tool_call_id="")


def _cut(text: str, limit: int) -> str:
    text = printable(text.replace("\r\n", "\n")).strip()
    return shorten(text, limit, f"… ({len(text):,} characters)")
