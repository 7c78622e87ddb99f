"""What the adapters of apps with a screen have in common: each kind's arguments, and the built-in elements."""

from collections.abc import Iterable

from langchain_uimcp.automation.apps.model import Element, Param

ROW = "row"
"""The argument that picks one of a repeated control: a position from 1 (from -1 for the last), or text in its row."""

LOOK, WAIT, OPEN, BACK, KEY, TYPE, MOUSE = "_look", "_wait", "_open", "_back", "_key", "_type", "_mouse"
HOVER, DRAG, UPLOAD, SCREENSHOT = "_hover", "_drag", "_upload", "_screenshot"
"""The built-in elements that only web apps have."""
CONTROL_VERBS = ("click", "fill", "select", "submit", "upload")
CONTROLS_LISTED = 40
"""The most controls that one reply lists."""
MOUSE_ACTIONS = ("click", "double", "right", "move", "down", "up", "scroll")

BUILTINS = (
    Element(LOOK, "Read the screen", "look"),
    Element(
        WAIT,
        "Wait for text to show, or to be gone",
        "look",
        (Param("text", required=True), Param("gone", "boolean"), Param("seconds", "number")),
    ),
    Element(OPEN, "Go to a screen", "nav", (Param("route", required=True),)),
    Element(BACK, "Go back", "nav"),
    Element(KEY, "Press a key, such as Enter", "key", (Param("key", required=True),)),
    Element(TYPE, "Type where the cursor is", "key", (Param("text", required=True),)),
    Element(
        MOUSE,
        "Use the mouse at a point, or scroll by that much",
        "mouse",
        (
            Param("action", required=True, choices=MOUSE_ACTIONS),
            Param("x", "number", required=True),
            Param("y", "number", required=True),
        ),
    ),
)


def params_for(kind: str, *, choices: Iterable[str] = (), secret: bool = False) -> tuple[Param, ...]:
    """Return a control's parameters. `enter` presses Enter after typing; without `checked`, a checkbox toggles."""
    if kind == "input":
        return Param("text", required=True, secret=secret), Param("enter", "boolean")
    if kind == "file":
        return (Param("path", required=True, many=True),)
    if kind == "slider":
        return (Param("percent", "number", required=True, help="How far along its track, from 0 to 100."),)
    if kind == "select":
        return (Param("option", required=True, choices=tuple(choices)),)
    if kind == "checkbox":
        return (Param("checked", "boolean"),)
    return ()
