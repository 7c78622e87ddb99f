"""What a function has captured, for the few facts that other code keeps nowhere else."""

from types import FunctionType
from typing import Any


def captured_values(function: Any) -> dict[str, Any] | None:
    """Return the variables in a function's closure by name, or `None` if they cannot all be read."""
    if not isinstance(function, FunctionType):
        return None
    try:
        values = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # a variable has no value yet
        return None
    return dict(zip(function.__code__.co_freevars, values, strict=True))


def defining_module(function: Any) -> str:
    """Return the module whose code a callable runs. A decorator copies `__module__` from what it wraps."""
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__"))
    return type(function).__module__


def definition_of(function: FunctionType) -> object:
    """Return a value that is equal for functions which differ only in what they have captured.

    Python has no other way to tell that two closures come from one `def`.
    """
    return function.__module__, function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
