"""Python command-line programs: their commands are read from argparse, click or typer code, and run as processes."""

from itertools import islice
from pathlib import Path

from langchain_uimcp.automation.apps.cli_argparse.python_project import IMPORTS_FRAMEWORK, Project
from langchain_uimcp.automation.apps.model import App, Backend, Scan

FOLDER_SETTINGS = ("cwd",)

_SAMPLED_FILES = 400


def detect(root: Path) -> float:
    """Return how sure it is, from 0 to 1, that a folder or a file is a Python command-line program."""
    project = Project(root)
    sampled = islice(project.files(), _SAMPLED_FILES)
    with_parser = next((path for path in sampled if IMPORTS_FRAMEWORK.search(project.text(path))), None)
    if with_parser is None:
        return 0.2 if project.scripts() else 0.0
    if project.scripts():
        return 0.9
    return 0.3 if project.is_aside(with_parser) else 0.65


def scan(root: Path, app_name: str) -> Scan:
    from langchain_uimcp.automation.apps.cli_argparse.scanner import scan_project

    return scan_project(Project(root), app_name)


def connect(app: App) -> Backend:
    from langchain_uimcp.automation.apps.cli_argparse.backend import CommandBackend

    return CommandBackend(app)
