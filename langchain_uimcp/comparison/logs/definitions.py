"""The tool definitions that a log carries, in any provider's form."""

import warnings
from collections.abc import Iterator
from typing import Any

from langchain_uimcp.catalog.json_tool import JsonTool, tool_for
from langchain_uimcp.catalog.spec import LOCAL, ToolSpec
from langchain_uimcp.comparison.logs.content import fields_of, first, listed, objects, qualified_name
from langchain_uimcp.comparison.logs.json_values import decoded
from langchain_uimcp.errors import ConfigError, UIMCPWarning
from langchain_uimcp.monitoring.meter import DISPATCH_TOOLS, SEARCH_TOOLS
from langchain_uimcp.schema.walk import Json

_LISTS = ("tools", "functions", "functiondeclarations")
_SETTINGS = ("toolconfig", "config", "modelparameters", "optionalparams", "invocationparams", "extra", "kwargs")
_SCHEMAS = ("inputschema", "parameters", "parametersjsonschema")
_GEMINI_TYPES = ("OBJECT", "ARRAY", "STRING", "INTEGER", "NUMBER", "BOOLEAN", "NULL")
_GIVE_TOOLS = "Give the tools too, as in: uimcp compare mcp.json logs/"


def definitions_in(body: Any, namespace: Any = None) -> Iterator[ToolSpec]:
    """Yield the functions that a request offers. A provider's own tools have no definition to send."""
    for fields in map(fields_of, objects(decoded(body))):
        for key in _SETTINGS:
            yield from definitions_in(fields.get(key))
        for tool in objects([decoded(tool) for key in _LISTS for tool in listed(decoded(fields.get(key)))]):
            outer = fields_of(tool)
            inner = fields_of(next(iter(objects(first(outer, "function", "toolspec"))), tool))
            name, description = inner.get("name"), inner.get("description")
            schema = _schema(decoded(first(inner, *_SCHEMAS)))
            if not inner.keys().isdisjoint(_LISTS):  # Gemini and OpenAI's namespaces group their tools
                yield from definitions_in(inner, name)
            elif isinstance(name, str) and name.strip() and (schema is not None or description):
                name = qualified_name(name, namespace)
                yield ToolSpec(LOCAL, name, str(description or ""), schema or {"type": "object"})


def _schema(value: Any) -> Json | None:
    if isinstance(value, dict) and value.keys() == {"json"}:  # Bedrock's wrapper
        value = decoded(value["json"])
    if not isinstance(value, dict):
        return None
    schema: Json = _lower_types(value) if value.get("type") in _GEMINI_TYPES else value
    return schema


def _lower_types(value: Any) -> Any:
    if isinstance(value, list):
        return [_lower_types(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {key: _lower_types(item) for key, item in value.items() if item is not None}
    if value.get("type") in _GEMINI_TYPES:
        lowered["type"] = value["type"].lower()
    return lowered


class LoggedTools:
    """Every tool that a log's requests offered, as it was last defined."""

    def __init__(self) -> None:
        self._specs: dict[str, ToolSpec] = {}
        self._most_offered = 0

    def add(self, offered: list[ToolSpec]) -> None:
        by_name = {spec.name: spec for spec in offered}
        self._specs |= by_name
        self._most_offered = max(self._most_offered, len(by_name))

    def as_tools(self) -> list[JsonTool]:
        if not self._specs:
            raise ConfigError(f"The log holds no tool definitions. {_GIVE_TOOLS}")
        if searches := sorted(self._specs.keys() & {*SEARCH_TOOLS, *DISPATCH_TOOLS}):
            raise ConfigError(f"The logged agent had {searches[0]}, so its requests lack some tools. {_GIVE_TOOLS}")
        if self._most_offered < len(self._specs):
            warnings.warn(
                f"The log defines {len(self._specs):,} tools, but no request had more than {self._most_offered:,}. "
                "They are played as one agent's, which overstates today's bill. Compare each agent's logs alone.",
                UIMCPWarning,
                stacklevel=4,
            )
        return [tool_for(spec, lambda _: "") for spec in self._specs.values()]
