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
    """Return the elements that have the whole name: as their id, or else as their label, or else as their caption."""
    fitting, wanted = _with_verb(elements, verb), _folded(name)
    if isinstance(name, WholeLabel):
        return _prefer_on_screen([each for each in fitting if wanted in _whole_names(each)], screen)
    if found := [each for each in fitting if each.id == name]:
        return found
    if found := [each for each in fitting if _folded(each.id) == wanted]:
        return found
    if found := [each for each in fitting if _folded(each.label) == wanted]:
        return _prefer_on_screen(found, screen)
    if found := [each for each in fitting if _caption(each) == wanted]:
        return _prefer_on_screen(found, screen)
    if isinstance(name, ExactName):
        return exact_matches(fitting, WholeLabel(name), verb, screen)
    return []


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
        return [each for each in exact_matches(fitting, name, verb, "") if each.id in in_view]
    shown = [each for each in fitting if each.id in in_view]
    if named := next((each for each in fitting if each.id == name), None):
        # An id stands for a namesake only if it is just the label of a control that is out of view.
        is_label_of_control = named.verb in CONTROL_VERBS and slug(named.label) == name
        if named.id in in_view or not is_label_of_control:
            return []
        wanted = _caption(named)
        fields = [each for each in shown if each.verb in _FIELD_VERBS and _caption(each) == wanted]
        if fields and named.kind == "link":
            return fields
        shown = _with_verb(shown, named.verb)
    if found := [each for each in shown if _folded(each.id) == wanted]:
        return found
    if found := [each for each in shown if _folded(each.label) == wanted]:
        return found
    return [each for each in shown if _id_with_role(each) == name or _caption(each) == wanted]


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
    """Return the one element that a name means, or raise `ActionError`.

    An element that is not `visible` still matches, so that no other replaces it, but an error never names it.
    """
    found = namesakes_in_view(elements, name, verb, in_view) or exact_matches(elements, name, verb, screen)
    if not found and by_part and not isinstance(name, WholeLabel | ExactName):
        found = _partial_matches(_with_verb(elements, verb), name, in_view)
    if not found:
        raise _not_found(app, list(filter(visible, elements)), name, verb, screen)
    if len(found) > 1:
        raise _ambiguous(app, found, name, visible)
    return found[0]


def _partial_matches(elements: Sequence[Element], name: str, in_view: Collection[str]) -> list[Element]:
    """Return the elements of whose label or id the name is a part. A built-in opcode never matches in part."""
    found = [each for each in elements if not each.id.startswith("_") and _has_part(each, name)]
    shown = [each for each in found if each.id in in_view]
    if not shown:
        return found
    rivals = [each for each in found if each.id in in_view or not _is_live(each)]  # not an earlier screen's controls
    share_one_label = len({_folded(each.label) for each in rivals}) == 1
    return shown if share_one_label else rivals


def _ambiguous(app: str, found: Sequence[Element], name: str, visible: Callable[[Element], bool]) -> ActionError:
    listed = [_named(app, each) for each in found if visible(each)][:_LISTED]
    options = ", ".join(listed)
    if len(found) > len(listed):
        options += f" and {len(found) - len(listed)} more"
    return ActionError(f"{quoted(shorten(name, 80))} could be {options}. Use the id of one.")


def _not_found(app: str, visible: Sequence[Element], name: str, verb: str | None, screen: str) -> ActionError:
    if verb and (others := exact_matches(visible, name, None, screen)):
        return ActionError(f"{_named(app, others[0])} is to {others[0].verb}, not to {verb}.")
    nothing = f"nothing to {verb}" if verb else "nothing"
    message = f"{app} has {nothing} named {quoted(shorten(name, 80))}."
    if near := _nearest(_with_verb(visible, verb), name):
        message += f" Nearest: {', '.join(_named(app, each) for each in near)}."
    return ActionError(message)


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
    asked = element.locator.get(_ASKED)
    if asked is None:
        return
    names = [name for name in live_names if name]
    if not _answers_to(element, asked, [_folded(name) for name in names], label_will_do):
        actual = quoted(shorten(next(iter(names), ""), 80))
        raise ActionError(f"{quoted(shorten(asked, 80))} is not on this screen. The control in its place is {actual}.")


def _answers_to(element: Element, asked: str, shown: Sequence[str], label_will_do: bool) -> bool:
    """Return whether a control that shows these folded names is the one that a step asked for."""
    wanted = _folded(asked)
    is_own_label = wanted == _folded(element.label)
    if not shown:  # a label that joins several names cannot say which of them a nameless control has
        return is_own_label or " / " not in element.label
    if isinstance(asked, WholeLabel):
        return wanted in shown
    if label_will_do and is_own_label:
        return True
    if isinstance(asked, ExactName) and element.source:  # a scan's locator may fit a longer name too
        return any(wanted in (name, slug(name), name.rstrip(":* ")) for name in shown)
    return any(has_part(name, wanted) or has_part(slug(name), wanted) for name in shown)


def _nearest(elements: Sequence[Element], name: str) -> list[Element]:
    by_text = {_folded(text)[:80]: element for element in elements for text in (element.label, element.id)}
    texts = difflib.get_close_matches(_folded(name)[:80], by_text, 4, 0.5)
    texts = texts or difflib.get_close_matches(_folded(name)[:80], by_text, 1, 0)
    return list({by_text[text].id: by_text[text] for text in texts}.values())[:3]


def on_screen(element: Element, screen: str) -> bool:
    """Return whether a screen shows an element. One whose screens are unknown counts as on every screen."""
    return not element.screens or any(same_screen(pattern, screen) for pattern in element.screens)


def same_screen(pattern: str, screen: str) -> bool:
    """Return whether a screen matches a route, which may have variables: `/users/:id` matches `/users/7`."""
    path = "".join(f"/{part}" for part in _segments(screen)).partition("?")[0].removesuffix("/")
    return _route(pattern).fullmatch(path) is not None


@lru_cache(4096)
def _route(pattern: str) -> re.Pattern[str]:
    parts = []
    for segment in _segments(pattern):
        if segment.startswith("*"):
            parts.append("(?:/.*)?")
            break
        part = "/[^/]++" if segment.startswith(":") else re.escape("/" + segment.removesuffix("?"))
        if segment.endswith("?"):
            part = f"(?:{part})?"
        parts.append(part)
    return re.compile("".join(parts), re.IGNORECASE)


def _segments(path: str) -> list[str]:
    path = path.strip().removeprefix("/").removeprefix("#").partition("#")[0]
    return [part for part in path.split("/") if part]


def _is_live(element: Element) -> bool:
    """Return whether an element was found in the running app, and not in its source."""
    return bool(element.locator) and not element.source


def _has_part(element: Element, name: str) -> bool:
    """Return whether a name is a part of an element's label or id that can stand for it."""
    part, label = _folded(name), _folded(element.label)
    is_page_text = element.verb in CONTROL_VERBS and _is_live(element)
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


def _prefer_on_screen(elements: list[Element], screen: str) -> list[Element]:
    """Narrow elements that share a label to those on the screen that is showing."""
    return [element for element in elements if screen and on_screen(element, screen)] or elements


def _named(app: str, element: Element) -> str:
    return f"{quoted(shorten(element.label, 60))} ({head(app, element.id)})"


@lru_cache(65_536)
def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text[:1000]).casefold().split())
