"""`uimcp scan`, `uimcp apps` and `uimcp run`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import typer

from langchain_uimcp.automation.apps import mcp_server
from langchain_uimcp.automation.apps.adapters import detect_framework, existing, is_url, scan_app, source_or_url
from langchain_uimcp.automation.apps.arguments import example, outline
from langchain_uimcp.automation.apps.model import App, Element
from langchain_uimcp.automation.apps.registry import Registry, discovered, with_settings
from langchain_uimcp.catalog.catalog import Catalog
from langchain_uimcp.cli.output import AsJson, Grants, Scope, Store, show, show_json, show_result, table, warn
from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.prose import counted, shorten
from langchain_uimcp.schema.walk import Json
from langchain_uimcp.store.opening import open_store
from langchain_uimcp.store.scopes import DEFAULT_SCOPE

AppPath = Annotated[
    str | None, typer.Argument(help="An app's source, an MCP config, or a web app's URL.", show_default=False)
]
Name = Annotated[str | None, typer.Option(help="What its opcodes start with. The default is the folder's name.")]
Framework = Annotated[str | None, typer.Option(help="An adapter's name, if it is not detected.")]
Url = Annotated[str | None, typer.Option(help="Where a web app is served.")]
Discover = Annotated[bool, typer.Option("--discover", help="Also open --url, for controls that the source lacks.")]
Patterns = Annotated[list[str], typer.Argument(help="APP, APP#ELEMENT or APP:VERB.", show_default=False)]

_NOT_SETTINGS = ("self", "root", "app", "name", "framework", "discover", "stop", "on_step")

apps = typer.Typer(help="Add, list, grant and remove apps.")


@contextlib.contextmanager
def open_registry(store: str | None, scope: str, tools: Catalog | None = None, **options: Any) -> Iterator[Registry]:
    catalog = Catalog(embeddings=None) if tools is None else tools
    with open_store(store) as opened, Registry(catalog, store=opened, scope=scope, **options) as registry:
        yield registry


def scan(
    path: AppPath = None,
    name: Name = None,
    framework: Framework = None,
    url: Url = None,
    discover: Discover = False,
    as_json: AsJson = False,
) -> None:
    """List an app's opcodes, from its source or, given a URL, from its pages."""
    root = source_or_url(path, url)
    app = scan_app(root, name, framework)
    if discover or is_url(root):
        app = discovered(with_settings(app, {"url": url} if url else {}))
    for file, reason in app.unreadable.items():
        warn(f"{file} was left out: {reason}.")
    if as_json:
        elements = [_as_json(app, element) for element in app.elements]
        show_json({"app": app.name, "framework": app.framework, "elements": elements, "unreadable": app.unreadable})
        return
    rows = [
        [outline(app.name, e), e.kind, shorten(e.help or e.label, 50), shorten(", ".join(e.screens), 30), e.source]
        for e in app.elements
    ]
    if rows:
        show(table(["opcode", "kind", "label", "screen", "source"], rows))
    show(_summary(app))


@apps.command()
def add(
    path: AppPath = None,
    name: Name = None,
    framework: Framework = None,
    url: Url = None,
    command: Annotated[str | None, typer.Option(help="What starts a command-line app.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting, as text or JSON.")
    ] = None,
    discover: Discover = False,
    grant: Annotated[bool, typer.Option("--grant", help="Also allow all of its actions.")] = False,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Scan an app and register it, or each server of an MCP config. Run it again after the source changes."""
    given = {key: value for key, value in (("url", url), ("command", command)) if value}
    given |= app_settings(settings)
    root = source_or_url(path, given.get("url"))
    framework = framework or detect_framework(root)
    names = [name]
    if framework == "mcp_server" and not name:
        names = list(mcp_server.servers(existing(root)))
    added = []
    with open_registry(store, scope) as registry:
        for each in names:
            app = registry.register_app(root, each, framework=framework, discover=discover, **given)
            if grant:
                registry.grant(app.name)
            listed = _listed(app, registry)
            added.append(listed)
            line = f"Added {_summary(app)}"
            if not listed["grants"]:
                line += f" Allow it to run with: uimcp apps grant {app.name}"
            if not as_json:
                show(line)
    if as_json:
        show_json(added)


@apps.command("list")
def list_apps(store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Show the registered apps and their grants."""
    with open_registry(store, scope) as registry:
        listed = [_listed(app, registry) for app in registry.apps.values()]
    rows = [[e["app"], e["framework"], e["elements"], ", ".join(e["grants"]) or "nothing", e["root"]] for e in listed]
    if as_json:
        show_json(listed)
    elif rows:
        show(table(["app", "framework", "elements", "granted", "source"], rows))
    else:
        show("No apps. Add one with: uimcp apps add PATH")


@apps.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context, store: Annotated[str | None, typer.Option(envvar="UIMCP_STORE", hidden=True)] = None
) -> None:
    if context.invoked_subcommand is None:
        list_apps(store)


