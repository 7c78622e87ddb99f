"""Turns an opcode, or a catalog tool's name, into a step that is ready to be checked and run."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig

from langchain_uimcp.access.grants import Action, not_granted
from langchain_uimcp.automation.apps.app_table import AppTable, no_such_app
from langchain_uimcp.automation.apps.arguments import bind, bind_element, outline
from langchain_uimcp.automation.apps.controls import CONTROL_VERBS, CONTROLS_LISTED, KEY, MOUSE, TYPE
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.installed_app import InstalledApp
from langchain_uimcp.automation.apps.matching import WholeLabel, as_asked, choose, exact_matches, namesakes_in_view
from langchain_uimcp.automation.apps.model import Element, Outcome, Reach, Use
from langchain_uimcp.automation.apps.opcodes import Opcode, Writer, as_name, head, quoted
from langchain_uimcp.automation.steps.runner import StepRunner
from langchain_uimcp.automation.steps.step import Alias, PreparedStep, StepReach, call_tool
from langchain_uimcp.automation.steps.step_tool import StepTool
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import repaired_arguments
from langchain_uimcp.calls.secret_arguments import is_secret_name, write_only
from langchain_uimcp.catalog.app_names import MACRO_SERVER
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.prose import shorten
from langchain_uimcp.schema.walk import Json


@dataclass(frozen=True)
class Executor:
    """Resolves the steps of one call against the apps and tools that its caller can see."""

    app_table: AppTable
    run: StepRunner
    scope: str
    session: str

    def app(self, name: str) -> InstalledApp:
        """Return an app that exists for the caller, or raise `ConfigError`."""
        if (installed := self.app_table.find(name)) and self._permits_app(installed):
            return installed
        raise no_such_app(name, [each.app.name for each in self._apps()])

    def installed(self, app: str) -> InstalledApp:
        """Like `app`, but raise `ActionError`, which a model is told of."""
        with _failing_the_step():
            return self.app(app)

    def only_app(self) -> str:
        """Return the app meant by a step that names none. There must be exactly one with a screen."""
        names = [each.app.name for each in self._apps() if each.app.framework not in ("mcp_server", "cli_argparse")]
        if len(names) != 1:
            raise ActionError(f"Say which app first, with a line such as: app {next(iter(names), 'NAME')}")
        return names[0]

    def elements(self, installed: InstalledApp) -> list[Element]:
        """Return the elements that exist for the caller, with the live controls that this session has seen."""
        scanned = {element.id: element for element in installed.elements}
        seen = installed.view(self.session).controls | scanned
        return [each for each in seen.values() if self._permits(installed, each.id, is_listed=each.id in scanned)]

    def visible(self, installed: InstalledApp, element: Element) -> bool:
        """Return whether one of `elements` may be named to the caller."""
        return not self.run.archives(self.entry(installed, element))

    def entry(self, installed: InstalledApp, element: Element) -> CatalogTool:
        """Return the tool for one of `elements`."""
        entry = self.run.rules.view.snapshot.get(f"{installed.app.name}/{element.id}")
        return entry or self.app_table.entry_of(installed, element)

    def look(self, installed: InstalledApp) -> Element | None:
        """Return the element that reads the app's screen, if the caller has one."""
        if installed.look and self._permits_listed(installed, installed.look.id):
            return installed.look
        return None

    def is_certain(self, opcode: Opcode, verb: str | None = None) -> bool:
        """Return whether a look at the live screen could not change which element the opcode means."""
        installed = self.installed(opcode.app)
        if self.look(installed) is None:
            return True
        if found := exact_matches(self.elements(installed), opcode.element, verb, ""):
            return len(found) == 1
        if self._is_whole_name(installed, opcode, verb):  # of an element that is hidden from the caller
            return True
        return not self._permits_live(installed, slug(opcode.element))

    def element(
        self, opcode: Opcode, verb: str | None = None, screen: str | None = None, *, direct: bool = False
    ) -> Element:
        """Return the element that an opcode means. Without `screen`, look at the running app if that is needed."""
        installed = self.installed(opcode.app)
        in_view: frozenset[str] = frozenset()
        if screen is None:
            screen_picks = not direct and self._screen_picks_namesake(installed, opcode, verb)
            if installed.look and (screen_picks or not self.is_certain(opcode, verb)):
                self.require_some_grant(installed)
                with _failing_the_step():
                    installed.remember(self.session, installed.backend.run(installed.look, {}, self.session))
            screen = installed.view(self.session).screen
            if screen_picks:
                in_view = installed.view(self.session).in_view
        elements = self.elements(installed)
        visible = partial(self.visible, installed)
        # The whole name of an element outside the view is not taken as part of another's: Delete is not Delete all.
        by_part = not self._is_whole_name(installed, opcode, verb)
        app = installed.app.name
        return choose(app, elements, opcode.element, verb, screen, visible, by_part=by_part, in_view=in_view)

    def require_some_grant(self, installed: InstalledApp) -> None:
        """Refuse a caller who could be allowed nothing in the app, before its screen is read for them."""
        if not self.run.approval.could_allow(installed.app.name):
            log.refused(installed.app.name, "not granted")
            raise not_granted(installed.app.name)

    def action(
        self, opcode: Opcode, verb: str | None = None, screen: str | None = None, *, direct: bool = False
    ) -> PreparedStep:
        """Prepare an opcode's step. `direct` means that the model called this element, so middleware saw the call."""
        installed = self.installed(opcode.app)
        element = self.element(opcode, verb, screen, direct=direct)
        entry = self.entry(installed, element)
        asked = as_asked(element, opcode.element) if installed.look else element
        arguments = bind_element(head(installed.app.name, element.id), element, opcode.args, opcode.kwargs)
        # The options that a scan or an earlier screen gave are a hint. A back end that reads the screen decides.
        is_live_select = element.kind == "select" and hasattr(installed.backend, "reach")
        unchecked: tuple[str, ...] = ()
        if is_live_select and isinstance(arguments.get("option"), str | int | float):
            unchecked = ("option",)
        else:
            arguments = repaired_arguments(entry, arguments)
        return PreparedStep(
            entry,
            element.verb,
            arguments,
            partial(_opcode_text, installed.app.name, element),
            partial(self._perform, installed, asked),
            needs_grant=True,
            secret=_secret_names(element),
            direct=direct and element.kind == "tool",
            reach=partial(self._step_reach, installed, asked),
            unchecked=unchecked,
            was_seen=bool(installed.view(self.session).screen),
            redirect=self._redirect,
        )

    def tool_call(self, name: str, positional: Sequence[Any], named: Json, screen: str | None = None) -> PreparedStep:
        """Prepare a step that calls a catalog tool by its name or id."""
        view = self.run.rules.view
        entry = view.snapshot.resolve(name)
        if entry is None or not view.has(entry):
            raise self._no_such_tool(name)
        if entry.spec.server == MACRO_SERVER and isinstance(entry.spec.tool, StepTool):
            raise ActionError(f"{entry.name} is a macro. Write: run {entry.spec.name}(...)")
        if entry.spec.server in self.app_table.apps:
            opcode = Opcode(entry.spec.server, entry.spec.name, tuple(positional), named)
            return self.action(opcode, screen=screen)
        if isinstance(entry.spec.tool, StepTool):
            raise ActionError(f"{entry.name} is made of steps, and cannot be one. Write its steps here.")
        arguments = bind(entry.id, entry.spec.schema, positional, named)
        return PreparedStep(
            entry,
            "call",
            repaired_arguments(entry, arguments),
            partial(_call_text, entry),
            partial(call_tool, entry.tool),
            secret=write_only(entry.spec.input_schema),
            redirect=self._redirect,
        )

    def _no_such_tool(self, name: str) -> ActionError:
        nameable = [entry for entry in self.run.rules.view.tools if not self.run.archives(entry)]
        ids = {text: entry.id for entry in nameable for text in (entry.id, entry.spec.name)}
        near = dict.fromkeys(ids[text] for text in difflib.get_close_matches(name[:200], ids, 3, 0.5))
        message = f"There is no tool named {quoted(shorten(name, 80))}."
        if near:
            message += f" Nearest: {', '.join(near)}."
        return ActionError(message)

    def _step_reach(self, installed: InstalledApp, element: Element, arguments: Json) -> StepReach:
        """Return the controls that a step would operate, each under all of its ids, so that their rules hold too."""
        reach = _backend_reach(installed, element, arguments, self.session)

        def alias(use: Use) -> Alias:
            return self._alias(installed, use, is_complete=not use.element.params)

        own = []
        for use in reach.own:
            if use.element.id == element.id:
                continue
            if use.element.verb == element.verb:  # the same action under another id, so it has the step's arguments
                own.append(self._alias(installed, Use(use.element, arguments | use.arguments), is_complete=True))
            else:
                own.append(alias(use))
        possible: dict[str, Element] = {}
        if reach.is_unsure:
            known = (*installed.app.elements, *installed.view(self.session).controls.values(), *reach.on_screen)
            possible = {each.id: each for each in known if each.verb in CONTROL_VERBS}
        return StepReach(
            own=tuple(own),
            others=tuple(tuple(map(alias, uses)) for uses in reach.others if uses),
            around=tuple(alias(use) for use in reach.around if use.element.id != element.id),
            possible=tuple(self._alias(installed, Use(each), is_complete=False) for each in possible.values()),
        )

    def _redirect(self, name: str, arguments: Json) -> PreparedStep:
        return self.tool_call(name, (), arguments)

    def _alias(self, installed: InstalledApp, use: Use, *, is_complete: bool) -> Alias:
        element, view, app = use.element, self.run.rules.view, installed.app.name
        entry = self.entry(installed, element)
        text = _opcode_text(app, element, use.arguments)
        is_listed = entry.id in view.snapshot.row
        return Alias(
            entry,
            Action(app, element.id, element.verb, use.arguments, text),
            is_complete,
            is_allowed=self._permits(installed, element.id, is_listed=is_listed),
            is_withheld=is_listed and entry.stored_name in view.rules.withheld,
        )

    def _screen_picks_namesake(self, installed: InstalledApp, opcode: Opcode, verb: str | None) -> bool:
        """Return whether the screen must say which of several elements with one name an opcode means."""
        if self.look(installed) is None or not self.run.approval.could_allow(installed.app.name):
            return False
        elements = self.elements(installed)
        found = exact_matches(elements, opcode.element, verb, "")
        if len(found) != 1:
            return not self.is_certain(opcode, verb)
        (element,) = found
        if not self.visible(installed, element):  # an archived element is refused, not replaced
            return False
        if namesakes := namesakes_in_view(elements, opcode.element, verb, installed.view(self.session).in_view):
            return namesakes != [element]
        is_label = element.id != opcode.element or isinstance(opcode.element, WholeLabel)
        return is_label and element.verb in CONTROL_VERBS and hasattr(installed.backend, "reach")

    def _permits(self, installed: InstalledApp, element_id: str, *, is_listed: bool) -> bool:
        """Return whether an element exists for the caller. `is_listed` means that it is a tool of the catalog."""
        if is_listed:
            return self._permits_listed(installed, element_id)
        return self._permits_live(installed, element_id)

    def _apps(self) -> list[InstalledApp]:
        return [each for each in map(self.app_table.find, self.app_table.apps) if each and self._permits_app(each)]

    def _permits_app(self, installed: InstalledApp) -> bool:
        if not installed.elements:
            return self.run.rules.view.rules.allowed is None
        return any(self._permits_listed(installed, element.id) for element in installed.elements)

    def _permits_listed(self, installed: InstalledApp, element_id: str) -> bool:
        view, outer = self.run.rules.view, self.run.outer
        entry = view.snapshot.get(f"{installed.app.name}/{element_id}")
        if entry is None:
            return False
        # A withheld tool that the model calls by name has been admitted, as it is in stock LangChain.
        was_admitted = outer is not None and outer.entry is entry
        return view.has(entry) or was_admitted

    def _permits_live(self, installed: InstalledApp, element_id: str) -> bool:
        """Return whether the caller has a control that the catalog lacks. Withholding `_look` withholds them all."""
        view, app = self.run.rules.view, installed.app.name
        look = installed.look and view.snapshot.get(f"{app}/{installed.look.id}")
        if look and look.stored_name in view.rules.withheld:
            return False
        return view.rules.permits(live_names(app, element_id))

    def _is_whole_name(self, installed: InstalledApp, opcode: Opcode, verb: str | None) -> bool:
        """Return whether the opcode has the whole name of one of the app's elements, in the caller's view or not."""
        known = [*installed.elements, *installed.view(self.session).controls.values()]
        return bool(exact_matches(known, opcode.element, verb, ""))

    def _perform(self, installed: InstalledApp, element: Element, _: RunnableConfig, arguments: Json) -> ToolMessage:
        try:
            with _failing_the_step():
                outcome = installed.backend.run(element, arguments, self.session)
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
        content: Any = outcome.text
        if outcome.media:
            content = [{"type": "text", "text": outcome.text}, *outcome.media]
        return ToolMessage(content, artifact={key: value for key, value in details.items() if value}, tool_call_id="")

    def _shown(self, installed: InstalledApp, outcome: Outcome) -> list[str]:
        """Return the opcodes of the controls that an action brought into view, of those that the caller may see."""
        if not outcome.shown:
            return []
        known = {element.id: element for element in self.elements(installed)}
        elements = [known[key] for key in outcome.shown if key in known and self.visible(installed, known[key])]
        return [outline(installed.app.name, element) for element in elements[:CONTROLS_LISTED]]


