"""How users point at tools: by name, by id, or by a glob over either, in any letter case."""

import fnmatch
import re
from collections.abc import Iterable

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.spec import UnsureName
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError


class Patterns:
    """Names, ids and globs that select tools."""

    def __init__(self, patterns: str | Iterable[str]) -> None:
        self.texts = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        if wrong := [text for text in self.texts if not isinstance(text, str)]:
            raise ConfigError(
                f'Name a tool by its name, its id or a glob such as "github/*", not a {type(wrong[0]).__name__}.'
            )

    def match_name(self, name: str) -> bool:
        exact, globs = self._compiled
        # A glob that was written for other tools must not grant this one by a name that it does not have.
        return name.lower() in exact or (not isinstance(name, UnsureName) and globs.match(name) is not None)

    @cached_property
    def _compiled(self) -> tuple[frozenset[str], re.Pattern[str]]:
        """Plain names go in a set, since a caller may be allowed thousands of them."""
        globs = [fnmatch.translate(text) for text in self.texts if any(char in text for char in "*?[")]
        return frozenset(map(str.lower, self.texts)), re.compile("|".join(globs) or "(?!)", re.IGNORECASE)

    def match_any(self, names: Iterable[str]) -> bool:
        return bool(self.texts) and any(map(self.match_name, names))

    def may_match(self, names: Iterable[str]) -> bool:
        """Whether a pattern would match if every server were up. Rules that forbid use this."""
        return self.match_any(map(str, names))

    def match(self, entry: CatalogTool) -> bool:
        return self.match_any(entry.names)
