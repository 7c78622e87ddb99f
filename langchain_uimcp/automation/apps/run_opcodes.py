"""Runs several opcodes in order, and answers the tools by which a model asks for that."""

import contextlib
from collections.abc import Sequence
from functools import partial

from langchain_core.messages import ToolMessage

from langchain_uimcp.automation.apps.app_table import AppTable
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.matching import choose
from langchain_uimcp.automation.apps.opcodes import Opcode, head, parse_opcodes
from langchain_uimcp.automation.apps.run_report import progress, summarize, tool_message
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json


def run_sequence(executor: Executor, opcodes: Sequence[Opcode]) -> str:
    """Run opcodes in order. All are checked first, as far as they can be without the live screen."""
    run, number = executor.run, 0
    try:
        if len(opcodes) > 1:
            for number, opcode in enumerate(opcodes):  # noqa: B007
                _check(executor, opcode)
        for number, opcode in enumerate(opcodes):  # noqa: B007
            run.step(partial(executor.action, opcode))
    except ActionError as error:
        if len(opcodes) == 1:
            raise
        failed = f"Step {number + 1}, {head(opcodes[number].app, opcodes[number].element)}, failed: {error}"
        # A step that failed halfway may have left another screen.
        lines = [summarize(run.done, with_controls=not error.started), failed, progress(len(run.done), error)]
        raise ActionError("\n".join(filter(None, lines)), started=error.started or bool(run.done)) from error
    return summarize(run.done)


def _check(executor: Executor, opcode: Opcode) -> None:
    """Raise now if an opcode would be refused when its turn came, as far as that is known without the screen."""
    try:
        if executor.is_certain(opcode):
            step = executor.action(opcode, screen="")
            executor.run.admit(step)
            executor.run.check(step)
        else:
            executor.require_some_grant(executor.installed(opcode.app))
    except ActionError:
        # A resumed run must get as far as it did before, and needs the check only to know its secrets.
        if not executor.run.is_resumed:
            raise


def tools_named(apps: AppTable, arguments: Json) -> list[str]:
    """Return the ids of the commands and tools that a call's opcodes name. What a control does is on its screen."""
    try:
        opcodes = parse_opcodes(str(arguments.get("opcodes", "")))
    except ConfigError:
        return []
    ids = []
    for opcode in opcodes:
        installed = apps.find(opcode.app)
        if installed and installed.look is None:
            with contextlib.suppress(ActionError):  # the run will refuse it
                element = choose(opcode.app, installed.elements, opcode.element, None, "", lambda _: False)
                ids.append(f"{installed.app.name}/{element.id}")
    return ids


def answer_opcodes(executor: Executor, arguments: Json) -> ToolMessage:
    """Run the opcodes in a model's call of `run_opcodes`, and return the reply."""
    try:
        return tool_message(executor.run, run_sequence(executor, parse_opcodes(arguments.get("opcodes", ""))))
    except ConfigError as error:
        return tool_message(executor.run, f"Nothing ran. {error}", failed=True)
    except ActionError as error:
        return tool_message(executor.run, str(error), failed=True)


def answer_element(executor: Executor, opcode: Opcode) -> ToolMessage:
    """Run an element that the model called as a tool. An MCP tool's result goes back whole."""
    try:
        done = executor.run.step(partial(executor.action, opcode, direct=True))
    except ActionError as error:
        return tool_message(executor.run, str(error), failed=True)
    if done.verb == "call":
        return ToolMessage(done.content, artifact=done.artifact or None, tool_call_id="")
    return tool_message(executor.run, summarize([done]))
