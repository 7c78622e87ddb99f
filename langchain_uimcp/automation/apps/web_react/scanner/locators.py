"""Which tags are controls, and how a browser can find each."""

import re

from langchain_uimcp.automation.apps.web_react.scanner.accessible_names import Names, fragments, name_keys, tidy
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    Items,
    Record,
    Unknown,
    Value,
    literal,
    options,
    truth,
    with_holes,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import FOREIGN, ROWS, SELECT_PART, TEXT, Tag
from langchain_uimcp.schema.walk import Json

_KINDS = {
    **dict.fromkeys(("button", "tab", "option", "treeitem"), "button"),
    **dict.fromkeys(("checkbox", "switch"), "checkbox"),
    **dict.fromkeys(("menuitem", "menuitemcheckbox", "menuitemradio"), "menu_item"),
    **dict.fromkeys(("textbox", "searchbox", "spinbutton"), "input"),
    "link": "link",
    "radio": "radio",
    "combobox": "select",
}
_INPUT_ROLES = {
    **dict.fromkeys(("", "text", "email", "tel", "url", "password"), "textbox"),
    **dict.fromkeys(("submit", "reset", "button", "image"), "button"),
    "checkbox": "checkbox",
    "radio": "radio",
    "search": "searchbox",
    "number": "spinbutton",
    "range": "slider",
}
_MAX_CHOICES, _MAX_CLASSES, _MAX_TELLING_CLASSES = 300, 12, 3


def kind_and_role(tag: Tag) -> tuple[str, str]:
    """Return a tag's kind of control, if it is one, and its ARIA role, if it has one that is known."""
    props, role = tag.props, literal(tag.props.get("role"))
    if (tag.name[0] == "#" and tag.name != FOREIGN) or tag.name == "option" or props.get("hidden") is True:
        return "", ""
    if tag.name == "input" and props.get("type") in ("hidden", "file"):
        return "", ""
    if tag.name == "input":
        role = role or _implicit_role(tag)
        if role == "combobox":  # its text can be typed
            return "input", role
        return _KINDS.get(role, "input"), role
    if tag.name == "textarea":
        return "input", role or "textbox"
    if props.get("contentEditable") in (True, "true"):
        return "input", role
    if tag.name in ("select", "form"):
        return tag.name, role or _implicit_role(tag)
    if role in _KINDS:
        return _KINDS[role], role
    if tag.name == "button":
        return "button", "button"
    if tag.name == "a" and address(tag) is not None:
        return "link", "link"
    if role in ("none", "presentation"):
        role = ""
    if tag.name == "summary" or _handles(tag, "onClick") or _handles(tag, "onDoubleClick"):
        return "button", role
    return "", ""


def _implicit_role(tag: Tag) -> str:
    """Return the role that a browser gives to an input, a select or a form."""
    props = tag.props
    if tag.name == "form":
        return "form" if props.get("aria-label") or props.get("aria-labelledby") else ""
    if tag.name == "select":
        return "listbox" if truth(props.get("multiple")) and not tag.kit else "combobox"
    if props.get("list"):
        return "combobox"
    roles = {_INPUT_ROLES.get(literal(each).lower(), "") for each in options(props.get("type"))}
    return roles.pop() if len(roles) == 1 else ""


def _handles(tag: Tag, event: str) -> bool:
    return truth(tag.props.get(event)) is not False


def address(tag: Tag) -> Value:
    given = tag.props.get("to", tag.props.get("href"))
    return given.fields.get("pathname") if isinstance(given, Record) else given


def locator(tag: Tag, role: str, name: Value, *, rewrites_links: bool) -> Json:
    """Return all that is known of a control's markup. Of a kit's component, less is known than of a plain tag."""
    props, is_plain = tag.props, not tag.kit
    known: Json = {"role": role, **name_keys(name)}
    if tag.name != "select":
        known["placeholder"] = literal(props.get("placeholder"))
    known["test_id"] = literal(props.get("data-testid"))
    known["dom_id"] = literal(props.get("id"))
    if is_plain or _is_named_field(tag):
        known["field_name"] = literal(props.get("name"))
    if is_plain or not role:
        classes = _classes(props.get("className", props.get("class")))
        # Utility classes would split a named control in two, and tie its id to its looks.
        if len(classes) <= _MAX_TELLING_CLASSES or not known.keys() & {"name", "names"}:
            known["classes"] = classes
    if is_plain or tag.name == "form":
        known["tag"] = tag.name
    if is_plain and tag.name == "input":
        known["input_type"] = literal(props.get("type")).lower()
    if tag.name == "a":
        known["href"] = _href(tag, rewrites_links)
    if not role and _handles(tag, "onDoubleClick") and not _handles(tag, "onClick"):
        known["event"] = "dblclick"
    return {key: value for key, value in known.items() if value}


def _href(link: Tag, rewrites_links: bool) -> str:
    """Return a link's `href` in the page, or nothing if a router would change what the source says."""
    props = link.props
    href = literal(props.get("to", props.get("href")))
    if link.kit == "@tanstack" and ("$" in href or "search" in props):
        return ""
    is_routed = link.kit and ("to" in props or link.kit == "next")
    if is_routed and (rewrites_links or not href.startswith("/")):
        return ""
    return href


def _is_named_field(tag: Tag) -> bool:
    """Return whether a kit's field has its `name` itself. Radix and selects keep it on a hidden input."""
    return tag.name in ("input", "textarea") and "radix" not in tag.kit


def _classes(value: Value) -> list[str]:
    """Return the classes that a `className` always has."""
    found = [[each for each in with_holes(option).split() if each.isprintable()] for option in options(value)]
    return sorted(set(found[0]).intersection(*found[1:]))[:_MAX_CLASSES]


def adopt_select_parts(select: Tag, names: Names) -> None:
    for part in names.inside(select):
        if part.name == SELECT_PART:
            select.props = select.props | {key: each for key, each in part.props.items() if key != "children"}


def choices(select: Tag, names: Names) -> tuple[str, ...]:
    """Return the texts of a select's options, or none at all unless every one is known."""
    listed = next((select.props[key] for key in ("options", "data", "choices") if key in select.props), Items(()))
    if not isinstance(listed, Items):
        listed = Items((listed,))
    texts: list[Value] = []
    for entry in listed.values:
        if isinstance(entry, Record):
            entry = entry.fields.get("label", entry.fields.get("name"))
        texts.append(entry)
    for tag in names.inside(select):
        if tag.name == "option" or tag.props.get("role") == "menuitem":
            if tag.props.get("disabled") is not True:
                texts += options(tag.props.get("label") or names.content(tag))
        elif tag.name == ROWS or (tag.name == TEXT and isinstance(tag.props.get("text"), Unknown)):
            return ()
    is_too_large = select.end - select.start > 2000 or len(texts) > _MAX_CHOICES
    if is_too_large or not all(isinstance(text, str | float) for text in texts):
        return ()
    return tuple(dict.fromkeys(tidy(literal(text)) for text in texts if fragments(text)))


def is_secret(tag: Tag) -> bool:
    said = " ".join(literal(each) for key in ("type", "autoComplete") for each in options(tag.props.get(key)))
    return re.search("password", said, re.IGNORECASE) is not None
