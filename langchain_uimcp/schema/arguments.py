"""Aliases for argument names that providers refuse, such as `$top` or `filter[name]`."""

import re
import unicodedata

from langchain_uimcp.schema.walk import Json

_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def ascii_words(text: str, keep: str = "") -> str:
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.sub(rf"[^A-Za-z0-9_{keep}]+", "_", plain).strip("_")


def snake_case(name: str) -> str:
    return _HUMP.sub("_", ascii_words(name)).lower()


def argument_aliases(schema: Json, *, snake: bool = False) -> dict[str, str]:
    """Map each top-level name that needs an alias to one that no other argument has."""
    names = {*schema["properties"], *schema.get("required", ())}
    aliases: dict[str, str] = {}
    numbers: dict[str, int] = {}
    for name in sorted(names):
        needs_alias = not _LEGAL.fullmatch(name) or (snake and name != name.lower())
        if not needs_alias:
            continue
        words = snake_case(name) if snake else ascii_words(name)
        stem = words[:56] or "arg"
        if not _LEGAL.fullmatch(stem):
            stem = f"_{stem}"
        alias = stem
        while alias in names:
            numbers[stem] = numbers.get(stem, 1) + 1
            alias = f"{stem}_{numbers[stem]}"
        names.add(alias)
        aliases[name] = alias
    return aliases


def with_aliases(schema: Json, aliases: dict[str, str]) -> Json:
    """Return `schema` with arguments renamed. Each says its real name, which descriptions and results still use."""
    if not aliases:
        return schema
    fields = {}
    for name, child in schema["properties"].items():
        if name in aliases:
            fields[aliases[name]] = child | {"description": f"({name}) {child.get('description', '')}".strip()}
        else:
            fields[name] = child
    renamed = schema | {"properties": fields}
    if "required" in schema:
        renamed["required"] = [aliases.get(name, name) for name in schema["required"]]
    return renamed


def rename(arguments: Json, names: dict[str, str]) -> Json:
    """Rename the keys of `arguments`, except where the new name is there already and a value would be lost."""
    free = {old: new for old, new in names.items() if new not in arguments}
    return {free.get(key, key): value for key, value in arguments.items()}
