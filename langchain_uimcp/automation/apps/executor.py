"""Turns an opcode, or a catalog tool's name, into a step that is ready to be checked and run."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig

from langchain_uimcp.automation.apps.app_table import AppTable, no_such_app
from langchain_uimcp.automation.apps.arguments import bind, bind_element, outline
from langchain_uimcp.automation.apps.controls import CONTROL_VERBS, KEY, MOUSE, TYPE
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import WholeLabel, as_asked, choose, exact_matches, namesakes_in_view
from langchain_uimcp.automation.apps.model import Element, Outcome, Reach, Use
from langchain_uimcp.automation.apps.opcodes import Opcode, Writer, as_name, head, quoted
from langchain_uimcp.automation.steps.approval import not_granted
from langchain_uimcp.automation.steps.grants import Action
from langchain_uimcp.automation.steps.runner import StepRunner
from langchain_uimcp.automation.steps.secrets import is_secret_name, write_only
from langchain_uimcp.automation.steps.step import Alias, PreparedStep, StepReach, call_tool
from langchain_uimcp.automation.steps.step_tool import MACRO_SERVER, StepTool
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import repaired_arguments
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json

_CONTROLS_LISTED = 40


@dataclass(frozen=True)
class Executor:
    """Resolves the steps of one call against the apps and tools that its caller can see."""

    app_table: AppTable
    run: StepRunner
    scope: str
    session: str

    def app(self, name: str) -> InstalledApp:
        """Return an app that exists for the caller, or raise `ConfigError`."""
        if (installed := self.app_table.find(name)) and self._has_app(installed):
            return installed
        raise no_such_app(name, [each.app.name for each in self._apps()])

    def installed(self, app: str) -> InstalledApp:
        try:
            return self.app(app)
        except ConfigError as error:
            raise ActionError(str(error)) from None

    def only_app(self) -> str:
        """Return the app meant by a step that names none. There must be exactly one with a screen."""
        names = [each.app.name for each in self._apps() if each.app.framework not in ("mcp_server", "cli_argparse")]
        if len(names) != 1:
            raise ActionError(f"Say which app first, with a line such as: app {next(iter(names), 'NAME')}")
        return names[0]

    def elements(self, installed: InstalledApp) -> list[Element]:
        """Return the elements that exist for the caller, with the controls that this session has seen."""
        known = {element.id: element for element in installed.elements}
        seen = (installed.view(self.session).controls | known).values()
        return [e for e in seen if (self._has if e.id in known else self._has_live)(installed, e.id)]

    def visible(self, installed: InstalledApp, element: Element) -> bool:
        """Return whether one of `elements` may be named to the caller."""
        return not self.run.archives(self.entry(installed, element))

    def entry(self, installed: InstalledApp, element: Element) -> CatalogTool:
        """Return the tool for one of `elements`."""
        entry = self.run.rules.view.snapshot.get(f"{installed.app.name}/{element.id}")
        return entry or self.app_table.entry_of(installed, element)

    def look(self, installed: InstalledApp) -> Element | None:
        """Return the element that reads the app's screen, if the caller has one."""
        return installed.look if installed.look and self._has(installed, installed.look.id) else None

    def is_certain(self, opcode: Opcode, verb: str | None = None) -> bool:
        """Return whether a look at the live screen could not change which element the opcode means."""
        installed = self.installed(opcode.app)
        if self.look(installed) is None:
            return True
        if found := exact_matches(self.elements(installed), opcode.element, verb, ""):
            return len(found) == 1
        is_hidden = self._names_known(installed, opcode, verb)
        return is_hidden or not self._has_live(installed, slug(opcode.element))

    def element(
        self, opcode: Opcode, verb: str | None = None, screen: str | None = None, *, direct: bool = False
    ) -> Element:
        """Return the element that an opcode means. Without `screen`, look at the running app if that is needed."""
        installed = self.installed(opcode.app)
        by_view = screen is None and not direct and self._may_give_way(installed, opcode, verb)
        if screen is None and installed.look and (by_view or not self.is_certain(opcode, verb)):
            self.require_some_grant(installed)
            installed.remember(self.session, installed.backend.run(installed.look, {}, self.session))
        screen = installed.view(self.session).screen if screen is None else screen
        elements, visible = self.elements(installed), partial(self.visible, installed)
        # The whole name of an element outside the view is not taken as part of another's: Delete is not Delete all.
        by_part = not self._names_known(installed, opcode, verb)
        in_view = installed.view(self.session).in_view if by_view else ()
        app = installed.app.name
        return choose(app, elements, opcode.element, verb, screen, visible, by_part=by_part, in_view=in_view)

    def require_some_grant(self, installed: InstalledApp) -> None:
        if not self.run.approval.could_allow(installed.app.name):
            log.refused(installed.app.name, "not granted")
            raise not_granted(installed.app.name)

    def action(
        self, opcode: Opcode, verb: str | None = None, screen: str | None = None, *, direct: bool = False
    ) -> PreparedStep:
        """Prepare an opcode's step. `direct` means that the model called this element, so middleware saw the call."""
        installed, element = self.installed(opcode.app), self.element(opcode, verb, screen, direct=direct)
        name, entry = head(installed.app.name, element.id), self.entry(installed, element)
        asked = as_asked(element, opcode.element) if installed.look else element
        arguments = bind_element(name, element, opcode.args, opcode.kwargs)
        # The options that a scan or an earlier screen gave are a hint. A back end that reads the screen decides.
        is_live_select = element.kind == "select" and hasattr(installed.backend, "reach")
        has_free_option = is_live_select and isinstance(arguments.get("option"), str | int | float)
        return PreparedStep(
            entry,
            element.verb,
            arguments if has_free_option else repaired_arguments(entry, arguments),
            partial(_opcode_text, installed.app.name, element),
            partial(self._perform, installed, asked),
            needs_grant=True,
            secret=secret_names(element),
            direct=direct and element.kind == "tool",
            reach=partial(step_reach, installed, self.session, asked, partial(self._alias, installed)),
            unchecked=("option",) if has_free_option else (),
            was_seen=bool(installed.view(self.session).screen),
            redirect=self._redirect,
        )

    def tool_call(self, name: str, positional: Sequence[Any], named: Json, screen: str | None = None) -> PreparedStep:
        """Prepare a step that calls a catalog tool by its name or id."""
        view = self.run.rules.view
        entry = view.snapshot.resolve(name)
        if entry is None or not view.has(entry):
            allowed = [e for e in view.tools if not self.run.archives(e)]
            by_name = {text: e.id for e in allowed for text in (e.id, e.spec.name)}
            near = dict.fromkeys(by_name[text] for text in difflib.get_close_matches(name[:200], by_name, 3, 0.5))
            hint = f" Nearest: {', '.join(near)}." if near else ""
            raise ActionError(f"There is no tool named {quoted(shorten(name, 80))}.{hint}")
        if entry.spec.server == MACRO_SERVER and isinstance(entry.spec.tool, StepTool):
            raise ActionError(f"{entry.name} is a macro. Write: run {entry.spec.name}(...)")
        if entry.spec.server in self.app_table.apps:
            opcode = Opcode(entry.spec.server, entry.spec.name, tuple(positional), named)
            return self.action(opcode, screen=screen)
        if isinstance(entry.spec.tool, StepTool):
            raise ActionError(f"{entry.name} is made of steps, and cannot be one. Write its steps here.")
        arguments, secret = (
            repaired_arguments(entry, bind(entry.id, entry.spec.schema, positional, named)),
            write_only(entry.spec.input_schema),
        )
        return PreparedStep(
            entry,
            "call",
            arguments,
            partial(_call_text, entry),
            partial(call_tool, entry.tool),
            secret=secret,
            redirect=self._redirect,
        )

    def _redirect(self, name: str, arguments: Json) -> PreparedStep:
        return self.tool_call(name, (), arguments)

    def _alias(self, installed: InstalledApp, use: Use, is_complete: bool) -> Alias:
        element, view, app = use.element, self.run.rules.view, installed.app.name
        entry = self.entry(installed, element)
        text = _opcode_text(app, element, use.arguments)
        is_listed = entry.id in view.snapshot.row
        return Alias(
            entry,
            Action(app, element.id, element.verb, use.arguments, text),
            is_complete,
            is_allowed=(self._has if is_listed else self._has_live)(installed, element.id),
            is_withheld=is_listed and entry.local_name in view.rules.withheld,
        )

    def _may_give_way(self, installed: InstalledApp, opcode: Opcode, verb: str | None) -> bool:
        """Whether the screen must say which of several namesakes an opcode means."""
        if self.look(installed) is None or not self.run.approval.could_allow(installed.app.name):
            return False
        elements, in_view = self.elements(installed), installed.view(self.session).in_view
        found = exact_matches(elements, opcode.element, verb, "")
        if len(found) != 1:
            return not self.is_certain(opcode, verb)
        if not self.visible(installed, found[0]):  # an archived element is refused, not replaced
            return False
        if namesakes := namesakes_in_view(elements, opcode.element, verb, in_view):
            return namesakes != found
        is_label = found[0].id != opcode.element or isinstance(opcode.element, WholeLabel)
        return is_label and found[0].verb in CONTROL_VERBS and hasattr(installed.backend, "reach")

    def _apps(self) -> list[InstalledApp]:
        return [each for each in map(self.app_table.find, self.app_table.apps) if each and self._has_app(each)]

    def _has_app(self, installed: InstalledApp) -> bool:
        if not installed.elements:
            return self.run.rules.view.rules.allowed is None
        return any(self._has(installed, element.id) for element in installed.elements)

    def _has(self, installed: InstalledApp, element_id: str) -> bool:
        view, outer = self.run.rules.view, self.run.outer
        entry = view.snapshot.get(f"{installed.app.name}/{element_id}")
        # A withheld tool that the model calls by name has been admitted, as it is in stock LangChain.
        return entry is not None and (view.has(entry) or (outer is not None and outer.entry is entry))

    def _has_live(self, installed: InstalledApp, element_id: str) -> bool:
        """Whether the caller has a control that the catalog does not. Withholding `_look` withholds all of them."""
        view, app = self.run.rules.view, installed.app.name
        look = installed.look and view.snapshot.get(f"{app}/{installed.look.id}")
        return not (look and look.local_name in view.rules.withheld) and view.rules.permits(live_names(app, element_id))

    def _names_known(self, installed: InstalledApp, opcode: Opcode, verb: str | None) -> bool:
        """Whether the opcode has the whole name of one of the app's elements, in the caller's view or not."""
        known = [*installed.elements, *installed.view(self.session).controls.values()]
        return bool(exact_matches(known, opcode.element, verb, ""))

    def _perform(self, installed: InstalledApp, element: Element, _: RunnableConfig, arguments: Json) -> ToolMessage:
        try:
            outcome = installed.backend.run(element, arguments, self.session)
        except ConfigError as error:
            raise ActionError(str(error)) from None
        finally:
            self.app_table.sync_tools(installed)
        installed.remember(self.session, outcome)
        details = {
            "structured_content": outcome.data,
            "screen": outcome.screen,
            "shown": self._shown(installed, outcome),
            "in_view": [head(installed.app.name, key) for key in sorted({*outcome.in_view, *outcome.shown})],
            "secret": outcome.secret,
            "live": all(element.id != each.id for each in installed.elements),
        }
        content: Any = [{"type": "text", "text": outcome.text}, *outcome.media] if outcome.media else outcome.text
        return ToolMessage(content, artifact={k: v for k, v in details.items() if v}, tool_call_id="")

    def _shown(self, installed: InstalledApp, outcome: Outcome) -> list[str]:
        known = {element.id: element for element in self.elements(installed)} if outcome.shown else {}
        elements = [known[key] for key in outcome.shown if key in known and self.visible(installed, known[key])]
        return [outline(installed.app.name, element) for element in elements[:_CONTROLS_LISTED]]


