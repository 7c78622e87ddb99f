"""Says the built-in opcodes once in a text that lists several apps."""

import re
from collections.abc import Iterable

_BUILTIN = re.compile(r"(?P<app>[^\s#]+)#(?P<rest>_[a-z]+\(.*)")


def with_builtins_once(lines: Iterable[str]) -> list[str]:
    """Return the lines, with one in place of all the built-in opcodes that an app shares with an earlier one."""
    kept: list[str] = []
    first_app: dict[str, str] = {}
    repeats: dict[tuple[str, str], tuple[int, list[str]]] = {}
    for line in lines:
        found = _BUILTIN.fullmatch(line)
        if not found or first_app.setdefault(found["rest"], found["app"]) == found["app"]:
            kept.append(line)
            continue
        apps = found["app"], first_app[found["rest"]]
        if apps not in repeats:
            repeats[apps] = len(kept), []
            kept.append("")
        repeats[apps][1].append(found["rest"].partition("(")[0])
    for (app, earlier), (place, names) in repeats.items():
        if len(names) == list(first_app.values()).count(earlier):
            kept[place] = f"{app}# also has each {earlier}#_ opcode above"
        else:
            kept[place] = f"{app}#{', '.join(names)} as in {earlier} above"
    return kept
