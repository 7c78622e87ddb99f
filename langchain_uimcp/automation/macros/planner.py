"""The ways in to the planner: `plan` drafts a macro, and `reach_goal` and `plan_tool` work on the running app."""

import json
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from langchain_uimcp._background import off_loop
from langchain_uimcp.automation.apps.run_report import tool_message
from langchain_uimcp.automation.macros.macros import Macros
from langchain_uimcp.automation.macros.plan_drafting import Drafter
from langchain_uimcp.automation.macros.planning import Plan
from langchain_uimcp.automation.macros.planning_loop import GoalRun, PlanningLoop
from langchain_uimcp.automation.steps.step_tool import Invocation, StepTool
from langchain_uimcp.catalog.json_tool import tool_for
from langchain_uimcp.catalog.spec import LOCAL, ToolSpec
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

BUDGET, MAX_CALLS = 2000, 12
_TOOL_TEXT = "Reach a goal in one app by planning its steps and running them. Give the goal in full, with its values."
_TOOL_SCHEMA: Json = {
    "type": "object",
    "properties": {"app": {"type": "string"}, "goal": {"type": "string"}},
    "required": ["app", "goal"],
}


def plan(
    model: BaseChatModel,
    macros: Macros,
    app: str,
    goal: str,
    *,
    screen: str | None = None,
    budget: int = BUDGET,
    config: RunnableConfig | None = None,
) -> Plan:
    """Draft a macro for a goal, in one model call or two, and store it.

    It runs no step, but reads the screen of an app that has no source.

    Args:
        screen: Where the app is. The default is where this thread last saw it, if it has.
        budget: Tokens of elements in the prompt.
    """
    executor = macros.internal.executor(goal, config)
    return Drafter(model, macros.internal, executor, executor.app(app), goal, budget).whole_plan(screen)


async def aplan(model: BaseChatModel, macros: Macros, app: str, goal: str, **options: Any) -> Plan:
    """Like `plan`, without blocking the event loop."""
    return await off_loop(plan, model, macros, app, goal, **options)


def reach_goal(
    model: BaseChatModel,
    macros: Macros,
    app: str,
    goal: str,
    *,
    budget: int = BUDGET,
    max_calls: int = MAX_CALLS,
    config: RunnableConfig | None = None,
) -> GoalRun:
    """Plan as far as is known, run that, read the screen and go on, until the goal is seen to be reached.

    Args:
        budget: Tokens of elements in each prompt.
        max_calls: The most model calls that it may make.
        config: Its `thread_id` and `user_id` choose the page.
    """
    _require_calls(max_calls)
    executor = macros.internal.executor(json.dumps([app, goal]), config)
    return PlanningLoop(Drafter(model, macros.internal, executor, executor.app(app), goal, budget), max_calls).run()


async def areach_goal(model: BaseChatModel, macros: Macros, app: str, goal: str, **options: Any) -> GoalRun:
    """Like `reach_goal`, without blocking the event loop."""
    return await off_loop(reach_goal, model, macros, app, goal, **options)


def plan_tool(model: BaseChatModel, macros: Macros, *, budget: int = BUDGET, max_calls: int = MAX_CALLS) -> BaseTool:
    """Return the tool `ui_plan(app, goal)`, which works as `reach_goal` does. Add it to the catalog."""
    _require_calls(max_calls)

    def answer(invocation: Invocation) -> ToolMessage:
        executor, given = macros.internal.executor_for_tool(invocation), invocation.arguments
        try:
            drafter = Drafter(model, macros.internal, executor, executor.app(given["app"]), given["goal"], budget)
            outcome = PlanningLoop(drafter, max_calls).run()
        except (ActionError, ConfigError) as error:
            return tool_message(executor.run, str(error), failed=True)
        return tool_message(executor.run, outcome.account, failed=outcome.plan is None)

    return tool_for(ToolSpec(LOCAL, "ui_plan", _TOOL_TEXT, _TOOL_SCHEMA), answer, StepTool)


def _require_calls(max_calls: int) -> None:
    if max_calls < 1:
        raise ConfigError(f"max_calls must be 1 or more, not {max_calls}.")
