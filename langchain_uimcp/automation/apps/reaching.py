"""Turns what a back end says that a step would operate into what the step's checks need."""

from collections.abc import Callable, Iterable

from langchain_uimcp.automation.apps.controls import CONTROL_VERBS, KEY, MOUSE, TYPE
from langchain_uimcp.automation.apps.installed import InstalledApp
from langchain_uimcp.automation.apps.model import Element, Reach, Use
from langchain_uimcp.automation.steps.step import Alias, StepReach
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json


def step_reach(
    installed: InstalledApp, session: str, element: Element, alias: Callable[[Use, bool], Alias], arguments: Json
) -> StepReach:
    """Return the controls that a step would operate. `alias` also takes whether a use's arguments are all known."""
    reach, view = _ask(installed, session, element, arguments), installed.view(session)

    def aliases(uses: Iterable[Use], *, is_own: bool = False) -> tuple[Alias, ...]:
        found = []
        for use in uses:
            if is_own and use.element.id == element.id:
                continue
            if is_own and use.element.verb == element.verb:
                found.append(alias(Use(use.element, {**arguments, **use.arguments}), True))
            else:
                found.append(alias(use, not use.element.params))
        return tuple(found)

    known = (*installed.app.elements, *view.controls.values(), *reach.on_screen) if reach.is_unsure else ()
    possible = {each.id: each for each in known if each.verb in CONTROL_VERBS}
    return StepReach(
        aliases(reach.own, is_own=True),
        tuple(aliases(uses) for uses in reach.others if uses),
        aliases(use for use in reach.around if use.element.id != element.id),
        tuple(alias(Use(each), False) for each in possible.values()),
    )


def _ask(installed: InstalledApp, session: str, element: Element, arguments: Json) -> Reach:
    if not hasattr(installed.backend, "reach"):
        return Reach(is_unsure=element.id in (KEY, MOUSE, TYPE))
    try:
        reach: Reach = installed.backend.reach(element, arguments, session)
    except ConfigError as error:
        raise ActionError(str(error)) from None
    return reach
