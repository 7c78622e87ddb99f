"""A web app's settings, checked."""

import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from langchain_uimcp._files import read_json
from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.errors import ConfigError

KINDS: dict[str, type | tuple[type, ...]] = {
    "url": str,
    "origins": (list, tuple),
    "headless": bool,
    "browser": str,
    "browser_args": (list, tuple),
    "storage_state": str,
    "timeout": (int, float),
    "max_pages": int,
    "uploads": (str, list, tuple),
    "downloads": str,
}
_TIMEOUT, _MAX_PAGES = 10.0, 16
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_HEADLESS_PROGRAMS = ("chromium-headless-shell", "chrome-headless-shell")  # lighter than the whole browser
_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    """Return a URL's origin as a browser spells it. It is empty for all but a well-formed http or https URL."""
    try:
        parts = urlsplit(url.replace("\\", "/"))  # a browser reads a backslash as a slash
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return ""
    if parts.scheme not in _PORTS or not host:
        return ""
    if ":" in host:
        host = f"[{host}]"
    if port in (None, _PORTS[parts.scheme]):
        return f"{parts.scheme}://{host}"
    return f"{parts.scheme}://{host}:{port}"


def origins_of(app: App) -> frozenset[str]:
    addresses = [*filter(None, [app.settings.get("url")]), *app.settings.get("origins", ())]
    for address in addresses:
        if not origin_of(str(address)):
            raise ConfigError(f"The settings 'url' and 'origins' take http:// or https:// URLs, not {address!r}.")
    return frozenset(map(origin_of, addresses))


def folders_of(app: App, setting: str) -> tuple[Path, ...]:
    given = app.settings.get(setting, ())
    folders = [given] if isinstance(given, str) else given
    if not all(isinstance(folder, str) and folder and "\0" not in folder for folder in folders):
        raise ConfigError(f"The setting {setting!r} takes the path of a folder, not {given!r}.")
    return tuple(map(Path, folders))


@dataclass(frozen=True)
class Settings:
    url: str
    origins: frozenset[str]
    headless: bool
    browser: str | None
    """The path of the browser's program, or `None` for Playwright's own."""
    browser_args: tuple[str, ...]
    storage_state: Any
    timeout: float
    max_pages: int
    uploads: tuple[Path, ...]
    downloads: Path | None
    """The folder for downloads, or `None` for a new private one."""

    @classmethod
    def of(cls, app: App) -> "Settings":
        given = app.settings
        if not given.get("url"):
            raise ConfigError(
                f"The app {app.name!r} needs the address that it runs at: register_app(..., url=...), "
                "or uimcp apps add ... --set url=..."
            )
        if not 0 < (timeout := given.get("timeout", _TIMEOUT)) < math.inf:
            raise ConfigError(f"The setting 'timeout' must be a number of seconds above 0, not {timeout!r}.")
        return cls(
            url=given["url"],
            origins=origins_of(app),
            headless=given.get("headless", True),
            browser=_program(given.get("browser") or os.environ.get("UIMCP_BROWSER"), given.get("headless", True)),
            browser_args=tuple(map(str, given.get("browser_args", ()))),
            storage_state=_storage_state(given.get("storage_state")),
            timeout=timeout,
            max_pages=max(given.get("max_pages", _MAX_PAGES), 1),
            uploads=folders_of(app, "uploads"),
            downloads=next(iter(folders_of(app, "downloads")), None),
        )

    def allows(self, url: str) -> bool:
        return origin_of(url) in self.origins


def _storage_state(path: str | None) -> Any:
    if not path:
        return None
    state = read_json(Path(path).expanduser())
    if not isinstance(state, dict) or not state.keys() & {"cookies", "origins"}:
        raise ConfigError(f"{path} is not a storage state: it has no 'cookies' or 'origins', as Playwright saves them.")
    return state


def _program(named: str | None, headless: bool) -> str | None:
    if not named:
        programs = (*_HEADLESS_PROGRAMS, *_PROGRAMS) if headless else _PROGRAMS
        return next(filter(None, map(shutil.which, programs)), None)
    if found := shutil.which(Path(named).expanduser()):
        return found
    raise ConfigError(f"There is no program {named!r}. Point the setting 'browser', or UIMCP_BROWSER, at Chromium.")
