"""Says in few words how a page changed. All of the page's own text is quoted as JSON."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

CHANGE_CHARS = 600
NO_CHANGE = "no visible change"
_LINE_CHARS, _DIALOG_LINE_CHARS, _REMOVED_CHARS, _CONTEXT_CHARS = 100, 300, 150, 20
_TABLE_CHARS, _MAX_PAIRED = 350, 3


def quoted(text: str, limit: int = _LINE_CHARS) -> str:
    return json.dumps(shorten(printable(text), limit), ensure_ascii=False)


@dataclass(frozen=True)
class Line:
    """A run of text, a table's row, or a field with its name in `text`."""

    text: str
    value: str | None = None
    state: str = ""
    """A field's state in our own words, such as `checked`, in place of a value."""
    label: bool = False
    """It names a control that the reader learns of in another way."""
    urgent: bool = False
    dialog: str = ""
    """The title of the dialog that it is in."""
    behind: bool = False
    """A modal dialog is open over it."""
    header: str = ""
    """The header row of the table that it is in."""
    regions: tuple[str, ...] = ()
    """The roles and names of the page's parts that it is in, and the headings that it is under."""
    controls: tuple[str, ...] = ()
    """The controls that stand at it: the app's elements by id, and live ones by label."""

    @classmethod
    def of(cls, found: Json, hide: Callable[[str], str]) -> "Line":
        """Make a line of what the page script found, with secrets hidden."""
        texts: Json = {key: hide(found[key]) for key in ("text", "value", "dialog", "header") if key in found}
        regions, controls = tuple(map(hide, found.get("regions", ()))), tuple(found.get("controls", ()))
        return replace(cls(**(found | texts)), regions=regions, controls=controls)

    @property
    def is_field(self) -> bool:
        return self.value is not None or bool(self.state)

    @property
    def is_worth_listing(self) -> bool:
        return not self.label and self.state != "unchecked"

    def render(self, limit: int = _LINE_CHARS) -> str:
        if self.is_field:
            return f"{quoted(self.text)}={self.state or quoted(self.value or '', limit)}"
        if self.text == self.header:
            limit = max(limit, _DIALOG_LINE_CHARS)
        return quoted(self.text, limit)


def with_old_background(before: Sequence[Line], after: Sequence[Line]) -> list[Line]:
    """Return `after` with what is behind its dialog as it was before, so that changes there are told when it closes."""
    front = [line for line in after if not line.behind]
    if len(front) == len(after):
        return front
    in_front = {line.text for line in front if not line.dialog}
    old = [line for line in before if line.behind] or [line for line in before if not line.dialog]
    return front + [replace(line, behind=True) for line in old if line.text not in in_front]


def changes(before: Sequence[Line], after: Sequence[Line], new_screen: str, notes: Sequence[str]) -> str:
    """Describe what changed on the page, dialogs first. `new_screen` is empty if the screen is the same."""
    was_open, is_open = _dialogs(before), _dialogs(after)
    parts = []
    for title, lines in is_open.items():
        if title in was_open:
            parts.append(_difference(was_open[title], lines, [], is_new=False))
        else:
            parts.append(_opened(title, lines))
    if is_open.keys() <= was_open.keys() and not new_screen:
        parts += [f"closed dialog {quoted(title)}" for title in was_open if title not in is_open]
    heads = list(notes)
    if new_screen:
        heads.append(f"screen {quoted(new_screen)}")
    parts.append(_difference(_outside_dialogs(before), _outside_dialogs(after), heads, is_new=bool(new_screen)))
    return "; ".join(filter(None, parts)) or NO_CHANGE


def _outside_dialogs(lines: Sequence[Line]) -> list[Line]:
    """Return the lines that are in no dialog, the urgent ones first."""
    return sorted((line for line in lines if not line.dialog), key=lambda line: not line.urgent)


def _dialogs(lines: Sequence[Line]) -> dict[str, list[Line]]:
    found: dict[str, list[Line]] = {}
    for line in lines:
        if line.dialog:
            found.setdefault(line.dialog, []).append(line)
    return found


def _opened(title: str, lines: Sequence[Line]) -> str:
    listed = [line for line in lines if line.is_worth_listing and (line.is_field or line.text != title)]
    content = _joined([line.render(_DIALOG_LINE_CHARS) for line in listed], 2 * CHANGE_CHARS)
    return f"dialog {quoted(title)}: {content}" if content else f"dialog {quoted(title)}"


