"""A command's options: the names by which they can be given, and those that all of a program's commands take."""

from collections.abc import Sequence

from langchain_uimcp.automation.apps.model import Element
from langchain_uimcp.catalog.instructions import MAX_CHARS
from langchain_uimcp.schema.distill import distill
from langchain_uimcp.schema.signature import signature
from langchain_uimcp.schema.walk import Json

_LEAD = "Besides its own arguments, each command takes these global options, by name: "


def global_options(elements: Sequence[Element]) -> Json:
    """Return the schemas of the program's own optional flags, as far as they fit in its instructions."""
    subcommands = [element for element in elements if element.command]
    if len(subcommands) < 2:
        return {}
    # A command with an option of its own by that name takes the program's under another, which its signature shows.
    shared = set.intersection(*map(_inherited_names, subcommands))
    properties = (subcommands[0].schema or {}).get("properties", {})
    common = {name: schema for name, schema in properties.items() if name in shared}
    while len(global_options_text(common)) > MAX_CHARS:
        common.popitem()
    return common


def global_options_text(options: Json) -> str:
    return _LEAD + signature("", "", distill({"properties": options})) if options else ""


def _inherited_names(element: Element) -> set[str]:
    levels = element.locator.get("levels", ())
    params = levels[0]["params"] if len(levels) > 1 else ()
    return {param["name"] for param in params if param["flags"] and not param["required"]}


def spellings_of(element: Element) -> dict[str, tuple[str, bool]]:
    """Map each flag, and each long one as a name (`dry_run`), to its parameter and whether it turns that off."""
    own = [{"name": param.name, "flags": param.flags, **param.hints} for param in element.params]
    inherited = (
        [param for level in element.locator.get("levels", ()) for param in level["params"]] if element.command else []
    )
    spellings = {}
    for param in (*inherited, *own):  # of two with one flag, the innermost command's holds
        for flag in param["flags"]:
            for spelling in (flag, plain_name(flag)) if len(flag) > 2 else (flag,):
                spellings[spelling] = param["name"], flag in param.get("off", ())
    return spellings


def plain_name(name: str) -> str:
    return name.lstrip("-").replace("-", "_")
