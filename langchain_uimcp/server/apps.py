"""The part of the server that needs `automation/`: registered apps, macros and opcodes."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from langchain_uimcp.access.grants import Action, Grant
from langchain_uimcp.access.view import ToolView
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import exact_matches
from langchain_uimcp.automation.apps.mcp_server.backend import ServerBackend, Timeouts, element_of, run_tool
from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.automation.apps.opcodes import Opcode, parse_opcodes
from langchain_uimcp.automation.apps.registry import Registry
from langchain_uimcp.automation.apps.run_opcodes import answer_opcodes
from langchain_uimcp.automation.macros.macros import Macros
from langchain_uimcp.automation.steps.step_tool import Invocation
from langchain_uimcp.calls.admission import admit_call
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.catalog.app_names import RUN, RUN_ID
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError, UIMCPError
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.session import Call
from langchain_uimcp.server.upstreams import Upstreams


class ServedApps:
    """A registry's apps and macros. The upstreams join them as apps, so that opcodes and macros can call them."""

    def __init__(self, macros: Macros, upstreams: Upstreams) -> None:
        self._macros, self._runtime, self._upstreams = macros.internal, macros.registry.internal, upstreams
        self._table = self._runtime.app_table
        for registered in filter(None, map(self._table.find, upstreams.names)):
            if registered.app.root != str(upstreams.config):  # the server would get that app's grants
                name = registered.app.name
                raise ConfigError(f"{upstreams.config} has a server named like the app {name!r}. Rename one of them.")
            self._table.uninstall(registered)
        self._registered = list(self._table.apps)
        for installed in map(self._table.get, self._registered):
            if isinstance(installed.backend, ServerBackend):
                installed.backend.timeouts = Timeouts(upstreams.connect_timeout, upstreams.call_timeout)
                installed.backend.on_change = lambda: upstreams.on_change()
        for name in upstreams.names:
            self._table.adopt(_UpstreamApp(upstreams, name))

    @classmethod
    def of_upstreams(cls, upstreams: Upstreams, grants: Iterable[Grant], archived: Iterable[str]) -> "ServedApps":
        """Return apps that are only the upstreams, for their opcodes."""
        registry = Registry(upstreams.catalog, grants=[str(grant) for grant in grants], archived=archived)
        return cls(Macros(registry), upstreams)

    def reinstall(self) -> None:
        """Give the catalog the registered apps' tools again, which it forgets when it connects to upstreams."""
        for name in self._registered:
            self._table.install(self._table.get(name))

    def view(self) -> ToolView:
        """Return the catalog's tools and the promoted macros, under the registry's rules."""
        self._table.sync_all_tools()
        return self._runtime.view(self._macros.snapshot())

    def grants(self) -> list[Grant]:
        return self._runtime.grants()

    @property
    def registered(self) -> list[str]:
        """The names of the apps that are not upstreams."""
        return [name for name in self._table.apps if name not in self._upstreams.names]

    def actions(self, app: str) -> list[Action]:
        """Return each of an app's elements as a grant sees it."""
        return [Action(app, element.id, element.verb, {}, "") for element in self._table.get(app).elements]

    def has_apps_of(self, arguments: Json) -> bool:
        """Whether each app in a call's opcodes is known and, if it is an upstream, has listed its tools."""
        apps = [self._table.find(opcode.app) for opcode in _opcodes_in(arguments)]
        return all(app and (app.elements or app.app.name not in self._upstreams.missing) for app in apps)

    def element_calls(self, entry: CatalogTool, arguments: Json, view: ToolView, config: RunnableConfig) -> list[Call]:
        """Return the calls that one element may make, when it is called as a tool."""
        opcode = Opcode(entry.spec.server, entry.spec.name, (), arguments)
        return _planned_calls(self._executor(arguments, view, config), [opcode])

    def opcode_run(self, arguments: Json, view: ToolView, config: RunnableConfig) -> "OpcodeRun":
        """Prepare a call to `run_opcodes`, or raise `ActionError` if the caller may not make it."""
        executor = self._executor(arguments, view, config)
        call = ToolCall(name=RUN, args=arguments, id="call", type="tool_call")
        runner = view.snapshot.get(RUN_ID)
        # With only MCP servers, whose tools are opcodes too, the catalog has no runner.
        if runner is None or not (view.has(runner) or view.rules.archives(runner.names)):
            return OpcodeRun(executor, call, _opcodes_in(arguments), None)
        call["name"] = runner.stored_name if view.has(runner) else RUN_ID
        admitted = admit_call(call, executor.run.rules)
        if isinstance(admitted, str):
            raise ActionError(admitted)
        return OpcodeRun(executor, call, _opcodes_in(arguments), admitted)

    def _executor(self, arguments: Json, view: ToolView, config: RunnableConfig) -> Executor:
        call = Invocation(RUN, arguments, None, CallRules(view, approval=()))
        return self._runtime.executor(str(arguments), config, call=call)


