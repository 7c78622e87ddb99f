"""The adapters that there are, and which of them fits a folder."""

import importlib
import re
import warnings
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from langchain_uimcp._files import StrPath
from langchain_uimcp.automation.apps.model import Adapter, App
from langchain_uimcp.automation.apps.web_react.browser.settings import origin_of
from langchain_uimcp.catalog.app_names import RESERVED_SERVERS, WORD, app_name
from langchain_uimcp.errors import ConfigError, UIMCPWarning

ENTRY_POINTS = "langchain_uimcp.adapters"
MAX_ELEMENTS = 20_000
_BUILT_IN = ("web_react", "cli_argparse", "android_xml", "mcp_server")
_GENERIC_FOLDERS = ("src", "app", "main", "res", "source", "lib")


def adapter_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def adapter(framework: str) -> Adapter:
    """Load one of the built-in adapters, or another package's by its entry point."""
    if framework in _BUILT_IN:
        loaded: Any = importlib.import_module(f"{__package__}.{framework}")
    elif framework in adapter_names():
        try:
            loaded = entry_points(group=ENTRY_POINTS)[framework].load()
        except Exception as error:  # another package's import
            raise ConfigError(f"The adapter {framework!r} cannot be loaded: {error}. Reinstall it.") from error
    else:
        raise ConfigError(f"There is no adapter {framework!r}. There are: {', '.join(adapter_names())}.")
    found: Adapter = loaded() if isinstance(loaded, type) else loaded
    return found


def detect_framework(root: StrPath) -> str:
    """Return the name of the adapter that best fits a folder, a file or a URL."""
    if is_url(root):
        return "web_react"
    path, scores = existing(root), {}
    for name in adapter_names():
        try:
            scores[name] = adapter(name).detect(path)
        except Exception as error:
            if name in _BUILT_IN:
                raise
            warnings.warn(f"The adapter {name!r} failed, and is left out: {error}", UIMCPWarning, stacklevel=1)
    best = max(scores, key=scores.__getitem__)
    if not scores[best] > 0:
        raise ConfigError(
            f"{root} does not look like a React, Python command-line or Android app, or an MCP config. "
            f"Give the folder that holds its source, or name a framework: {', '.join(scores)}."
        )
    return best


def scan_app(root: StrPath, name: str | None = None, framework: str | None = None) -> App:
    """Find an app's elements, without registering it. An app that is given by its URL has none until it runs."""
    if name is not None and (not WORD.fullmatch(name) or name.casefold() in RESERVED_SERVERS):
        raise ConfigError(f"An app cannot be named {name!r}. Try {app_name(name)!r}.")
    if is_url(root):
        return _app_at(str(root).strip(), name, framework)
    path = existing(root)
    framework = framework or detect_framework(path)
    chosen = adapter(framework)
    if name is None:
        name = getattr(chosen, "default_name", _folder_name)(path)
    scan = chosen.scan(path, name)
    if len(scan.elements) > MAX_ELEMENTS:
        raise ConfigError(f"{root} has over {MAX_ELEMENTS:,} elements. Register its parts as separate apps.")
    if len({element.id for element in scan.elements}) < len(scan.elements):
        raise ConfigError(f"The adapter {framework!r} gave two elements one id. Each needs its own.")
    return App(name, framework, str(path), tuple(scan.elements), dict(scan.settings), dict(scan.unreadable))


def is_url(root: StrPath) -> bool:
    return isinstance(root, str) and re.match(r"\s*https?://", root, re.IGNORECASE) is not None


def source_or_url(root: StrPath | None, url: object) -> StrPath:
    """Return what an app is given by: its source or, failing that, its `url` setting."""
    if root is not None:
        return root
    if not is_url(str(url)):
        raise ConfigError("Give the app's source, an MCP config, or a URL that starts with http:// or https://.")
    return str(url)


def _app_at(url: str, name: str | None, framework: str | None) -> App:
    """Return a web app with no source. Its root, which tells it from other apps, has no password or query."""
    if framework not in (None, "web_react"):
        raise ConfigError(f"Only a web app can be given by its URL. Give {framework} the app's source.")
    if not (origin := origin_of(url)):
        raise ConfigError("The app's URL needs a valid host and port, as in http://localhost:3000/.")
    name = name or app_name(re.sub(r"\W+", "_", urlsplit(origin).netloc.removeprefix("www.")))
    return App(name, "web_react", origin + urlsplit(url).path.rstrip("/"), (), {"url": url})


def existing(root: StrPath) -> Path:
    """Return an app's root as an absolute path, or raise `ConfigError` if there is nothing there."""
    try:
        return Path(root).expanduser().resolve(strict=True)
    except (OSError, RuntimeError, ValueError) as error:
        fix = "Check the path."
        if re.search(r"\w:\d", str(root)):  # as in localhost:3000
            fix = "Start a URL with http:// or https://."
        raise ConfigError(f"Cannot read {root}: {getattr(error, 'strerror', error)}. {fix}") from None


def _folder_name(path: Path) -> str:
    """Name an app after its file or folder, or after the nearest one above whose name is not generic."""
    own = path.stem if path.is_file() else path.name
    names = [own, *(parent.name for parent in path.parents)]
    return app_name(next((name for name in names if name.strip("_").lower() not in _GENERIC_FOLDERS), "").lower())
