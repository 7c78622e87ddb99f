"""Finds a React app's controls and routes by reading its source.

`js_modules` indexes each file. The `interpreter` works out what expressions may stand for, and `render` expands the
app's components with those values into one tree of `tags`, which holds every branch. `elements` reads that tree much as
a browser would. Each stage is bounded, and none runs the app's code.
"""

from collections.abc import Iterable
from pathlib import Path

from langchain_uimcp.automation.apps.model import Scan
from langchain_uimcp.automation.apps.source_tree import SourceTree
from langchain_uimcp.automation.apps.web_react.scanner.elements import elements_of
from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter
from langchain_uimcp.automation.apps.web_react.scanner.js_project import Project
from langchain_uimcp.automation.apps.web_react.scanner.render import AppRendering


def scan_tree(tree: SourceTree, paths: Iterable[Path]) -> Scan:
    run = Interpreter(Project(tree, paths))
    return Scan(elements_of(AppRendering(run).tree(), run), tree.unreadable)