def live_names(app: str, element_id: str) -> tuple[str, ...]:
    """Return the names by which `allow` covers a live control. A page chooses its bare name, so that is not one."""
    return f"{app}/{element_id}", head(app, element_id)


def _secret_names(element: Element) -> list[str]:
    """Return the names of an element's arguments whose values stay out of the store and of summaries."""
    by_label = element.verb == "fill" and is_secret_name(element.label)
    marked = [param.name for param in element.params if param.secret or (by_label and param.name == "text")]
    return marked + write_only(element.schema or {})


def _opcode_text(app: str, element: Element, arguments: Json) -> str:
    """Write a step as an opcode, with its first argument by position if that is a required one."""
    first = ""
    if element.params and element.params[0].required and not element.schema:
        first = element.params[0].name
    named = dict(arguments)
    if first in named:
        value = named.pop(first)
        return str(Opcode(app, element.id, (value,), named))
    return str(Opcode(app, element.id, (), named))


def _call_text(entry: CatalogTool, arguments: Json) -> str:
    name = f"{as_name(entry.spec.server)}/{as_name(entry.spec.name)}"
    return f"call {name}({', '.join(Writer().arguments((), arguments))})"


def _backend_reach(installed: InstalledApp, element: Element, arguments: Json, session: str) -> Reach:
    """Ask the back end what a step would operate. If it cannot say, keys and the mouse may operate anything."""
    if not hasattr(installed.backend, "reach"):
        return Reach(is_unsure=element.id in (KEY, MOUSE, TYPE))
    with _failing_the_step():
        reach: Reach = installed.backend.reach(element, arguments, session)
    return reach


@contextmanager
def _failing_the_step() -> Iterator[None]:
    """Raise a `ConfigError` as the step's `ActionError`, so that the reply says which earlier steps took effect."""
    try:
        yield
    except ConfigError as error:
        raise ActionError(str(error)) from None
