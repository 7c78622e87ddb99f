"""Asks a person, or the `approve` function, about a step, in the form of LangChain's own approval middleware."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from langchain_uimcp._background import wait_for
from langchain_uimcp._compat.graph import runtime
from langchain_uimcp.access.grants import Action
from langchain_uimcp.automation.steps.approval import YES_OR_NO, Question, StepApprover
from langchain_uimcp.automation.steps.rules import (
    Rule,
    StepUnderReview,
    has_own_logic,
    request_for,
    require_accepted,
)
from langchain_uimcp.calls import log
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_NO_CHECKPOINTER = "nobody can be asked here. Run it in a graph with a checkpointer"
_ONE_CALL_MAY_PAUSE = "only one call of a reply can wait for that. Call it again by itself"


@dataclass(frozen=True)
class ApprovalRequest:
    """One question about one step. Each method takes the step as `shown`, with its secrets masked."""

    approver: StepApprover
    question: Question
    step: StepUnderReview

    def ask(self, shown: Action, step_id: str, *, is_kept: bool, may_pause: bool) -> Json:
        """Return the decision on the step. Raise if it is refused.

        Args:
            is_kept: Whether a checkpointer would keep a paused run.
            may_pause: Whether this call is the one of its node that may pause.
        """
        question, approve = self.question, self.approver.approve
        can_pause = is_kept and may_pause
        # The function is there for missing grants. It answers the registry's rules only where nobody else can.
        function_decides = not question.has_agent_rule and (question.lacks_any_grant or not can_pause)
        if callable(approve) and function_decides:
            return self._ask_function(approve, shown)
        if question.controls:
            shown = replace(shown, text=question.controls[0].shown(shown).text)
        if not can_pause:
            log.refused(self.step.entry.name, "it needs an approval that cannot be asked for")
            raise self._cannot_ask(shown, is_kept)
        answer = self._interrupt(shown, step_id)
        return _decision(answer, question.allowed_decisions, self.step.entry)

    def confirm(self, decision: Json, shown: Action) -> None:
        """Raise unless the agent's own approval hooks, and `approve` for a missing grant, accept the decision too."""
        question, step, approve = self.question, self.step, self.approver.approve
        _require_hooks_accept(question.agent_rules, step, decision)
        for control in question.controls:
            _require_hooks_accept(control.question.agent_rules, step.under(control.alias), {"type": "approve"})
        if not (question.has_agent_rule and callable(approve)):
            return
        ungranted = [control.shown(shown) for control in question.controls if control.question.lacks_grant]
        if question.lacks_grant:
            ungranted.insert(0, shown)
        for action in ungranted:
            _decision(_answer_of(approve, action), YES_OR_NO, step.entry)

    def _ask_function(self, approve: Callable[[Action], Any], shown: Action) -> Json:
        """Ask about the step and then each control, since `approve` may go by the element. Only the step is edited."""
        question = self.question
        decision: Json = {"type": "approve"}
        if question.registry_rule or question.lacks_grant or not question.controls:
            decision = _decision(_answer_of(approve, shown), question.allowed_decisions, self.step.entry)
            if decision["type"] == "respond":
                return decision
        without_edit = [kind for kind in question.allowed_decisions if kind != "edit"]
        for control in question.controls:
            answer = _decision(_answer_of(approve, control.shown(shown)), without_edit, control.alias.entry)
            if answer["type"] == "respond":
                return answer
        return decision

    def _interrupt(self, shown: Action, step_id: str) -> Any:
        """Pause the run with the request that the first rule's middleware would make."""
        rules = self.question.rules
        rule = rules[0] if rules else Rule(self.approver.registry_rules, "", {})
        name, allowed = self.step.entry.name, self.question.allowed_decisions
        request = {"name": name, "args": shown.arguments, "description": self._description(rule, shown)}
        if rule.middleware.interrupt_mode == "per_call":
            schema = {"type": "object", "properties": {"type": {"enum": allowed}}, "required": ["type"]}
            return interrupt({"type": "tool_approval", "tool_call_id": step_id, **request}, response_schema=schema)
        review_config = {"action_name": name, "allowed_decisions": allowed}
        return interrupt({"action_requests": [request], "review_configs": [review_config]})

    def _description(self, rule: Rule, shown: Action) -> Any:
        """Return what a person reads: the rule's description, and any other control that the step operates."""
        text = rule.options.get("description") or f"{rule.middleware.description_prefix}\n\n{shown}"
        if callable(text):
            request = self._request_to_describe(shown)
            text = text(request.tool_call, request.state, runtime() or Runtime())
        if self.question.controls and shown.text not in text:
            return f"{text}\n\n{shown}"
        return text

    def _request_to_describe(self, shown: Action) -> ToolCallRequest:
        """Return the call for a rule's `description` function, which expects its own tool and every argument."""
        question, step = self.question, self.step
        if question.agent_rules or question.registry_rule or not question.controls:
            return request_for(step.entry.name, shown.arguments, step.entry, step.config)
        control = question.controls[0]
        entry = control.alias.entry
        blanks = dict.fromkeys(entry.spec.schema.get("properties", ()), "")
        return request_for(entry.name, blanks | control.shown(shown).arguments, entry, step.config)

    def _cannot_ask(self, shown: Action, is_kept: bool) -> ActionError:
        if is_kept:
            why = _ONE_CALL_MAY_PAUSE
        elif self.question.has_agent_rule:
            why = _NO_CHECKPOINTER
        else:
            why = f"{_NO_CHECKPOINTER}, or give Registry(approve=...)"
        if self.question.controls:
            return ActionError(f"{shown}, which needs a person's approval, and {why}.")
        return ActionError(f"{shown} needs a person's approval, and {why}.")


