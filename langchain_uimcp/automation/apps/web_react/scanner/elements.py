"""Turns the rendered tree into elements."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import slug, with_distinct_ids
from langchain_uimcp.automation.apps.model import Element, Param
from langchain_uimcp.automation.apps.web_react.scanner import locators
from langchain_uimcp.automation.apps.web_react.scanner.accessible_names import Names
from langchain_uimcp.automation.apps.web_react.scanner.interpreter import Interpreter, OutOfSteps
from langchain_uimcp.automation.apps.web_react.scanner.js_syntax import parts
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    Function,
    Record,
    Scope,
    Unknown,
    Value,
    one_of,
    options,
)
from langchain_uimcp.automation.apps.web_react.scanner.labels import component_of, handler_of, label_and_id
from langchain_uimcp.automation.apps.web_react.scanner.screens import Screens
from langchain_uimcp.automation.apps.web_react.scanner.tags import Tag, flattened
from langchain_uimcp.schema.walk import Json

_Draft = tuple[Element, list[str]]
_TELLING_KEYS = ("test_id", "dom_id", "field_name", "href", "event", "role", "placeholder")
_VAGUE_KEYS = frozenset({"role", "tag", "classes", "input_type"})
_MAX_LISTED = 5
_NAVIGATES = re.compile(r"(?:useNavigate\(\)|\bnavigate|(?:router|history)(?:\(\))?\.(?:push|replace))$", re.IGNORECASE)
_HANDLER_STEPS, _HANDLER_DEPTH = 300, 2


def elements_of(root: Tag, run: Interpreter) -> list[Element]:
    """Return the controls in a rendered tree, in the page's order, and then its routes."""
    tags = flattened(root)
    names, screens = Names(tags), Screens(tags)
    alike: dict[str, dict[Tag, Element]] = defaultdict(dict)
    for tag in tags:
        if element := _control(tag, names, screens, run):
            alike[json.dumps([element.kind, element.locator], sort_keys=True)][tag] = element
    keys = [key for key in sorted(alike) if not _is_guess(list(alike[key].values()))]  # ids must not follow file order
    controls = [_merged(alike[key], screens) for key in keys]
    places = [min(tag.start for tag in alike[key]) for key in keys]
    routes = [_route(path, tag) for path, tag in sorted(screens.routes.items())]
    named = with_distinct_ids([*controls, *routes])
    return [named[at] for at in sorted(range(len(controls)), key=places.__getitem__)] + named[len(controls) :]


def _control(tag: Tag, names: Names, screens: Screens, run: Interpreter) -> Element | None:
    kind, role = locators.kind_and_role(tag)
    place = screens.places[tag.start]
    if not kind or place.in_select:
        return None
    if kind == "select":
        locators.adopt_select_parts(tag, names)
    name = names.name(tag, has_role=bool(role) or kind == "form")
    locator = locators.locator(tag, role, name, rewrites_links=place.rewrites_links)
    if not locator or (place.is_loose and _is_unused_wrapper(tag, locator)):
        return None
    label, wanted_id = label_and_id(tag, kind, name, locator, names)
    handler = tag.props.get("onSubmit" if kind == "form" else "onClick")
    address = locators.address(tag) if tag.name == "a" else None
    targets = {screens.destinations.of(each, place.base) for each in options(address or _navigation(run, handler))}
    choices = locators.choices(tag, names) if kind == "select" else ()
    return Element(
        wanted_id,
        label,
        kind,
        params_for(kind, choices=choices, secret=locators.is_secret(tag)),
        source=_source(tag, label),
        repeated=place.in_rows,
        leads_to=targets.pop() if len(targets) == 1 else "",
        locator=locator,
    )


def _is_guess(alike: list[Element]) -> bool:
    """Return whether different controls share a locator that fits any of their sort. The page will name each."""
    return len({each.id for each in alike}) > 1 and alike[0].locator.keys() <= _VAGUE_KEYS - {"classes"}


