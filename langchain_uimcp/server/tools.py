"""Find, call and run opcodes: what the server's three tools do, apart from any transport."""

import contextlib
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cachetools import LRUCache
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import ToolException

from langchain_uimcp.access.view import Allow, AllowList, ToolView
from langchain_uimcp.automation.apps.executor import Executor
from langchain_uimcp.automation.apps.matching import exact_matches
from langchain_uimcp.automation.apps.opcodes import Opcode, parse_opcodes
from langchain_uimcp.automation.apps.run_opcodes import answer_element, answer_opcodes
from langchain_uimcp.automation.macros.macros import Macros
from langchain_uimcp.automation.steps.grants import Action, Grant
from langchain_uimcp.automation.steps.step_tool import RUN, RUN_ID, Invocation
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import admit_call, argument_problems_of, repaired_arguments
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.calls.envelope import called_name, envelope_refusal, tool_in, unpack_call
from langchain_uimcp.calls.search_answer import left_out_lines, search_queries
from langchain_uimcp.catalog.instructions import quoted_instructions
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError, UIMCPError
from langchain_uimcp.prompt.meta_tools import overview
from langchain_uimcp.ranking.policy import Policy, Provider, as_policy, resolve_settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.search import SearchResult, search
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.definitions import definitions, introduction
from langchain_uimcp.server.session import Call, Session
from langchain_uimcp.server.upstreams import Upstreams

_SESSIONS_KEPT = 1024
_ANY_NAME = "\0\0"  # no tool has it, so only a pattern for all of a server's tools matches it
LIST_WAIT, _SEARCH_WAIT = 5, 10  # seconds from the start, within which these wait for every upstream
_MISSING_WAIT = 15  # seconds for which a request waits for a tool that no upstream has listed yet


@dataclass(frozen=True)
class Answer:
    """What came of a call to one of the three tools."""

    message: ToolMessage
    is_direct: bool = False
    """Whether it called one tool of an app, so that an upstream's result can stand for the message."""
    notes: Sequence[str] = ()
    """Signatures and instructions, to follow the result."""

    @property
    def text(self) -> str:
        return str(self.message.text)


