"""A command line as the three frameworks all have it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_uimcp.automation.apps.model import ParamType

MAX_NESTING = 8

Takes = int | Literal["?", "*", "..."]
"""How many values: so many, one or none, any number, or all the rest of the line."""


@dataclass
class Option:
    """An option of a command or, if it has no flags, a positional."""

    name: str
    flags: list[str] = field(default_factory=list)
    off_flags: list[str] = field(default_factory=list)
    takes: Takes = 1
    repeats: bool = False
    type: ParamType = "string"
    required: bool = False
    choices: list[Any] = field(default_factory=list)
    default: Any = None
    help: Any = None
    secret: bool = False
    is_guess: bool = False
    """The source does not tell how many values it takes."""


@dataclass
class Command:
    """A command with its options and subcommands, and what of them the source does not show."""

    syntax: Literal["argparse", "click"]
    source: str
    help: Any = None
    options: list[Option] = field(default_factory=list)
    commands: dict[str, "Command"] = field(default_factory=dict)
    aliases: list[str] = field(default_factory=list)
    file_prefixes: str = ""
    """A word that starts with one of these is replaced by a file's content."""
    separator: Literal["kept", "lost", "lost_if_first"] = "kept"
    """Whether a `--` before the positionals reaches the parser that reads them."""
    unseen_options: bool = False
    """It may get options or positionals at run time that the source does not show."""
    unseen_commands: bool = False
    unseen_aliases: bool = False
    """Words other than their names and `aliases` may run its `commands`."""
    chained: bool = False
    """One command line may run several of its `commands`."""

    @property
    def words(self) -> list[str]:
        return [name for word, command in self.commands.items() for name in (word, *command.aliases)]

    @property
    def positionals_vary(self) -> bool:
        return any(not option.flags and (not option.required or option.takes == "*") for option in self.options)

    @property
    def size(self) -> int:
        return 1 + len(self.options) + sum(command.size for command in self.commands.values())
