"""Who is calling. Cached results, macros, plans, call history, habits, pages and connections all ask here.

A run that names nobody could be anybody, so what it produces stays with its thread or, without one, with the run.
"""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._compat.graph import run_key, runtime
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.store.locator import Scope
from langchain_uimcp.store.scopes import DEFAULT_SCOPE, id_text, make_scope

UNNAMED = "\0unnamed"
"""Ends the `private_scope` of every unnamed caller. No stored scope ends so."""


@dataclass(frozen=True)
class Caller:
    """The person behind one call, as far as the run says."""

    scope: str
    """Where in the store their records are filed. Unnamed callers have one between them, or their tenant's."""
    private_scope: str
    """What no other person has: a named caller's `scope`, or else a key of the thread or the run."""
    thread: str

    @property
    def is_named(self) -> bool:
        return not is_unnamed(self.private_scope)


def caller_of(config: RunnableConfig, scope: Scope = None) -> Caller:
    """Return a run's caller, given the `scope=` option. Each call outside any thread or graph is a new stranger."""
    thread_id = config.get("configurable", {}).get("thread_id")
    thread = "" if thread_id is None else id_text(thread_id, "thread_id")
    own = _signed_in_scope(config) if scope is None else _chosen_scope(config, scope)
    if own:
        return Caller(own, own, thread)
    tenant = _escaped(run_value("tenant_id", config))
    filed_under = make_scope(tenant, "tenant") if tenant else DEFAULT_SCOPE
    run = ""
    if not thread:
        run = run_key(config) or uuid.uuid4().hex
    return Caller(filed_under, json.dumps([tenant, thread, run]) + UNNAMED, thread)


def is_unnamed(scope: str) -> bool:
    return scope.endswith(UNNAMED)


def run_value(key: str, config: RunnableConfig) -> str:
    """Return a value that the caller gave in the run's context or in `configurable`."""
    context = getattr(runtime(), "context", None)
    value = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
    if value is None:
        value = config.get("configurable", {}).get(key)
    return "" if value is None else id_text(value, key)


def _chosen_scope(config: RunnableConfig, scope: Scope) -> str:
    name = scope(config) if callable(scope) else scope
    if name is None or name == "":
        raise ConfigError("scope gave no user or tenant for this call. It must give a non-empty string.")
    if name == DEFAULT_SCOPE:
        return DEFAULT_SCOPE
    return make_scope(id_text(name, "scope"), "custom")


def _signed_in_scope(config: RunnableConfig) -> str | None:
    """Return the scope of the person whom a run names. A tenant alone is many people, so it names nobody."""
    tenant, user = _escaped(run_value("tenant_id", config)), _escaped(run_value("user_id", config))
    authenticated = getattr(getattr(runtime(), "server_info", None), "user", None)
    if given := getattr(authenticated, "identity", None):
        # A client can forge the two ids, so they only divide what belongs to its own identity.
        identity = id_text(given, "The user's identity")
        if not tenant and user in ("", _escaped(identity)):
            return make_scope(identity, "authenticated")
        return make_scope(f"{_escaped(identity)}/{tenant}/{user}", "tenant_user")
    if not user:
        return None
    if tenant:
        return make_scope(f"{tenant}/{user}", "tenant_user")
    return make_scope(user, "user")


def _escaped(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F")
