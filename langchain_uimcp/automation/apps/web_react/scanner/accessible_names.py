"""Accessible names, worked out in the order that browsers use."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Jsx,
    Unknown,
    Value,
    concat,
    literal,
    one_of,
    options,
    pieces,
    translation,
    truth,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import (
    ASIDE,
    EITHER,
    FIELD,
    FOREIGN,
    ROWS,
    TEXT,
    Tag,
    ancestors,
)
from langchain_uimcp.schema.walk import Json

FIELDS = frozenset({"input", "textarea", "select"})
_INLINE = frozenset("a abbr b bdi code em i kbd label mark s small strong sub sup time u".split())  # noqa: SIM905
_MAYBE_SPACE = "\x1f"
"""Styles decide whether a space stands here. Python takes it for white space."""
_UNSURE_JOINT = re.compile(rf"(?<=\S){_MAYBE_SPACE}++(?=\S)")
_MAX_CONTENT_TAGS, _MAX_NAME = 150, 200


class Names:
    """Works out the accessible names of the tags in one rendered tree."""

    def __init__(self, tags: Sequence[Tag]) -> None:
        self.tags = tags
        self._with_id: dict[Value, list[Tag]] = defaultdict(list)
        self._labels_for: dict[Value, list[Tag]] = defaultdict(list)
        for tag in tags:
            self._with_id[tag.props.get("id")].append(tag)
            if tag.name == "label":
                self._labels_for[tag.props.get("htmlFor", tag.props.get("for"))].append(tag)

    def name(self, tag: Tag, *, has_role: bool) -> Value:
        """Return a tag's accessible name. For a tag without a role, its visible text comes first."""
        props = tag.props
        if not has_role and tag.name not in FIELDS:
            return _first_given([self.content(tag), props.get("aria-label"), props.get("title")])
        candidates = [self._labelled_by(tag), props.get("aria-label")]
        if tag.name == "input" and (kind := literal(props.get("type"))) in ("submit", "reset", "button", "image"):
            candidates += props.get("alt"), props.get("value"), {"submit": "Submit", "reset": "Reset"}.get(kind)
        elif tag.name in FIELDS:
            candidates += self._label(tag), props.get("title")
            if tag.name != "select":
                candidates.append(props.get("placeholder"))
        elif tag.name != "form":
            if tag.name == "button":
                candidates.append(self._label(tag))
            if props.get("role") not in ("textbox", "combobox"):
                candidates.append(self.content(tag))
        return _first_given([*candidates, props.get("title")])

    def content(self, tag: Tag) -> Value:
        if tag.end - tag.start > _MAX_CONTENT_TAGS:
            return UNKNOWN
        return concat(self._text(child) for child in tag.children)

    def inside(self, tag: Tag, limit: int = 2000) -> Sequence[Tag]:
        return self.tags[tag.start + 1 : min(tag.end, tag.start + limit)]

    def caption(self, field: Tag) -> Value:
        """Return the text of a label that stands before a field without being tied to it."""
        for outer in ancestors(field, 4):
            for tag in reversed(self.tags[max(outer.start, field.start - 20) : field.start]):
                if tag.name in FIELDS:
                    return None
                if tag.name == "label" and not tag.props.get("htmlFor"):
                    return self.content(tag)
        return None

    def _text(self, tag: Tag) -> Value:
        props = tag.props
        if tag.name == TEXT:
            return concat([props["text"]])
        if (
            tag.name in (ASIDE, "style", *FIELDS)
            or props.get("aria-hidden") in (True, "true")
            or props.get("hidden") is True
        ):
            return ""
        if tag.name == EITHER:
            return one_of(self._text(child) for child in tag.children)
        if tag.name == ROWS:
            return UNKNOWN
        text = _first_given([props.get("aria-label"), props.get("alt"), self.content(tag)])
        if tag.name == FOREIGN and not text:
            return translation(literal(props.get("i18nKey") or props.get("id")), literal(props.get("defaultMessage")))
        if tag.name in ("span", "img", FOREIGN):
            return concat((_MAYBE_SPACE, text, _MAYBE_SPACE))
        if tag.name in _INLINE or tag.name.startswith("#"):
            return text
        return concat((" ", text, " "))

    def _labelled_by(self, tag: Tag) -> Value:
        given = tag.props.get("aria-labelledby")
        if not given:
            return ""
        keys: Sequence[Value] = given.split()[:10] if isinstance(given, str) else [given]
        parts: list[Value] = []
        for key in keys:
            target = _nearest(self._with_id, key, tag)
            text = self.content(target) if target else UNKNOWN
            parts += text, " "
        if keys and tag.kit and tag.name == "select":  # a kit's select may add its value to its name
            parts.append(UNKNOWN)
        return concat(parts)

    def _label(self, field: Tag) -> Value:
        """Return the text of the label that is tied to a field or a button."""
        if field.kit and field.name in FIELDS and (own := self._kit_label(field)):
            if field.name == "select" and field.kit == "@mui":  # it may add its value to its name
                return concat((own, UNKNOWN))
            return own
        if label := _nearest(self._labels_for, field.props.get("id"), field):
            return self.content(label)
        if field.name not in FIELDS:
            return None
        for outer in ancestors(field):
            if outer.name == "label":
                return self.content(outer)
            if outer.name == FIELD and _ties_label(outer):
                if own := self._label_prop(outer):
                    return own
                label = next((tag for tag in self.inside(outer) if tag.name == "label"), None)
                return self.content(label) if label else None
        return None

    def _kit_label(self, field: Tag) -> Value:
        """Return the label that a kit's field has itself: its `label` prop, or the content of a checkbox or radio."""
        if own := self._label_prop(field):
            return own
        if field.props.get("type") in ("checkbox", "radio") and _has_words(content := self.content(field)):
            return content
        return None

    def _label_prop(self, tag: Tag) -> Value:
        label = tag.props.get("label")
        if isinstance(label, Jsx):
            return concat(self.content(child) for child in tag.children if child.props.get("prop") == "label")
        return label


