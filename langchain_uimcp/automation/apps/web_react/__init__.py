"""React apps: their controls and routes are read from JSX, and run in a browser."""

import os
import re
from itertools import islice
from pathlib import Path

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.model import App, Backend, Element, Param, Scan
from langchain_uimcp.automation.apps.source_tree import SourceTree
from langchain_uimcp.errors import missing_extra

_READING = (
    Element(
        controls.LOOK,
        "Read the screen, or only the lines with some text, or one region of it",
        "look",
        (Param("find"), Param("region"), Param("page", "integer")),
    ),
    Element(
        controls.WAIT,
        "Wait for a change, or for text to show or be gone",
        "look",
        (Param("text"), Param("gone", "boolean"), Param("seconds", "number")),
    ),
)
_TEXT, _ROW = {"type": "string"}, {"type": ["integer", "string"]}
_HOVER = {"type": "object", "properties": {"target": _TEXT, "row": _ROW}, "required": ["target"]}
_DRAG = {
    "type": "object",
    "properties": {"target": _TEXT, "to": _TEXT, "row": _ROW, "to_row": _ROW},
    "required": ["target", "to"],
}
_WEB_ONLY = (
    Element(controls.HOVER, "Hover over a control or text", "hover", schema=_HOVER),
    Element(controls.DRAG, "Drag a control or text to another", "drag", schema=_DRAG),
    Element(controls.UPLOAD, "Upload to the open file chooser", "upload", controls.params_for("file")),
    Element(controls.SCREENSHOT, "Take a screenshot", "look", (Param("full", "boolean"), Param("save", "boolean"))),
)
BUILTINS = (*_READING, *(each for each in controls.BUILTINS if each.kind != "look"), *_WEB_ONLY)
FOLDER_SETTINGS = ("uploads", "downloads", "storage_state")

_SUFFIXES = (".js", ".jsx", ".ts", ".tsx", ".mjs")
_SAMPLED_FILES = 200
_DEPENDS = re.compile(r'"(?:react|react-dom|react-admin|next|preact)"\s*:')
_USES = re.compile(r"""(?:from|require\()\s*["'](?:react|next|preact)[-/"']|\bReact(?:DOM)?\.\w""")


def detect(root: Path) -> float:
    """Return how sure it is, from 0 to 1, that a folder holds a React app."""
    tree = SourceTree(root)
    manifest = root / "package.json"
    paths = islice(tree.files(*_SUFFIXES), _SAMPLED_FILES)
    if os.path.isfile(manifest) and _DEPENDS.search(tree.read(manifest) or ""):  # noqa: PTH113
        has_source = next(paths, None) is not None
        return 0.95 if has_source else 0.5
    for path in paths:
        if path.suffix.lower() in (".jsx", ".tsx") or _USES.search(tree.read(path) or ""):
            return 0.7
    return 0.0


def scan(root: Path, app_name: str) -> Scan:
    try:
        from langchain_uimcp.automation.apps.web_react.scanner import scan_tree
    except ImportError as error:
        raise missing_extra("Scanning a React app", "web") from error
    tree = SourceTree(root)
    return scan_tree(tree, tree.files(*_SUFFIXES))


def connect(app: App) -> Backend:
    from langchain_uimcp.automation.apps.web_react.browser.backend import WebBackend

    return WebBackend(app)
