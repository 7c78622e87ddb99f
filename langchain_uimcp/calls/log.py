"""What the `langchain_uimcp` logger says of searches, and of calls that did not run.

Anything that a model wrote may hold a user's secret, be it a query, a value, or the name of a tool or an argument.
So a line has only counts, and names that the catalog or the agent has too.
"""

import logging
from collections.abc import Iterable, Sequence

from langchain_core.runnables import RunnableConfig, ensure_config

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.ranking.search import SearchResult
from langchain_uimcp.schema.prose import counted, shorten
from langchain_uimcp.schema.walk import Json

logger = logging.getLogger("langchain_uimcp")

_MAX_NAMES, _MAX_NAME_CHARS = 40, 100


def served(definitions: Sequence[Json], view: ToolView, mode: str) -> None:
    """Say what an MCP client got for its tool list."""
    if logger.isEnabledFor(logging.DEBUG):
        names = [each["name"] for each in definitions]
        say(logging.DEBUG, f"{name_list('sent', names)} for {len(view.tools)} tools ({mode})")


def searched(queries: Sequence[str], found: SearchResult, view: ToolView) -> None:
    if not logger.isEnabledFor(logging.DEBUG):
        return
    exact = [entry for entry in map(view.snapshot.resolve, queries) if entry]
    named, tasks = [entry.name for entry in dict.fromkeys([*exact, *found.named])], len(queries) - len(exact)
    if tasks:
        named.append(counted(tasks, "task"))
    parts = [
        name_list("searched for", named),
        name_list("found", (entry.name for entry in found.loaded)),
        name_list("already sent", (entry.name for entry in found.present)),
        name_list("left out", (entry.name for entry in found.left_out)),
        f"nothing matches {len(found.unmatched)}" if found.unmatched else "",
    ]
    say(logging.DEBUG, "; ".join(filter(None, parts)))


def refused(name: str, reason: str) -> None:
    """Say that a call did not run. `name` must be a real tool's, and `reason` must quote nothing of the call."""
    if logger.isEnabledFor(logging.DEBUG):
        say(logging.DEBUG, f"refused {shorten(name, _MAX_NAME_CHARS)}: {reason}")


def unknown(name: str, view: ToolView) -> None:
    """Say that a call named none of the caller's tools."""
    if not logger.isEnabledFor(logging.DEBUG):
        return
    if entry := view.snapshot.resolve(name):
        refused(entry.name, "called by another name" if view.has(entry) else "not among this caller's tools")
    else:
        refused("a call", "no tool has that name")


def invalid(entry: CatalogTool, arguments: Json) -> None:
    if logger.isEnabledFor(logging.DEBUG):
        missing = name_list("lacks", (name for name in entry.spec.schema.get("required", ()) if name not in arguments))
        refused(entry.name, f"invalid arguments ({missing})" if missing else "invalid arguments")


def held_back(entry: CatalogTool, reason: str) -> None:
    if logger.isEnabledFor(logging.DEBUG):
        say(logging.DEBUG, f"held back {shorten(entry.name, _MAX_NAME_CHARS)}: {reason}")


def name_list(label: str, names: Iterable[str]) -> str:
    names = list(filter(None, names))
    if not names:
        return ""
    text = f"{label} {', '.join(shorten(name, _MAX_NAME_CHARS) for name in names[:_MAX_NAMES])}"
    if len(names) > _MAX_NAMES:
        text += f" and {len(names) - _MAX_NAMES} more"
    return text


def thread_of(config: RunnableConfig) -> str:
    thread = config.get("configurable", {}).get("thread_id")
    return "" if thread is None else str(thread)


def say(level: int, text: str, config: RunnableConfig | None = None) -> None:
    if thread := thread_of(config or ensure_config()):
        text = f"[{shorten(thread, _MAX_NAME_CHARS)}] {text}"
    logger.log(level, "%s", "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text))
