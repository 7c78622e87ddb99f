"""Ids for elements, made from what they are and never from where in a file they stand."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count

from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.search.words import spaced

_MAX_WORDS, _MAX_CHARS = 5, 40


def slug(text: str) -> str:
    """Turn `Add Amount` into `add_amount`. The result never starts with `_`; it is empty without a letter or digit."""
    words = re.findall(r"[^\W_]+", spaced(unicodedata.normalize("NFKC", text[:400])))
    return "_".join(words[:_MAX_WORDS])[:_MAX_CHARS].rstrip("_")


def with_distinct_ids(drafts: Iterable[tuple[Element, Sequence[str]]]) -> list[Element]:
    """Give each element an id of its own.
    A draft is an element with the id that it wants, and words that set it apart from a namesake, best first.
    Namesakes all take the first word in which they differ, so that none can inherit another's id, and its grants.
    """
    listed = list(drafts)
    groups: dict[str, list[int]] = defaultdict(list)
    for index, (element, _) in enumerate(listed):
        groups[element.id or slug(element.kind)].append(index)
    ids = {indexes[0]: wanted for wanted, indexes in groups.items() if len(indexes) == 1}
    taken = set(groups)
    for wanted, indexes in sorted(groups.items()):
        if len(indexes) > 1:
            for index, name in _told_apart(wanted, {index: listed[index][1] for index in indexes}).items():
                ids[index] = first_free(name, taken)
                taken.add(ids[index])
    return [replace(element, id=ids[index]) for index, (element, _) in enumerate(listed)]


def first_free(name: str, taken: Container[str], separator: str = "_") -> str:
    """Return the first of `name`, `name_2`, `name_3` and so on that is not taken."""
    numbered = (f"{name}{separator}{number}" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def _told_apart(name: str, words: dict[int, Sequence[str]]) -> dict[int, str]:
    """Return a name for each namesake, by its index: `name`, with each of its words that differs from another's."""
    if len(words) == 1 or not any(words.values()):
        return dict.fromkeys(words, name)
    groups: dict[str, dict[int, Sequence[str]]] = defaultdict(dict)
    for index, own in words.items():
        first_word = slug(own[0]) if own else ""
        groups[first_word][index] = own[1:]
    names: dict[int, str] = {}
    for word, group in groups.items():
        if word and len(groups) > 1:
            names |= _told_apart(f"{name}.{word}", group)
        else:
            names |= _told_apart(name, group)
    return names


def with_stored_ids(elements: Sequence[Element], stored: Sequence[Element]) -> tuple[Element, ...]:
    """Give controls back the stored ids and labels that came from a CSS class or a spinner's text.

    A scan does not make such ids, but grants, approval rules and macros may name them.
    """
    stems = {
        old.id.partition(".")[0] for old in stored if _may_be_named_by_style(old)
    }  # namesakes were renamed with it
    places: dict[str, list[int]] = defaultdict(list)
    for index, element in enumerate(elements):
        places[_control_key(element)].append(index)
    renamed: dict[int, Element] = {}
    split: list[Element] = []
    for old in stored:
        if old.id.partition(".")[0] in stems and (indexes := places.get(_control_key(old))):
            same = [index for index in indexes if len(indexes) == 1 or elements[index].id == old.id]
            if same:
                renamed[same[0]] = replace(elements[same[0]], id=old.id, label=old.label)
            else:  # it stood for several controls that are now told apart
                split.append(old)
    kept = {element.id for element in (*renamed.values(), *split)}
    taken = kept | {element.id for element in elements}
    for index, element in enumerate(elements):
        if index not in renamed and element.id in kept:
            free = first_free(element.id, taken)
            taken.add(free)
            renamed[index] = replace(element, id=free)
    return (*(renamed.get(index, element) for index, element in enumerate(elements)), *split)


def _may_be_named_by_style(element: Element) -> bool:
    """Return whether a stored element's id may have come from a CSS class or a spinner's text."""
    classes = {word for name in element.locator.get("classes", ()) for word in slug(name).split("_")}
    has_many_names = "names" in element.locator or "name_parts" in element.locator
    return has_many_names or not classes.isdisjoint(re.split(r"[_.]", element.id))


def _control_key(element: Element) -> str:
    locator = {key: value for key, value in element.locator.items() if key not in ("caption", "icon")}
    return json.dumps([element.kind, locator], sort_keys=True)