@apps.command()
def remove(name: str, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Remove an app and its grants."""
    with open_registry(store, scope) as registry:
        registry.remove_app(name)
    show_result(as_json, {"removed": name}, f"Removed {name}.")


@apps.command()
def grant(patterns: Patterns, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Allow an app, one of its elements, or one verb."""
    with open_registry(store, scope) as registry:
        registry.grant(*patterns)
        show_result(as_json, {"grants": registry.grants}, f"Granted now: {', '.join(registry.grants)}.")


@apps.command()
def revoke(patterns: Patterns, store: Store = None, scope: Scope = DEFAULT_SCOPE, as_json: AsJson = False) -> None:
    """Take grants back."""
    with open_registry(store, scope) as registry:
        gone, left = registry.revoke(*patterns), registry.grants
    text = f"Revoked {', '.join(gone)}. Granted now: {', '.join(left) or 'nothing'}."
    show_result(as_json, {"revoked": gone, "grants": left}, text)


def run(
    opcodes: Annotated[list[str], typer.Argument(help="One or more, run in order.", show_default=False)],
    grant: Grants = None,
    store: Store = None,
    scope: Scope = DEFAULT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Run opcodes of registered apps. A web app gets a new page each time."""
    with open_registry(store, scope, grants=grant or ()) as registry:
        text = registry.run("\n".join(opcodes))
    show_result(as_json, {"result": text}, text)


def assignments(given: list[str] | None, option: str) -> dict[str, str]:
    if any("=" not in text for text in given or ()):
        raise ConfigError(f"Write {option} as NAME=VALUE.")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in given or ())}


def app_settings(given: list[str] | None) -> Json:
    settings = {name: _setting(text) for name, text in assignments(given, "--set").items()}
    if wrong := [name for name in settings if name in _NOT_SETTINGS]:
        raise ConfigError(f"{wrong[0]} is not a setting of an app, so --set cannot give it. See --help.")
    return settings


def _setting(text: str) -> Any:
    """Read a value as JSON, or else as text. A number too large for a port stays text, as a device's serial must."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, int | float) and abs(value) > 65_535:
        return text
    return value


def _summary(app: App) -> str:
    if is_url(app.root) and not app.elements:
        return f"{app.name}, at {app.root}. {app.name}#_look lists its controls."
    return f"{app.name} ({app.framework}), with {counted(len(app.elements), 'element')}."


def _listed(app: App, registry: Registry) -> Json:
    grants = [str(grant) for grant in registry.internal.grants() if grant.is_for(app.name)]
    about = {"app": app.name, "framework": app.framework, "root": app.root}
    return about | {"elements": len(app.elements), "grants": grants}


def _as_json(app: App, element: Element) -> Json:
    left_out = ["hints"]
    if element.command is None:
        left_out.append("flags")
    described: Json = {
        "id": element.id,
        "label": element.label,
        "kind": element.kind,
        "screen": next(iter(element.screens), None),
        "screens": element.screens,
        "params": [{k: v for k, v in asdict(param).items() if k not in left_out} for param in element.params],
        "opcode": example(app.name, element),
        "source": element.source,
    }
    if element.command is not None:
        described["command"] = element.command
    return described
