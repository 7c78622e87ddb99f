"""Files that leave or enter a page: downloads get a safe, free name, and uploads come from granted folders only."""

import asyncio
import contextlib
import io
import mimetypes
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from playwright.async_api import Download, Error, FilePayload

from langchain_uimcp.automation.apps.web_react.browser.chromium import reason
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.errors import ActionError

_MAX_PER_STEP, _STEM_BYTES, _SUFFIX_BYTES, _PATH_CHARS = 10, 120, 24, 1000
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", re.IGNORECASE)  # as Windows reserves them
_MAX_BYTES, _MAX_FILES = 48 * 1024 * 1024, 100  # Playwright takes under 50 MB at once


def safe_name(suggested: str) -> str:
    """Return a file name that is not a path, a hidden file, an option or a device, and has no shell syntax."""
    name = re.split(r"[/\\]", suggested)[-1]
    name = re.sub(r"[^\w .+,@-]", "_", name).lstrip(" .-").rstrip(" .") or "download"
    if _DEVICE.match(name):
        name = f"_{name}"
    parts = ((Path(name).stem, _STEM_BYTES), (Path(name).suffix, _SUFFIX_BYTES))
    return "".join(text.encode()[:limit].decode(errors="ignore") for text, limit in parts)


class Downloads:
    """One tab's downloads. Without a folder, they go to a new private one, which outlives the tab."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._running: dict[asyncio.Task[None], str] = {}
        self._reports: list[str] = []
        self.saved: list[str] = []
        """The paths of the files that were saved since `clear`."""
        self._started = 0

    def start(self, download: Download) -> None:
        self._started += 1
        name = safe_name(download.suggested_filename)
        task = asyncio.create_task(self._finish(download, name, is_wanted=self._started <= _MAX_PER_STEP))
        self._running[task] = name
        task.add_done_callback(self._running.pop)

    async def wait(self, seconds: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)

    def reports(self) -> list[str]:
        """Return a few words on each download since `clear`, whether it has ended or not."""
        reports = self._reports + [f"still downloading {quoted(name)}; use _wait" for name in self._running.values()]
        if self._started > _MAX_PER_STEP:
            reports.append(f"refused {self._started - _MAX_PER_STEP} more downloads")
        return reports

    def clear(self) -> None:
        self.saved, self._reports, self._started = [], [], 0

    @property
    def any_ended(self) -> bool:
        return bool(self._reports)

    def save(self, name: str, content: bytes) -> None:
        self._write(name, io.BytesIO(content), "saved", self._private_or_chosen())

    async def _finish(self, download: Download, name: str, *, is_wanted: bool) -> None:
        try:
            if not is_wanted:
                await download.cancel()
                return
            with (await download.path()).open("rb") as source:
                await asyncio.to_thread(self._write, name, source, "downloaded", self._private_or_chosen())
        except (Error, OSError) as error:
            self._reports.append(f"could not download {quoted(name)}: {quoted(reason(error))}")
        with contextlib.suppress(Error):
            await download.delete()

    def _private_or_chosen(self) -> Path:
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="uimcp-downloads-"))
        return self._folder

    def _write(self, name: str, source: BinaryIO, verb: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        numbered = (f"{Path(name).stem}-{number}{Path(name).suffix}" for number in count(2))
        for candidate in chain([name], numbered):
            path = folder / candidate
            with contextlib.suppress(FileExistsError), path.open("xb") as file:  # this follows no link
                shutil.copyfileobj(source, file)
                self._reports.append(f"{verb} {quoted(str(path), _PATH_CHARS)} ({file.tell():,} bytes)")
                self.saved.append(str(path))
                return


def read_uploads(paths: Sequence[str], folders: Sequence[Path]) -> list[FilePayload]:
    """Return the files' contents. Given a path, the browser would read it later, when it may lead elsewhere."""
    if not folders:
        raise ActionError(
            "No folder is granted for uploads. The user can grant one: register_app(..., uploads=FOLDER), "
            "or uimcp apps add ... --set uploads=FOLDER"
        )
    if len(paths) > _MAX_FILES:
        raise ActionError(f"One upload may have {_MAX_FILES} files at most.")
    files: list[FilePayload] = []
    bytes_left = _MAX_BYTES
    for path in paths:
        try:
            with _granted_file(path, folders).open("rb") as file:
                content = file.read(bytes_left + 1)
        except OSError as error:
            raise ActionError(f"Cannot read {quoted(path, 200)}: {error.strerror}.") from None
        if (bytes_left := bytes_left - len(content)) < 0:
            raise ActionError(f"One upload may have {_MAX_BYTES >> 20} MB at most.")
        name = Path(path).name
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        files.append({"name": name, "mimeType": kind, "buffer": content})
    return files


def _granted_file(path: str, folders: Sequence[Path]) -> Path:
    """Return the real file. The error is the same for one that is missing, so it tells nothing of other folders."""
    granted = [Path(os.path.realpath(folder)) for folder in folders]
    for folder in granted:
        try:
            real = (folder / os.path.expanduser(path)).resolve(strict=True)  # noqa: PTH111
        except (OSError, RuntimeError, ValueError):
            continue
        if any(map(real.is_relative_to, granted)) and real.is_file():
            return real
    listed = ", ".join(quoted(str(folder), 200) for folder in folders)
    raise ActionError(f"{quoted(path, 200)} is not a file in a folder that is granted for uploads: {listed}.")
