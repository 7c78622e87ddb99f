"""Walks an app's source for a scanner, and keeps the list of files that could not be read."""

import os
from collections.abc import Iterator
from pathlib import Path

from langchain_uimcp._files import decode
from langchain_uimcp.errors import ConfigError

MAX_SOURCE_BYTES = 2 * 1024 * 1024
MAX_SOURCE_FILES = 50_000
_DEPENDENCIES = frozenset({"node_modules", "bower_components", "site-packages", "__pycache__", "__pypackages__"})
_OUTPUTS = frozenset({"build", "dist", "out", "coverage", "target", "vendor", "venv", "storybook-static"})


class SourceTree:
    """The files of an app's source. `root` is a folder, or one file."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root if root.is_dir() else root.parent
        self.unreadable: dict[str, str] = {}

    def files(self, *suffixes: str) -> Iterator[Path]:
        """Yield source files in a fixed order. Links to folders, and to files outside the root, are not followed."""
        if self.root != self.folder:
            if self.root.name.lower().endswith(suffixes):
                yield self.root
            return
        count = 0
        for folder, folders, names in os.walk(self.root, onerror=self._unlisted):
            folders[:] = sorted(name for name in folders if not self._skipped(Path(folder, name)))
            for name in sorted(name for name in names if name.lower().endswith(suffixes) and name[0] != "."):
                if (count := count + 1) > MAX_SOURCE_FILES:
                    raise ConfigError(f"{self.root} has over {MAX_SOURCE_FILES:,} source files. Scan the app's folder.")
                path = Path(folder, name)
                if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(self.root.resolve()):
                    self.report(path, "it links to a file outside the app")
                else:
                    yield path

    def read_bytes(self, path: Path) -> bytes | None:
        try:
            if not path.is_file():  # a pipe would block
                self.report(path, "it is not a regular file")
            elif path.stat().st_size > MAX_SOURCE_BYTES:
                self.report(path, f"it is over the limit of {MAX_SOURCE_BYTES >> 20} MB")
            else:
                return path.read_bytes()
        except OSError as error:
            self.report(path, error.strerror or "it cannot be read")
        return None

    def read(self, path: Path) -> str | None:
        """Return a file's text, without a BOM and with plain line endings."""
        if (data := self.read_bytes(path)) is None:
            return None
        try:
            return decode(data)
        except UnicodeDecodeError:
            self.report(path, "it is not UTF-8 text")
            return None

    def report(self, path: Path, reason: str) -> None:
        """Record why a file was left out. The first reason for each file is kept."""
        self.unreadable.setdefault(self.name(path), reason)

    def name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def _unlisted(self, error: OSError) -> None:
        self.report(Path(error.filename), error.strerror or "it cannot be listed")

    def _skipped(self, folder: Path) -> bool:
        """Return whether a folder holds no source of the app's own.
        Inside source, as in `src/pages/build` or a Python package, an output folder's name is just a name.
        """
        name = folder.name.lower()
        if name.startswith(".") or name in _DEPENDENCIES or os.path.exists(folder / "pyvenv.cfg"):  # noqa: PTH110
            return True
        in_source = "src" in folder.relative_to(self.root).parts or os.path.exists(folder / "__init__.py")  # noqa: PTH110
        return name in _OUTPUTS and not in_source
