"""What to call a control: its name if it has one, or else the best words of its code, never a CSS class alone."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.web_react.scanner.accessible_names import FIELDS, Names, tidy
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    Function,
    Unknown,
    Value,
    literal,
    options,
    pieces,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import FIELD, Tag, ancestors
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.search.words import spaced

_MAX_LABEL = 80
_HANDLERS = ("onClick", "onDoubleClick", "onSubmit", "onChange")
_EMPTY_WORDS = frozenset(
    "this props state handle handler on click change event target value children dispatch icon outlined sign".split()  # noqa: SIM905
)
_OWN_FUNCTION = re.compile(r"(?:this\.)?(?:props\.)?[a-z]\w*")


def label_and_id(tag: Tag, kind: str, name: Value, locator: Json, names: Names) -> tuple[str, str]:
    """Return a control's label, and the id that it wants. A label such as `+` gets its id from the next best words."""
    own = _wording(name)
    if kind == "form":
        words = next(filter(slug, (own, *_form_words(tag, locator, names))), "")
        if not slug(words).endswith("form"):
            words = f"{words} form".strip()
        return words, slug(words)
    words = next(filter(slug, (own, *_other_words(tag, name, locator, names), _symbol_names(own))), kind)
    return own or words, slug(_at_rest(tag, name, names)) or slug(words)


def _at_rest(tag: Tag, name: Value, names: Names) -> str:
    """Return the name that a control has while it is not busy, of all those that it may have."""
    spinners = [
        _wording(names.name(each, has_role=False))
        for each in names.inside(tag, 50)
        if literal(each.props.get("role")) in ("status", "progressbar")
    ]
    texts = []
    for option in options(name):
        text = _wording(option)
        for spinner in filter(None, spinners):
            text = text.replace(spinner, "", 1).strip()
        if slug(text) and not literal(option).rstrip().endswith(("…", "...")):
            texts.append(text)
    if not texts:
        return _wording(options(name)[-1])
    # `{busy && <Spinner />} Send` adds to the name, and `busy ? "Saving" : "Save"` has it last.
    shared = (text for text in texts if all(f" {text} " in f" {other} " for other in texts))
    return next(shared, texts[-1])


def _wording(value: Value) -> str:
    """Return a value as a label: `…` stands for an unknown part, and ` / ` between the texts that it may be."""
    texts = [tidy("".join(map(_part_wording, pieces(option)))).strip("… ") for option in options(value)]
    return " / ".join(dict.fromkeys(filter(None, texts)))[:_MAX_LABEL].strip()


def _part_wording(part: str | Unknown) -> str:
    if isinstance(part, str):
        return part
    return part.wording or "…"


def _other_words(tag: Tag, name: Value, locator: Json, names: Names) -> Iterator[str]:
    yield from (_wording(tag.props.get(key)) for key in ("aria-label", "title", "placeholder"))
    if tag.name in FIELDS:
        yield _wording(names.caption(tag))
        groups = (outer for outer in ancestors(tag) if outer.name == FIELD)
        yield from (_wording(group.props.get("label") or group.props.get("name")) for group in groups)
    yield from (_plain(literal(tag.props.get(key))) for key in ("data-testid", "name", "id"))
    yield _symbol_names(_wording(name))
    variables = [_variable(tag.props.get(key)) for key in ("value", "checked") if tag.name in FIELDS]
    said = [*variables, handler_of(tag)]
    # Of the words in the code, those that its only class repeats say best what it does: `toggle` for `onToggle`.
    classes = [_plain(each) for each in locator.get("classes", ())]
    if len(classes) == 1 and any(f" {classes[0]} " in f" {words} " for words in said):
        yield classes[0]
    yield from said
    yield from (_variable(part) for option in options(name) for part in pieces(option))
    yield from (_variable(each.props.get("icon")) for each in (tag, *names.inside(tag, 20)))
    yield _plain(locator.get("href", ""))


def _form_words(form: Tag, locator: Json, names: Names) -> Iterator[str]:
    yield from (_plain(literal(form.props.get(key))) for key in ("data-testid", "name", "id"))
    for tag in names.inside(form):
        if tag.props.get("type") == "submit" or (tag.name == "button" and not tag.kit and "type" not in tag.props):
            yield _at_rest(tag, names.name(tag, has_role=True), names)
    yield _plain(component_of(form))
    yield handler_of(form)


def component_of(tag: Tag) -> str:
    return tag.jsx.site.frame.component if tag.jsx else ""


def handler_of(tag: Tag) -> str:
    """Return the words in the name of a control's handler, or of the first function of the app's that it calls."""
    for handler in (each for key in _HANDLERS for each in options(tag.props.get(key))):
        if not isinstance(handler, Function):
            said = [_variable(handler)]
        else:
            callees = (handler.scope.module.word(call.child_by_field_name("function")) for call in handler.frame.calls)
            own = "" if handler.frame.has_jsx else handler.frame.name
            said = [_meaningful(each) for each in (own, *filter(_OWN_FUNCTION.fullmatch, islice(callees, 10)))]
        if words := next(filter(None, said), ""):
            return words
    return ""


def _variable(value: Value) -> str:
    """Return the words in the name of a value that is only known at run time."""
    if not isinstance(value, Unknown):
        return ""
    after_last_call = value.path.rpartition(")")[2]
    return _meaningful(" ".join(after_last_call.split(".")[-2:]))


def _meaningful(name: str) -> str:
    return " ".join(word for word in _plain(name).split() if word not in _EMPTY_WORDS)


def _plain(name: str) -> str:
    return spaced(name[:_MAX_LABEL])


def _symbol_names(text: str) -> str:
    named = " ".join(unicodedata.name(each, "") for each in re.sub(r"[\s/…\ufe0f\ufe0e]", "", text)[:2])
    return _meaningful(named.replace("HYPHEN-", "").lower())
