"""Everything that a tool's result may depend on, as one key. A call that has no such key is not cached."""

import dataclasses
import datetime
import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from pydantic import BaseModel, SecretBytes, SecretStr

from langchain_uimcp._compat.graph import runtime
from langchain_uimcp._compat.tool import takes_run_inputs
from langchain_uimcp.calls.extension import AdmittedCall
from langchain_uimcp.catalog.per_user import user_call
from langchain_uimcp.store.caller import Caller
from langchain_uimcp.store.scopes import id_text

_IDS = ("tenant_id", "user_id")
# What LangGraph and its server put in `configurable` to say where a run stands. The signed-in user is in `Caller`.
_BOOKKEEPING = re.compile(
    r"__.*|checkpoint_(id|ns|map)|thread_id|run_id|x-request-id|langgraph_(request_id|auth_user)", re.DOTALL
)
_VALUE_TYPES = (bytes, UUID, Decimal, PurePath, Enum, datetime.date, datetime.time, datetime.timedelta)


def cache_key(call: AdmittedCall, caller: Caller) -> str | None:
    """Return a key that two calls share only if they would get one result, or `None` if that cannot be known."""
    spec = call.entry.spec
    if spec.tool and takes_run_inputs(spec.tool):
        return None
    whose = [caller.private_scope]
    if per_user := user_call(spec):  # its credentials may be all that tells two callers apart
        try:
            whose.append(per_user.access(call.config).key)
        except ToolException:  # the tool will report this
            return None
    parts: list[object] = [spec.id, spec.digest, call.tool_call["args"], whose]
    if settings := _run_settings(call.config):
        parts.append(settings)
    try:
        canonical = json.dumps(parts, sort_keys=True, default=_contents)
    except (TypeError, ValueError, RecursionError):
        return None
    return hashlib.sha256(canonical.encode()).hexdigest()


def _run_settings(config: RunnableConfig) -> list[object]:
    """Return what any tool can read without asking for it, through `get_config()` and `get_runtime()`."""
    settings: list[object] = []
    for key, value in sorted(config.get("configurable", {}).items()):
        if key in _IDS:
            settings.append([key, id_text(value, key)])
        elif not _BOOKKEEPING.fullmatch(key):
            settings.append([key, value])
    if (context := getattr(runtime(), "context", None)) is not None:
        settings.append({"context": context})
    return settings


def _contents(value: object) -> object:
    """Return all that a value holds. Its `repr` will not do, since that may leave out or mask what differs."""
    kind = type(value).__qualname__
    if isinstance(value, SecretStr | SecretBytes):
        return [kind, value.get_secret_value()]
    if isinstance(value, _VALUE_TYPES):
        return [kind, repr(value)]
    if isinstance(value, set | frozenset):
        return [kind, sorted(value)]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, BaseModel):
        return [kind, dict(value), value.__pydantic_private__]
    if dataclasses.is_dataclass(value) and not inspect.isclass(value):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return [kind, fields | getattr(value, "__dict__", {})]
    raise TypeError(f"a {kind} cannot be compared with another run's")
