"""An action that is about to run, and the patterns that grant one: `app`, `app#element` or `app:verb`."""

import fnmatch
import re
from dataclasses import dataclass

from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

_PATTERN = re.compile(r"([^#:/\s]+)(?:[#/](\S.*)|:(\S+))?")


@dataclass(frozen=True)
class Action:
    """What is about to run. `str()` gives it as an opcode. Secret values are masked."""

    app: str
    element: str
    verb: str
    arguments: Json
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Grant:
    """A permission to run actions. Each part is a case-folded glob."""

    app: str
    element: str = "*"
    verb: str = "*"

    @classmethod
    def parse(cls, text: str) -> "Grant":
        if not isinstance(text, str) or not (match := _PATTERN.fullmatch(text.strip())):
            raise ConfigError(f'{text!r} is not a grant. Write "app", "app#element" or "app:verb"; each may be a glob.')
        return cls(*(part.casefold() if part else "*" for part in match.groups()))

    def __str__(self) -> str:
        element = "" if self.element == "*" else f"#{self.element}"
        verb = "" if self.verb == "*" else f":{self.verb}"
        return self.app + element + verb

    def is_for(self, app: str) -> bool:
        return _matches(app, self.app)

    def covers(self, action: Action) -> bool:
        return self.is_for(action.app) and _matches(action.element, self.element) and _matches(action.verb, self.verb)


def _matches(name: str, pattern: str) -> bool:
    return name.casefold() == pattern or fnmatch.fnmatchcase(name.casefold(), pattern)


def not_granted(app: str, *narrower: str) -> ActionError:
    """Return the refusal that says how to grant an app, or one of the `narrower` patterns."""
    subject, alternative = app, ""
    if narrower:
        subject = narrower[0]
        alternative = f" For less than the whole app, grant {' or '.join(narrower)}."
    return ActionError(
        f"{subject} is not granted. Its user can allow it with `uimcp apps grant {app}`, "
        f'`--grant {app}` or registry.grant("{app}").{alternative} Do not retry until they have.'
    )


def action_not_granted(action: Action) -> ActionError:
    return not_granted(action.app, f"{action.app}#{action.element}", f"{action.app}:{action.verb}")
