"""Decides whether a step may run: by grants, and by a person's approval.

1. A step on an app needs a grant. The registry's rule for it, or `approve=`, stands in for one. An agent's rule never
   does, since it must not make more things runnable.
2. A person is asked if a rule of the agent's or of the registry's holds for the step.
3. Both also go for each control that the step operates, under each of that control's ids.
4. A person is asked once for a step, and not again under a rule by which they approved the model's call.

`rules.py` finds the rules that hold, and `approval_request.py` does the asking.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware

from langchain_uimcp.access.grants import Action, Grant, action_not_granted
from langchain_uimcp.automation.steps.rules import (
    Rule,
    StepUnderReview,
    agent_rule_for_control,
    agent_rule_for_step,
    as_grant,
    has_own_logic,
    outer_call_was_approved,
    rule_for_control,
    rule_for_step,
    rules_of,
)
from langchain_uimcp.automation.steps.step import Alias, StepReach
from langchain_uimcp.calls import log
from langchain_uimcp.calls.call_rules import Approval
from langchain_uimcp.errors import ActionError, ConfigError

Approve = Callable[[Action], Any] | Literal["interrupt"] | None
Rules = Mapping[str, Any] | HumanInTheLoopMiddleware[Any, Any, Any] | None

_ANY_DECISION = ["approve", "edit", "reject", "respond"]
YES_OR_NO = ["approve", "reject"]


@dataclass(frozen=True)
class Question:
    """Why a person must be asked about a step. However many reasons there are, they are asked once."""

    agent_rules: Sequence[Rule] = ()
    registry_rule: Rule | None = None
    lacks_grant: bool = False
    controls: Sequence["ControlQuestion"] = ()

    @property
    def control_ids(self) -> set[str]:
        return {control.alias.entry.id for control in self.controls}

    @property
    def has_agent_rule(self) -> bool:
        return bool(self.agent_rules) or any(control.question.agent_rules for control in self.controls)

    @property
    def lacks_any_grant(self) -> bool:
        return self.lacks_grant or any(control.question.lacks_grant for control in self.controls)

    @property
    def rules(self) -> list[Rule]:
        """The step's own rules, and then those of its controls."""
        rules = list(self.agent_rules)
        if self.registry_rule:
            rules.append(self.registry_rule)
        for control in self.controls:
            rules += control.question.rules
        return rules

    @property
    def allowed_decisions(self) -> list[str]:
        """The decisions that every rule allows."""
        if not self.rules and self.lacks_any_grant:
            return _ANY_DECISION
        if not self.rules:
            return YES_OR_NO
        first, *others = [rule.options["allowed_decisions"] for rule in self.rules]
        common = [kind for kind in first if all(kind in other for other in others)]
        return common or ["reject"]

    def includes(self, other: "Question") -> bool:
        """Return whether an answer to this question also answers every reason of another."""
        if other.lacks_grant and not self.lacks_grant:
            return False
        return other.control_ids <= self.control_ids and _identities(other.rules) <= _identities(self.rules)


@dataclass(frozen=True)
class ControlQuestion:
    """Why a person must be asked about a control that a step operates under another id, or as a raw step."""

    alias: Alias
    question: Question
    reach: StepReach

    def shown(self, step: Action) -> Action:
        """Return the control's action. Only the step's own arguments have been masked, so they stand in."""
        action = self.alias.action
        arguments = dict(action.arguments)
        for name in arguments:
            if name != "row" and name in step.arguments:
                arguments[name] = step.arguments[name]
        return replace(action, arguments=arguments, text=self.reach.explain(step, self.alias))


