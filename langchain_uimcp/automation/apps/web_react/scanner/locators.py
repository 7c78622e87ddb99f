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
    pieces,
    truth,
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
    """No kind if it is not a control, and no role if it has none or that is unknown."""
    props, role = tag.props, literal(tag.props.get("role"))
    if (tag.name[0] == "#" and tag.name != FOREIGN) or tag.name == "option" or props.get("hidden") is True:
        return "", ""
    if tag.name == "input":
        types = {_INPUT_ROLES.get(literal(each).lower(), "") for each in options(props.get("type"))}
        if props.get("type") in ("hidden", "file"):
            return "", ""
        implied = "combobox" if props.get("list") else types.pop() if len(types) == 1 else ""
        role = role or implied
        return "input" if role == "combobox" else _KINDS.get(role, "input"), role
    if tag.name == "textarea" or props.get("contentEditable") in (True, "true"):
        return "input", role or ("textbox" if tag.name == "textarea" else "")
    if tag.name == "select":
        return "select", role or ("listbox" if truth(props.get("multiple")) and not tag.kit else "combobox")
    if tag.name == "form":
        return "form", role or ("form" if props.get("aria-label") or props.get("aria-labelledby") else "")
    if role in _KINDS:
        return _KINDS[role], role
    if tag.name == "button":
        return "button", "button"
    if tag.name == "a" and address(tag) is not None:
        return "link", "link"
    is_clickable = tag.name == "summary" or _handles(tag, "onClick") or _handles(tag, "onDoubleClick")
    return ("button", "" if role in ("none", "presentation") else role) if is_clickable else ("", "")


def _handles(tag: Tag, event: str) -> bool:
    return truth(tag.props.get(event)) is not False


def address(tag: Tag) -> Value:
    given = tag.props.get("to", tag.props.get("href"))
    return given.fields.get("pathname") if isinstance(given, Record) else given


def locator(tag: Tag, role: str, name: Value, *, rewrites_links: bool) -> Json:
    props = tag.props
    href = literal(props.get("to", props.get("href"))) if tag.name == "a" else ""
    is_routed = tag.kit and ("to" in props or tag.kit == "next")
    is_plain = not tag.kit
    if tag.kit == "@tanstack" and ("$" in href or "search" in props):  # the router fills these in
        href = ""
    known: Json = {
        "role": role,
        **name_keys(name),
        "placeholder": literal(props.get("placeholder")) if tag.name != "select" else "",
        "test_id": literal(props.get("data-testid")),
        "dom_id": literal(props.get("id")),
        "field_name": literal(props.get("name")) if is_plain or _is_named_field(tag) else "",
        "classes": _classes(props.get("className", props.get("class"))) if is_plain or not role else [],
        "tag": tag.name if is_plain or tag.name == "form" else "",
        "input_type": literal(props.get("type")).lower() if tag.name == "input" and is_plain else "",
        "href": "" if is_routed and (rewrites_links or not href.startswith("/")) else href,
        "event": "dblclick" if _handles(tag, "onDoubleClick") and not _handles(tag, "onClick") and not role else "",
    }
    if known.keys() & {"name", "names"} and len(known["classes"]) > _MAX_TELLING_CLASSES:
        del known["classes"]  # utility classes would split a control in two, and tie its id to its looks
    return {key: value for key, value in known.items() if value}


def _is_named_field(tag: Tag) -> bool:
    """Radix and selects keep the name on a hidden input."""
    return tag.name in ("input", "textarea") and "radix" not in tag.kit


def _classes(value: Value) -> list[str]:
    """Those that it always has."""
    found = []
    for option in options(value):
        text = "".join(part if isinstance(part, str) else "\0" for part in pieces(option))
        found.append([each for each in text.split() if each.isprintable()])
    return sorted(set(found[0]).intersection(*found[1:]))[:_MAX_CLASSES]


def adopt_select_parts(select: Tag, names: Names) -> None:
    for part in names.inside(select):
        if part.name == SELECT_PART:
            select.props = select.props | {key: each for key, each in part.props.items() if key != "children"}


def choices(select: Tag, names: Names) -> tuple[str, ...]:
    """The texts of a select's options. None at all unless every one is known."""
    texts: list[Value] = []
    listed = next((select.props[key] for key in ("options", "data", "choices") if key in select.props), Items(()))
    for entry in listed.values if isinstance(listed, Items) else [listed]:
        texts.append(entry.fields.get("label", entry.fields.get("name")) if isinstance(entry, Record) else entry)
    for tag in names.inside(select):
        if tag.name == "option" or tag.props.get("role") == "menuitem":
            if tag.props.get("disabled") is not True:
                texts += options(tag.props.get("label") or names.content(tag))
        elif tag.name == ROWS or isinstance(tag.props.get("text") if tag.name == TEXT else None, Unknown):
            return ()
    if (
        select.end - select.start > 2000
        or len(texts) > _MAX_CHOICES
        or not all(isinstance(t, str | float) for t in texts)
    ):
        return ()
    return tuple(dict.fromkeys(tidy(literal(text)) for text in texts if fragments(text)))


def is_secret(tag: Tag) -> bool:
    said = " ".join(literal(each) for key in ("type", "autoComplete") for each in options(tag.props.get(key)))
    return re.search("password", said, re.IGNORECASE) is not None
