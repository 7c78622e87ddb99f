"""What calls return: the app's own functions, list methods, and the helpers of React and its usual libraries."""

import re

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.js_modules import ROUTER_CALLS, Module
from langchain_uimcp.automation.apps.web_react.scanner.js_syntax import parts
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Class,
    Evaluator,
    Function,
    Items,
    Jsx,
    Record,
    Rows,
    Scope,
    Text,
    Unknown,
    Value,
    Wrapped,
    concat,
    first_of,
    literal,
    merged,
    translation,
)
from langchain_uimcp.automation.apps.web_react.scanner.route_calls import ROUTE_ID, route_call

_SAME_AS_ARGUMENT = frozenset(
    {"memo", "forwardRef", "observer", "useCallback", "createPortal", "freeze", "toArray", "createRoutesFromElements"}
)
_STYLED_TAG = re.compile(r"(?:styled|chakra)\.([a-z][a-z\d]*)")
_TRANSLATE = frozenset({"t", "_", "__", "translate", "gettext", "formatMessage"})


def read_call(run: Evaluator, node: Node, scope: Scope) -> Value:
    """Return what a call may give."""
    module, target = scope.module, node.child_by_field_name("function")
    name, given = module.called_name(node), node.child_by_field_name("arguments")
    nodes = parts(given) if given and given.type == "arguments" else []
    if name in ("createClass", "createReactClass") and nodes:
        return Class(nodes[0], scope)
    arguments = [run.evaluate(each, scope) for each in nodes]
    head = first_of(arguments)
    if name in ("import", "require"):
        found = run.imported(module, literal(head), "*")
        if name == "require" and isinstance(found, Module) and b"module.exports =" in found.source:
            return run.member(found, "default")
        return found
    if site := module.sites.get(node.id):
        props = arguments[1:2]
        if name in ROUTER_CALLS:
            return Jsx(Unknown(name, "react-router"), merged([*props, Record({"routes": head})]), site, run.owner)
        if children := arguments[2:]:  # of `createElement`
            props.append(Record({"children": Items(tuple(children))}))
        return Jsx(head, merged(props), site, run.owner)
    if name in _TRANSLATE and arguments:
        return _translated(arguments)
    if target and target.type == "member_expression":
        owner = run.evaluate(target.child_by_field_name("object"), scope)
        if (result := _method(run, owner, name, arguments)) is not None:
            return result
        callee = run.member(owner, name)
    else:
        callee = run.evaluate(target, scope)
    if isinstance(callee, Function):
        has_spread = any(each.type == "spread_element" for each in nodes)
        return run.call(callee, None if has_spread else arguments)
    if isinstance(callee, Wrapped):  # styled("a") takes its styles next
        return callee
    if not isinstance(callee, Unknown):
        callee = UNKNOWN
    return _library(run, callee, name, arguments)


def loaded(run: Evaluator, loader: Value) -> Value:
    """Return what a function such as `() => import("./Page")` gives."""
    return run.call(loader, ()) if isinstance(loader, Function) else UNKNOWN


def _method(run: Evaluator, owner: Value, name: str, arguments: list[Value]) -> Value:
    """Return what a method gives, or `None` if it is not one that is known here."""
    head = first_of(arguments)
    if name in ("map", "flatMap") and isinstance(head, Function):
        return _mapped(run, owner, head)
    if name in ("filter", "slice", "sort", "toSorted", "reverse") and isinstance(owner, Items | Rows):
        return owner
    if name in ("addChildren", "update", "lazy") and isinstance(owner, Record) and ROUTE_ID in owner.fields:
        return owner
    if name == "bind" and isinstance(owner, Function) and len(arguments) > 1:
        return Unknown(owner.frame.name)
    if name == "bind" and isinstance(owner, Function | Unknown):
        return owner
    if name == "then" and isinstance(owner, Module) and isinstance(head, Function):
        return run.call(head, (owner,))
    if name == "toUpperCase" and isinstance(owner, str):
        return owner.upper()
    if name == "toLowerCase" and isinstance(owner, str):
        return owner.lower()
    if name in ("attrs", "withConfig"):
        base = _styled_tag(owner) or owner
        attributes = run.call(head, None) if isinstance(head, Function) else head
        if isinstance(base, Wrapped) and name == "attrs":
            return Wrapped(base.inner, merged([base.props, attributes]))
        if isinstance(base, Wrapped):
            return base
    return None


def _mapped(run: Evaluator, items: Value, function: Function) -> Value:
    """Return what `items.map(function)` gives. Where the items are unknown, one row stands for them all."""
    if not isinstance(items, Items) or not items.values:
        return Rows(run.call(function, None))
    rows: list[Value] = []
    for item in items.values:
        if isinstance(item, Rows):
            rows.append(Rows(run.call(function, None)))
        else:
            rows.append(run.call(function, (item, UNKNOWN, items)))
    return Items(tuple(rows), looped=True)


def _library(run: Evaluator, callee: Unknown, name: str, arguments: list[Value]) -> Value:
    """Return what a function from outside the app gives."""
    head = first_of(arguments)
    if route := route_call(run, callee, arguments):
        return route
    if name in _SAME_AS_ARGUMENT:
        return head
    if name == "styled":
        return Wrapped(head, Record({}))
    if styled := _styled_tag(callee):
        return styled
    if name == "useId":
        return Unknown(f"useId({run.steps})")  # no two calls give the same
    if name == "useMemo":
        return loaded(run, head)
    if name in ("lazy", "dynamic", "loadable"):
        found = loaded(run, head)
        if isinstance(found, Module | Record):
            return run.member(found, "default")
        return found
    if name in ("clsx", "classNames", "classnames", "cx"):
        classes = [each if isinstance(each, str | Text) else UNKNOWN for each in arguments]
        return concat(part for each in classes for part in (each, " "))
    if name in ("register", "getFieldProps") and literal(head):
        return Record({"name": head})
    if name == "cloneElement" and isinstance(head, Jsx):
        return Jsx(head.type, merged([head.props, *arguments[1:2]]), head.site, head.owner)
    if callee.path == "Object.assign" and isinstance(head, Function | Wrapped):
        return Wrapped(head, Record({}), merged(arguments[1:]))
    if callee.path in ("Object.keys", "Object.values", "Object.entries") and isinstance(head, Record) and not head.open:
        if name == "keys":
            return Items(tuple(head.fields))
        if name == "values":
            return Items(tuple(head.fields.values()))
        return Items(tuple(map(Items, head.fields.items())))
    if _is_component(head) and not name.startswith("use"):
        return Wrapped(head, Record({}, open=True))
    return Unknown(f"{callee.path[-200:]}()", callee.package)


def _styled_tag(value: Value) -> Wrapped | None:
    if isinstance(value, Unknown) and (match := _STYLED_TAG.fullmatch(value.path)):
        return Wrapped(match[1], Record({}))
    return None


def _is_component(value: Value) -> bool:
    if isinstance(value, Function):
        return value.frame.has_jsx and value.frame.name[:1].isupper()
    return isinstance(value, Class | Wrapped)


def _translated(arguments: list[Value]) -> Value:
    given = merged(arguments).fields
    defaults = [given.get("defaultMessage"), given.get("defaultValue"), *arguments[1:2]]
    return translation(
        literal(arguments[0]) or literal(given.get("id")), next(filter(None, map(literal, defaults)), "")
    )
