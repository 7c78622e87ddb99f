"""A macro as an entry of a catalog."""

from collections.abc import Callable
from dataclasses import replace

from langchain_core.messages import ToolMessage

from langchain_uimcp.apps.executor import Executor
from langchain_uimcp.catalog.entry import Entry
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.names import MACRO_SERVER
from langchain_uimcp.catalog.record import ToolRecord
from langchain_uimcp.catalog.words import spaced
from langchain_uimcp.execution.step_tool import Invocation, StepTool
from langchain_uimcp.macros.model import Macro
from langchain_uimcp.schema.prose import Boilerplate


def record_of(macro: Macro, run: Callable[[Invocation], ToolMessage] | None = None) -> ToolRecord:
    record = ToolRecord(MACRO_SERVER, macro.name, macro.description or spaced(macro.name), macro.schema)
    return replace(record, tool=tool_for(record, run, StepTool)) if run else record


def entry_of(macro: Macro, executor: Executor) -> Entry:
    """What rules about this macro are matched against, whether or not it is promoted."""
    record = record_of(macro)
    return executor.run.oversight.tiers.snapshot.get(record.id) or Entry(record, macro.name, macro.name, Boilerplate())
