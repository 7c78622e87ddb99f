"""One user's macros, runs, plans and call history, as store records. Each kind's data has its own `version`."""

import difflib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, TypeVar

from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.automation.macros.call_traces import Trace, TracedCall
from langchain_uimcp.automation.macros.model import Macro, parse_macro
from langchain_uimcp.automation.macros.parameters import with_secret_parameters
from langchain_uimcp.automation.macros.parser import MACRO_NAME
from langchain_uimcp.automation.macros.runner import MacroError, MacroRun
from langchain_uimcp.errors import ConfigError, RecordError, UIMCPWarning
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.records import Record, Records

T = TypeVar("T")

MACRO, RUN, PLAN, HISTORY = "macro", "macro_run", "ui_plan", "call_history"
DATA_VERSION = 1
KEPT = {RUN: 1000, PLAN: 1000, HISTORY: 300}


@dataclass(frozen=True)
class Saved:
    """A macro in the store, and whether it is offered as a tool."""

    macro: Macro
    promoted: Literal["", "request", "auto"] = ""
    needs: dict[str, str] = field(default_factory=dict)
    """While promoted: the digest that each of its tools had then."""
    mined: bool = False
    """It was saved with nobody looking, so it is never offered to another user."""
    uses: frozenset[tuple[str, ...]] = frozenset()
    """What its steps use now, as in `MacroCheck.uses`. It is not stored."""


@dataclass(frozen=True)
class PastRun:
    """A run that succeeded, as `recall` needs it."""

    macro: Macro
    goal: str
    apps: list[str]
    params: Json


class StoredMacros:
    """Reads and writes the records of one user. Of runs, plans and history, only the latest are kept."""

    def __init__(self, records: Records) -> None:
        self.records = records

    def save(self, saved: Saved) -> None:
        name = saved.macro.name
        self.get(name)  # one that we cannot read is not overwritten
        data = {"source": str(saved.macro), "promoted": saved.promoted, "needs": saved.needs, "mined": saved.mined}
        self.add(MACRO, data, f"{name}: {saved.macro.description}", name.casefold())

    def get(self, name: str) -> Saved | None:
        if not MACRO_NAME.fullmatch(name):
            return None
        record = self.records.get(MACRO, name.casefold())
        if record is None:
            return None
        return self._read(record, _saved)

    def missing(self, name: str) -> ConfigError:
        near = difflib.get_close_matches(name[:80], [saved.macro.name for saved in self.macros()], 3, 0)
        hint = f"Nearest: {', '.join(near)}." if near else "None is saved yet."
        return ConfigError(f"There is no macro named {name[:80]!r}. {hint}")

    def macros(self) -> list[Saved]:
        return self._all(MACRO, _saved)

    def successes(self) -> list[PastRun]:
        """Return the runs that succeeded, latest first."""
        return [run for run in reversed(self._all(RUN, _past_run)) if run]

    def history(self) -> list[Trace]:
        return self._all(HISTORY, lambda data: Trace(data["request"], [TracedCall(**c) for c in data["calls"]]))

    def add_trace(self, trace: Trace, key: str | None) -> None:
        self.add(HISTORY, asdict(trace), "", key)

    def add(self, kind: str, data: Json, text: str, key: str | None = None) -> None:
        self.records.put(kind, {"version": DATA_VERSION, **data}, key=key, text=text)
        if kind in KEPT:
            self._delete_oldest(kind, KEPT[kind])

    def _delete_oldest(self, kind: str, kept: int) -> None:
        """Keep the latest records, once there are a tenth too many. Those of another version are left alone."""
        if not self.records.has_more_than(kind, kept + kept // 10):
            return
        keys = [
            record.key
            for record in self.records.all(kind)
            if isinstance(record.data, dict) and record.data.get("version") == DATA_VERSION
        ]
        self.records.delete(kind, keys[:-kept])

    def _all(self, kind: str, build: Callable[[Json], T]) -> list[T]:
        found = []
        for record in self.records.all(kind):
            try:
                found.append(self._read(record, build))
            except RecordError as error:
                warnings.warn(str(error), UIMCPWarning, stacklevel=1)
        return found

    def _read(self, record: Record, build: Callable[[Json], T]) -> T:
        data = self.records.versioned(record, DATA_VERSION)
        try:
            return build(data)
        except (KeyError, TypeError, ValueError):
            raise self.records.unreadable(record.kind, record.key) from None


def _saved(data: Json) -> Saved:
    return Saved(parse_macro(data["source"]), data["promoted"], dict(data["needs"]), bool(data["mined"]))


def _past_run(data: Json) -> PastRun | None:
    if not data["ok"]:
        return None
    return PastRun(parse_macro(data["source"]), str(data["goal"]), list(data["apps"]), dict(data["params"]))


def run_record(
    macro: Macro, values: Json, apps: Iterable[str], secrets: Secrets, outcome: MacroRun | MacroError
) -> Json:
    """Return what is stored of a run, with its secrets left out."""
    steps = [asdict(replace(step, result=shorten(step.result, 300))) for step in outcome.steps]
    data = {"macro": macro.name, "goal": secrets.mask(macro.description or macro.name), "apps": sorted(apps)}
    if isinstance(outcome, MacroError):  # a field that it did not reach may be a password's, so its values are not kept
        return data | {"ok": False, "error": shorten(str(outcome), 1000), "steps": steps}
    kept = with_secret_parameters(macro, secrets, values)
    defaults = {name: schema["default"] for name, schema in kept.schema["properties"].items() if "default" in schema}
    params = secrets.mask(defaults | values) | {name: MASK for name, kind in kept.params.items() if kind == "secret"}
    return data | {"ok": True, "source": str(kept), "params": params, "steps": steps}
