"""What the route helpers of TanStack Router and of React Router's `routes.ts` return."""

from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Evaluator,
    Function,
    Items,
    Record,
    Unknown,
    Value,
    literal,
    merged,
)

ROUTE_CONFIG = "@react-router/dev/routes"
ROUTE_ID = "#id"
"""The field with a TanStack route's full id, such as `/_shop/posts/$id`. It is empty for the root."""


def is_tanstack(package: str) -> bool:
    return package in ("@tanstack/react-router", "@tanstack/router")


def route_call(run: Evaluator, callee: Unknown, arguments: list[Value]) -> Value:
    """Return None for any other function."""
    if is_tanstack(callee.package):
        return _tanstack(run, callee, arguments)
    return _config(callee.path, arguments) if callee.package == ROUTE_CONFIG else None


def _tanstack(run: Evaluator, callee: Unknown, arguments: list[Value]) -> Value:
    name, head = callee.path, arguments[0] if arguments else None
    if name in ("createFileRoute", "createLazyFileRoute", "createLazyRoute") and literal(head):
        return Unknown(f"{ROUTE_ID}/{literal(head).removeprefix('/')}", callee.package)  # it takes its options next
    if name == "lazyRouteComponent" and isinstance(head, Function):
        return run.member(run.call(head, ()), literal(arguments[1]) if arguments[1:] else "default")
    given = merged([head]).fields
    route_id: Value
    if name.startswith(ROUTE_ID):
        route_id = name.removeprefix(ROUTE_ID)
    elif name in ("createRootRoute", "createRootRouteWithContext()"):
        route_id = ""
    elif name == "createRoute":
        getter = given.get("getParentRoute")
        above = run.member(run.call(getter, ()), ROUTE_ID) if isinstance(getter, Function) else UNKNOWN
        path, own_id = literal(given.get("path")), literal(given.get("id"))
        is_known = isinstance(above, str) and bool(path or (own_id and "path" not in given))
        route_id = f"{literal(above).rstrip('/')}/{path.strip('/') if path else '_' + own_id}" if is_known else UNKNOWN
    else:
        return None
    return Record(given | {ROUTE_ID: route_id}, open=True)


def _config(name: str, arguments: list[Value]) -> Value:
    first, second = [*arguments, None, None][:2]
    children = next((each for each in arguments[1:] if isinstance(each, Items)), None)
    if name == "route":
        return Record({"path": first, "file": second, "children": children})
    if name == "prefix":
        return Items((Record({"path": first, "children": children}),))
    return (
        Record({"file": first, "index": name == "index", "children": children}) if name in ("index", "layout") else None
    )
