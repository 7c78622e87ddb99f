"""What optimizing a catalog gave."""

from dataclasses import dataclass, field, fields, replace

from langchain_uimcp._files import StrPath
from langchain_uimcp.catalog.files import write_catalog
from langchain_uimcp.catalog.snapshot import Snapshot
from langchain_uimcp.catalog.tool import CatalogTool, Style
from langchain_uimcp.catalog.twins import difference
from langchain_uimcp.extensions.optimizer.analysis import weaknesses
from langchain_uimcp.extensions.optimizer.distiller import distilled
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import Json, compact

_UNCUT = Style(max_description=10**9)


@dataclass(frozen=True)
class OptimizedMCP:
    """An optimized catalog and its report. Tools are given by id, and tokens are those of binding every tool."""

    name: str
    tools: dict[str, Json] = field(repr=False)
    """MCP definitions, with the server's own argument names."""
    hierarchy: dict[str, int] = field(repr=False)
    tokens_before: int
    tokens_after: int
    tokenizer: str
    servers: dict[str, Json] = field(repr=False)
    """For each server, its `tools`, `tokens_before` and `tokens_after`."""
    worthiness: dict[str, float] = field(repr=False)
    demoted: list[str] = field(repr=False)
    dropped: list[str] = field(repr=False)
    weak_descriptions: dict[str, list[str]] = field(repr=False)
    near_duplicates: list[dict[str, str]] = field(repr=False)
    """For each cluster, how each member differs from the first."""
    _snapshot: Snapshot = field(repr=False)

    @property
    def token_reduction(self) -> float:
        """The share of tokens saved, in percent."""
        return 100 * (1 - self.tokens_after / self.tokens_before) if self.tokens_before else 0.0

    def to_dict(self) -> Json:
        """Return the result as JSON."""
        data = {each.name: getattr(self, each.name) for each in fields(self) if not each.name.startswith("_")}
        return data | {"token_reduction": round(self.token_reduction, 1)}

    def save(self, path: StrPath) -> None:
        """Write the optimized tools as a catalog file."""
        specs = [
            replace(entry.spec, description=self.tools[entry.id]["description"], input_schema=entry.schema)
            for entry in self._snapshot.entries
        ]
        write_catalog(path, specs, {})


def measure(name: str, before: Snapshot, after: Snapshot, scores: dict[str, float]) -> OptimizedMCP:
    servers: dict[str, Json] = {}
    for entry in before.entries:
        row = servers.setdefault(entry.spec.server, {"tools": 0, "tokens_before": 0, "tokens_after": 0})
        row["tokens_before"] += tokenizer().count(compact(entry.unchanged))
    tools = {}
    for entry in after.entries:
        row = servers[entry.spec.server]
        advice = not row["tools"]  # what a server's tools share is said once
        tools[entry.id] = distilled(entry, advice=advice)
        row["tokens_after"] += tokenizer().count(compact(entry.definition("full", _UNCUT, advice=advice)))
        row["tools"] += 1
    groups = dict.fromkeys(entry.tuning.twins for entry in after.entries if entry.tuning.twins)
    return OptimizedMCP(
        name,
        tools,
        {entry.id: entry.tuning.level or 0 for entry in after.entries},
        sum(row["tokens_before"] for row in servers.values()),
        sum(row["tokens_after"] for row in servers.values()),
        tokenizer().name,
        servers,
        {tool: round(score, 3) for tool, score in scores.items()},
        [entry.id for entry in after.entries if entry.tuning.demoted],
        [tool for tool in scores if tool not in tools],
        {entry.id: faults for entry in before.entries if (faults := weaknesses(entry.spec))},
        [_differences([after.entries[after.row[tool]] for tool in group]) for group in groups],
        after,
    )


def _differences(members: list[CatalogTool]) -> dict[str, str]:
    return {member.id: "" if member is members[0] else difference(member, members[0]) for member in members}
