"""Tells what a tab shows and how it changed: `_look`, `_wait`, and the reply to an action."""

import asyncio
import math
import re
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_uimcp.automation.apps.controls import CONTROLS_LISTED
from langchain_uimcp.automation.apps.model import Element, Outcome
from langchain_uimcp.automation.apps.web_react.browser.page_changes import (
    NO_CHANGE,
    Line,
    changes,
    quoted,
    with_old_background,
)
from langchain_uimcp.automation.apps.web_react.browser.tab import POLL_SECONDS, Survey, Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

MAX_WAIT_SECONDS = 60.0
_NOT_YET = f"{NO_CHANGE} yet; it may still come, so use _wait before you repeat this"
PAGE_CHARS = 2400
_PIECE_CHARS, _NAME_CHARS, _MAX_REGIONS = 600, 40, 20


def look(tab: Tab, survey: Survey, live: tuple[Element, ...], arguments: Json) -> tuple[str, tuple[str, ...]]:
    """Return the text that `_look` asks for, and the ids of the controls that go with it."""
    text, region = (str(arguments.get(name) or "").strip() for name in ("find", "region"))
    lines = _in_region(survey.lines, region) if region else survey.lines
    names = _listed_controls(survey, live)
    if region:
        inside = {name for line in lines for name in line.controls}
        names = {key: name for key, name in names.items() if name in inside}
    if text:
        lines = _with_text(lines, text)
        near = {name for line in lines for name in line.controls}
        names = {key: name for key, name in names.items() if name in near or _has_text(name, text)}
    asked_for = {line for line in lines if text and line.is_field and "table" not in line.regions}
    pages = _paged([line for line in lines if line.is_worth_listing or line in asked_for])
    count = max(len(pages), math.ceil(len(names) / CONTROLS_LISTED), 1)
    page = arguments.get("page")
    number = 1 if page is None else int(page)
    if not 1 <= number <= count:
        raise ActionError(f"There is no page {number}. Give page from 1 to {count}.")
    if survey.unlisted:
        tab.note(f"{survey.unlisted} more controls are not listed")
    head = "; ".join([*tab.take_notes(), f"screen {quoted(survey.screen)}"])
    if number <= len(pages):
        body = pages[number - 1]
    elif text and not lines:
        body = f"no text has {quoted(text)}"
    elif pages:
        body = "no more text"
    else:
        body = "no text"
    reply = f"{head}: {body}"
    if number < count:
        advice = f"_look takes page={number + 1}"
        if number == 1 and not text and not region:
            advice += ', find="text" or region="heading"'
        reply += f" (cut: page {number} of {count}; {advice})"
    elif count > 1:
        reply += f" (page {number} of {count})"
    return reply, tuple(names)[(number - 1) * CONTROLS_LISTED : number * CONTROLS_LISTED]


async def wait(tab: Tab, arguments: Json) -> None:
    """Wait for text to show or go. Without text, wait until the page differs from what the last action left."""
    seconds = arguments.get("seconds")
    if seconds is None:
        seconds = tab.settings.timeout
    seconds = min(MAX_WAIT_SECONDS, max(0, seconds))
    if arguments.get("text") is None:
        await _wait_for_change(tab, seconds)
    else:
        await _wait_for_text(tab, str(arguments["text"]), seconds, gone=bool(arguments.get("gone")))


