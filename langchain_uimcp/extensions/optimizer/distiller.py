"""Distils tool definitions as binding does and, on request, shortens descriptions or renames arguments."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_uimcp.catalog.tool import CatalogTool, Tuning
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.extensions.optimizer.inputs import snapshot_of
from langchain_uimcp.extensions.optimizer.writer import REWRITE, Writer
from langchain_uimcp.schema.arguments import with_aliases
from langchain_uimcp.schema.prose import sentences, shorten
from langchain_uimcp.schema.walk import Json, map_children
from langchain_uimcp.search.words import terms
from langchain_uimcp.store.records import Records

_TOOL_CHARS, _ARGUMENT_CHARS = 100, 60
_ASIDE = re.compile(r"\s*\([^()]*\)")
_CLAUSE_END = re.compile(r"[,;:] | - ")


class ToolDistiller:
    """Gives a tool's definition as a model is shown it.

    Args:
        lossy: `True` keeps only extracts of the descriptions. A chat model rewrites them, once for each tool.
            Names, types, choices and required marks stay exact, and a search by name gives the full text.
        snake_case: Show arguments in snake_case. Every call is mapped back to the server's own names.
    """

    def __init__(self, *, lossy: bool | BaseChatModel = False, snake_case: bool = False) -> None:
        if not isinstance(lossy, bool | BaseChatModel):
            raise ConfigError(f"lossy must be True, False or a chat model, not a {type(lossy).__name__}.")
        writer = None if isinstance(lossy, bool) else Writer(lossy, REWRITE)
        self.internal = Distillation(lossy is not False, snake_case, writer)

    def distill(self, tool: Any) -> Json:
        """Return the distilled MCP definition of a LangChain tool or an MCP definition."""
        snapshot = snapshot_of([tool])
        (entry,) = snapshot.tuned(self.internal.tunings(snapshot.entries, None, lambda _: None)).entries
        return distilled(entry) | {"inputSchema": with_aliases(entry.schema, entry.aliases)}


@dataclass(frozen=True)
class Distillation:
    """A `ToolDistiller`'s settings, applied to many tools at once."""

    lossy: bool
    snake_case: bool
    writer: Writer | None

    def tunings(
        self, entries: Sequence[CatalogTool], records: Records | None, advance: Callable[[str], None]
    ) -> dict[str, Tuning]:
        rewrites = self.writer.write(entries, records, advance) if self.writer else {}
        tunings = {}
        for entry in entries:
            description, schema = None, None
            if self.lossy:
                rewrite = rewrites.get(entry.id, {})
                description = rewrite.get("description") or short_description(entry.description)
                schema = short_schema(entry.spec.schema, f"{entry.spec.name} {description}", rewrite.get("parameters"))
            tunings[entry.id] = Tuning(description, schema, self.snake_case)
        return tunings


def distilled(entry: CatalogTool, *, advice: bool = True) -> Json:
    """Return the tool's MCP definition, with the server's own argument names."""
    return entry.spec.to_mcp() | {"description": entry.explained(advice), "inputSchema": entry.schema}


def short_description(text: str) -> str:
    return shorten(next(iter(sentences(text)), ""), _TOOL_CHARS)


def short_schema(schema: Json, known: str, notes: dict[str, str] | None = None) -> Json:
    """Shorten a schema's descriptions, and change nothing else. A model's `notes` replace the extracts.

    Only a required argument keeps a description, and only if that says more than its name and `known` do.
    """
    short = map_children(schema, _without_descriptions)
    for name, field in schema["properties"].items():
        note = ""
        if notes is not None:
            note = notes.get(name, "")
        elif name in schema.get("required", ()) and "enum" not in field:
            note = _extract(field.get("description", ""), f"{name} {known}")
        if note:
            short["properties"][name]["description"] = note
    return short


def _without_descriptions(schema: Json) -> Json:
    return map_children(
        {key: value for key, value in schema.items() if key not in ("description", "examples")}, _without_descriptions
    )


def _extract(text: str, known: str) -> str:
    first = next(iter(sentences(_ASIDE.sub("", text))), "")
    clause = shorten(_CLAUSE_END.split(first)[0].rstrip("."), _ARGUMENT_CHARS)
    new_words = set(terms(clause)) - set(terms(known))
    return clause if len(new_words) > 1 else ""