def live_names(app: str, element_id: str) -> tuple[str, ...]:
    """Return the names by which `allow` covers a live control. A page chooses its bare name, so that is not one."""
    return f"{app}/{element_id}", head(app, element_id)


def secret_names(element: Element) -> list[str]:
    by_label = element.verb == "fill" and is_secret_name(element.label)
    marked = [param.name for param in element.params if param.secret or (by_label and param.name == "text")]
    return marked + write_only(element.schema or {})


def _opcode_text(app: str, element: Element, arguments: Json) -> str:
    first = element.params[0].name if element.params and element.params[0].required and not element.schema else ""
    positional = (arguments[first],) if first in arguments else ()
    return str(Opcode(app, element.id, positional, {key: each for key, each in arguments.items() if key != first}))


def _call_text(entry: CatalogTool, arguments: Json) -> str:
    name = f"{as_name(entry.spec.server)}/{as_name(entry.spec.name)}"
    return f"call {name}({', '.join(Writer().arguments((), arguments))})"


def step_reach(
    installed: InstalledApp, session: str, element: Element, alias: Callable[[Use, bool], Alias], arguments: Json
) -> StepReach:
    """Return the controls that a step would operate. `alias` also takes whether a use's arguments are all known."""
    reach, view = _ask(installed, session, element, arguments), installed.view(session)

    def aliases(uses: Iterable[Use], *, is_own: bool = False) -> tuple[Alias, ...]:
        found = []
        for use in uses:
            if is_own and use.element.id == element.id:
                continue
            if is_own and use.element.verb == element.verb:
                found.append(alias(Use(use.element, {**arguments, **use.arguments}), True))
            else:
                found.append(alias(use, not use.element.params))
        return tuple(found)

    known = (*installed.app.elements, *view.controls.values(), *reach.on_screen) if reach.is_unsure else ()
    possible = {each.id: each for each in known if each.verb in CONTROL_VERBS}
    return StepReach(
        aliases(reach.own, is_own=True),
        tuple(aliases(uses) for uses in reach.others if uses),
        aliases(use for use in reach.around if use.element.id != element.id),
        tuple(alias(Use(each), False) for each in possible.values()),
    )


def _ask(installed: InstalledApp, session: str, element: Element, arguments: Json) -> Reach:
    if not hasattr(installed.backend, "reach"):
        return Reach(is_unsure=element.id in (KEY, MOUSE, TYPE))
    try:
        reach: Reach = installed.backend.reach(element, arguments, session)
    except ConfigError as error:
        raise ActionError(str(error)) from None
    return reach