def _require_hooks_accept(rules: Iterable[Rule], step: StepUnderReview, decision: Json) -> None:
    for rule in rules:
        if rule.key == step.entry.stored_name and has_own_logic(rule.middleware):
            require_accepted(rule.middleware, step.request(rule.key), decision)


def _answer_of(approve: Callable[[Action], Any], action: Action) -> Any:
    answer = approve(action)
    if inspect.iscoroutine(answer):
        return wait_for(answer)
    return answer


def _decision(answer: Any, allowed: list[str], entry: CatalogTool) -> Json:
    """Read an answer. Any but an allowed decision refuses the step, since a crash would leave the thread stuck."""
    decision = _as_decision(answer)
    kind = decision.get("type")
    if kind == "reject":
        log.refused(entry.name, "rejected by the user")
        if decision.get("message"):
            raise ActionError(f"The user rejected {entry.name}: {decision['message']}.")
        raise ActionError(f"The user rejected {entry.name}. Do not retry unless they ask.")
    is_bad_edit = kind == "edit" and not _edits_only_arguments(decision.get("edited_action"), entry)
    if kind not in allowed or is_bad_edit:
        raise ActionError(
            f"{entry.name} was not run: the answer to its approval must be one decision of "
            f"{', '.join(allowed)}, and an edit may change its arguments only."
        )
    return decision


def _as_decision(answer: Any) -> Json:
    """Return the one decision in an answer of any accepted form, or an empty one."""
    if isinstance(answer, Mapping) and isinstance(answer.get("decisions"), list) and len(answer["decisions"]) == 1:
        answer = answer["decisions"][0]
    if answer is True:
        return {"type": "approve"}
    if answer is False or answer is None:
        return {"type": "reject"}
    if isinstance(answer, Mapping):
        return dict(answer)
    return {}


def _edits_only_arguments(edited: Any, entry: CatalogTool) -> bool:
    if not isinstance(edited, Mapping) or not isinstance(edited.get("args"), dict):
        return False
    return edited.get("name", entry.name) in (entry.name, entry.stored_name)