@dataclass(frozen=True)
class OpcodeRun:
    """An admitted call to `run_opcodes`, which the reading rule has yet to judge."""

    executor: Executor
    call: ToolCall
    opcodes: Sequence[Opcode]
    runner: BaseTool | None

    def calls(self) -> list[Call]:
        return _planned_calls(self.executor, self.opcodes)

    def on_screen(self) -> list[str]:
        """Return the opcodes that may mean a control which the catalog lacks."""
        try:
            return [str(opcode) for opcode in self.opcodes if not _is_in_catalog(self.executor, opcode)]
        except UIMCPError:
            return []

    def run(self, config: RunnableConfig) -> ToolMessage:
        if self.runner is None:
            return answer_opcodes(self.executor, self.call["args"])
        message: ToolMessage = self.runner.invoke(self.call, config)
        return message


class _UpstreamApp(InstalledApp):
    """An upstream as an app, which is never stored. Its elements are the tools that the catalog has from it now."""

    def __init__(self, upstreams: Upstreams, server: str) -> None:
        super().__init__(App(server, "mcp_server", str(upstreams.config), (), {"server": server}))
        self._catalog = upstreams.catalog
        self.backend = _UpstreamBackend(upstreams, server)

    @property
    def elements(self) -> tuple[Element, ...]:
        snapshot, server = self._catalog.internal.snapshot(), self.app.name
        specs = (entry.spec for entry in snapshot.entries if entry.spec.server == server)
        return snapshot.memoize(("elements", server), lambda: tuple(map(element_of, specs)))


@dataclass(frozen=True)
class _UpstreamBackend:
    upstreams: Upstreams
    server: str

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        with self.upstreams.noting_links(self.server):
            return run_tool(self.upstreams.catalog, self.server, element, arguments)

    def close(self) -> None:
        """Do nothing, since the catalog stops the server."""


def _opcodes_in(arguments: Json) -> list[Opcode]:
    """Return a call's opcodes, or none if they cannot be read, which the run itself will report."""
    text = arguments.get("opcodes")
    if not isinstance(text, str):
        return []
    try:
        return parse_opcodes(text)
    except UIMCPError:
        return []


def _planned_calls(executor: Executor, opcodes: Sequence[Opcode]) -> list[Call]:
    """Return the calls that the opcodes may make, or none if the run will be refused whatever the model has read."""
    view = executor.run.rules.view
    try:
        steps = [executor.action(opcode, screen="") for opcode in opcodes if executor.is_certain(opcode)]
        for step in steps:
            executor.run.check(step)
        unsure = [entry for each in opcodes if not executor.is_certain(each) for entry in _candidates(executor, each)]
    except UIMCPError:
        return []
    if any(executor.run.archives(step.entry) for step in steps):
        return []
    calls: list[Call] = [(step.entry, step.arguments) for step in steps]
    calls += [(entry, None) for entry in unsure]
    return [(entry, arguments) for entry, arguments in calls if view.allows(entry.id)]


def _is_in_catalog(executor: Executor, opcode: Opcode) -> bool:
    if not executor.is_certain(opcode):
        return False
    return executor.element(opcode, screen="") in executor.installed(opcode.app).elements


def _candidates(executor: Executor, opcode: Opcode) -> list[CatalogTool]:
    """Return the known elements that an opcode may turn out to mean, once the live screen is seen."""
    installed = executor.installed(opcode.app)
    elements = exact_matches(executor.elements(installed), opcode.element, None, "")
    for screen in ("", installed.view(executor.session).screen):
        with contextlib.suppress(ActionError):  # it may mean a control that only the live screen has
            elements = [*elements, executor.element(opcode, screen=screen)]
    return [executor.entry(installed, element) for element in elements]