def _difference(before: Sequence[Line], after: Sequence[Line], heads: Sequence[str], is_new: bool) -> str:
    """Describe the lines that were edited, added and removed, after `heads`. Of a new screen, only what it has."""
    changed, added, removed = _compared(before, after, pair=not is_new)
    fresh = [line for line in added if line.is_worth_listing]
    gone = [line for line in removed if line.is_worth_listing and not is_new]
    verb = "added"
    if moved := {line.text for line in fresh} & {line.text for line in gone}:
        # Sorting adds and removes nothing, so the lines are listed as they now stand.
        verb = "now"
        fresh = [line for line in after[_first_difference(before, after) :] if line.is_worth_listing]
        changed = _compared(before, after, pair=False)[0]
        gone = [line for line in gone if line.text not in moved]
    parts = [*heads, *changed]
    if not (parts or fresh or gone):
        fresh, gone = added, removed
    summary_chars = CHANGE_CHARS * 2 // 3 if fresh or gone else CHANGE_CHARS
    summary = _joined(parts, summary_chars, "; ")
    ending = ""
    if min(len(fresh), len(gone)) > _MAX_PAIRED:
        ending = f"removed {len(gone)} lines"
    elif gone:
        ending = f"removed {_joined([line.render() for line in gone], _REMOVED_CHARS)}"
    chars_left = CHANGE_CHARS - len(summary) - len(ending) - len("; added ; ")
    if sum(len(line.text) for line in fresh if line.header) > chars_left:
        chars_left = min(chars_left, _TABLE_CHARS)  # of a table that cannot fit, a few rows say as much as a dozen
    middle = ""
    if fresh:
        middle = f"{verb} {_joined([line.render() for line in fresh], chars_left)}"
    return "; ".join(filter(None, [summary, middle, ending]))


def _first_difference(before: Sequence[Line], after: Sequence[Line]) -> int:
    """Return the index of the first line that differs, or of the top of the table that it is in."""
    pairs = enumerate(zip(before, after, strict=False))
    start = next((at for at, (old, new) in pairs if old.text != new.text), 0)
    while 0 < start < len(after) and after[start].header and after[start - 1].header == after[start].header:
        start -= 1
    return start


def _compared(before: Sequence[Line], after: Sequence[Line], pair: bool) -> tuple[list[str], list[Line], list[Line]]:
    """Return the edits as text, the added lines and the removed ones. `pair` takes a few replaced lines for edits."""
    changed: list[str] = []
    added: list[Line] = []
    removed: list[Line] = []
    # A field is the same line whatever it holds.
    old_keys, new_keys = [[(line.text, line.is_field) for line in lines] for lines in (before, after)]
    stayed = set(old_keys) & set(new_keys)
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        old, new = before[start:end], after[new_start:new_end]
        is_edit = len(old) == len(new) <= _MAX_PAIRED and not any(
            line.is_field or (line.header and (line.text, False) in stayed) for line in (*old, *new)
        )
        if tag == "equal" or (pair and is_edit):
            changed += filter(None, map(_change, old, new))
        else:
            removed += old
            added += new
    return changed, added, removed


def _change(old: Line, new: Line) -> str:
    if (old.text, old.value, old.state) == (new.text, new.value, new.state):
        return ""
    if not new.is_field:
        return _arrow(old.text, new.text)
    return f"{quoted(new.text)}: {new.state or _arrow(old.value or '', new.value or '')}"


def _arrow(old: str, new: str) -> str:
    alike = next((index for index, char in enumerate(old) if new[index : index + 1] != char), len(old))
    skipped = alike - _CONTEXT_CHARS
    if skipped > 0 and max(len(old), len(new)) > _LINE_CHARS:
        old, new = f"…{old[skipped:]}", f"…{new[skipped:]}"
    return f"{quoted(old)} -> {quoted(new)}"


def _joined(parts: Iterable[str], limit: int, gap: str = " ") -> str:
    """Join the parts that fit. Each is kept whole, so that no quotation is left open."""
    listed = list(parts)
    chars_left = limit - len(" (+9999 more)")
    for index, part in enumerate(listed):
        chars_left -= len(part) + len(gap)
        if chars_left < 0:
            return f"{gap.join(listed[:index])} (+{len(listed) - index} more)".lstrip()
    return gap.join(listed)
