"""A macro as a tool of a catalog."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig

from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.opcodes import Writer
from langchain_uimcp.automation.macros.model import Macro, steps_in
from langchain_uimcp.automation.steps.step import ENTER, PreparedStep
from langchain_uimcp.automation.steps.step_tool import Invocation, StepTool
from langchain_uimcp.catalog.app_names import MACRO_SERVER
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.spec import InnerTools, ToolSpec
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.schema.prose import Boilerplate
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.words import spaced


def macro_spec(
    macro: Macro,
    run: Callable[[Invocation], ToolMessage] | None = None,
    uses: Iterable[tuple[str, ...]] = (),
    *,
    is_unread: bool = False,
) -> ToolSpec:
    """Return a macro's tool. If no person has read it, the model must read its fixed values before it runs."""
    spec = ToolSpec(MACRO_SERVER, macro.name, macro.description or spaced(macro.name), macro.schema)
    if is_unread:
        purpose = spec.description.partition("\n")[0]  # the rest of a mined description gives the steps cut short
        steps = "; ".join(str(line).replace(f"call {line.owner}/", "", 1) for line in steps_in(macro))
        hints = {"annotations": {"readOnlyHint": False}}  # a tool that seems only to read may run unread
        spec = replace(spec, description=f"{purpose}\nIt runs: {steps}", extra=hints)
    if run is None:
        return spec
    return replace(spec, tool=tool_for(spec, run, StepTool, inner_tools=InnerTools(uses)))


def entry_step(macro: Macro, values: Json, executor: Executor) -> PreparedStep:
    """Return the step that applies rules about a macro itself, promoted or not. Its result lists any edits."""
    spec = macro_spec(macro)
    known = executor.run.rules.view.snapshot.get(spec.id)
    names = (known.name, known.stored_name) if known else (macro.name, macro.name)

    def write(shown: Json) -> str:
        return f"run {macro.name}({', '.join(Writer().arguments((), shown))})"

    def changes(_: RunnableConfig, edited: Json) -> ToolMessage:
        changed = {name: value for name, value in edited.items() if name not in values or values[name] != value}
        return ToolMessage("", artifact={"names": list(edited), "changed": changed}, tool_call_id="")

    return PreparedStep(CatalogTool(spec, *names, Boilerplate()), ENTER, values, write, changes)
