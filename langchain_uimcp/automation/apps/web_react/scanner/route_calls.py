"""What the route helpers of TanStack Router and of React Router's `routes.ts` return."""

from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Evaluator,
    Function,
    Items,
    Record,
    Unknown,
    Value,
    first_of,
    literal,
    merged,
)

ROUTE_CONFIG = "@react-router/dev/routes"
ROUTE_ID = "#id"
"""The field with a TanStack route's full id, such as `/_shop/posts/$id`. It is empty for the root."""


def is_tanstack(package: str) -> bool:
    return package in ("@tanstack/react-router", "@tanstack/router")


def route_call(run: Evaluator, callee: Unknown, arguments: list[Value]) -> Value:
    """Return what a route helper gives, and `None` for any other function."""
    if is_tanstack(callee.package):
        return _tanstack(run, callee, arguments)
    if callee.package == ROUTE_CONFIG:
        return _config(callee.path, arguments)
    return None


def _tanstack(run: Evaluator, callee: Unknown, arguments: list[Value]) -> Value:
    name, head = callee.path, first_of(arguments)
    if name in ("createFileRoute", "createLazyFileRoute", "createLazyRoute") and literal(head):
        return Unknown(f"{ROUTE_ID}/{literal(head).removeprefix('/')}", callee.package)  # it takes its options next
    if name == "lazyRouteComponent" and isinstance(head, Function):
        export = literal(arguments[1]) if len(arguments) > 1 else "default"
        return run.member(run.call(head, ()), export)
    given = merged([head]).fields
    route_id: Value
    if name.startswith(ROUTE_ID):
        route_id = name.removeprefix(ROUTE_ID)
    elif name in ("createRootRoute", "createRootRouteWithContext()"):
        route_id = ""
    elif name == "createRoute":
        route_id = _child_route_id(run, given)
    else:
        return None
    return Record(given | {ROUTE_ID: route_id}, open=True)


def _child_route_id(run: Evaluator, given: dict[str, Value]) -> Value:
    """Return the id of the route that `createRoute` makes: its parent's, then its path or its own id."""
    getter = given.get("getParentRoute")
    if not isinstance(getter, Function):
        return UNKNOWN
    parent = run.member(run.call(getter, ()), ROUTE_ID)
    if not isinstance(parent, str):
        return UNKNOWN
    if path := literal(given.get("path")):
        return f"{parent.rstrip('/')}/{path.strip('/')}"
    if "path" not in given and (own_id := literal(given.get("id"))):
        return f"{parent.rstrip('/')}/_{own_id}"
    return UNKNOWN


def _config(name: str, arguments: list[Value]) -> Value:
    first, second = [*arguments, None, None][:2]
    children = next((each for each in arguments[1:] if isinstance(each, Items)), None)
    if name == "route":
        return Record({"path": first, "file": second, "children": children})
    if name == "prefix":
        return Items((Record({"path": first, "children": children}),))
    if name in ("index", "layout"):
        return Record({"file": first, "index": name == "index", "children": children})
    return None
