"""What an expression can come to: plain data, a stand-in for an object of the program, or `UNKNOWN`."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

HOLE = "\0"
"""Stands for the unknown part of a text."""
BY_NAME = "<by name>"
"""The attribute of a modelled collection that gives its items in a loop, and one of them for its name."""
MAX_ITEMS, MAX_CHARS = 5_000, 50_000
SCALARS = (str, int, float, bool, type(None))


class Unknown:
    pass


UNKNOWN: Any = Unknown()
MISSING: Any = Unknown()
"""What a look-up gives when there is no such name."""


@dataclass(frozen=True)
class External:
    """A name from outside the program, such as `pathlib.Path`."""

    name: str


@dataclass(eq=False)
class Generic:
    """A type with arguments, such as `list[int]`."""

    name: str
    args: tuple[Any, ...]


@dataclass(eq=False)
class Module:
    name: str
    path: Path
    attrs: dict[str, Any] = field(default_factory=dict)
    started: bool = False


@dataclass(eq=False)
class Import:
    """`from module import name`, put off until the name is used."""

    module: Module
    name: str


@dataclass(eq=False)
class Scope:
    module: Module
    names: dict[str, Any]
    parent: "Scope | None" = None
    owner: "Class | None" = None
    """The class in whose body it stands."""
    shared: dict[str, "Scope"] = field(default_factory=dict)
    """Where each `global` or `nonlocal` name lives."""
    results: list[Any] = field(default_factory=list)
    yielded: list[Any] | None = None

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    attrs: dict[str, Any]
    escaped: bool = False
    """It was passed to code that cannot be followed, such as another package's decorator."""


@dataclass(eq=False)
class Native:
    """Our model of a library's function. It takes the interpreter, then the call's arguments."""

    run: Callable[..., Any]


@dataclass(eq=False)
class Partial:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Descriptor:
    kind: str
    function: Any


@dataclass(eq=False)
class Class:
    name: str
    bases: list[Any] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)
    """Annotated names, which a dataclass takes as arguments."""
    members: list["Instance"] | None = None
    """An enum's members. `None` for any other class."""

    def __post_init__(self) -> None:
        inherited = [each for base in self.bases if isinstance(base, Class) for each in base.lineage]
        self.lineage: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))][:50]

    @property
    def external_bases(self) -> list[str]:
        return [getattr(base, "name", "") for c in self.lineage for base in c.bases if not isinstance(base, Class)]


@dataclass(eq=False)
class Instance:
    cls: Class
    attrs: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    escaped: bool = False
    """It was passed to code that cannot be followed, which may have added to it."""


@dataclass(eq=False)
class Super:
    after: Class
    receiver: Any


def model(name: str, *bases: Class, **methods: Callable[..., Any]) -> Class:
    """Return a stand-in for a library's class, which the program can extend."""
    return Class(name, list(bases), {key: Native(method) for key, method in methods.items()})


def pure(function: Callable[..., Any]) -> Native:
    """Return a stand-in for a library's function that has no need of the interpreter."""
    return Native(lambda _, /, *args, **kwargs: function(*args, **kwargs))


def is_a(value: Any, cls: Class) -> bool:
    return isinstance(value, Instance) and cls in value.cls.lineage


def class_of(value: Any) -> Any:
    """Return an instance's class, and any other value as it is."""
    return value.cls if isinstance(value, Instance) else value


def extends(value: Any, cls: Class) -> bool:
    return isinstance(value, Class) and cls in value.lineage


def is_vague(value: Any) -> bool:
    """Return whether a value, or a part of a text, is only known at run time."""
    return isinstance(value, Unknown | External) or (isinstance(value, str) and HOLE in value)


def is_known(value: Any) -> bool:
    """Return whether a value is plain data throughout, and small enough to compare or hash."""
    if isinstance(value, SCALARS):
        return not is_vague(value)
    pending = [value]
    for each in pending:
        if isinstance(each, dict):
            pending.extend(each.items())
        elif isinstance(each, list | tuple):
            pending.extend(each)
        elif not isinstance(each, SCALARS) or is_vague(each):
            return False
        if len(pending) > MAX_ITEMS:
            return False
    return True


def is_word(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) < 200 and value.isprintable()


def truth(value: Any) -> bool | None:
    """Return whether a value is true, or `None` if the source does not tell."""
    if isinstance(value, Unknown | External) or (isinstance(value, str) and value and not value.strip(HOLE)):
        return None
    if isinstance(value, list | tuple | dict) and value and all(each is UNKNOWN for each in value):
        return None
    return bool(value)


def items_of(value: Any) -> list[Any]:
    """Return what a loop over a value would give. One `UNKNOWN` stands for any number of items."""
    if isinstance(value, Class) and value.members is not None:
        return list(value.members)
    if isinstance(value, Instance) and isinstance(value.attrs.get(BY_NAME), dict):
        return list(value.attrs[BY_NAME].values())
    if isinstance(value, Instance) and "typing.NamedTuple" in value.cls.external_bases:
        return [value.attrs.get(name, value.cls.attrs.get(name, UNKNOWN)) for name in value.cls.fields]
    if isinstance(value, list | tuple | dict | str) and not is_vague(value):
        return list(value)[:MAX_ITEMS]
    return [UNKNOWN]


def key_of(value: Any) -> Any:
    """Return a value as a dict's key. All that are not fully known share the key `UNKNOWN`."""
    if isinstance(value, list | dict | tuple | str) and not is_known(value):
        return UNKNOWN
    return value


def either(first: Any, second: Any) -> Any:
    """Return one value for two that are both possible. An object wins over a doubt, as it may be the parser."""
    if first is second or second is MISSING or (is_known(first) and is_known(second) and first == second):
        return first
    if first is MISSING:
        return second
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return [*max(first, second, key=len), UNKNOWN][:MAX_ITEMS]
    objects = [each for each in (first, second) if not isinstance(each, (*SCALARS, Unknown))]
    return min(objects, key=lambda each: isinstance(each, External), default=UNKNOWN)