class StepApprover:
    """Decides whether a step may run, is refused, or must be put to a person."""

    def __init__(self, grants: Callable[[], Iterable[Grant]], approve: Approve, interrupt_on: Rules) -> None:
        if not (approve is None or approve == "interrupt" or callable(approve)):
            raise ConfigError(f'approve must be a function of the action, or "interrupt", not {approve!r}.')
        self._grants = grants
        self.approve = approve
        self.registry_rules = _as_middleware(interrupt_on)

    def could_allow(self, app: str) -> bool:
        """Return whether any action of `app` might be allowed."""
        if self.approve is not None:
            return True
        rules_as_grants = filter(None, map(as_grant, self.registry_rules.interrupt_on))
        return any(grant.is_for(app) for grant in (*rules_as_grants, *self._grants()))

    def is_granted(self, action: Action) -> bool:
        return any(grant.covers(action) for grant in self._grants())

    def has_limits(self, step: StepUnderReview) -> bool:
        """Return whether any rule or missing grant could keep a control of the step's app from running."""
        app_grants = [grant for grant in self._grants() if grant.is_for(step.action.app)]
        has_whole_app = any(grant.element == grant.verb == "*" for grant in app_grants)
        has_rules = any(each.interrupt_on or has_own_logic(each) for each in (self.registry_rules, *step.agent))
        return has_rules or not has_whole_app

    def review(self, step: StepUnderReview) -> Question | None:
        """Return what to ask, or `None` if the step may just run. Raise if nobody can allow it."""
        outer_was_approved = outer_call_was_approved(step)
        question = self._review_step(step, outer_was_approved)
        if step.reach.aliases:
            question = replace(question, controls=self._review_controls(step, question, outer_was_approved))
        if question.rules or question.lacks_any_grant:
            return question
        return None

    def _review_step(self, step: StepUnderReview, outer_was_approved: bool) -> Question:
        """Return the reasons to ask about the step as it is written. Raise if it has no grant and cannot get one."""
        opcodes_were_approved = outer_was_approved and step.is_in_run_opcodes
        registry_rule = rule_for_step(step, self.registry_rules, opcodes_were_approved)
        lacks_grant = step.needs_grant and registry_rule is None and not self._has_grant_under_any_id(step)
        if lacks_grant and self.approve is None:
            log.refused(step.entry.name, "not granted")
            raise action_not_granted(step.action)
        if outer_was_approved and step.is_the_outer_call:
            # A person has answered for this very step. Only an `approve` function has yet to be asked.
            return Question(lacks_grant=lacks_grant and callable(self.approve))
        agent_rules = [rule for each in step.agent if (rule := agent_rule_for_step(step, each, opcodes_were_approved))]
        return Question(agent_rules, registry_rule, lacks_grant)

    def _has_grant_under_any_id(self, step: StepUnderReview) -> bool:
        if self.is_granted(step.action):
            return True
        return any(
            self.is_granted(alias.action) or rule_for_control(step.under(alias), self.registry_rules)
            for alias in step.reach.own
        )

    def _review_controls(self, step: StepUnderReview, own: Question, outer_was_approved: bool) -> list[ControlQuestion]:
        """Return what the step's controls add to its `own` question: further rules, and the first missing grant."""
        answered = list(own.rules)
        if outer_was_approved:
            answered += self._rules_answered_by_outer_call(step)
        controls = [self._review_control(step, alias) for alias in step.reach.aliases]
        questions = _with_new_rules(controls, answered)
        if own.registry_rule:  # it stands in for the controls' grants too
            return questions
        ungranted = self._first_ungranted_control(step, controls)
        if ungranted is None:
            return questions
        if self.approve is None:
            raise ActionError(f"{step.reach.explain(step.action, ungranted)}. {action_not_granted(ungranted.action)}")
        return [*questions, ControlQuestion(ungranted, Question(lacks_grant=True), step.reach)]

    def _review_control(self, step: StepUnderReview, alias: Alias) -> ControlQuestion:
        """Return the rules that hold for a control under one of its ids. There may be none."""
        control = step.under(alias)
        agent_rules = [rule for each in step.agent if (rule := agent_rule_for_control(control, each))]
        registry_rule = rule_for_control(control, self.registry_rules)
        return ControlQuestion(alias, Question(agent_rules, registry_rule), step.reach)

    def _rules_answered_by_outer_call(self, step: StepUnderReview) -> list[Rule]:
        rules = [rule for each in (self.registry_rules, *step.agent) for rule in rules_of(each, "")]
        if step.is_in_run_opcodes:
            return [rule for rule in rules if rule.names_runner]
        return [rule for rule in rules if rule.covers(step.entry, step.action)]

    def _first_ungranted_control(self, step: StepUnderReview, controls: Sequence[ControlQuestion]) -> Alias | None:
        """Return a control that has neither a grant nor a registry's rule under any of its ids."""
        grants = list(self._grants())
        ids_with_registry_rule = {control.alias.entry.id for control in controls if control.question.registry_rule}

        def is_covered(alias: Alias) -> bool:
            return alias.entry.id in ids_with_registry_rule or any(grant.covers(alias.action) for grant in grants)

        for aliases in step.reach.controls:
            if not any(map(is_covered, aliases)):
                return aliases[0]
        return None


def _as_middleware(rules: Any) -> Approval:
    if isinstance(rules, HumanInTheLoopMiddleware):
        return rules
    try:
        return HumanInTheLoopMiddleware(dict(rules or {}))
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"interrupt_on must be as for HumanInTheLoopMiddleware: {error}") from None


def _with_new_rules(controls: Iterable[ControlQuestion], answered: Iterable[Rule]) -> list[ControlQuestion]:
    """Return the controls that bring a rule which is neither `answered` nor an earlier control's."""
    known = _identities(answered)
    kept = []
    for control in controls:
        rules = _identities(control.question.rules)
        if not rules <= known:
            known |= rules
            kept.append(control)
    return kept


def _identities(rules: Iterable[Rule]) -> set[tuple[int, str]]:
    return {(id(rule.middleware), rule.key) for rule in rules}
