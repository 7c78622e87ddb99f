"""Finds where a program starts, follows it to where it parses its command line, and reads the parser."""

import ast
import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from langchain_uimcp.automation.apps.cli_argparse.command_elements import elements_of
from langchain_uimcp.automation.apps.cli_argparse.commands import Command
from langchain_uimcp.automation.apps.cli_argparse.frameworks import argparse_model, click_model, typer_model
from langchain_uimcp.automation.apps.cli_argparse.frameworks.parser_values import listed
from langchain_uimcp.automation.apps.cli_argparse.python_project import IMPORTS_FRAMEWORK, Project
from langchain_uimcp.automation.apps.cli_argparse.static import reflection_model, stdlib_model
from langchain_uimcp.automation.apps.cli_argparse.static.interpreter import Interpreter
from langchain_uimcp.automation.apps.cli_argparse.static.objects import FAULTS, Budget, Stop
from langchain_uimcp.automation.apps.cli_argparse.static.python_values import Function, Instance, Module, is_a, is_word
from langchain_uimcp.automation.apps.element_ids import slug
from langchain_uimcp.automation.apps.model import Scan
from langchain_uimcp.schema.walk import Json

_STEPS_PER_RUN, _STEPS_PER_SCAN = 600_000, 2_000_000
_MAX_SECONDS, _MAX_STARTS = 30, 30
_CHECKED_CHARS = 1_000_000
_LIBRARY = (
    stdlib_model.LIBRARY | reflection_model.LIBRARY | argparse_model.LIBRARY | click_model.LIBRARY | typer_model.LIBRARY
)
_GUARD = re.compile(r"""__name__\s*==\s*["']__main__""")


@dataclass(frozen=True)
class _Start:
    path: Path
    script: str = ""
    target: str = ""


@dataclass(frozen=True)
class _Found:
    command: Command
    path: Path
    settings: Json


def scan_project(project: Project, app_name: str) -> Scan:
    scanner, files = _Scanner(project), project.files()
    found = None
    for starts in _starts(project, files, app_name):
        candidates = filter(None, map(scanner.find, starts[:_MAX_STARTS]))
        if found := max(candidates, key=lambda each: (each.command.size, bool(each.settings)), default=None):
            break
    checked = 0
    for path in files:  # so that a broken file is reported even if nothing was seen to import it
        if not project.is_aside(path) and checked < _CHECKED_CHARS:
            checked += len(project.text(path))
            project.syntax(path)
    if not found:
        return Scan([], project.tree.unreadable)
    elements, whole = elements_of(found.command, app_name)
    if not whole:
        project.tree.report(found.path, "it has too many options, so commands are missing")
    return Scan(elements, project.tree.unreadable, found.settings)


def _starts(project: Project, files: list[Path], app_name: str) -> Iterator[list[_Start]]:
    """Yield groups of places where the program may start, likeliest first. In a group, the largest parser wins."""
    scripts = [
        _Start(path, name, target)
        for name, target in project.scripts().items()
        if (path := project.locate(target.partition(":")[0])) and path.is_file()
    ]
    packages = [start.target.split(":")[0].split(".")[0] for start in scripts]
    for names in ([app_name], [project.root.stem], packages, [start.script for start in scripts]):
        yield (named := [start for start in scripts if slug(start.script) in map(slug, names)])
        if named:  # another of the package's programs is no stand-in for the one that is meant
            break
    own = [path for path in files if not project.is_aside(path)]
    yield [_Start(path) for path in own if path.stem == "__main__"][:1]
    if scripts:
        return
    for paths in (own, [path for path in files if project.is_aside(path)]):
        guarded = {path for path in paths if _GUARD.search(project.text(path))}
        using = {path for path in paths if IMPORTS_FRAMEWORK.search(project.text(path))}
        ranked = sorted(
            guarded | using, key=lambda path: (path not in using, path not in guarded, len(path.parts), path)
        )
        yield [_Start(path) for path in ranked if slug(path.stem) == slug(app_name)]
        yield [_Start(path) for path in ranked]


