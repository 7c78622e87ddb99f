"""Where a Python program's modules and entry points are."""

import ast
import configparser
import os
import re
import tomllib
import warnings
from collections.abc import Iterator
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from langchain_uimcp._files import decode
from langchain_uimcp.automation.apps.source_tree import SourceTree

IMPORTS_FRAMEWORK = re.compile(r"\b(?:import|from) [\w., ]{0,200}?(?:argparse|click|typer)\b")
INSTALL_FOLDERS = ("site-packages", "dist-packages")

_ASIDE = re.compile(r"tests?|testing|docs?|examples?|samples?|benchmarks?|scripts?|tools|ci|test_.*|.*_test|conftest")
_BUILD_FILES = ("setup.py", "noxfile.py")
_TARGET = re.compile(r"\s*([\w.]+)\s*(?::\s*([\w.]+))?")
_SETUP_SCRIPTS = re.compile(r"""console_scripts["']\s*:\s*[\[(]([^\])]{0,5000})""")

EntryPoints = dict[str, dict[str, str]]


class Project:
    """The source of a Python program.
    `root` is a file, a package, or a folder that holds packages at its top or in `src`.
    """

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.abspath(root))  # noqa: PTH100
        self.tree = SourceTree(self.root)
        base = import_folder(self.tree.folder)
        self._usual_bases = [base]
        if base == self.root:
            self._usual_bases = [base / "src", base / "lib", base]
        self.bases = self._usual_bases
        self._own_package = None
        if base != self.tree.folder or base.name in INSTALL_FOLDERS:
            self._own_package = self.root.relative_to(base).as_posix().split("/")[0].removesuffix(".py")
        self._texts: dict[Path, str] = {}
        self._syntax: dict[Path, ast.Module] = {}
        self._located: dict[str, Path | None] = {}

    def files(self) -> list[Path]:
        """Return the Python files: the program's own before tests and scripts, and the shallow before the deep."""
        return sorted(self.tree.files(".py"), key=lambda path: (self.is_aside(path), len(path.parts)))

    def is_aside(self, path: Path) -> bool:
        """Return whether a file is a test, an example or a build script, and so no part of the program."""
        names = Path(self.tree.name(path)).with_suffix("").parts
        return path != self.root and (path.name in _BUILD_FILES or any(map(_ASIDE.fullmatch, names)))

    def locate(self, module: str) -> Path | None:
        """Return a module's file, or the folder of a package without one, or `None` if it is not the program's."""
        if module not in self._located:
            self._located[module] = next(self._places(module.split(".")), None)
        return self._located[module]

    def _places(self, names: list[str]) -> Iterator[Path]:
        if self._own_package not in (None, names[0]) or not all(re.fullmatch(r"[\w-]+", name) for name in names):
            return
        stems = [(base, base.joinpath(*names)) for base in self.bases]
        files = [(base, path) for base, stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
        for exists, places in ((os.path.isfile, files), (os.path.isdir, stems)):
            yield from (path for base, path in places if exists(path) and path.resolve().is_relative_to(base.resolve()))

    def start_from(self, path: Path) -> None:
        """Resolve imports as a script would: first from the folder that it, or its package, is in."""
        bases = list(dict.fromkeys([import_folder(path.parent), *self._usual_bases]))
        if bases != self.bases:
            self.bases, self._located = bases, {}

    def import_name(self, path: Path) -> tuple[Path, str]:
        """Return the folder that a file is imported from, and its module's name."""
        base = next(base for base in self.bases if path.is_relative_to(base))
        return base, ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__")

    def text(self, path: Path) -> str:
        if path not in self._texts:
            data, self._texts[path] = self.tree.read_bytes(path) or b"", ""
            try:
                self._texts[path] = decode(data)
            except UnicodeDecodeError:
                try:
                    self._texts[path] = decode_source(data)
                except (SyntaxError, UnicodeError, LookupError):
                    self.tree.report(path, "it is not UTF-8 text, and declares no other encoding")
        return self._texts[path]

    def syntax(self, path: Path) -> ast.Module:
        if path not in self._syntax:
            self._syntax[path] = ast.Module([], [])
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._syntax[path] = ast.parse(self.text(path))
            except SyntaxError as error:
                self.tree.report(path, f"line {error.lineno or 1}: {error.msg}")
            except (ValueError, RecursionError, MemoryError):
                self.tree.report(path, "it holds a null byte, or is nested too deeply")
        return self._syntax[path]

    def scripts(self) -> dict[str, str]:
        return self.entry_points.get("console_scripts", {})

    @cached_property
    def entry_points(self) -> EntryPoints:
        """The entry points that lead into the program, by group and name, as `module:attribute`."""
        paths = [checkout_of(self.bases[-1]) / name for name in ("pyproject.toml", "setup.cfg", "setup.py")]
        paths += sorted(path for base in self.bases for path in base.glob("*-info/entry_points.txt"))
        found: EntryPoints = {}
        for path in filter(os.path.isfile, paths):
            try:
                for group, name, target in _declared(path.name, self.text(path)):
                    if (match := _TARGET.match(target)) and self._holds(match[1], group):
                        found.setdefault(group, {}).setdefault(name, f"{match[1]}:{match[2] or ''}")
            except (ValueError, configparser.Error, AttributeError, RecursionError) as error:
                self.tree.report(path, f"its entry points cannot be read: {str(error).splitlines()[0]}")
        return found

    def _holds(self, module: str, group: str) -> bool:
        path = self.locate(module)
        return path is not None and (group != "console_scripts" or path.is_relative_to(self.root))


def import_folder(folder: Path) -> Path:
    """Return the nearest folder, from this one up, that is not itself a package."""
    while folder != folder.parent and (os.path.isfile(folder / "__init__.py") or folder.parent.name in INSTALL_FOLDERS):  # noqa: PTH113
        folder = folder.parent
    return folder


def checkout_of(base: Path) -> Path:
    return base.parent if base.name in ("src", "lib") else base


def _declared(file_name: str, text: str) -> Iterator[tuple[str, str, str]]:
    groups: dict[str, Any]
    if file_name == "pyproject.toml":
        data = tomllib.loads(text)
        project, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {})
        groups = {**poetry.get("plugins", {}), **project.get("entry-points", {})}
        groups["console_scripts"] = {**poetry.get("scripts", {}), **project.get("scripts", {})}
    elif file_name == "setup.py":
        groups = {"console_scripts": _pairs(re.sub("[\"',]", "\n", "".join(_SETUP_SCRIPTS.findall(text))))}
    else:
        ini = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=", ": "))
        ini.optionxform = str  # type: ignore[assignment,method-assign]
        ini.read_string(text, file_name)
        groups = {name: dict(ini[name]) for name in ini.sections()}
        if file_name == "setup.cfg":
            groups = {name: _pairs(lines) for name, lines in groups.get("options.entry_points", {}).items()}
    for group, entries in groups.items():
        yield from ((group, name, target) for name, target in entries.items() if isinstance(target, str))


def _pairs(lines: str) -> dict[str, str]:
    split = (line.partition("=") for line in lines.splitlines())
    return {name.strip(): target for name, equals, target in split if equals}