async def _wait_for_change(tab: Tab, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    old = tab.last_survey or await tab.survey()
    while not tab.downloads.any_ended and _is_same(old, await tab.survey()):
        if time.monotonic() >= deadline:
            tab.note(f"nothing changed in {seconds:g} s")
            return
        await asyncio.sleep(6 * POLL_SECONDS)


async def _wait_for_text(tab: Tab, text: str, seconds: float, *, gone: bool) -> None:
    deadline = time.monotonic() + seconds
    success, failure = ("is gone", "was still there after") if gone else ("is shown", "did not show in")
    while await tab.holds_anywhere("showsText", text) == gone:
        if time.monotonic() >= deadline:
            raise ActionError(f"{quoted(text)} {failure} {seconds:g} s.")
        await asyncio.sleep(3 * POLL_SECONDS)
    tab.note(f"{quoted(text)} {success}")


def report(tab: Tab, before: Survey, after: Survey) -> str:
    """Return what an action changed. What changes behind a modal dialog is told when the dialog closes."""
    new_screen = after.screen if after.screen != before.screen else ""
    old, new = before.lines, after.lines
    if tab.background:
        old = with_old_background(tab.background, old)
    if not new_screen:
        new = with_old_background(old, new)
    notes = tab.take_notes()
    text = changes(old, new, new_screen, notes)
    if text == NO_CHANGE and (hidden := changes(before.lines, after.lines, "", ())) != NO_CHANGE:
        text, new = f"behind the dialog: {hidden}", after.lines  # else the reader would take the action for lost
    tab.last_survey, tab.background = after, [line for line in new if line.behind]
    if text == NO_CHANGE:
        return _NOT_YET if tab.acted else text
    only_confirmed = text == "; ".join(notes) and all(note.startswith("accepted") for note in notes)
    return f"{text}; {_NOT_YET}" if only_confirmed else text


def known_controls(tab: Tab, before: Survey, live: tuple[Element, ...]) -> set[str]:
    """Return the ids that an action's reply need not list. Those that a dialog or menu only covered are among them."""
    in_view = {*before.present, *(control.id for control in live)}
    kinds = {each.kind for each in (*tab.app.elements, *live) if each.id in in_view}
    is_only_menu = "menu_item" in kinds and kinds <= {"menu_item", "select"}
    if not is_only_menu and not any(line.behind for line in before.lines):
        tab.covered_controls = in_view
    return in_view | tab.covered_controls


def new_controls(before: Survey, after: Survey, live: tuple[Element, ...], known: set[str]) -> tuple[str, ...]:
    """Return the ids that an action brought into view. A dialog's are all new, though the page may have namesakes."""
    was_open = {"", *(line.dialog for line in before.lines)}
    in_dialog = {name for line in after.lines if line.dialog not in was_open for name in line.controls}
    return tuple(key for key, name in _listed_controls(after, live).items() if key not in known or name in in_dialog)


def _listed_controls(survey: Survey, live: tuple[Element, ...]) -> dict[str, str]:
    """Return by id what the survey's lines call each control, less those that their column stands for."""
    pairs = zip(live, survey.live, strict=True)
    labels = {control.id: spec["label"] for control, spec in pairs if not spec.get("folded")}
    return {name: name for name in survey.present} | labels


def with_unlisted_counted(outcome: Outcome) -> Outcome:
    """Say so if more controls came into view than one reply lists."""
    if (unlisted := len(outcome.shown) - CONTROLS_LISTED) <= 0:
        return outcome
    return replace(outcome, text=f"{outcome.text}; {unlisted} more controls are in the pages of _look")


def _is_same(old: Survey, new: Survey) -> bool:
    return replace(old, links=new.links) == new


def _in_region(lines: Sequence[Line], region: str) -> list[Line]:
    """Return the lines in the regions with that role, name or heading, or else with those words in their name."""
    names = list(dict.fromkeys(name for line in lines for name in line.regions))
    wanted = _folded(region)
    words = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
    chosen = {name for name in names if _folded(name) == wanted}
    if not chosen:
        chosen = {name for name in names if words.search(_folded(name))}
    if not chosen:
        listed = ", ".join(quoted(name, _NAME_CHARS) for name in names[:_MAX_REGIONS]) or "none"
        if len(names) > _MAX_REGIONS:
            listed += ", …"
        raise ActionError(f"This screen has no region {quoted(region)}. It has: {listed}")
    return [line for line in lines if chosen.intersection(line.regions)]


def _with_text(lines: Sequence[Line], text: str) -> list[Line]:
    """Return the lines that hold the text. A short one outside a table comes with the next, which may be its value."""
    pieces = [piece for line in lines for piece in _pieces(line, around=text)]
    found: dict[int, Line] = {}
    for at, line in enumerate(pieces):
        if _has_text(f"{line.text} {line.value or ''}", text):
            found[at] = line
            is_caption = len(line.text) <= _NAME_CHARS and not (line.header or line.is_field or line.label)
            if is_caption and at + 1 < len(pieces) and pieces[at + 1].is_worth_listing:
                found[at + 1] = pieces[at + 1]
    return list(found.values())


def _has_text(text: str, wanted: str) -> bool:
    return _folded(wanted) in _folded(text)


def _paged(lines: Sequence[Line]) -> list[str]:
    """Return the lines as pages of text, dialogs first. A table's rows come after its headers on each page."""
    pages: list[list[str]] = []
    last: Line | None = None
    size = PAGE_CHARS
    for line in sorted(lines, key=lambda each: (not each.dialog, each.behind)):
        for piece in _pieces(line):
            parts = _parts(piece, last)
            if size + sum(len(part) + 1 for part in parts) > PAGE_CHARS:
                pages.append([])
                parts, size = _parts(piece, None), 0
            pages[-1] += parts
            size += sum(len(part) + 1 for part in parts)
            last = piece
    return [" ".join(parts) for parts in pages]


def _parts(line: Line, last: Line | None) -> list[str]:
    """Return a line's text, after what the reader needs in order to place it."""
    parts = []
    if line.dialog and (last is None or last.dialog != line.dialog):
        parts.append(f"dialog {quoted(line.dialog)}:")
        if line.text == line.dialog and not line.is_field:
            return parts
    elif line.behind and not (last and last.behind):
        parts.append("behind the dialog:")
    elif last and last.dialog and not line.dialog:
        parts.append("outside the dialog:")
    starts_table = line.header and (last is None or last.header != line.header)
    if starts_table and not line.header.startswith(line.text):
        parts.append(quoted(line.header, _PIECE_CHARS))
    return [*parts, line.render(_PIECE_CHARS)]


def _pieces(line: Line, around: str = "") -> Iterator[Line]:
    """Split a long line, so that none of it is lost. For a search, only the text around each match is kept."""
    text = line.value or line.text
    if len(text) <= _PIECE_CHARS or (around and line.header):
        yield line
        return
    if around:
        spans = (match.span() for match in re.finditer(re.escape(" ".join(around.split())), text, re.IGNORECASE))
        texts = [f"…{text[max(start - 100, 0) : end + 100]}…" for start, end in spans] or [text]
    else:
        texts = textwrap.wrap(text, _PIECE_CHARS, break_on_hyphens=False)
    for piece in texts:
        if line.value:
            yield replace(line, value=piece)
        else:
            yield replace(line, text=piece)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
