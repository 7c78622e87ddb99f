"""The ids, class names and texts of Android views, in the forms in which they are compared and shown."""

import json
import re
from collections.abc import Iterable

from langchain_uimcp.search.words import spaced

MAX_LABEL = 80
_WIDGET_WORDS = frozenset({"btn", "button", "cb", "et", "ib", "img", "iv", "rb", "tv", "txt", "view"})
_WIDGET_KINDS = {
    "input": re.compile(r"(?:EditText|AutoCompleteTextView)$"),
    "radio": re.compile(r"RadioButton$"),
    "checkbox": re.compile(r"(?:Check[Bb]ox|CheckedTextView|ToggleButton|CompoundButton|Switch(?:Compat|Material)?)$"),
    "select": re.compile(r"(?<!Loading)(?<!Progress)Spinner$"),
    "slider": re.compile(r"(?:Seek[Bb]ar|^Slider)$"),
    "button": re.compile(r"(?:Button|Chip)$"),
}


def key(name: str) -> str:
    """Return one spelling for `save_button` and view binding's `saveButton`."""
    return name.replace("_", "").lower()


def short(class_name: str) -> str:
    """Return a class's name without its package or outer class."""
    return class_name.replace("$", ".").rpartition(".")[2]


def one_line(text: str) -> str:
    return " ".join("".join(each for each in text if each.isprintable() or each.isspace()).split())


def folded(text: str) -> str:
    """Normalize text for comparison. Themes show a button's text in capitals, so letter case never counts."""
    return one_line(text).upper().casefold()


def label_from(name: str) -> str:
    """Turn `btnSaveAll` into `Save all`."""
    words = (
        spaced(name.removeprefix("android:")[:MAX_LABEL]).removesuffix(" edit text").removesuffix(" text view").split()
    )
    return " ".join([word for word in words if word not in _WIDGET_WORDS] or words).capitalize()


def quoted(text: str, limit: int = MAX_LABEL) -> str:
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    literal = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in literal)


def listed(items: Iterable[str], limit: int) -> str:
    """Join as many whole items as fit in about `limit` characters, and count the rest."""
    every = list(items)
    for count, item in enumerate(every):
        if (limit := limit - len(item) - 2) < 0:
            return ", ".join([*every[:count], f"{len(every) - count} more"])
    return ", ".join(every)


def widget_kind(lineage: Iterable[str]) -> str:
    """Return the kind of control that a widget is, from its class and its bases.
    The furthest base that is known decides: a `LikeButton` may be a checkbox.
    """
    kinds = [kind for name in lineage for kind, pattern in reversed(_WIDGET_KINDS.items()) if pattern.search(name)]
    return kinds[-1] if kinds else ""