class _Scanner:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._steps = _STEPS_PER_SCAN
        self._deadline = time.monotonic() + _MAX_SECONDS

    def find(self, start: _Start, chosen: Sequence[str] = ()) -> _Found | None:
        """Follow the program from a start, and return its command line. `chosen` are subcommands to assume."""
        if not start.script:
            self._project.start_from(start.path)
        vm = Interpreter(self._project, _LIBRARY, Budget(0, self._deadline), chosen=chosen)
        module = Module(self._project.import_name(start.path)[1], start.path)
        with self._allowance(vm, start):
            if start.target.partition(":")[2]:
                vm.call(vm.resolve(start.target))
                module = vm.modules[module.name]
            else:
                vm.load(module.name.rpartition(".")[0])
                vm.start(module, run_as="__main__")
        runs = bool(start.script or vm.parsed or _GUARD.search(self._project.text(start.path)))
        called = ""
        with self._allowance(vm, start):
            if not vm.parsed and not (runs and vm.built):
                for called in _parser_builders(module):
                    vm.call(module.attrs[called])
                    if vm.parsed:
                        break
        if vm.chosen or (chosen and not vm.parsed):  # the chosen words led to no parser
            return None
        if not (read := self._largest(vm, start)):
            return None
        command, made = read
        if len(chosen) < 2 and (chooser := argparse_model.chooser_of(made)):
            self._add_chosen(command, start, chosen, [w for w in listed(chooser.attrs.get("choices")) if is_word(w)])
        if runs:
            return _Found(command, start.path, self._settings(start))
        # Nothing in the module starts the program, but calling its `main` or its click command would.
        entries = [name for name, value in module.attrs.items() if value is made and command.syntax == "click"]
        if called == "main":
            entries = ["main"]
        if not entries:
            return _Found(command, start.path, {})
        return _Found(command, start.path, self._settings(replace(start, target=f"{module.name}:{entries[0]}")))

    def _largest(self, vm: Interpreter, start: _Start) -> tuple[Command, Instance] | None:
        read = []
        with self._allowance(vm, start):
            for made in dict.fromkeys(vm.parsed or vm.built):
                with contextlib.suppress(*FAULTS):
                    read.append((_read(vm, made), made))
        largest = max(read, key=lambda pair: pair[0].size, default=None)
        if largest and vm.parsed:  # a parser that reads `--config` first may be larger than what is seen of the next
            largest[0].unseen_options |= any(command.unseen_options for command, _ in read)
        return largest

    def _add_chosen(self, command: Command, start: _Start, chosen: Sequence[str], words: list[str]) -> None:
        """Add the subcommands of a program that picks a second parser by hand, following it once for each word."""
        for word in words:
            if self._steps > 0 and (found := self.find(start, [*chosen, word])):
                sub = command.commands[word] = found.command
                if sub.separator == "kept" and not chosen:
                    sub.separator = "lost_if_first"
                else:
                    sub.separator = "lost"
        if command.commands:  # or a grant for this command would reach all of those
            command.options = [option for option in command.options if option.flags]

    def _settings(self, start: _Start) -> Json:
        base, module = self._project.import_name(start.path)
        if not start.target and base == start.path.parent:
            return {"file": self._project.tree.name(start.path)}
        entry = start.target.removesuffix(":") or module.removesuffix(".__main__")
        script = {"script": start.script} if start.script else {}
        return script | {"entry": entry, "import_from": self._project.tree.name(base)}

    @contextlib.contextmanager
    def _allowance(self, vm: Interpreter, start: _Start) -> Iterator[None]:
        """Give the interpreter its share of the scan's steps, and report a file that uses them all."""
        vm.budget.steps = allowed = min(_STEPS_PER_RUN, max(self._steps, 0))
        with contextlib.suppress(Stop, *FAULTS):
            yield
        self._steps -= allowed - vm.budget.steps
        if vm.budget.steps < 0:
            self._project.tree.report(start.path, "it takes too many steps to follow, so commands may be missing")


def _parser_builders(module: Module) -> list[str]:
    """Return what to call in a module that was not seen to start: `main`, then the functions that make a parser."""
    functions = {name: value for name, value in module.attrs.items() if isinstance(value, Function)}
    builders = [name for name, function in functions.items() if _builds_a_parser(function.node)]
    if "main" in functions:
        builders.insert(0, "main")
    return builders


def _builds_a_parser(node: ast.AST) -> bool:
    return any("ArgumentParser" in (getattr(each, "attr", ""), getattr(each, "id", "")) for each in ast.walk(node))


def _read(vm: Interpreter, made: Instance) -> Command:
    if is_a(made, argparse_model.PARSER):
        return argparse_model.read(vm, made)
    if is_a(made, typer_model.APP):
        return typer_model.read(vm, made)
    return click_model.read(vm, made)
