"""Finds the element that a name means: by id, then by label in any case, then by a unique part of either.

A part starts at a word and splits no number. Among namesakes, those on the screen come first.
A name that came from a macro's variable is a `WholeLabel`, and matches nothing less. Nor does the `ExactName`
of a step that was recorded or resolved.
"""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache

from langchain_uimcp.automation.apps.controls import CONTROL_VERBS
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.automation.apps.opcodes import head, quoted
from langchain_uimcp.automation.apps.word_boundaries import has_part, has_phrase
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.prose import shorten

_LISTED = 8
_ASKED = "asked"
_FIELD_VERBS = ("fill", "select", "upload")


class WholeLabel(str):
    """A name that is a value, such as a macro's parameter. It is never read as an id, or as a part of a label."""


class ExactName(str):
    """The name in a step with `exact=true`: an id or a whole label, never a part of either."""


def exact_matches(elements: Sequence[Element], name: str, verb: str | None, screen: str) -> list[Element]:
    fitting, wanted = _with_verb(elements, verb), _folded(name)
    if isinstance(name, WholeLabel):
        return _preferring([element for element in fitting if wanted in _whole_names(element)], screen)
    found = [element for element in fitting if element.id == name]
    found = found or [element for element in fitting if _folded(element.id) == wanted]
    found = found or _preferring([element for element in fitting if _folded(element.label) == wanted], screen)
    found = found or _preferring([element for element in fitting if _caption(element) == wanted], screen)
    if not found and isinstance(name, ExactName):
        return exact_matches(fitting, WholeLabel(name), verb, screen)
    return found


def exact_name(element: Element, name: str) -> str:
    """Return a name that matches whole, for an element that `name` has matched in whole or in part."""
    if exact_matches([element], ExactName(name), None, "") or name == _id_with_role(element):
        return name
    return element.id if element.source else element.label


def namesakes_in_view(
    elements: Sequence[Element], name: str, verb: str | None, in_view: Collection[str]
) -> list[Element]:
    """Return the controls on the screen that have a name, unless it is the id of something else that can be run."""
    fitting, wanted = _with_verb(elements, verb), _folded(name)
    if isinstance(name, WholeLabel):
        return [element for element in exact_matches(fitting, name, verb, "") if element.id in in_view]
    if named := next((element for element in fitting if element.id == name), None):
        if named.id in in_view or named.verb not in CONTROL_VERBS or slug(named.label) != name:
            return []
        wanted = _caption(named)
        captioned = [e for e in fitting if e.id in in_view and e.verb in _FIELD_VERBS and _caption(e) == wanted]
        if captioned and named.kind == "link":
            return captioned
        fitting = _with_verb(fitting, named.verb)
    shown = [element for element in fitting if element.id in in_view]
    found = [e for e in shown if _folded(e.id) == wanted] or [e for e in shown if _folded(e.label) == wanted]
    return found or [e for e in shown if _id_with_role(e) == name or _caption(e) == wanted]


def choose(
    app: str,
    elements: Sequence[Element],
    name: str,
    verb: str | None,
    screen: str,
    visible: Callable[[Element], bool],
    *,
    by_part: bool = True,
    in_view: Collection[str] = (),
) -> Element:
    """Return the element meant. One that is not `visible` still matches, so none replaces it, but is never named."""
    found = namesakes_in_view(elements, name, verb, in_view) or exact_matches(elements, name, verb, screen)
    if not found and by_part and not isinstance(name, WholeLabel | ExactName):
        own = [element for element in _with_verb(elements, verb) if not element.id.startswith("_")]
        found = [element for element in own if _has_part(element, name)]
        if any(element.id in in_view for element in found):  # an earlier screen's controls are no rivals
            found = [element for element in found if element.id in in_view or element.source or not element.locator]
        if len({_folded(element.label) for element in found}) == 1:
            found = [element for element in found if element.id in in_view] or found
    if len(found) == 1:
        return found[0]
    asked = quoted(shorten(name, 80))
    if found:
        listed = [_named(app, element) for element in found if visible(element)]
        unlisted = len(found) - len(listed[:_LISTED])
        more = f" and {unlisted} more" if unlisted > 0 else ""
        raise ActionError(f"{asked} could be {', '.join(listed[:_LISTED])}{more}. Use the id of one.")
    shown = [element for element in elements if visible(element)]
    if verb and (others := exact_matches(shown, name, None, screen)):
        raise ActionError(f"{_named(app, others[0])} is to {others[0].verb}, not to {verb}.")
    near = nearest(_with_verb(shown, verb), name)
    hint = f" Nearest: {', '.join(_named(app, element) for element in near)}." if near else ""
    raise ActionError(f"{app} has nothing {f'to {verb} ' if verb else ''}named {asked}.{hint}")


