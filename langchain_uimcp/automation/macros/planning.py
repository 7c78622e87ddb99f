"""A `Plan`: what its lines may do, and how its text is found in a model's reply.

Whatever in a reply may be a step is kept or reported, since a lost step would go unnoticed.
"""

import re
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from langchain_uimcp.automation.macros.line import DECLARATIONS, Line
from langchain_uimcp.automation.macros.model import Macro, parse_macro
from langchain_uimcp.automation.macros.parser import VERBS
from langchain_uimcp.automation.macros.variables import as_text
from langchain_uimcp.catalog.app_names import WORD
from langchain_uimcp.errors import ActionError, ConfigError

_READING_VERBS = ("look", "wait", "expect", "return", "screenshot")
_MAX_CHARS = 100_000
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "incomplete")
_FENCED = re.compile(r"(```|~~~)[\w -]{0,40}+\n(.*?)(?:\1(?=[ \t]*+$)|\Z)", re.DOTALL | re.MULTILINE)
_THOUGHTS = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*", re.DOTALL)
_BULLET = re.compile(r"\s*+(?:\*{0,2}(?:step )?\d{1,3}[.):]\*{0,2}\s++|[-*•]\s++)", re.IGNORECASE)
_CHATTER = re.compile(r"\s*+(?:\Z|#|\*\*.*\*\*\s*+\Z|.*[.:!?]\s*+\Z)")
_CODE = re.compile(
    rf"""\$?\w++[ ]*+=[ ]*+\S                   # a named result
    | {WORD.pattern}\#\S                         # an opcode
    | [a-z]++[ ]++["'$].*(?<![.:!?])$ | (back|look)$  # any word and a value, so that a wrong verb is reported
    | ({"|".join(VERBS)})[ ]++(["'$\d] | [\w./-]++($ | [(] | [ ]*+[:=][ ]*+\S | [ ]++["'\d-] | [ ]++live=))""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Plan:
    """A macro that a model wrote for a goal. Pass it to `run_macro`, which refuses it unless it is `approved`."""

    goal: str
    app: str
    text: str
    """The macro, or what the model wrote if that is not one."""
    warnings: list[str] = field(default_factory=list)
    adapted_from: str | None = None
    """The earlier goal whose macro the model was asked to adapt."""

    @property
    def approved(self) -> bool:
        """Whether every step was found in the app. Grants and approval rules still apply when it runs."""
        return not self.warnings

    @property
    def macro(self) -> Macro:
        """The plan as a `Macro`. It raises `ConfigError` if the model's text is not one."""
        return Macro.parse(self.text)


def no_macro(name: str, caller: Macro) -> Macro:
    """Refuse to look a macro up, since the answer could name one that is outside the caller's view."""
    raise ActionError("A plan cannot run a macro.")


def acts(line: Line) -> bool:
    """Return whether a line may change the app."""
    if line.verb == "opcode":
        return line.name not in ("_look", "_wait", "_screenshot")
    return line.verb not in (*DECLARATIONS, *_READING_VERBS)


def entered_values(line: Line) -> list[str]:
    """Return the text that a line, with its variables filled in, types or chooses."""
    if line.verb in ("fill", "select"):
        return [as_text(line.args[1])]
    if line.verb in ("opcode", "type"):
        given = [*line.args, line.kwargs.get("text"), line.kwargs.get("option")]
        return [value for value in given if isinstance(value, str)]
    return []


def read_reply(reply: BaseMessage) -> tuple[str, list[str]]:
    """Return a reply's macro text and its faults: the last code block with steps, or else the step-like lines."""
    text = _THOUGHTS.sub("", str(reply.text).replace("\r\n", "\n"))
    if len(text) > _MAX_CHARS:
        return "", [f"The reply is over {_MAX_CHARS:,} characters."]
    faults = []
    if any(str(reply.response_metadata.get(key)).lower() in _CUT_OFF for key in _STOP_KEYS):
        faults.append("The reply was cut off at the model's limit of tokens.")
    blocks = [list(map(_bare, block[2].split("\n"))) for block in _FENCED.finditer(text)]
    blocks = [lines for lines in blocks if any(map(_CODE.match, lines))]
    if not blocks:
        return _unfenced(text.split("\n")), faults
    *earlier, chosen = blocks
    others = [line for lines in earlier for line in lines if _CODE.match(line)]
    others += filter(_is_step, map(_bare, _FENCED.sub("\n", text).split("\n")))
    if not set(others) <= set(chosen):
        faults.append("The reply has steps in more than one place. Put the macro, and no other, in one code block.")
    return "\n".join(chosen).strip(), faults


def _unfenced(lines: list[str]) -> str:
    """Return the steps of a reply with no code block, with the lines beside them that are not plainly prose."""
    code = [number for number, line in enumerate(lines) if _CODE.match(_bare(line))]
    if any(_BULLET.match(lines[number]) for number in code):  # then every item of the list is meant as a step
        code += [number for number, line in enumerate(lines) if _BULLET.match(line)]
    if not code:
        return ""
    start, end = min(code), max(code) + 1
    while start and not _CHATTER.match(lines[start - 1]):
        start -= 1
    while end < len(lines) and not _CHATTER.match(lines[end]):
        end += 1
    return "\n".join(map(_bare, lines[start:end])).strip()


def _bare(line: str) -> str:
    """Return a line without its bullet and backticks."""
    if bullet := _BULLET.match(line):
        line = line[bullet.end() :]
    return line.strip().strip("`")


def _is_step(line: str) -> bool:
    """Return whether a line is a step, and not prose that starts like one. Undeclared parameters are allowed."""
    try:
        return bool(_CODE.match(line) and parse_macro(re.sub(r"\$\{?\w++\}?", "1", line)))
    except ConfigError:
        return False
