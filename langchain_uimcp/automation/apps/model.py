"""What an adapter finds in an app's source, and what its back end answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json

ParamType = Literal["string", "integer", "number", "boolean"]

VERBS = {
    "button": "click",
    "link": "click",
    "checkbox": "click",
    "radio": "click",
    "menu_item": "click",
    "input": "fill",
    "slider": "fill",
    "select": "select",
    "form": "submit",
    "file": "upload",
    "route": "nav",
    "command": "run",
    "tool": "call",
}
"""The verb of each kind of element. Any other kind is its own verb."""


@dataclass(frozen=True)
class Param:
    """One argument of an element. Opcodes may give arguments by position, in the order of `Element.params`."""

    name: str
    type: ParamType = "string"
    required: bool = False
    many: bool = False
    """Whether the parameter takes a list."""
    choices: tuple[Any, ...] = ()
    default: Any = None
    help: str = ""
    flags: tuple[str, ...] = ()
    """Every spelling of a command-line option. Empty for a positional."""
    secret: bool = False
    """Its value is kept out of the store and of summaries."""
    hints: Json = field(default_factory=dict)
    """Whatever else the adapter's own back end needs to know of the parameter."""


@dataclass(frozen=True)
class Element:
    """One thing that can be done in an app."""

    id: str
    """A name that is distinct within the app, and the same after unrelated changes to the source."""
    label: str
    kind: str
    params: tuple[Param, ...] = ()
    screens: tuple[str, ...] = ()
    """The routes or activities that show it. Empty if all do, or if that is unknown."""
    source: str = ""
    """`path:line`, from the app's root. Empty for a control that was found at run time."""
    help: str = ""
    repeated: bool = False
    """It stands once in each row of a list."""
    leads_to: str = ""
    """The screen that it opens, where that is known."""
    command: str | None = None
    """A command-line element's subcommands, joined by spaces."""
    schema: Json | None = None
    """A JSON Schema, for arguments that `params` cannot describe."""
    locator: Json = field(default_factory=dict)
    """How the adapter's own back end finds it."""

    @property
    def verb(self) -> str:
        """What is done to the element, such as `click` or `fill`, as a grant names it."""
        return VERBS.get(self.kind, self.kind)


@dataclass(frozen=True)
class Scan:
    """What an adapter found in an app's source."""

    elements: Sequence[Element]
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Each file that was left out, from the app's root, with the reason."""
    settings: Json = field(default_factory=dict)
    """What the source tells of how to run the app. The user's settings go over these."""


@dataclass(frozen=True)
class App:
    """A registered app: what its scan found, and the settings that it runs with."""

    name: str
    framework: str
    root: str
    elements: tuple[Element, ...]
    settings: Json = field(default_factory=dict)
    unreadable: Mapping[str, str] = field(default_factory=dict)

    def check_settings(self, **kinds: type | tuple[type, ...]) -> None:
        """Refuse any setting that a back end does not list here, and any value of the wrong type."""
        for name, value in self.settings.items():
            if name not in kinds:
                raise ConfigError(f"{self.framework} has no setting {name!r}. There are: {', '.join(kinds)}.")
            kind = kinds[name]
            if not isinstance(value, kind):
                accepted = kind if isinstance(kind, tuple) else (kind,)
                wanted = " or ".join(each.__name__ for each in accepted)
                raise ConfigError(f"The setting {name!r} must be {wanted}, not {type(value).__name__}.")


@dataclass(frozen=True)
class Outcome:
    """What came of an action."""

    text: str
    """A short summary of what changed, or a command's output."""
    data: Any = None
    """The same as JSON, for a macro's later steps."""
    screen: str = ""
    controls: tuple[Element, ...] = ()
    """Controls on the screen now that the app's elements do not cover."""
    shown: tuple[str, ...] = ()
    """The ids of the elements and `controls` that this action brought into view. For `_look`, of all in view."""
    secret: bool = False
    """What was typed went into a password field."""
    media: tuple[Json, ...] = ()
    """Images and files, as LangChain content blocks."""
    in_view: frozenset[str] = frozenset()
    """The ids of all the elements and `controls` on the screen now. Among namesakes, these are chosen first."""


@dataclass(frozen=True)
class Use:
    """An element, with those of its arguments that are known."""

    element: Element
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Reach:
    """The controls that an action would operate, each under all the elements that stand for it."""

    own: tuple[Use, ...] = ()
    """The control that the action names."""
    others: tuple[tuple[Use, ...], ...] = ()
    around: tuple[Use, ...] = ()
    """The controls that may get the action's events too, such as a row around a button."""
    is_unsure: bool = False
    """Whether the action could operate any control."""
    on_screen: tuple[Element, ...] = ()
    """The controls on the screen. If it is unsure, these and all the app's elements count."""


@dataclass(frozen=True)
class RecordedStep:
    """One thing that a person did in an app."""

    element: Element
    arguments: Json
    secret: bool = False
    name: str = ""
    """The name that a live control alone has on its screen. Its id will not do, as that depends on earlier screens."""
    echo: str = ""
    """Text that was typed earlier, and that its row or its name repeats."""


class Backend(Protocol):
    """Runs one app's elements. It is called from many threads, and starts nothing before its first `run`.

    It may also have `reach`, which takes what `run` does and returns a `Reach`.
    """

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        """Perform an element's action, or raise `ActionError`. `session` tells conversations apart."""

    def close(self) -> None: ...


class Adapter(Protocol):
    """A module or an object that scans and runs one sort of app.
    It may also have `BUILTINS`: elements that each of its apps has without a scan.
    """

    def detect(self, root: Path) -> float: ...

    def scan(self, root: Path, app_name: str) -> Scan: ...

    def connect(self, app: App) -> Backend: ...
