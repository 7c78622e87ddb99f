"""Android apps with XML layouts: scanned from their resources and code, and driven over adb."""

from pathlib import Path

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.android_xml.backend import AndroidBackend
from langchain_uimcp.automation.apps.android_xml.resources import folder_kind
from langchain_uimcp.automation.apps.android_xml.scanner import scan_tree
from langchain_uimcp.automation.apps.model import App, Backend, Scan
from langchain_uimcp.automation.apps.source_tree import SourceTree

BUILTINS = controls.BUILTINS


def detect(root: Path) -> float:
    """Return how sure it is, from 0 to 1, that a folder holds an Android app."""
    has_manifest = has_layout = False
    for path in SourceTree(root).files(".xml"):
        has_manifest = has_manifest or path.name.lower() == "androidmanifest.xml"
        has_layout = has_layout or folder_kind(path) == "layout"
        if has_manifest and has_layout:
            return 0.95
    if has_layout:
        return 0.5
    return 0.3 if has_manifest else 0.0


def scan(root: Path, app_name: str) -> Scan:
    return scan_tree(SourceTree(root))


def connect(app: App) -> Backend:
    app.check_settings(package=str, serial=(str, int), host=str, port=int, timeout=(int, float))
    return AndroidBackend(app)
