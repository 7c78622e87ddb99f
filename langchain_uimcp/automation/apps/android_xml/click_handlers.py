"""Finds the views to which Java or Kotlin code gives a click handler, and the activity that a handler starts."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from langchain_uimcp.automation.apps.android_xml.java_kotlin import Code, Span
from langchain_uimcp.automation.apps.android_xml.view_names import key

ROOT = "<root>"
"""Stands for the id of a layout's outermost view."""

_ID = r"\bR2?\.id\.(\w++)"
_IDS = re.compile(_ID)
_ASSIGNED = re.compile(rf"\b(\w++)\s*+(?::[\w.? ]{{1,80}}?)?(?:=(?!=)|\bby\b)[^;=\n]{{0,160}}?\(\s*+{_ID}\s*+\)")
_ALIASED = re.compile(r"\b(\w++)\s*+(?::[\w.? ]{1,80}+)?=\s*+\w*[bB]inding[!?]*+\.(\w++)(?=[ \t]*+[;\n])")
_BOUND = re.compile(rf"@(?:BindView|Bind|InjectView)\(\s*+{_ID}\s*+\)[^;:=@]{{0,120}}?\b(\w++)\s*+[;:]")
_LISTENER = re.compile(r"(?:\.\s*+(?:apply|run|also|let)\s*+\{[^{}]{0,300}?(?:\bit\.)?|\.\s*+)setOnClickListener\b")
_RECEIVER = re.compile(rf"(?:{_ID}[\s)]*+(?:as\??\s[\w.\s]++\))?|\b(\w++)(?:\(\))?)[\s!?)]*+\Z")
_ANNOTATED = re.compile(r"@OnClick\s*+(?=\()")
_SHARED_LISTENER = re.compile(r"OnClickListener\s*+(?=[({])")
_BRANCH = re.compile(
    rf"{_ID}(?:\s*+(?:,|:\s*+case|\|\|[\w.()\s]{{1,40}}==)\s*+R\.id\.\w++){{0,30}}+\s*+(->|:|\))",
)
_CASE_END = re.compile(r"\b(?:case|default|break|return)\b")
_STARTS = re.compile(r"\b(?:startActivity\w*+|launch)\s*+[(<]")
_NAME = re.compile(r"\w++")
_CALL = re.compile(r"(?<![\w.])(?:this\.)?(\w++)\s*+\(|::(\w++)")
_MAX_HANDLER = 1500


@dataclass(frozen=True)
class Click:
    """A view that has a click handler, and the activity that the handler starts."""

    view: str
    """The view's id, spelt as by `view_names.key`."""
    leads_to: str
    makes_clickable: bool = True
    is_guess: bool = False
    """The name is a variable's, which is an id only under view binding or synthetic imports."""


class Handlers:
    """Reads the click handlers of one Java or Kotlin file."""

    def __init__(self, code: Code, activities: Collection[str]) -> None:
        self._code, self._text = code, code.text
        self._activities = activities if _STARTS.search(code.text) else ()

    def clicks(self) -> Iterator[Click]:
        yield from self._listeners()
        yield from self._branches()
        for match in _ANNOTATED.finditer(self._text):
            start, end = self._code.block(match.end())
            body = self._text.find("{", end, end + _MAX_HANDLER)
            views = _IDS.findall(self._text, start, min(end, start + _MAX_HANDLER))
            target = ""
            if body >= 0 and len(views) == 1:
                target = self.target(self._code.block(body))
            yield from (Click(key(view), target) for view in views)

    def target(self, span: Span) -> str:
        """Return the one activity that some code starts, itself or in a function of the same file that it calls."""
        if not self._activities:
            return ""
        body = self._body(span)
        called = {plain or referred for plain, referred in _CALL.findall(body)} - {"onClick"}
        bodies = [body, *(self._body(self._code.functions[name]) for name in called & self._code.functions.keys())]
        if not any(map(_STARTS.search, bodies)) or (_BRANCH.search(body) and re.search(r"\b(switch|when)\b", body)):
            return ""
        named = {name for each in bodies for name in _NAME.findall(each.replace(".this", "_").replace("this@", "_"))}
        started = [name for name in named if name in self._activities]
        return started[0] if len(started) == 1 else ""

    def _body(self, span: Span) -> str:
        return self._text[span[0] : min(span[1], span[0] + _MAX_HANDLER)]

    def _listeners(self) -> Iterator[Click]:
        variables = self._variables()
        for match in _LISTENER.finditer(self._text):
            receiver = _RECEIVER.search(self._text, max(0, match.start() - 200), match.start())
            span = self._code.block(match.end())
            if not receiver or self._body(span) == "(null)":
                continue
            target, name = self.target(span), receiver[2]
            if receiver[1]:
                yield Click(key(receiver[1]), target)
            elif places := variables.get(name):
                latest = max(0, bisect(places, (match.start(), "")) - 1)  # a local name is often used again
                yield Click(key(places[latest][1]), target)
            elif name in ("itemView", "convertView", "root", "getRoot"):
                yield Click(ROOT, target, is_guess=True)
            else:
                yield Click(key(name), target, is_guess=True)

    def _variables(self) -> dict[str, list[tuple[int, str]]]:
        found = [(each.start(), each[2], each[1]) for each in _BOUND.finditer(self._text)]
        for pattern in (_ASSIGNED, _ALIASED):
            found += [(each.start(), each[1], each[2]) for each in pattern.finditer(self._text)]
        variables = defaultdict(list)
        for place, name, view in sorted(found):
            variables[name].append((place, view))
        return variables

    def _branches(self) -> Iterator[Click]:
        """Yield the ids of a `switch`, `when` or `if`. Outside a click handler they may be for a menu or a drag."""
        handlers = [span for name, span in self._code.each_function() if name == "onClick"]
        handlers += [self._code.block(match.end()) for match in _SHARED_LISTENER.finditer(self._text)]
        handlers.sort(reverse=True)
        handler_end = 0
        for match in _BRANCH.finditer(self._text):
            while handlers and handlers[-1][0] <= match.start():
                handler_end = max(handler_end, handlers.pop()[1])
            before = self._text[max(0, match.start() - 80) : match.start()].rstrip()
            if match[2] == ":" and before.endswith("case"):
                span = match.end(), match.end()
                if case_end := _CASE_END.search(self._text, match.end(), match.end() + _MAX_HANDLER):
                    span = match.end(), case_end.start()
            elif match[2] == "->" or (match[2] == ")" and before.endswith("==")):
                span = self._code.block(match.end())
            else:
                continue
            target = self.target(span)
            yield from (Click(key(view), target, match.start() < handler_end) for view in _IDS.findall(match[0]))
