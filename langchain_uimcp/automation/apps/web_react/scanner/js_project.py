"""The app's modules, and which of them an import path means."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from langchain_uimcp._files import parse_json
from langchain_uimcp.automation.apps.source_tree import SourceTree
from langchain_uimcp.automation.apps.web_react.scanner.js_modules import Module
from langchain_uimcp.errors import ConfigError

MAX_TAGS = 20_000
_NOT_THE_APP = re.compile(
    r"\.(?:test|spec|cy|stories|story|min)\.\w+$|\.d\.ts$|(?:^|/)__(?:tests|mocks)__/|^(?:src/)?(?:tests?|e2e|cypress)/",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"\.(?:[jt]sx?|mjs)$", re.IGNORECASE)
_CONFIGS = ("tsconfig.json", "jsconfig.json", "tsconfig.app.json")
_MAX_EXTENDS = 5


class Project:
    def __init__(self, tree: SourceTree, paths: Iterable[Path]) -> None:
        self.tree = tree
        self.modules: list[Module] = []
        for path in paths:
            name = tree.name(path)
            if not _NOT_THE_APP.search(name) and (text := tree.read(path)) and not _is_minified(name, text):
                self._add(Module(name, text))
        self._by_stem = {stem(module.name): module for module in self.modules}
        self._aliases: dict[str, list[tuple[str, str]]] = {}
        self._resolved: dict[tuple[str, str], Module | None] = {}

    def report(self, module: Module, reason: str) -> None:
        self.tree.report(self.tree.folder / module.name, reason)

    def resolve(self, importer: Module, path: str) -> Module | None:
        key = posixpath.dirname(importer.name), path
        if key not in self._resolved:
            stems = (stem(posixpath.normpath(each)) for each in self._candidates(*key))
            found = (self._by_stem.get(s) or self._by_stem.get(posixpath.normpath(f"{s}/index")) for s in stems)
            self._resolved[key] = next(filter(None, found), None)
        return self._resolved[key]

    def dependency(self, package: str, folder: str = "") -> str | None:
        """Return the version of a package that the app asks for, or `None`."""
        manifest = self._json(posixpath.join(folder, "package.json"))
        version = (_mapping(manifest.get("devDependencies")) | _mapping(manifest.get("dependencies"))).get(package)
        return None if version is None else str(version)

    def _json(self, name: str) -> dict[str, Any]:
        """Return the object in one of the app's JSON files, which is empty if there is no such file."""
        path = self.tree.folder / name
        try:
            if name.startswith(("..", "/")) or not path.is_file():
                return {}
            return _mapping(parse_json(self.tree.read(path) or "{}", name))
        except ConfigError:
            self.tree.report(path, "it is not valid JSON")
        except OSError:
            pass
        return {}

    def _add(self, module: Module) -> None:
        if len(module.sites) > MAX_TAGS:
            self.report(module, f"it has over {MAX_TAGS:,} JSX tags")
            return
        if module.has_error:
            self.report(module, "it has a syntax error, so only a part of it was read")
        self.modules.append(module)

    def _candidates(self, folder: str, path: str) -> Iterator[str]:
        if path.startswith("."):
            yield posixpath.join(folder, path)
            return
        for pattern, target in self._aliases_of(folder):
            start, star, end = pattern.partition("*")
            if path == pattern or (star and path.startswith(start) and path.endswith(end)):
                yield target.replace("*", path[len(start) : len(path) - len(end)], 1)
        if path.startswith(("@/", "~/", "src/")):  # usual in a bundler's config, which is code
            rest = path.partition("/")[2]
            yield from (posixpath.join(folder.partition("src")[0], "src", rest), f"src/{rest}", rest)

    def _aliases_of(self, folder: str) -> list[tuple[str, str]]:
        """Return the import aliases of the nearest folder that has any, the longest pattern first."""
        if folder not in self._aliases:
            own = [alias for name in _CONFIGS for alias in self._configured(posixpath.join(folder, name))]
            own.sort(key=lambda alias: -len(alias[0]))
            if not own and folder:
                own = self._aliases_of(posixpath.dirname(folder))
            self._aliases[folder] = own
        return self._aliases[folder]

    def _configured(self, name: str) -> Iterator[tuple[str, str]]:
        base, paths, paths_folder = None, None, ""
        for _ in range(_MAX_EXTENDS):
            config, folder = self._json(name), posixpath.dirname(name)
            options = _mapping(config.get("compilerOptions"))
            if base is None and isinstance(options.get("baseUrl"), str):
                base = posixpath.join(folder, options["baseUrl"])
            if paths is None and "paths" in options:
                paths, paths_folder = _mapping(options["paths"]), folder
            if not isinstance(extended := config.get("extends"), str):
                break
            name = posixpath.normpath(posixpath.join(folder, extended.removesuffix(".json") + ".json"))
        if base is not None:
            paths_folder = base
        for pattern, targets in (paths or {}).items():
            if isinstance(targets, list):
                yield from ((pattern, posixpath.join(paths_folder, str(target))) for target in targets)
        if base is not None:
            yield "*", posixpath.join(base, "*")


def stem(name: str) -> str:
    return _SUFFIX.sub("", name)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _is_minified(name: str, text: str) -> bool:
    has_long_lines = len(text) > 2000 and len(text) > 500 * text.count("\n")
    return has_long_lines and name.lower().endswith("js") and "</" not in text[-200:]