def _is_unused_wrapper(tag: Tag, locator: Json) -> bool:
    """Return whether all that would set a control apart comes from props, while nothing gives it any."""
    return tag.jsx is not None and tag.jsx.props.open and locator.keys() <= _VAGUE_KEYS


def _merged(found: dict[Tag, Element], screens: Screens) -> _Draft:
    """Return one element for controls that the back end could not tell apart."""
    elements = sorted(found.values(), key=lambda each: (each.id, each.label, each.source))
    element = elements[0]
    shown_on = [screens.of(tag) for tag in found]
    routes: set[str] = set()  # none, if any of the controls may be on every screen
    if all(shown_on):
        routes = routes.union(*shown_on)
    if len(screens.routes) > 1 and routes >= screens.routes.keys():
        routes = set()
    items = {item for tag in found if (item := screens.places[tag.start].unrolled)}
    params = [each.params[0] for each in elements if each.params]
    choices = []
    if all(param.choices for param in params):
        choices = [choice for param in params for choice in param.choices]
    element = replace(
        element,
        params=params_for(element.kind, choices=dict.fromkeys(choices), secret=any(p.secret for p in params)),
        screens=tuple(sorted(routes)),
        repeated=any(each.repeated for each in elements) or len({item.parent for item in items}) < len(items),
        leads_to=element.leads_to if len({each.leads_to for each in elements}) == 1 else "",
    )
    labels = list(dict.fromkeys(each.label for each in elements))
    if len({each.id for each in elements}) > 1:  # no one of these names may stand for the others
        html_tag = element.locator.get("tag", "")
        wanted_id = slug(element.kind)
        if html_tag not in ("", element.kind):
            wanted_id = slug(f"{html_tag} {element.kind}")
        element = replace(element, id=wanted_id, label=" / ".join(labels[:_MAX_LISTED]))
    locator = element.locator
    words = [element.kind, *(locator.get(key, "") for key in _TELLING_KEYS), min(map(component_of, found))]
    return element, [*words, min(map(handler_of, found))]


def _route(path: str, tag: Tag) -> _Draft:
    params = tuple(Param(name, required=True) for name in dict.fromkeys(re.findall(r"[:*]([\w-]+)", path)))
    wanted_id = f"goto_{slug(path) or 'root'}"
    element = Element(wanted_id, path, "route", params, source=_source(tag), leads_to=path, locator={"path": path})
    return element, ["route", *path.split("/")]


def _source(tag: Tag, label: str = "") -> str:
    """Return a control's `path:line`. For a wrapped control, that is the place that gives it its label."""
    sites = [jsx.site for jsx in islice(tag.jsx.lineage(), 6)] if tag.jsx else []
    wanted = label.encode()
    site = next((each for each in sites if each.module.source.find(wanted, *each.node.byte_range) >= 0), sites[0])
    return f"{site.module.name}:{site.node.start_point.row + 1}"


def _navigation(run: Interpreter, handler: Value) -> Value:
    """Return the addresses that a click handler navigates to."""
    run.steps = _HANDLER_STEPS
    try:
        return one_of(_addresses(run, handler, None, _HANDLER_DEPTH))
    except (OutOfSteps, RecursionError):
        return None


def _addresses(run: Interpreter, handler: Value, arguments: tuple[Value, ...] | None, depth: int) -> Iterator[Value]:
    if not isinstance(handler, Function):
        return
    scope = Scope(handler.scope.module, handler.frame, handler.scope, arguments)
    for call in handler.frame.calls:
        callee = run.evaluate(call.child_by_field_name("function"), scope)
        navigates = isinstance(callee, Unknown) and _NAVIGATES.search(callee.path)
        is_own_function = depth > 0 and isinstance(callee, Function)
        if not navigates and not is_own_function:
            continue
        given = tuple(run.evaluate(each, scope) for each in parts(call.child_by_field_name("arguments")))
        if is_own_function:
            yield from _addresses(run, callee, given, depth - 1)
        elif given and isinstance(given[0], Record):
            yield given[0].fields.get("to")
        elif given:
            yield given[0]
