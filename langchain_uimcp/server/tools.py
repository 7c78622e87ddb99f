"""Find, call and run opcodes: what the server's three tools do, apart from any transport."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from cachetools import LRUCache
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, ToolException

from langchain_uimcp._background import is_caller_gone
from langchain_uimcp._secrets import Secrets
from langchain_uimcp.access.grants import Action, Grant, action_not_granted
from langchain_uimcp.access.view import AccessRules, Allow, AllowList, ToolView
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import admit_call, argument_problems_of, repaired_arguments, unknown_text
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.calls.envelope import called_name, envelope_refusal, tool_in, unpack_call
from langchain_uimcp.calls.search_answer import left_out_lines, search_queries
from langchain_uimcp.calls.secret_arguments import secrets_in, write_only
from langchain_uimcp.catalog.app_names import RUN, RUN_ID
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.catalog.instructions import quoted_instructions
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.prompt.meta_tools import overview
from langchain_uimcp.ranking.policy import Policy, Provider, as_policy, resolve_settings
from langchain_uimcp.ranking.query import RankingQuery
from langchain_uimcp.ranking.search import SearchResult, search
from langchain_uimcp.ranking.state import RankerState
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.server.definitions import definitions, introduction
from langchain_uimcp.server.session import Call, Session
from langchain_uimcp.server.upstreams import Upstreams

if TYPE_CHECKING:
    from langchain_uimcp.automation.macros.macros import Macros
    from langchain_uimcp.server.apps import ServedApps

_SESSIONS_KEPT = 1024
_ANY_NAME = "\0\0"  # no tool has it, so only a pattern for all of a server's tools matches it
LIST_WAIT, _SEARCH_WAIT = 5, 10  # seconds from the start, within which these wait for every upstream
_MISSING_WAIT = 15  # seconds for which a request waits for a tool that no upstream has listed yet


@dataclass(frozen=True)
class Answer:
    """What came of a call to one of the three tools."""

    message: ToolMessage
    is_direct: bool = False
    """Whether it called one tool of an app or upstream, so that the MCP result can stand for the message."""
    notes: Sequence[str] = ()
    """Signatures and instructions, to follow the result."""

    @property
    def text(self) -> str:
        return str(self.message.text)


class FixedTools:
    """The server's three tools, whose names stay the same whatever the catalog holds. Every method blocks.

    The `thread_id` of a config names the client's session.

    Args:
        tools: A `Catalog`, or `Macros` to serve those with their registry's apps and catalog.
        allow: As for `UIMCPMiddleware`. A function is asked for each request.
        upstreams: More servers for the same catalog. They are started here, and their tools need grants.
        grants: Like `archived`, only for a `Catalog`. A registry has its own.
    """

    def __init__(
        self,
        tools: "Catalog | Macros",
        allow: Allow = None,
        *,
        upstreams: Upstreams | None = None,
        grants: Iterable[str] = (),
        archived: Iterable[str] = (),
        policy: Policy | str = "auto",
        read_first: Iterable[str] = (),
        read_only: Iterable[str] = (),
    ) -> None:
        self._settings = resolve_settings(as_policy(policy), Provider(caches=True))
        if self._settings.mode == "off":
            raise ConfigError("The server has no policy `off`. To go without it, give the client its servers directly.")
        self._allow, self._archived = AllowList(allow), Patterns(archived)
        self._given_grants = [Grant.parse(text) for text in Patterns(grants).texts]
        self._read_first, self._read_only = Patterns(read_first), Patterns(read_only)
        self._lock = threading.Lock()
        self._sessions: LRUCache[str, Session] = LRUCache(_SESSIONS_KEPT)

        self.catalog = tools if isinstance(tools, Catalog) else tools.registry.catalog
        self.upstreams = upstreams or Upstreams(self.catalog)
        self._apps: ServedApps | None = None
        if not isinstance(tools, Catalog):
            from langchain_uimcp.server import apps

            self._apps = apps.ServedApps(tools, self.upstreams)
        self.upstreams.start()
        if self._apps and self.upstreams.config:
            self._apps.reinstall()

    def view(self, config: RunnableConfig | None = None) -> ToolView:
        """Return the caller's tools, granted or not."""
        if self._apps:
            of_registry = self._apps.view()
            snapshot, rules = of_registry.snapshot, of_registry.rules
        else:
            snapshot, rules = self.catalog.internal.snapshot(), AccessRules(archived=self._archived)
        allowed = self._allow.for_run(ensure_config(config))
        rules = replace(rules, allowed=allowed, read_first=self._read_first, read_only=self._read_only)
        return ToolView(snapshot, rules)

    def without_grant(self) -> list[str]:
        """Return the apps and upstreams of which nothing is granted."""
        grants = self._grants()
        return [name for name in self._needing_grants() if not any(grant.is_for(name) for grant in grants)]

    def definitions(self) -> list[Json]:
        """Return the three tools as they are now."""
        return definitions(self._offered(None), self._settings)[0]

    def instructions(self) -> str:
        """Return what the server holds, then the instructions of the upstreams, each quoted as that server's text."""
        view = self._offered(None)
        specs = {entry.spec.server: entry.spec for entry in view.tools}
        unlisted = {*specs, *self.without_grant()}
        awaited = [server for server in self._missing_servers(view) if server not in unlisted]
        lines = [introduction(view, self._settings, awaited), *map(quoted_instructions, specs.values())]
        return "\n".join(filter(None, lines))

    def whole_upstreams(self) -> list[str]:
        """Return the upstreams that are granted and allowed as a whole, and not just some of their tools."""
        rules, grants = self.view(None).rules, list(filter(_is_whole, self._grants()))
        servers = []
        for server in self.upstreams.names:
            any_tool = [f"{server}/{_ANY_NAME}"]
            if rules.permits(any_tool) and not rules.archives(any_tool) and any(g.is_for(server) for g in grants):
                servers.append(server)
        return servers

    def list_tools(self, config: RunnableConfig) -> list[Json]:
        """Return the three tools for a client, which may never ask again."""
        self.upstreams.wait_for_start(LIST_WAIT)
        view = self._offered(config)
        tools, listing = definitions(view, self._settings)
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
        if called := called_name(arguments, self.view(config)):
            # A tool outside `allow` must take as long to refuse as one that does not exist.
            self.upstreams.wait_until(lambda: tool_in(self.view(config), called) is not None, _MISSING_WAIT)
        view = self.view(config)
        unpacked = unpack_call(arguments, partial(tool_in, view))
        if unpacked is None:
            raise ActionError(envelope_refusal(arguments, self._offered(config), self._settings.provider.style))
        name, arguments = unpacked
        entry = tool_in(view, name)
        if entry is None:
            raise ActionError(self._unknown_text(name, config))
        arguments = repaired_arguments(entry, arguments)
        if entry.id == RUN_ID:
            return self._run(arguments, config, arrived)
        return self._call(entry, arguments, view, config, arrived)

    def _find(self, arguments: Json, config: RunnableConfig) -> str:
        try:
            queries = search_queries(arguments)
        except ToolException as error:
            raise ActionError(str(error)) from None

        def found_in(view: ToolView) -> SearchResult:
            return search(queries, view, RankerState(), RankingQuery(), self._settings, [RUN_ID])

        if self.upstreams.missing and not all(tool_in(self.view(config), query) for query in queries):
            self.upstreams.wait_for_start(_SEARCH_WAIT)
            self.upstreams.wait_until(lambda: not found_in(self._offered(config)).unmatched, _MISSING_WAIT)
        session, view = self._session(config), self._offered(config)
        found = found_in(view)
        log.searched(queries, found, view)
        lines = session.signatures(found.loaded)
        steps = [step for entry in found.loaded for step in view.steps_to_read(entry)]
        lines += session.unsent_signatures(steps)
        lines += left_out_lines(found)
        lines = lines or [f"Nothing matches. {overview(view, 300, self._settings.provider)}".strip()]
        if view.rules.withheld and not found.loaded:
            lines.append("Tools that are not granted are left out. The user can allow them with `--grant`.")
        return "\n".join([*lines, *session.instructions([*found.loaded, *steps]), *self._missing(view)])

    def _unknown_text(self, name: str, config: RunnableConfig) -> str:
        offered = self._offered(config)  # the names that are suggested in its place must be ones that would run
        log.unknown(name, offered)
        return "\n".join([unknown_text(name, offered, can_search=True), *self._missing(offered)])

    def _call(
        self, entry: CatalogTool, arguments: Json, view: ToolView, config: RunnableConfig, arrived: float
    ) -> Answer:
        is_archived = view.rules.archives(entry.names)  # then no grant would help, and `admit_call` says so
        if entry.spec.server in self.upstreams.names and not is_archived:
            self._require_grant(entry)
        session, calls = self._session(config), self._calls_made_by(entry, arguments, view, config)
        if held := session.hold(calls, view, arrived):
            return Answer(ToolMessage(held, tool_call_id=""))
        call = ToolCall(name=entry.stored_name, args=arguments, id="call", type="tool_call")
        tool = admit_call(call, CallRules(view, approval=()))
        if isinstance(tool, str):
            raise ActionError(tool)
        is_direct = entry.spec.server in self._needing_grants()
        return Answer(self._invoke(entry, tool, call, config), is_direct, session.notes(calls))

    def _calls_made_by(self, entry: CatalogTool, arguments: Json, view: ToolView, config: RunnableConfig) -> list[Call]:
        """Return what the reading rule must judge, which is nothing if the call will be refused anyway."""
        if not view.allows(entry.id):
            return []
        if self._apps and entry.spec.server in self._apps.registered and not argument_problems_of(entry, arguments):
            return self._apps.element_calls(entry, arguments, view, config)
        return [(entry, arguments), *((step, None) for step in view.steps_to_read(entry))]

    def _require_grant(self, entry: CatalogTool) -> None:
        """Refuse an upstream's tool that no grant covers. The tool of a registered app does that itself."""
        action = _upstream_action(entry)
        if not any(grant.covers(action) for grant in self._grants()):
            log.refused(entry.name, "not granted")
            raise action_not_granted(action)

    def _invoke(self, entry: CatalogTool, tool: BaseTool, call: ToolCall, config: RunnableConfig) -> ToolMessage:
        if is_caller_gone():  # a client may have given up while an upstream was starting
            raise ActionError("The call was cancelled.")
        if entry.spec.server not in self.upstreams.names:
            message: ToolMessage = tool.invoke(call, config)
            return message
        with self.upstreams.noting_links(entry.spec.server):
            answer: ToolMessage = tool.invoke(call, config)
        if answer.status == "error":
            return _without_secret_arguments(answer, entry, call["args"])
        return answer

    def _run(self, arguments: Json, config: RunnableConfig, arrived: float) -> Answer:
        apps = self._apps_for_opcodes()
        self.upstreams.wait_until(lambda: apps.has_apps_of(arguments), _MISSING_WAIT)
        view, session = self.view(config), self._session(config)
        run = apps.opcode_run(arguments, view, config)
        calls = run.calls()
        heading = "No opcode ran.\n" if len(run.opcodes) > 1 else ""
        try:
            if held := session.hold(calls, view, arrived, run.on_screen()):
                return Answer(ToolMessage(heading + held, tool_call_id=""))
        except ActionError as error:
            raise ActionError(f"{heading}{error}") from None
        message = run.run(config)
        notes = session.notes(calls)
        if not apps.has_apps_of(arguments):
            notes += self._missing(view)
        return Answer(message, notes=notes)

    def _apps_for_opcodes(self) -> "ServedApps":
        """Return the apps. A server that was given none loads their code only when a client first sends opcodes."""
        from langchain_uimcp.server import apps

        with self._lock:
            if self._apps is None:
                self._apps = apps.ServedApps.of_upstreams(self.upstreams, self._given_grants, self._archived.texts)
            return self._apps

    def _missing(self, view: ToolView) -> list[str]:
        return list(self._missing_servers(view).values())

    def _missing_servers(self, view: ToolView) -> dict[str, str]:
        """Say which upstreams are not up, of those whose tools the caller is known to be allowed."""
        rules, missing = view.rules, self.upstreams.missing
        if rules.allowed:
            named = {text.partition("/")[0].casefold() for text in rules.allowed.texts}
            missing = {server: text for server, text in missing.items() if named & {server.casefold(), "*"}}
        return {server: text for server, text in missing.items() if not rules.archives([f"{server}/*"])}

    def _offered(self, config: RunnableConfig | None) -> ToolView:
        """Return the view without what no grant covers. Calls use the whole view, to say which grant is lacking."""
        view, grants = self.view(config), self._grants()
        ungranted = set()
        for name in self._needing_grants():
            own_grants = [grant for grant in grants if grant.is_for(name)]
            if any(map(_is_whole, own_grants)):
                continue
            for action in self._actions(name, view):
                entry = view.snapshot.get(f"{name}/{action.element}")
                if entry and not any(grant.covers(action) for grant in own_grants):
                    ungranted.add(entry.stored_name)
        return ToolView(view.snapshot, replace(view.rules, withheld=frozenset(ungranted)))

    def _grants(self) -> list[Grant]:
        if self._apps:
            return self._apps.grants()
        return self._given_grants

    def _needing_grants(self) -> list[str]:
        """Return the names of the apps and upstreams. The catalog's other tools need no grant."""
        if self._apps:
            return [*self._apps.registered, *self.upstreams.names]
        return self.upstreams.names

    def _actions(self, name: str, view: ToolView) -> list[Action]:
        if self._apps and name in self._apps.registered:
            return self._apps.actions(name)
        return [_upstream_action(entry) for entry in view.snapshot.entries if entry.spec.server == name]

    def _session(self, config: RunnableConfig) -> Session:
        with self._lock:
            return self._sessions.setdefault(
                config["configurable"]["thread_id"], Session(self._settings.provider.style)
            )


def _is_whole(grant: Grant) -> bool:
    return grant == Grant(grant.app)


def _upstream_action(entry: CatalogTool) -> Action:
    return Action(entry.spec.server, entry.spec.name, "call", {}, "")


def _without_secret_arguments(failure: ToolMessage, entry: CatalogTool, arguments: Json) -> ToolMessage:
    """Mask the secrets that an upstream's refusal quotes, as a step's failure has them masked."""
    secrets = Secrets(secrets_in(arguments, write_only(entry.spec.input_schema)))
    return failure.model_copy(update={"content": secrets.mask_text(str(failure.text))})
