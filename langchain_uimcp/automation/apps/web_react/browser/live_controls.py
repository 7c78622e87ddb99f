"""Makes elements of the controls that are found in the running page."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import count

from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

_MAX_REMEMBERED, _MAX_LABEL = 20_000, 80


class LiveControls:
    """An id, once given, stays with its control: a namesake on another screen must not take over its grants."""

    def __init__(self, app: App) -> None:
        self._reserved = {element.id for element in app.elements}
        self._ids: dict[str, str] = {}
        self._given: set[str] = set()

    def elements(self, specs: Sequence[Json], screen: str) -> tuple[Element, ...]:
        words = [slug(spec["label"]) or slug(_sort(spec)) for spec in specs]
        namesakes = Counter(words)
        # A column keeps the plain id, which the long names of its rows' controls may shorten to as well.
        listed = Counter(word for spec, word in zip(specs, words, strict=True) if not spec.get("folded"))
        return tuple(
            Element(
                id=self.id_for(
                    spec["locator"],
                    word,
                    slug(_sort(spec)),
                    shared=(namesakes if spec.get("folded") else listed)[word] > 1,
                ),
                label=shorten(printable(spec["label"]), _MAX_LABEL),
                kind=spec["kind"],
                params=params_for(spec["kind"], choices=map(printable, spec["choices"]), secret=spec["secret"]),
                screens=(screen,),
                repeated=spec["repeated"],
                locator=spec["locator"],
            )
            for spec, word in zip(specs, words, strict=True)
        )

    def has_id(self, locator: Json) -> bool:
        return json.dumps(locator, sort_keys=True) in self._ids

    def id_for(self, locator: Json, word: str, sort: str, *, shared: bool = False) -> str:
        key = json.dumps(locator, sort_keys=True)
        if key not in self._ids:
            if len(self._ids) >= _MAX_REMEMBERED:
                self._given.discard(self._ids.pop(next(iter(self._ids))))
            options = (
                (word, f"{word}.{sort}")[number] if number < 2 else f"{word}.{sort}_{number}"
                for number in count(int(shared))
            )
            self._ids[key] = next(each for each in options if each not in self._given and each not in self._reserved)
            self._given.add(self._ids[key])
        return self._ids[key]


def _sort(spec: Json) -> str:
    return str(spec["locator"].get("frame") or spec["locator"].get("role") or spec["kind"])