def as_asked(element: Element, name: str) -> Element:
    """Return a control with the label by which a step asked for it, for its back end to check on the screen."""
    is_id = name in (element.id, _id_with_role(element)) and not isinstance(name, WholeLabel)
    if is_id or element.verb not in CONTROL_VERBS:
        return element
    return replace(element, locator=element.locator | {_ASKED: name})


def require_live_name(element: Element, live_names: Sequence[str], *, label_will_do: bool = False) -> None:
    """Raise if a step asked for a label that the control on the screen does not have.

    `label_will_do` also accepts the element's own label, which may be a description such as "Open … files".
    """
    asked, shown = element.locator.get(_ASKED), [_folded(name) for name in live_names if name]
    if asked is None:
        return
    if not shown:  # a label that joins several names cannot say which of them a nameless control has
        fits = " / " not in element.label or _folded(asked) == _folded(element.label)
    elif isinstance(asked, WholeLabel):
        fits = _folded(asked) in shown
    elif label_will_do and _folded(asked) == _folded(element.label):
        fits = True
    elif isinstance(asked, ExactName) and element.source:  # a scan's locator may fit a longer name too
        fits = _folded(asked) in (*shown, *map(slug, shown), *(name.rstrip(":* ") for name in shown))
    else:
        fits = any(has_part(name, _folded(asked)) or has_part(slug(name), _folded(asked)) for name in shown)
    if not fits:
        name = quoted(shorten(next(filter(None, live_names), ""), 80))
        raise ActionError(f"{quoted(shorten(asked, 80))} is not on this screen. The control in its place is {name}.")


def nearest(elements: Sequence[Element], name: str) -> list[Element]:
    by_text = {_folded(text)[:80]: element for element in elements for text in (element.label, element.id)}
    texts = difflib.get_close_matches(_folded(name)[:80], by_text, 4, 0.5)
    texts = texts or difflib.get_close_matches(_folded(name)[:80], by_text, 1, 0)
    return list({by_text[text].id: by_text[text] for text in texts}.values())[:3]


def on_screen(element: Element, screen: str) -> bool:
    return not element.screens or any(same_screen(pattern, screen) for pattern in element.screens)


def same_screen(pattern: str, screen: str) -> bool:
    """Return whether a screen matches a route, which may have variables: `/users/:id` matches `/users/7`."""
    return _route(pattern).fullmatch("".join(f"/{part}" for part in _segments(screen))) is not None


@lru_cache(4096)
def _route(pattern: str) -> re.Pattern[str]:
    parts = []
    for part in _segments(pattern, keep="?"):
        if part.startswith("*"):
            parts.append("(?:/.*)?")
            break
        one = "/[^/]++" if part.startswith(":") else re.escape("/" + part.removesuffix("?"))
        parts.append(f"(?:{one})?" if part.endswith("?") else one)
    return re.compile("".join(parts), re.IGNORECASE)


def _segments(path: str, keep: str = "") -> list[str]:
    path = path.strip().removeprefix("/").removeprefix("#").partition("#")[0]
    return [part for part in (path if keep else path.partition("?")[0]).split("/") if part]


def _has_part(element: Element, name: str) -> bool:
    part, label = _folded(name), _folded(element.label)
    is_page_text = element.verb in CONTROL_VERBS and element.locator and not element.source
    if is_page_text and not (has_phrase(label, part) or has_phrase(element.id, part)):
        return False  # it may be a record's name, and Ann Lee is not Ann Leeson
    if has_part(label, part):
        return True
    # An id loses a label's signs and may be cut short, so it cannot allow what the label refuses.
    as_words = part.replace("_", " ")
    if as_words in label and element.label != element.id and not has_part(label, as_words):
        return False
    return has_part(element.id[:1000], part)


def _whole_names(element: Element) -> set[str]:
    """Return an element's label, and the names in its locator, since a label may be cut short or join several."""
    names = element.label, element.locator.get("name", ""), *element.locator.get("names", ())
    return {_folded(str(name)) for name in names if name}


def _id_with_role(element: Element) -> str:
    """Return the id that a control gets beside a namesake, such as `save.button`. It may have been seen alone first."""
    return f"{slug(element.label)}.{slug(element.locator.get('role') or element.kind)}"


def _caption(element: Element) -> str:
    """Return a folded label, without the colon or required-star that ends a field's. "A*" and "A" may be two links."""
    label = _folded(element.label)
    if element.verb in _FIELD_VERBS or element.kind == "checkbox":
        return label.rstrip(":* ") or label
    return label


def _with_verb(elements: Sequence[Element], verb: str | None) -> list[Element]:
    return [element for element in elements if verb in (None, element.verb)]


def _preferring(elements: list[Element], screen: str) -> list[Element]:
    """Narrow elements that share a label to those on the screen that is showing."""
    return [element for element in elements if screen and on_screen(element, screen)] or elements


def _named(app: str, element: Element) -> str:
    return f"{quoted(shorten(element.label, 60))} ({head(app, element.id)})"


@lru_cache(65_536)
def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text[:1000]).casefold().split())
