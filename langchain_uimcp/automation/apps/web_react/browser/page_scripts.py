"""Joins the files of `js/` into the scripts that run in a page."""

import json
from importlib.resources import files

from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.automation.apps.web_react.browser.settings import Settings
from langchain_uimcp.schema.walk import Json

_SHARED = ("dom", "word_boundaries", "selects", "dialogs", "rows", "view", "live_controls")
_NOT_CONTROLS = ("route", "look", "nav", "key", "mouse")


def spec_of(element: Element) -> Json:
    return {
        "id": element.id,
        "kind": element.kind,
        "locator": element.locator,
        "repeated": element.repeated,
        "scanned": bool(element.source),
        "secret": any(param.secret for param in element.params),
    }


def driver_script(app: App, settings: Settings) -> str:
    """Return the script that reads and operates a document. It runs in the page and in frames of the app's origins."""
    runs_here = "window === top || config.origins.includes(origin)"
    return _joined(app, settings, ("lines", "survey", "settle", "operated_controls", "target", "frames"), runs_here)


def recorder_script(app: App, settings: Settings, binding: str) -> str:
    return _joined(app, settings, ("recorder",), "window === top", binding=binding)


def _joined(app: App, settings: Settings, names: tuple[str, ...], runs_here: str, **more: str) -> str:
    specs = [spec_of(element) for element in app.elements if element.kind not in _NOT_CONTROLS]
    config = json.dumps({"specs": specs, "origins": sorted(settings.origins), **more})
    code = "\n".join(files(__package__).joinpath("js", f"{name}.js").read_text("utf-8") for name in (*_SHARED, *names))
    return f'(() => {{\n"use strict";\nconst config = {config};\nif (!({runs_here})) return;\n{code}\n}})();'