def _ties_label(group: Tag) -> bool:
    needed = {"antd": "name", "react-bootstrap": "controlId"}.get(group.kit)
    return needed is None or needed in group.props


def _nearest(index: dict[Value, list[Tag]], key: Value, tag: Tag) -> Tag | None:
    """Return the tag with a key that is nearest to `tag`.

    A component that is used twice, or that gets its id at run time, has the same key in many places.
    """
    if not key or key == UNKNOWN or not (found := index.get(key)):
        return None
    place = bisect_left(found, tag.start, key=lambda each: each.start)
    around = found[max(place - 1, 0) : place + 1]
    for outer in ancestors(tag):
        for each in around:
            if outer.start <= each.start < outer.end:
                return each
    return around[0] if isinstance(key, str) else None


def _has_words(value: Value) -> bool:
    return any(isinstance(part, Unknown) or part.strip() for option in options(value) for part in pieces(option))


def _first_given(values: Iterable[Value]) -> Value:
    """Return the first value that has words. One that may be left out does not hide those after it."""
    found: list[Value] = []
    for value in values:
        given = [option for option in options(value) if truth(option) is not False and _has_words(option)]
        found += given
        if len(given) == len(options(value)):
            break
    return one_of(found) or ""


def tidy(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text).split())


def fragments(value: Value) -> list[str]:
    texts = (text for part in pieces(value) if isinstance(part, str) for text in _UNSURE_JOINT.split(part))
    return [text[:_MAX_NAME] for text in map(tidy, texts) if text]


def name_keys(name: Value) -> Json:
    """Return the keys of a locator that say what is known of a name: `name`, `names` or `name_parts`."""
    choices = options(name)
    split = [fragments(each) for each in choices]
    is_literal = all(isinstance(each, str | float) for each in choices)
    if is_literal and all(len(parts) < 2 and len("".join(parts)) < _MAX_NAME for parts in split):
        texts = list(dict.fromkeys(text for parts in split for text in parts))
        if len(texts) > 1:
            return {"names": texts}
        return {"name": texts[0]} if texts else {}
    for parts in split:
        if shared := [part for part in parts if all(any(part in each for each in other) for other in split)]:
            return {"name_parts": shared}
    # Of `yes ?? "Ok"`, only "Ok" is known. Under any other name, the control is read from the page.
    written = [each for each in choices if isinstance(each, str) and fragments(each)]
    if 0 < len(written) < len(choices):
        return name_keys(one_of(written))
    return {}
