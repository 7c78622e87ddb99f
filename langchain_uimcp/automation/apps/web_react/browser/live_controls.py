"""Makes elements of the controls that are found in the running page."""

import json
from collections import Counter
from collections.abc import Sequence

from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import first_free, slug
from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.schema.prose import printable, shorten
from langchain_uimcp.schema.walk import Json

_MAX_REMEMBERED, _MAX_LABEL = 20_000, 80


class LiveControls:
    """Gives ids to one app's live controls.
    An id, once given, stays with its control: a namesake on another screen must not take over its grants.
    """

    def __init__(self, app: App) -> None:
        self._ids: dict[str, str] = {}
        self._taken = {element.id for element in app.elements}

    def elements(self, specs: Sequence[Json], screen: str) -> tuple[Element, ...]:
        words = [slug(spec["label"]) or slug(_qualifier(spec)) for spec in specs]
        namesakes = Counter(words)
        # A column keeps the plain id, which the long names of its rows' controls may shorten to as well.
        listed = Counter(word for spec, word in zip(specs, words, strict=True) if not spec.get("folded"))
        elements = []
        for spec, word in zip(specs, words, strict=True):
            rivals = namesakes if spec.get("folded") else listed
            element = Element(
                id=self.id_for(spec["locator"], word, slug(_qualifier(spec)), shared=rivals[word] > 1),
                label=shorten(printable(spec["label"]), _MAX_LABEL),
                kind=spec["kind"],
                params=params_for(spec["kind"], choices=map(printable, spec["choices"]), secret=spec["secret"]),
                screens=(screen,),
                repeated=spec["repeated"],
                locator=spec["locator"],
            )
            elements.append(element)
        return tuple(elements)

    def has_id(self, locator: Json) -> bool:
        return json.dumps(locator, sort_keys=True) in self._ids

    def id_for(self, locator: Json, word: str, qualifier: str, *, shared: bool = False) -> str:
        """Return a control's id. A new one is `word`, or `word.qualifier` if that is `shared` or taken."""
        key = json.dumps(locator, sort_keys=True)
        if key in self._ids:
            return self._ids[key]
        if len(self._ids) >= _MAX_REMEMBERED:
            oldest = next(iter(self._ids))
            self._taken.discard(self._ids.pop(oldest))
        if shared or word in self._taken:
            word = first_free(f"{word}.{qualifier}", self._taken)
        self._ids[key] = word
        self._taken.add(word)
        return word


def _qualifier(spec: Json) -> str:
    """Return the word that sets a control apart from a namesake: its frame, its role or its kind."""
    return str(spec["locator"].get("frame") or spec["locator"].get("role") or spec["kind"])
