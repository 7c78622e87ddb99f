"""Reads the files that a step uploads, from the folders that the user granted and no others."""

import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path

from playwright.async_api import FilePayload

from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.errors import ActionError

_MAX_BYTES, _MAX_FILES = 48 * 1024 * 1024, 100  # Playwright takes under 50 MB at once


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
