"""The definitions of the server's three tools, with the listing placed where clients pass it on whole.

Many clients never show a server's instructions. Some cut a tool's description at 1,024 or 2,048 characters, and some
strip an input schema of over 4 KB. So the listing starts in one description and goes on wherever there is room.
"""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_uimcp.access.view import ToolView
from langchain_uimcp.catalog.app_names import RUN, RUN_ID, RUNNER_SCHEMA, RUNNER_TEXT
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.tool import READ_FIRST
from langchain_uimcp.prompt.listing import TAG, Listing, listing_for
from langchain_uimcp.prompt.meta_tools import FIND_PARAMETERS, call_definition, overview
from langchain_uimcp.ranking.policy import Settings
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json, compact

_FIND_TEXT = "Search tools and app opcodes by task or name; give a list for several. It returns their signatures."
_CALL_TEXT = f"Run a tool that {FIND} listed, where ? marks an optional argument."
_LISTED_CALL_TEXT = f"Run a tool from a <{TAG}> block, or one that {FIND} found."
_INTRODUCTION = f"This server holds the tools of other servers and apps. Find one with {FIND}, and run it with {CALL}."
_OVERVIEW_TOKENS = 120
_AWAITED_CHARS = 500
_DESCRIPTION_BYTES, _SCHEMA_BYTES = 1024, 3800  # which leaves room for the argument that names a session
_FRAME_BYTES = 50  # of a part's tags, and of the key that holds it
_NAMES_PER_LINE = 8
_LABEL = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,])+')  # a name, with any quoted words, which may hold a comma


def definitions(view: ToolView, settings: Settings) -> tuple[list[Json], Listing | None]:
    """Return the three tools as MCP lists them, and the listing that they hold."""
    known = overview(view, _OVERVIEW_TOKENS, settings.provider)
    find: Json = {
        "name": FIND,
        "description": f"{_FIND_TEXT} {known}".strip(),
        "inputSchema": copy.deepcopy(FIND_PARAMETERS),
        "annotations": {"readOnlyHint": True},
    }
    call_schema = copy.deepcopy(call_definition(as_text=False)["function"]["parameters"])
    call: Json = {"name": CALL, "description": _CALL_TEXT, "inputSchema": call_schema}
    run: Json = {"name": RUN, "description": RUNNER_TEXT, "inputSchema": copy.deepcopy(RUNNER_SCHEMA)}
    runner = view.snapshot.get(RUN_ID)
    has_runner = runner is None or not view.rules.archives(runner.names)
    tools = [find, call]
    if has_runner:
        tools.append(run)
    for tool in tools:  # Claude Code would defer them, and the listing with them
        tool["_meta"] = {"anthropic/alwaysLoad": True}
    if not settings.has_listing or not view.visible.any():
        return tools, None
    call["description"] = _LISTED_CALL_TEXT
    places = [_place(call), _place(call, "name"), _place(find, "query")]
    if has_runner:
        places += [_place(run, "opcodes"), _place(run)]
    places.append(_place(find))
    listing, parts = _listing_parts(view, settings, [room for _, room in places])
    for (place, _), part in zip(places, parts, strict=False):
        place["description"] = f"{place.get('description', '')}\n{part}".strip()
    return tools, listing


def introduction(view: ToolView, settings: Settings, awaited: Sequence[str]) -> str:
    """Say what the server holds, for a client that at first shows the model only this and the three names."""
    lines = [_INTRODUCTION, overview(view, 2 * _OVERVIEW_TOKENS, settings.provider)]
    if awaited:
        lines.append(shorten(f"Not connected yet: {', '.join(awaited)}.", _AWAITED_CHARS))
    return " ".join(filter(None, lines))


def _place(tool: Json, argument: str | None = None) -> tuple[Json, int]:
    """Return a tool or one of its arguments, with the bytes that can be added to its description."""
    if argument is None:
        return tool, _DESCRIPTION_BYTES - _FRAME_BYTES - _size([tool["description"]])
    schema = tool["inputSchema"]
    return schema["properties"][argument], _SCHEMA_BYTES - _FRAME_BYTES - len(compact(schema))


def _listing_parts(view: ToolView, settings: Settings, sizes: list[int]) -> tuple[Listing | None, list[str]]:
    """Return the most detailed listing that fits, and its parts."""
    budget = settings.listing_budget
    while budget:
        policy = settings.policy.model_copy(update={"listing_budget": budget})
        listing = listing_for(view, replace(settings, policy=policy, listing_budget=budget))
        if parts := _split(listing.text, sizes):
            return listing, parts
        budget = budget * 9 // 10
    return None, []


def _split(listing: str, sizes: list[int]) -> list[str] | None:
    """Cut a listing between lines, into blocks that each say whose tools they hold. Return `None` if it is too long."""
    parts: list[list[str]] = [[]]
    left, heading = sizes[0], ""
    for lines in _paragraphs(listing):
        if lines[0].startswith("#"):
            heading = lines[0]
        if _size(lines) > left:
            if len(parts) == len(sizes):
                return None
            if heading and lines[0] != heading:
                lines = [heading, *lines]
            left = sizes[len(parts)]
            if _size(lines) > left:
                return None
            parts.append([])
        parts[-1] += lines
        left -= _size(lines)
    return ["\n".join([f"<{TAG}>", *lines, f"</{TAG}>"]) for lines in parts]


def _paragraphs(listing: str) -> Iterator[list[str]]:
    """Yield the lines that must stay together: a heading with the line under it, and any other line alone."""
    heading: list[str] = []
    is_under_heading = False
    for line in listing.split("\n")[1:-1]:
        if line.startswith("#"):
            heading, is_under_heading = [line], True
            continue
        if not is_under_heading:
            yield [line]
            continue
        for row in _wrapped(line):
            yield [*heading, row]
            heading = []


def _wrapped(line: str) -> list[str]:
    """Break a row of names into short ones. Each still says if its tools must be read first."""
    prefix = ""
    if line.startswith(READ_FIRST):
        prefix = READ_FIRST
    elif "(" in line or '"' in line:
        return [line]
    names = [name.strip() for name in _LABEL.findall(line.removeprefix(prefix))]
    starts = range(0, len(names), _NAMES_PER_LINE)
    return [prefix + ", ".join(names[start : start + _NAMES_PER_LINE]) for start in starts]


def _size(lines: list[str]) -> int:
    return sum(len(compact(line).encode(errors="replace")) for line in lines)
