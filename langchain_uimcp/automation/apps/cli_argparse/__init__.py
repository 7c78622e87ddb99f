"""Python command-line programs: their commands are read from argparse, click or typer code, and run as processes."""

from itertools import islice
from pathlib import Path

from langchain_uimcp.automation.apps.cli_argparse.python_project import IMPORTS_FRAMEWORK, Project
from langchain_uimcp.automation.apps.model import App, Backend, Scan

FOLDER_SETTINGS = ("cwd",)

_SAMPLED_FILES = 400


def detect(root: Path) -> float:
    project = Project(root)
    for path in islice(project.files(), _SAMPLED_FILES):
        if IMPORTS_FRAMEWORK.search(project.text(path)):
            return 0.9 if project.scripts() else 0.3 if project.is_aside(path) else 0.65
    return 0.2 if project.scripts() else 0.0


def scan(root: Path, app_name: str) -> Scan:
    from langchain_uimcp.automation.apps.cli_argparse.scanner import scan_project

    return scan_project(Project(root), app_name)


def connect(app: App) -> Backend:
    from langchain_uimcp.automation.apps.cli_argparse.backend import CommandBackend

    return CommandBackend(app)
