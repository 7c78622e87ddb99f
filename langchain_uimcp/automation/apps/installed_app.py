"""A registered app in this process: its back end, its tool specs, and what each session has seen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cachetools import LRUCache
from langchain_core.messages import ToolMessage

from langchain_uimcp._fork import Lock
from langchain_uimcp.automation.apps.adapters import adapter
from langchain_uimcp.automation.apps.arguments import global_options, global_options_text, schema_of
from langchain_uimcp.automation.apps.controls import LOOK
from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.automation.apps.opcodes import head
from langchain_uimcp.automation.steps.step_tool import Invocation, StepTool
from langchain_uimcp.catalog.app_names import RUN_ID
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.spec import TextDelivery, ToolSpec
from langchain_uimcp.schema.prose import shorten

_SESSIONS_KEPT, _CONTROLS_KEPT = 1024, 2000


@dataclass
class SessionView:
    """What one session has seen of an app. It is one user's, so its controls never join the shared catalog."""

    screen: str = ""
    controls: dict[str, Element] = field(default_factory=dict)
    in_view: frozenset[str] = frozenset()


class InstalledApp:
    """An app with its connected back end."""

    def __init__(self, app: App) -> None:
        chosen = adapter(app.framework)
        self.app, self.backend = app, chosen.connect(app)
        self._global_options = global_options(app.elements)
        self.instructions = global_options_text(self._global_options)
        """A program's global options, or what an MCP server says about using its tools once it has been started."""
        self._builtins: tuple[Element, ...] = tuple(getattr(chosen, "BUILTINS", ()))
        self.look = next((element for element in self._builtins if element.id == LOOK), None)
        self._lock = Lock()
        self._sessions: LRUCache[str, SessionView] = LRUCache(_SESSIONS_KEPT)

    @property
    def elements(self) -> tuple[Element, ...]:
        return (*self.app.elements, *self._builtins)

    def view(self, session: str) -> SessionView:
        with self._lock:
            return self._sessions.setdefault(session, SessionView())

    def remember(self, session: str, outcome: Outcome) -> None:
        """Keep the screen and the controls that an action showed to this session."""
        view = self.view(session)
        kept = view.controls if len(view.controls) < _CONTROLS_KEPT else {}
        view.controls = kept | {control.id: control for control in outcome.controls}
        view.screen = outcome.screen or view.screen
        view.in_view = outcome.in_view

    def spec(self, element: Element, run: Callable[[str, str, Invocation], ToolMessage]) -> ToolSpec:
        """Return an element as a tool of the catalog. All but an MCP server's tools are shown to a model as opcodes."""
        name = self.app.name
        if element.kind == "tool":
            description, extra, as_text = element.help, element.locator, None
        else:
            description, extra = _description(element), {}
            in_instructions = tuple(self._global_options) if element.command else ()
            as_text = TextDelivery(head(name, element.id), RUN_ID, "opcodes", self.look is not None, in_instructions)
        spec = ToolSpec(name, element.id, description, schema_of(element), extra=extra, instructions=self.instructions)
        return replace(spec, tool=tool_for(spec, lambda call: run(name, element.id, call), StepTool, as_text=as_text))


def _description(element: Element) -> str:
    if element.id.startswith("_") or element.kind == "command":
        return element.help or element.label
    kind = element.kind.replace("_", " ")
    if element.screens:
        kind += f" on {', '.join(element.screens[:2])}"
    if len(element.screens) > 2:
        kind += ", …"
    text = f"{shorten(element.label, 80)} ({kind})"
    if element.help:
        text += f". {element.help}"
    return shorten(text, 200)
