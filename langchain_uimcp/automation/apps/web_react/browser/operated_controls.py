"""Tells which controls a step would operate, so that their rules can be checked before it runs."""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from langchain_uimcp.automation.apps import controls
from langchain_uimcp.automation.apps.matching import same_screen
from langchain_uimcp.automation.apps.model import App, Element, Reach, Use
from langchain_uimcp.automation.apps.web_react.browser.actions import find_control
from langchain_uimcp.automation.apps.web_react.browser.builtin_actions import check_point, key_parts, named_target
from langchain_uimcp.automation.apps.web_react.browser.frames import ANY_FRAME, FRAME, frame_name
from langchain_uimcp.automation.apps.web_react.browser.live_controls import LiveControls
from langchain_uimcp.automation.apps.web_react.browser.pool import Pool
from langchain_uimcp.automation.apps.web_react.browser.routes import has_variables
from langchain_uimcp.automation.apps.web_react.browser.run_element import elements_in_view
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab
from langchain_uimcp.schema.walk import Json


async def reach_of(app: App, pool: Pool, live: LiveControls, element: Element, arguments: Json, session: str) -> Reach:
    """Return what a step would operate. A built-in opcode that is not known here may operate anything."""
    if element.id == controls.OPEN:
        return Reach(around=_routes(app, str(arguments["route"])))
    if element.verb in ("look", "nav"):
        return Reach()
    if element.id == controls.MOUSE and arguments["action"] in ("move", "scroll"):
        return Reach()
    async with pool.use(session, fresh_will_do=False) as tab:
        survey = await tab.survey()
        on_screen = elements_in_view(tab, survey, live)
        reach = await _Probe(tab, live, survey.screen).step(element, arguments, on_screen)
        return replace(reach, on_screen=tuple(on_screen))


@dataclass(frozen=True)
class _Probe:
    """Asks the page script which nodes a step would operate, and gives their elements."""

    tab: Tab
    live: LiveControls
    screen: str

    async def step(self, element: Element, arguments: Json, on_screen: list[Element]) -> Reach:
        row = arguments.get(controls.ROW)
        match element.id:
            case controls.KEY:
                return await self._ask("key", "+".join(key_parts(str(arguments["key"]))))
            case controls.TYPE:
                return await self._ask("type", str(arguments["text"]))
            case controls.MOUSE:
                return await self._at_point(arguments["action"], arguments["x"], arguments["y"])
            case controls.HOVER:  # it presses nothing, so the control needs no grant
                found = await self._control(named_target(on_screen, arguments["target"]), row)
                return Reach(around=next(iter(found.others), ()))
            case controls.DRAG:
                start = await self._control(named_target(on_screen, arguments["target"]), row)
                end = await self._control(named_target(on_screen, arguments["to"]), arguments.get("to_row"))
                return Reach(
                    others=start.others + end.others,
                    around=start.around + end.around,
                    is_unsure=start.is_unsure or end.is_unsure,
                )
            case controls.UPLOAD:
                if self.tab.chooser is None:
                    return Reach()
                self.tab.frame = await self.tab.chooser.element.owner_frame()
                return await self._ask("field", self.tab.chooser.element)
            case name if name.startswith("_"):
                return Reach(is_unsure=True)
        given = {name: arguments[name] for name in ("enter", "option") if name in arguments}
        found = await self._control(element, row, **given)
        return replace(found, own=found.others[0], others=found.others[1:])

    async def _control(self, element: Element, row: object, **given: object) -> Reach:
        await find_control(self.tab, element, row)
        return await self._ask("located", {"kind": element.kind, **given})

    async def _at_point(self, action: str, x: float, y: float) -> Reach:
        check_point(self.tab, action, x, y)
        await self.tab.page.mouse.move(x, y)  # a control may show only under the mouse
        await self.tab.settle()
        found = await self._ask("point", [x, y])
        # The first of two clicks may put another control under the second.
        return replace(found, is_unsure=found.is_unsure or action == "double")

    async def _ask(self, how: str, given: object) -> Reach:
        found = await self.tab.call("reach", [how, given])
        frame = ""
        if self.tab.frame:
            frame = next((each.name for each in await self.tab.frames() if each.frame is self.tab.frame), "")
        others = tuple(self._uses(names, frame) for names in found["controls"])
        around = tuple(use for names in found["around"] for use in self._uses(names, frame))
        return Reach(others=others, around=around, is_unsure=found["is_unsure"])

    def _uses(self, names: list[Json], frame: str) -> tuple[Use, ...]:
        """Return the elements that stand for one node: the scanned ones that find it, and its live control."""
        known = {each.id: each for each in self.tab.app.elements if frame_name(each) in (frame, ANY_FRAME)}
        uses = [Use(known[name["id"]], _row(name)) for name in names if name.get("id") in known]
        is_covered = bool(uses)
        for name in names:
            if spec := name.get("live"):
                if frame:
                    spec["locator"][FRAME] = frame
                # A control that the scan covers has a live id only if it was once listed under one.
                if not is_covered or self.live.has_id(spec["locator"]):
                    uses.append(Use(self.live.elements([spec], self.screen)[0], _row(name)))
        return tuple(uses)


def _row(name: Json) -> Json:
    return {controls.ROW: name["row"]} if name.get("row") else {}


def _routes(app: App, route: str) -> tuple[Use, ...]:
    """Return the app's routes that lead to the same screen."""
    path = route
    if "://" in route:
        path = urlsplit(route).fragment or urlsplit(route).path
    found = [each for each in app.elements if each.kind == "route" and same_screen(each.locator["path"], path)]
    plain = [each for each in found if not has_variables(each.locator["path"])]
    return tuple(Use(each) for each in plain or found)
