"""Splits text into search terms: stemmed words, and single and paired characters in unspaced scripts."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

import Stemmer

from langchain_uimcp._fork import Lock

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # \w leaves out the vowel signs of Indic scripts
_RUN = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_CAMEL_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Z][a-z])")
_ACCENT = re.compile("[\u0300-\u036f]")
_FUNCTION_WORDS = frozenset(
    """a about also am an and any are as at be been being but by can could d did do does for from had has
    have he her him his how i if in into is it its just ll m me might my of on or our please re s shall she
    should so some such t than that the their them then there these they this those to us ve was we were
    what when where which while who whom why will with would you your""".split()  # noqa: SIM905
)

_stemmer = Stemmer.Stemmer("english", maxCacheSize=0)
_stemmer_lock = Lock()


def terms(text: str) -> list[str]:
    found: list[str] = []
    for run in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if _IS_UNSPACED.match(run):
            found += [*run, *map("".join, pairwise(run))]
        elif run.isalpha():
            found += _stems_of_word(run)
        else:  # numbers and ids seldom come again, and would fill a cache
            found += _stems(run)
    return found


def spaced(name: str) -> str:
    """Return a name as words: `getUser_id` becomes `get user id`."""
    return " ".join(part for run in _RUN.findall(name) for part in _CAMEL_BREAK.split(run)).lower()


def _stems(run: str) -> tuple[str, ...]:
    parts = _CAMEL_BREAK.split(run)
    words = [*parts, run] if len(parts) > 1 else parts  # "GitHub" must meet both "git hub" and "github"
    folded = [_ACCENT.sub("", unicodedata.normalize("NFD", word.casefold())) for word in words]
    with _stemmer_lock:
        return tuple(_stemmer.stemWords([word for word in folded if word and word not in _FUNCTION_WORDS]))


_stems_of_word = lru_cache(maxsize=50_000)(_stems)
