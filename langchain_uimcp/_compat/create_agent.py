"""What `create_agent` was given, which it does not tell its middleware.

It reads each middleware's `tools` once, while it builds the agent. Its arguments are then in a frame above ours.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_uimcp.errors import ConfigError


class AgentArguments(NamedTuple):
    tools: Sequence[Any]
    middleware: Sequence[Any]


def create_agent_arguments() -> AgentArguments | None:
    """Return the arguments of the `create_agent` call that is reading a middleware's `tools`, if one is."""
    names = _locals_of("create_agent", "langchain.agents")
    if not {"tools", "middleware"} <= names.keys():
        return None
    return AgentArguments(names["tools"] or (), names["middleware"])


def tools_for_subagents(middleware: Any, amend: Callable[[Sequence[Any], bool], Sequence[Any]]) -> Sequence[Any]:
    """Return the `task` tool of deepagents' `SubAgentMiddleware`, built again with other middleware in its subagents.

    Args:
        middleware: Any middleware. Other kinds give no tools.
        amend: Takes a subagent's middleware and whether it inherits its parent's tools, and returns its new middleware.
    """
    if "deepagents" not in sys.modules or not isinstance(middleware, sys.modules["deepagents"].SubAgentMiddleware):
        return ()
    given = _locals_of("create_deep_agent", "deepagents")
    specs = getattr(middleware, "_subagents", None)
    rebuilt = copy.copy(middleware)
    if specs is not None:
        # By now deepagents has filled in each subagent's tools, so only the user's own list shows who inherits them.
        declared = (given.get("subagents") or ()) if given else specs
        with_own_tools = {spec["name"] for spec in declared if "tools" in spec}
        rebuilt._subagents = [
            spec
            if "runnable" in spec or "graph_id" in spec
            else {**spec, "middleware": list(amend(spec.get("middleware", ()), spec["name"] not in with_own_tools))}
            for spec in specs
        ]
        rebuilt.private_state_keys = middleware.private_state_keys  # its setter builds the tool again
    if rebuilt.tools is middleware.tools:
        raise ConfigError(
            "This version of deepagents does not let UIMCPMiddleware reach its subagents, which would then ignore "
            "`allow` and `archived`. Upgrade langchain-uimcp, or install deepagents 0.7."
        )
    tools: Sequence[Any] = rebuilt.tools
    return tools


def _locals_of(function: str, package: str) -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function and frame.f_globals.get("__name__", "").startswith(package):
            return frame.f_locals
        frame = frame.f_back
    return {}
