"""A few words for a tool whose name says too little."""

import re

from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.search.words import spaced, terms

_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")
_CLAUSE_END = re.compile(r"[;:(]| - |,? (?:that|which|so|using|including|such as) ")
_MAX_WORDS, _MAX_CHARS = 14, 100


def summary(name: str, server: str, sentence: str) -> str:
    """Return the sentence, or its main clause, if the name is one word, apart from a prefix for its server.

    Only letters and digits are kept, so that the text cannot end its quotes or pass for a tool.
    """
    own = terms(spaced(name))
    if own[:1] and own[0] in terms(spaced(server)):
        own = own[1:]
    if len(own) > 1:
        return ""
    words, main_clause = _words(sentence), _words(_CLAUSE_END.split(sentence, 1)[0])
    if len(words) > _MAX_WORDS and len(main_clause) > 2:
        words = main_clause
    text = " ".join(words[:_MAX_WORDS])
    if set(terms(text)) <= set(terms(spaced(name))):
        return ""
    if len(words) > _MAX_WORDS:
        text += "…"
    return shorten(text, _MAX_CHARS)


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word.lower() not in ("a", "an", "the")]