class FixedTools:
    """The server's three tools, whose names stay the same whatever the catalog holds. Every method blocks.

    The `thread_id` of a config names the client's session.

    Args:
        allow: As for `UIMCPMiddleware`. A function is asked for each request.
    """

    def __init__(
        self,
        macros: Macros,
        allow: Allow = None,
        *,
        upstreams: Upstreams | None = None,
        policy: Policy | str = "auto",
        read_first: Iterable[str] = (),
        read_only: Iterable[str] = (),
    ) -> None:
        self._macros, self._apps, self._allow = macros.internal, macros.registry.internal, AllowList(allow)
        self.catalog = macros.registry.catalog
        self.upstreams = upstreams or Upstreams(self._apps)
        self._settings = resolve_settings(as_policy(policy), Provider(caches=True))
        if self._settings.mode == "off":
            raise ConfigError("The server has no policy `off`. To go without it, give the client its servers directly.")
        self._read_first, self._read_only = Patterns(read_first), Patterns(read_only)
        self._lock = threading.Lock()
        self._sessions: LRUCache[str, Session] = LRUCache(_SESSIONS_KEPT)

    def definitions(self) -> list[Json]:
        """Return the three tools as they are now."""
        return definitions(self._offered(None), self._settings)[0]

    def instructions(self) -> str:
        """Return what the server holds, then the instructions of the upstreams, each quoted as that server's text."""
        view = self._offered(None)
        specs = {entry.spec.server: entry.spec for entry in view.tools}
        grants = self._apps.grants()
        awaited = [s for s in self._missing_servers(view) if s not in specs and any(g.is_for(s) for g in grants)]
        lines = [introduction(view, self._settings, awaited), *map(quoted_instructions, specs.values())]
        return "\n".join(filter(None, lines))

    def whole_upstreams(self) -> list[str]:
        """Return the upstreams that are granted and allowed as a whole, and not just some of their tools."""
        rules, grants = self._view(None).rules, list(filter(_is_whole, self._apps.grants()))
        servers = []
        for server in self.upstreams.apps:
            any_tool = [f"{server}/{_ANY_NAME}"]
            if rules.permits(any_tool) and not rules.archives(any_tool) and any(g.is_for(server) for g in grants):
                servers.append(server)
        return servers

    def list_tools(self, config: RunnableConfig) -> list[Json]:
        """Return the three tools for a client, which may never ask again."""
        self.upstreams.wait_for_start(LIST_WAIT)
        tools, listing = definitions(view := self._offered(config), self._settings)
        self._session(config).listed(view, listing)
        log.served(tools, view, self._settings.mode)
        return tools

    def answer(self, name: str, arguments: Json, config: RunnableConfig, arrived: float | None = None) -> Answer:
        """Answer a call to one of the three tools. `arrived` is when it came, by `time.perf_counter`."""
        arrived = arrived or time.perf_counter()
        if name == FIND:
            return Answer(ToolMessage(self._find(arguments, config), tool_call_id=""))
        if name not in (CALL, RUN):
            log.refused("a call", "this server lists no tool of that name")
            raise ActionError(f"This server has {FIND}, {CALL} and {RUN}. Run other tools with {CALL}.")
        if name == RUN:
            return self._run(arguments, config, arrived)
        if called := called_name(arguments, self._view(config)):
            self.upstreams.wait_until(lambda: _has(self._view(config), called), _MISSING_WAIT)
        view = self._view(config)
        if not (wanted := unpack_call(arguments, partial(tool_in, view))):
            raise ActionError(envelope_refusal(arguments, self._offered(config), self._settings.provider.style))
        entry = tool_in(view, wanted[0])
        arguments = repaired_arguments(entry, wanted[1]) if entry else wanted[1]
        if entry and entry.id == RUN_ID:
            return self._run(arguments, config, arrived)
        return self._call(wanted[0], arguments, view, config, arrived)

    def _find(self, arguments: Json, config: RunnableConfig) -> str:
        try:
            queries = search_queries(arguments)
        except ToolException as error:
            raise ActionError(str(error)) from None

        def found_in(view: ToolView) -> SearchResult:
            return search(queries, view, RankerState(), RankingQuery(), self._settings, [RUN_ID])

        if self.upstreams.missing and not all(_has(self._view(config), query) for query in queries):
            self.upstreams.wait_for_start(_SEARCH_WAIT)
            self.upstreams.wait_until(lambda: not found_in(self._offered(config)).unmatched, _MISSING_WAIT)
        session, found = self._session(config), found_in(view := self._offered(config))
        log.searched(queries, found, view)
        lines = session.signatures(found.loaded)
        steps = [step for entry in found.loaded for step in view.steps_to_read(entry)]
        lines += session.unsent_signatures(steps)
        lines += left_out_lines(found)
        lines = lines or [f"Nothing matches. {overview(view, 300, self._settings.provider)}".strip()]
        if view.rules.withheld and not found.loaded:
            lines.append("Tools that are not granted are left out. The user can allow them with `--grant`.")
        return "\n".join([*lines, *session.instructions([*found.loaded, *steps]), *self._missing(view)])

    def _call(self, name: str, arguments: Json, view: ToolView, config: RunnableConfig, arrived: float) -> Answer:
        entry, session = view.snapshot.resolve(name), self._session(config)
        entry = entry if entry and view.has(entry) else None
        is_element = entry is not None and entry.spec.server in self._apps.app_table.apps
        calls: list[Call] = []
        if entry and view.allows(entry.id):
            calls = [(entry, arguments), *((step, None) for step in view.steps_to_read(entry))]
        if entry and is_element and not argument_problems_of(entry, arguments):
            opcode = Opcode(entry.spec.server, entry.spec.name, (), arguments)
            calls = _planned(self._executor(arguments, view, config), [opcode])
        if reading := session.hold(calls, view, arrived):
            return Answer(ToolMessage(reading, tool_call_id=""))
        call = ToolCall(name=entry.local_name if entry else name, args=arguments, id="call", type="tool_call")
        if entry is None:  # the names that are suggested in its place must be ones that would run
            view = self._offered(config)
        if isinstance(tool := admit_call(call, CallRules(view, approval=())), str):
            raise ActionError("\n".join([tool, *(() if entry else self._missing(view))]))
        if entry and entry.spec.server in self.upstreams.apps:  # the catalog's own tool knows nothing of grants
            executor = self._executor(arguments, view, config, entry.local_name)
            message = answer_element(executor, Opcode(entry.spec.server, entry.spec.name, (), arguments))
        else:
            message = tool.invoke(call, config)
        return Answer(message, is_element, session.notes(calls))

    def _run(self, arguments: Json, config: RunnableConfig, arrived: float) -> Answer:
        opcodes = _opcodes_in(arguments)
        self.upstreams.wait_until(lambda: self._has_apps(opcodes), _MISSING_WAIT)
        view, session = self._view(config), self._session(config)
        executor, tool = self._executor(arguments, view, config), None
        call = ToolCall(name=RUN, args=arguments, id="call", type="tool_call")
        # With only MCP servers, whose tools are opcodes too, the catalog has no runner.
        if (runner := view.snapshot.get(RUN_ID)) and (view.has(runner) or view.rules.archives(runner.names)):
            call["name"] = runner.local_name if view.has(runner) else RUN_ID
            if isinstance(verdict := admit_call(call, executor.run.rules), str):
                raise ActionError(verdict)
            tool = verdict
        calls = _planned(executor, opcodes)
        heading = "No opcode ran.\n" if len(opcodes) > 1 else ""
        try:
            if reading := session.hold(calls, view, arrived, _on_screen(executor, opcodes)):
                return Answer(ToolMessage(heading + reading, tool_call_id=""))
        except ActionError as error:
            raise ActionError(f"{heading}{error}") from None
        message = tool.invoke(call, config) if tool else answer_opcodes(executor, arguments)
        missing = () if self._has_apps(opcodes) else self._missing(view)
        return Answer(message, notes=[*session.notes(calls), *missing])

    def _has_apps(self, opcodes: Sequence[Opcode]) -> bool:
        """Whether each app that the opcodes name is known and, if it is an upstream, has listed its tools."""
        apps = [self._apps.app_table.find(opcode.app) for opcode in opcodes]
        return all(app and (app.elements or app.app.name not in self.upstreams.missing) for app in apps)

    def _executor(self, arguments: Json, view: ToolView, config: RunnableConfig, tool: str = RUN) -> Executor:
        call = Invocation(tool, arguments, None, CallRules(view, approval=()))
        return self._apps.executor(str(arguments), config, call=call)

    def _missing(self, view: ToolView) -> list[str]:
        return list(self._missing_servers(view).values())

    def _missing_servers(self, view: ToolView) -> dict[str, str]:
        """Say which upstreams are not up, of those whose tools the caller is known to be allowed."""
        allowed = view.rules.allowed
        named = {text.partition("/")[0].casefold() for text in allowed.texts} if allowed else None
        return {
            server: text
            for server, text in self.upstreams.missing.items()
            if (named is None or named & {server.casefold(), "*"}) and not view.rules.archives([f"{server}/*"])
        }

    def _view(self, config: RunnableConfig | None) -> ToolView:
        self._apps.app_table.sync_all_tools()
        view, allowed = self._apps.view(self._macros.snapshot()), self._allow.for_run(ensure_config(config))
        rules = replace(view.rules, allowed=allowed, read_first=self._read_first, read_only=self._read_only)
        return ToolView(view.snapshot, rules)

    def _offered(self, config: RunnableConfig | None) -> ToolView:
        """Return the view without what no grant covers. Calls use the whole view, to say which grant is lacking."""
        view, grants = self._view(config), self._apps.grants()
        ungranted = set()
        for name in self._apps.app_table.apps:
            own_grants = [grant for grant in grants if grant.is_for(name)]
            if any(map(_is_whole, own_grants)):
                continue
            for element in self._apps.app_table.get(name).elements:
                action, entry = (
                    Action(name, element.id, element.verb, {}, ""),
                    view.snapshot.get(f"{name}/{element.id}"),
                )
                if entry and not any(grant.covers(action) for grant in own_grants):
                    ungranted.add(entry.local_name)
        return ToolView(view.snapshot, replace(view.rules, withheld=frozenset(ungranted)))

    def _session(self, config: RunnableConfig) -> Session:
        with self._lock:
            return self._sessions.setdefault(
                config["configurable"]["thread_id"], Session(self._settings.provider.style)
            )


def _is_whole(grant: Grant) -> bool:
    return grant == Grant(grant.app)


def _has(view: ToolView, name: str) -> bool:
    """Whether the caller has this tool. One outside `allow` must take as long to refuse as one that does not exist."""
    return (entry := view.snapshot.resolve(name)) is not None and view.has(entry)


def _opcodes_in(arguments: Json) -> list[Opcode]:
    """Return a call's opcodes, or none if they cannot be read, which the run itself will report."""
    try:
        return parse_opcodes(arguments["opcodes"]) if isinstance(arguments.get("opcodes"), str) else []
    except UIMCPError:
        return []


def _planned(executor: Executor, opcodes: Sequence[Opcode]) -> list[Call]:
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


def _on_screen(executor: Executor, opcodes: Sequence[Opcode]) -> list[str]:
    """Return the opcodes that may mean a control which the catalog lacks."""
    try:
        return [str(opcode) for opcode in opcodes if not _is_in_catalog(executor, opcode)]
    except UIMCPError:
        return []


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
