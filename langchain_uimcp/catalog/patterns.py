"""The one language by which users point at tools, in any letter case.

A pattern with a slash is about ids, and `app#element` is another way to write one. Any other is about a tool's own
name, never its server's. An alias such as `wiki_search` counts only when it is written out in full.
"""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from langchain_uimcp._fork import cached_property
from langchain_uimcp.catalog.names import legal_name
from langchain_uimcp.catalog.spec import AliasName, OwnName, SharedName, UnsureName
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ConfigError


class Patterns:
    """Names, ids and globs that select tools."""

    def __init__(self, patterns: str | Iterable[str]) -> None:
        if isinstance(patterns, str):
            patterns = (patterns,)
        if isinstance(patterns, Mapping | bytes | bytearray) or not isinstance(patterns, Iterable):
            raise ConfigError(
                f'Give a list of names, ids or globs such as ["github/*"], not a {type(patterns).__name__}.'
            )
        self.texts = tuple(patterns)
        if wrong := [text for text in self.texts if not isinstance(text, str)]:
            raise ConfigError(
                f'Name a tool by its name, its id or a glob such as "github/*", not a {type(wrong[0]).__name__}.'
            )

    def match(self, entry: CatalogTool) -> bool:
        return self.match_any(entry.names)

    def match_any(self, names: Iterable[str]) -> bool:
        """Return whether a pattern surely means the tool with these names. Rules that grant or relax use this."""
        return bool(self.texts) and any(map(self._surely_means, names))

    def may_match(self, names: Iterable[str]) -> bool:
        """Return whether a pattern may mean the tool with these names. Rules that restrict use this."""
        return bool(self.texts) and any(map(self._may_mean, names))

    def match_name(self, name: str) -> bool:
        """Return whether a pattern matches a name that is not a tool's, such as a server's."""
        return self._ids.match(name) or self._names.match(name)

    def _surely_means(self, name: str) -> bool:
        if isinstance(name, SharedName):
            return self._names.match_glob(name)
        if isinstance(name, UnsureName) and is_id(name):
            return self._ids.match_exact(name)
        return self._may_mean(name)

    def _may_mean(self, name: str) -> bool:
        if is_id(name):
            return self._ids.match(name)
        if isinstance(name, OwnName):
            return self._names.match(name)
        if isinstance(name, AliasName | UnsureName) or "#" in name:  # these start with a server's name
            return self._names.match_exact(name)
        return self._names.match(name)

    @cached_property
    def _ids(self) -> "_Matcher":
        ids = [text for text in self.texts if "/" in text or text == "*"]
        opcodes = [text.replace("#", "/", 1) for text in self.texts if "#" in text and "/" not in text]
        return _Matcher([*ids, *opcodes])

    @cached_property
    def _names(self) -> "_Matcher":
        return _Matcher([text for text in self.texts if "/" not in text])


def refuse_prefix_globs(option: str, patterns: Patterns, entries: Sequence[CatalogTool]) -> None:
    """Raise if a rule that restricts is a glob over `server_tool` names, since it would leave those tools free."""
    for text in filter(_is_glob, patterns.texts):
        pattern = Patterns(text)
        for entry in entries:
            if "/" in text or not pattern.match_name(entry.name) or pattern.may_match(entry.names):
                continue
            prefix = legal_name(f"{entry.spec.server}_x").removesuffix("x")
            if text.lower().startswith(prefix.lower()):
                raise ConfigError(
                    f"{option}={text!r} does not cover {entry.id}, because a glob with no slash is about tools' own "
                    f"names, and not their server's. Write '{entry.spec.server}/{text[len(prefix) :]}' for that "
                    f"server's tools, or '*/{text}' for tools whose own names match."
                )


def is_id(name: str) -> bool:
    """Return whether one of a tool's names is an id. Its own name is none, even if its server put a slash in it."""
    return "/" in name and not isinstance(name, OwnName)


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


class _Matcher:
    """Patterns of one kind. Plain ones go in a set, since a caller may be allowed thousands of them."""

    def __init__(self, texts: list[str]) -> None:
        self._exact = frozenset(map(str.lower, texts))
        self._globs = _compiled(tuple(filter(_is_glob, texts)))

    def match(self, name: str) -> bool:
        return self.match_exact(name) or self.match_glob(name)

    def match_exact(self, name: str) -> bool:
        return name.lower() in self._exact

    def match_glob(self, name: str) -> bool:
        return self._globs.match(name) is not None


@lru_cache(8192)  # `re` keeps too few for thousands of callers, whose `allow` gives new patterns on each call
def _compiled(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)
