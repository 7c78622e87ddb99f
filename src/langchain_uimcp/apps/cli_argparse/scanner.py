"""Finds where a program starts, follows it to where it parses its command line, and reads the parser."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from langchain_uimcp.apps.cli_argparse.commands import Command
from langchain_uimcp.apps.cli_argparse.elements import elements_of
from langchain_uimcp.apps.cli_argparse.frameworks import argparse_model, click_model, typer_model
from langchain_uimcp.apps.cli_argparse.frameworks.types import listed
from langchain_uimcp.apps.cli_argparse.project import IMPORTS_FRAMEWORK, Project
from langchain_uimcp.apps.cli_argparse.static import standard
from langchain_uimcp.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.apps.cli_argparse.static.objects import FAULTS, Budget, Stop
from langchain_uimcp.apps.cli_argparse.static.values import Function, Instance, Module, is_a, is_word
from langchain_uimcp.apps.ids import slug
from langchain_uimcp.apps.model import Scan
from langchain_uimcp.schema.walk import Json

_STEPS_PER_RUN, _STEPS_PER_SCAN = 600_000, 2_000_000
_MAX_STARTS = 30
_CHECKED_BYTES = 1_000_000
_LIBRARY = standard.LIBRARY | argparse_model.LIBRARY | click_model.LIBRARY | typer_model.LIBRARY
_GUARD = re.compile(r"""__name__\s*==\s*["']__main__""")


@dataclass(frozen=True)
class _Start:
    path: Path
    script: str = ""
    target: str = ""


def scan_project(project: Project, app_name: str) -> Scan:
    scanner, files = _Scanner(project), project.files()
    found = None
    for starts in _starts(project, files, app_name):
        read = [(command, start) for start in starts[:_MAX_STARTS] if (command := scanner.command_at(start))]
        if found := max(read, key=lambda pair: pair[0].size, default=None):
            break
    checked = 0
    for path in files:  # so that a broken file is reported even if nothing was seen to import it
        if not project.is_aside(path) and (checked := checked + len(project.text(path))) < _CHECKED_BYTES:
            project.syntax(path)
    if not found:
        return Scan([], project.tree.unreadable)
    return Scan(elements_of(found[0], app_name), project.tree.unreadable, _settings(project, found[1]))


def _starts(project: Project, files: list[Path], app_name: str) -> Iterator[list[_Start]]:
    """Likeliest first. Among equals, the one with the largest command line is the app."""
    scripts = [
        _Start(path, name, target)
        for name, target in project.scripts().items()
        if (path := project.locate(target.partition(":")[0])) and path.is_file()
    ]
    for name in (app_name, project.root.stem):
        yield [start for start in scripts if slug(start.script) == slug(name)]
    yield [start for start in scripts if slug(start.script) == slug(start.target.split(":")[0].split(".")[0])]
    yield scripts
    own = [path for path in files if not project.is_aside(path)]
    yield [_Start(path) for path in own if path.stem == "__main__"][:1]
    for paths in (own, [] if scripts else [path for path in files if project.is_aside(path)]):
        guarded = [path for path in paths if _GUARD.search(project.text(path))]
        yield [_Start(path) for path in guarded if slug(path.stem) == slug(app_name)]
        if not scripts:
            yield [_Start(path) for path in guarded]
            yield [
                _Start(path) for path in paths if path not in guarded and IMPORTS_FRAMEWORK.search(project.text(path))
            ]


def _settings(project: Project, start: _Start) -> Json:
    base, module = project.import_name(start.path)
    if not start.script and not (start.path.parent / "__init__.py").exists():
        return {"file": project.tree.name(start.path)}
    entry = start.target.removesuffix(":") or module.removesuffix(".__main__")
    return {"entry": entry, "import_from": project.tree.name(base)} | ({"script": start.script} if start.script else {})


class _Scanner:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._steps = _STEPS_PER_SCAN

    def command_at(self, start: _Start, chosen: Sequence[str] = ()) -> Command | None:
        vm = Interpreter(self._project, _LIBRARY, Budget(0), chosen=chosen)
        with self._allowance(vm, start):
            self._follow(vm, start)
        if vm.chosen or (chosen and not vm.parsed):
            return None
        read: list[tuple[Command, Instance]] = []
        with self._allowance(vm, start):
            for made in dict.fromkeys(vm.parsed or vm.built):
                with contextlib.suppress(*FAULTS):
                    read.append((_read(vm, made), made))
        if not read:
            return None
        command, made = max(read, key=lambda pair: pair[0].size)
        if len(chosen) < 2 and (chooser := argparse_model.chooser_of(made)):
            self._add_chosen(command, start, chosen, [w for w in listed(chooser.attrs.get("choices")) if is_word(w)])
        return command

    def _add_chosen(self, command: Command, start: _Start, chosen: Sequence[str], words: list[str]) -> None:
        """The program picks a second parser by hand, so it is followed once more for each word."""
        for word in words:
            if self._steps > 0 and (sub := self.command_at(start, [*chosen, word])):
                sub.separator = "lost_if_first" if sub.separator == "kept" and not chosen else "lost"
                command.commands[word] = sub
        if command.commands:  # or a grant for this command would reach all of those
            command.options = [option for option in command.options if option.flags]

    @contextlib.contextmanager
    def _allowance(self, vm: Interpreter, start: _Start) -> Iterator[None]:
        vm.budget.steps = allowed = min(_STEPS_PER_RUN, max(self._steps, 0))
        with contextlib.suppress(Stop, *FAULTS):
            yield
        self._steps -= allowed - vm.budget.steps
        if vm.budget.steps < 0:
            self._project.tree.report(start.path, "it takes too many steps to follow, so commands may be missing")

    def _follow(self, vm: Interpreter, start: _Start) -> None:
        name = self._project.import_name(start.path)[1]
        if start.target and not start.target.endswith(":"):
            vm.call(vm.resolve(start.target))
            module = vm.modules[name]
        else:
            if not (start.path.parent / "__init__.py").exists() and start.path.parent not in self._project.bases:
                self._project.look_in(start.path.parent)
            if "." in name:
                vm.load(name.rpartition(".")[0])
            vm.start(module := Module(name, start.path), run_as="__main__")
        if not vm.built:
            for function in [value for value in module.attrs.values() if isinstance(value, Function)]:
                if _builds_a_parser(function.node):
                    vm.call(function)


def _builds_a_parser(node: ast.AST) -> bool:
    return any("ArgumentParser" in (getattr(each, "attr", ""), getattr(each, "id", "")) for each in ast.walk(node))


def _read(vm: Interpreter, made: Instance) -> Command:
    if is_a(made, argparse_model.PARSER):
        return argparse_model.read(vm, made)
    return typer_model.read(vm, made) if is_a(made, typer_model.APP) else click_model.read(vm, made)
