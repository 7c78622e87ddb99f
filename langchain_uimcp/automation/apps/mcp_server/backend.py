"""Calls the tools of one MCP server, which it starts on first use."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import ToolCall, ToolMessage

from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.spec import ToolSpec
from langchain_uimcp.errors import ActionError, ConfigError, ServerError, UIMCPError
from langchain_uimcp.mcp_client.config import ServerConfig, read_mcp_config
from langchain_uimcp.schema.walk import Json


@dataclass(frozen=True)
class Timeouts:
    """Seconds for a server to start and to answer a call, where its entry in the config gives none."""

    connect: float = 60
    call: float = 120


class ServerBackend:
    """Runs the tools of one server in an MCP config."""

    def __init__(self, app: App) -> None:
        self.timeouts = Timeouts()
        self.on_change: Callable[[], None] = lambda: None
        """Called when the server lists other tools than before. It must not block."""
        self._app = app
        self._lock = threading.Lock()
        self._catalog: Catalog | None = None
        self._attempt: Catalog | None = None  # the same, from before it has connected
        self._closed = False

    @property
    def listing(self) -> tuple[tuple[Element, ...], str] | None:
        """The tools that the server lists now and its instructions, once it has been started."""
        if (catalog := self._catalog) is None:
            return None
        snapshot = catalog.internal.snapshot()
        return snapshot.memoize("elements", lambda: _listing([entry.spec for entry in snapshot.entries]))

    def start(self) -> tuple[Element, ...]:
        """Connect and return the server's tools, or raise. After a failure, the next call tries again."""
        return _listing([entry.spec for entry in self._started().internal.snapshot().entries])[0]

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        try:
            catalog = self._started()
        except UIMCPError as error:
            raise ActionError(str(error)) from None
        return run_tool(catalog, self._app.settings["server"], element, arguments)

    def close(self) -> None:
        """Stop the server, even while it is still starting."""
        self._closed, self._catalog = True, None
        if self._attempt is not None:
            self._attempt.close()

    def _started(self) -> Catalog:
        with self._lock:
            if (catalog := self._catalog) is None:
                configs, catalog = [self._config()], Catalog(embeddings=None)
                catalog.internal.on_change = self.on_change
                catalog.internal.connect(
                    lambda: configs,
                    fail_fast=True,
                    connect_timeout=self.timeouts.connect,
                    call_timeout=self.timeouts.call,
                )
                self._attempt = catalog
                if not self._closed:
                    catalog.__enter__()
                if self._closed:
                    raise ServerError(f"MCP server {configs[0].name!r} is closed.")
                self._catalog = catalog
            return catalog

    def _config(self) -> ServerConfig:
        name = self._app.settings["server"]
        for config in read_mcp_config(self._app.root, {}):
            if config.name == name:
                return replace(config, timeout=self._app.settings.get("timeout", config.timeout))
        raise ConfigError(f"{self._app.root} no longer lists the server {name!r}. Remove the app.")


def run_tool(catalog: Catalog, server: str, element: Element, arguments: Json) -> Outcome:
    """Call the tool of a live server that an element stands for."""
    entry = catalog.internal.snapshot().get(f"{server}/{element.id}")
    if entry is None:
        raise ActionError(f"The server {server} no longer has the tool {element.id}.")
    result: ToolMessage = entry.tool.invoke(ToolCall(name=entry.name, args=arguments, id="", type="tool_call"))
    if isinstance(result.content, list):
        parts = [block for block in result.content if isinstance(block, dict)]
    else:
        parts = [{"type": "text", "text": result.content}]
    text = "\n".join(block["text"] for block in parts if block.get("type") == "text")
    if result.status == "error":
        raise ActionError(text, started=True)
    media = tuple(block for block in parts if block.get("type") != "text")
    return Outcome(text, (result.artifact or {}).get("structured_content"), media=media)


def _listing(specs: Sequence[ToolSpec]) -> tuple[tuple[Element, ...], str]:
    instructions = specs[0].instructions if specs else ""
    return tuple(map(element_of, specs)), instructions


def element_of(spec: ToolSpec) -> Element:
    return Element(spec.name, spec.name, "tool", help=spec.description, schema=spec.input_schema, locator=spec.extra)
