"""Ids for elements, made from what they are and never from where in a file they stand."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.search.words import spaced

_MAX_WORDS, _MAX_CHARS = 5, 40


def slug(text: str) -> str:
    """Turn `Add Amount` into `add_amount`. The result never starts with `_`; it is empty without a letter or digit."""
    words = re.findall(r"[^\W_]+", spaced(unicodedata.normalize("NFKC", text[:400])))
    return "_".join(words[:_MAX_WORDS])[:_MAX_CHARS].rstrip("_")


def with_distinct_ids(drafts: Iterable[tuple[Element, Sequence[str]]]) -> list[Element]:
    """Each draft has the id that it wants, and words that set it apart from a namesake, best first.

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
                numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 3))
                ids[index] = next(each for each in numbered if each not in taken)
                taken.add(ids[index])
    return [replace(element, id=ids[index]) for index, (element, _) in enumerate(listed)]


def _told_apart(name: str, words: dict[int, Sequence[str]]) -> dict[int, str]:
    if len(words) == 1 or not any(words.values()):
        return dict.fromkeys(words, name)
    groups: dict[str, dict[int, Sequence[str]]] = defaultdict(dict)
    for index, own in words.items():
        groups[slug(own[0]) if own else ""][index] = own[1:]
    names: dict[int, str] = {}
    for word, group in groups.items():
        names |= _told_apart(f"{name}.{word}" if word and len(groups) > 1 else name, group)
    return names


def with_stored_ids(elements: Sequence[Element], stored: Sequence[Element]) -> tuple[Element, ...]:
    """Give controls back the stored ids and labels that came from a CSS class or a spinner's text.

    A scan does not make such ids, but grants, approval rules and macros may name them.
    """
    stems = {old.id.partition(".")[0] for old in stored if _may_be_from_looks(old)}  # namesakes were renamed with it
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
            free = next(name for number in count(2) if (name := f"{element.id}_{number}") not in taken)
            taken.add(free)
            renamed[index] = replace(element, id=free)
    return (*(renamed.get(index, element) for index, element in enumerate(elements)), *split)


def _may_be_from_looks(element: Element) -> bool:
    classes = {word for name in element.locator.get("classes", ()) for word in slug(name).split("_")}
    has_many_names = "names" in element.locator or "name_parts" in element.locator
    return has_many_names or not classes.isdisjoint(re.split(r"[_.]", element.id))


def _control_key(element: Element) -> str:
    locator = {key: value for key, value in element.locator.items() if key not in ("caption", "icon")}
    return json.dumps([element.kind, locator], sort_keys=True)
