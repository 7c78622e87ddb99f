"""Decides whether a step may run: by grants, and by a person's approval in the form of LangChain's own middleware.

1. A step on an app needs a grant. The registry's rule for it, or `approve=`, stands in for one. An agent's rule never
   does, since it must not make more things runnable.
2. A person is asked if a rule of the agent's or of the registry's holds for the step.
3. Both also go for each control that the step operates, under each of that control's ids.
4. A person is asked once for a step, and not again under a rule by which they approved the model's call.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from langchain_uimcp._background import wait_for
from langchain_uimcp._compat.graph import graph_value, runtime
from langchain_uimcp.automation.steps.grants import Action, Grant
from langchain_uimcp.automation.steps.rules import (
    Rule,
    as_grant,
    has_own_logic,
    request_for,
    require_accepted,
    rule_by_trial,
    rules_of,
)
from langchain_uimcp.automation.steps.step import Alias, StepReach
from langchain_uimcp.automation.steps.step_tool import RUN
from langchain_uimcp.calls import log
from langchain_uimcp.calls.call_rules import Approval
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

Approve = Callable[[Action], Any] | Literal["interrupt"] | None
Rules = Mapping[str, Any] | HumanInTheLoopMiddleware[Any, Any, Any] | None

_ANY_DECISION = ["approve", "edit", "reject", "respond"]
_YES_OR_NO = ["approve", "reject"]
_NO_CHECKPOINTER = "nobody can be asked here. Run it in a graph with a checkpointer"
_ONE_CALL_MAY_PAUSE = "only one call of a reply can wait for that. Call it again by itself"


@dataclass(frozen=True)
class OuterCall:
    """The call that the model made, which is all that the agent's approval middleware sees."""

    name: str
    arguments: Json
    id: str | None
    entry: CatalogTool | None
    is_routed: bool
    """Whether it came through our middleware, which also applies the rules that have another of its names."""


@dataclass(frozen=True)
class StepUnderReview:
    entry: CatalogTool
    action: Action
    """The step with its real arguments, since a rule must see what will run."""
    config: RunnableConfig
    agent: Sequence[Approval]
    """The calling agent's approval middleware."""
    outer: OuterCall | None
    needs_grant: bool
    is_complete: bool = True
    """False in a check that does not know every argument yet. A rule's `when` is then taken to hold."""
    reach: StepReach = field(default_factory=StepReach)

    @property
    def is_in_run_opcodes(self) -> bool:
        return self.outer is not None and self.outer.name == RUN

    @property
    def is_the_outer_call(self) -> bool:
        """Whether the model called this step's own tool."""
        return self.outer is not None and self.outer.entry is not None and self.outer.entry.id == self.entry.id

    def under(self, alias: Alias) -> "StepUnderReview":
        """Return the step as if it named a control by this id."""
        is_complete = self.is_complete and alias.is_complete
        return replace(self, entry=alias.entry, action=alias.action, is_complete=is_complete, reach=StepReach())

    def request(self, name: str = "") -> ToolCallRequest:
        """Return the step as a rule's functions take it, under `name` or else its own."""
        own_name = self.entry.name if self.entry.spec.as_text else self.entry.local_name
        return request_for(name or own_name, self.action.arguments, self.entry, self.config)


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
        if not self.rules:
            return _ANY_DECISION if self.lacks_any_grant else _YES_OR_NO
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
    """Decides whether a step may run, and asks a person where a rule or a missing grant calls for it."""

    def __init__(self, grants: Callable[[], Iterable[Grant]], approve: Approve, interrupt_on: Rules) -> None:
        if not (approve is None or approve == "interrupt" or callable(approve)):
            raise ConfigError(f'approve must be a function of the action, or "interrupt", not {approve!r}.')
        self._grants, self._approve = grants, approve
        self._registry_rules = _as_middleware(interrupt_on)

    def could_allow(self, app: str) -> bool:
        """Return whether any action of `app` might be allowed."""
        if self._approve is not None:
            return True
        rules_as_grants = filter(None, map(as_grant, self._registry_rules.interrupt_on))
        return any(grant.is_for(app) for grant in (*rules_as_grants, *self._grants()))

    def is_granted(self, action: Action) -> bool:
        return any(grant.covers(action) for grant in self._grants())

    def has_limits(self, step: StepUnderReview) -> bool:
        """Return whether any rule or missing grant could keep a control of the step's app from running."""
        app_grants = [grant for grant in self._grants() if grant.is_for(step.action.app)]
        has_whole_app = any(grant.element == grant.verb == "*" for grant in app_grants)
        has_rules = any(each.interrupt_on or has_own_logic(each) for each in (self._registry_rules, *step.agent))
        return has_rules or not has_whole_app

    def review(self, step: StepUnderReview) -> Question | None:
        """Return what to ask, or `None` if the step may just run. Raise if nobody can allow it."""
        outer_was_approved = _outer_call_was_approved(step)
        question = self._review_step(step, outer_was_approved)
        if step.reach.aliases:
            question = replace(question, controls=self._review_controls(step, question, outer_was_approved))
        if question.rules or question.lacks_any_grant:
            return question
        return None

    def _review_step(self, step: StepUnderReview, outer_was_approved: bool) -> Question:
        opcodes_were_approved = outer_was_approved and step.is_in_run_opcodes
        registry_rule = _rule_for(step, self._registry_rules, opcodes_were_approved)
        lacks_grant = step.needs_grant and registry_rule is None and not self._has_grant_under_any_id(step)
        if lacks_grant and self._approve is None:
            log.refused(step.entry.name, "not granted")
            raise _action_not_granted(step.action)
        if outer_was_approved and step.is_the_outer_call:
            # A person has answered for this very step. Only an `approve` function has yet to be asked.
            return Question(lacks_grant=lacks_grant and callable(self._approve))
        agent_rules = [rule for each in step.agent if (rule := _agent_rule_for(step, each, opcodes_were_approved))]
        return Question(agent_rules, registry_rule, lacks_grant)

    def _has_grant_under_any_id(self, step: StepUnderReview) -> bool:
        if self.is_granted(step.action):
            return True
        return any(
            self.is_granted(alias.action) or _rule_for_control(step.under(alias), self._registry_rules)
            for alias in step.reach.own
        )

    def _review_controls(self, step: StepUnderReview, own: Question, outer_was_approved: bool) -> list[ControlQuestion]:
        """Return what the step's controls add to its `own` question: further rules, and the first missing grant."""
        covered = _identities(own.rules)
        if outer_was_approved:
            covered |= _identities(self._rules_answered_by_outer_call(step))
        questions = []
        ids_with_registry_rule = set()
        for alias in step.reach.aliases:
            control = step.under(alias)
            agent_rules = [rule for each in step.agent if (rule := _agent_rule_for_control(control, each))]
            registry_rule = _rule_for_control(control, self._registry_rules)
            if registry_rule:
                ids_with_registry_rule.add(alias.entry.id)
            question = Question(agent_rules, registry_rule)
            if not _identities(question.rules) <= covered:
                covered |= _identities(question.rules)
                questions.append(ControlQuestion(alias, question, step.reach))
        if own.registry_rule:  # it stands in for the controls' grants too
            return questions
        ungranted = self._first_ungranted_control(step, ids_with_registry_rule)
        if ungranted is None:
            return questions
        if self._approve is None:
            raise ActionError(f"{step.reach.explain(step.action, ungranted)}. {_action_not_granted(ungranted.action)}")
        return [*questions, ControlQuestion(ungranted, Question(lacks_grant=True), step.reach)]

    def _rules_answered_by_outer_call(self, step: StepUnderReview) -> list[Rule]:
        rules = [rule for each in (self._registry_rules, *step.agent) for rule in rules_of(each, "")]
        if step.is_in_run_opcodes:
            return [rule for rule in rules if rule.names_runner]
        return [rule for rule in rules if rule.covers(step.entry, step.action)]

    def _first_ungranted_control(self, step: StepUnderReview, ids_with_registry_rule: set[str]) -> Alias | None:
        grants = list(self._grants())

        def is_covered(alias: Alias) -> bool:
            return alias.entry.id in ids_with_registry_rule or any(grant.covers(alias.action) for grant in grants)

        for aliases in step.reach.controls:
            if not any(map(is_covered, aliases)):
                return aliases[0]
        return None

    def ask(
        self, question: Question, step: StepUnderReview, shown: Action, step_id: str, *, is_kept: bool, may_pause: bool
    ) -> Json:
        """Return the decision on a step, which a person sees as `shown`. Raise if it is refused.

        Args:
            is_kept: Whether a checkpointer would keep a paused run.
            may_pause: Whether this call is the one of its node that may pause.
        """
        can_pause = is_kept and may_pause
        # The function is there for missing grants. It answers the registry's rules only where nobody else can.
        function_decides = not question.has_agent_rule and (question.lacks_any_grant or not can_pause)
        if callable(self._approve) and function_decides:
            return _ask_function(self._approve, question, step, shown)
        if question.controls:
            shown = replace(shown, text=question.controls[0].shown(shown).text)
        if not can_pause:
            log.refused(step.entry.name, "it needs an approval that cannot be asked for")
            raise _cannot_ask(question, shown, is_kept)
        answer = self._interrupt(question, step, shown, step_id)
        return _decision(answer, question.allowed_decisions, step.entry)

    def confirm(self, question: Question, step: StepUnderReview, decision: Json, shown: Action) -> None:
        """Raise unless the agent's own approval hooks, and `approve` for a missing grant, accept the decision too."""
        _require_hooks_accept(question.agent_rules, step, decision)
        for control in question.controls:
            _require_hooks_accept(control.question.agent_rules, step.under(control.alias), {"type": "approve"})
        if not (question.has_agent_rule and callable(self._approve)):
            return
        ungranted = [control.shown(shown) for control in question.controls if control.question.lacks_grant]
        if question.lacks_grant:
            ungranted.insert(0, shown)
        for action in ungranted:
            _decision(_answer_of(self._approve, action), _YES_OR_NO, step.entry)

    def _interrupt(self, question: Question, step: StepUnderReview, shown: Action, step_id: str) -> Any:
        """Pause the run with the request that the first rule's middleware would make."""
        rule = question.rules[0] if question.rules else Rule(self._registry_rules, "", {})
        name, allowed = step.entry.name, question.allowed_decisions
        request = {"name": name, "args": shown.arguments, "description": _description(rule, question, step, shown)}
        if rule.middleware.interrupt_mode == "per_call":
            schema = {"type": "object", "properties": {"type": {"enum": allowed}}, "required": ["type"]}
            return interrupt({"type": "tool_approval", "tool_call_id": step_id, **request}, response_schema=schema)
        review_config = {"action_name": name, "allowed_decisions": allowed}
        return interrupt({"action_requests": [request], "review_configs": [review_config]})


def not_granted(app: str, *narrower: str) -> ActionError:
    less = f" For less than the whole app, grant {' or '.join(narrower)}." if narrower else ""
    return ActionError(
        f"{narrower[0] if narrower else app} is not granted. Its user can allow it with `uimcp apps grant {app}`, "
        f'`--grant {app}` or registry.grant("{app}").{less} Do not retry until they have.'
    )


def _action_not_granted(action: Action) -> ActionError:
    return not_granted(action.app, f"{action.app}#{action.element}", f"{action.app}:{action.verb}")


def _as_middleware(rules: Any) -> Approval:
    if isinstance(rules, HumanInTheLoopMiddleware):
        return rules
    try:
        return HumanInTheLoopMiddleware(dict(rules or {}))
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"interrupt_on must be as for HumanInTheLoopMiddleware: {error}") from None


def _identities(rules: Iterable[Rule]) -> set[tuple[int, str]]:
    return {(id(rule.middleware), rule.key) for rule in rules}


def _outer_call_was_approved(step: StepUnderReview) -> bool:
    """Return whether the agent had a person approve a call in which they could read this step."""
    outer = step.outer
    if outer is None or outer.entry is None or not step.agent:
        return False
    if not (step.is_in_run_opcodes or step.is_the_outer_call):
        return False
    if not outer.is_routed and not _is_in_thread(outer, step.config):
        return False
    request = partial(request_for, outer.name, outer.arguments, outer.entry, step.config)
    for middleware in step.agent:
        for rule in rules_of(middleware, outer.name):
            if rule.key == outer.name:
                was_consulted = not has_own_logic(middleware)
            else:
                was_consulted = outer.is_routed and rule.names(outer.entry)
            if was_consulted and rule.applies(request):
                return True
        if has_own_logic(middleware) and rule_by_trial(middleware, request()):
            return True
    return False


def _is_in_thread(outer: OuterCall, config: RunnableConfig) -> bool:
    """Return whether the agent's model made the call. Its middleware never sees one that a tool's own code makes."""
    calls = (call for message in graph_value(config, "messages") or () for call in getattr(message, "tool_calls", ()))
    return any((call["id"], call["name"]) == (outer.id, outer.name) for call in calls)


def _agent_rule_for(step: StepUnderReview, middleware: Approval, opcodes_were_approved: bool) -> Rule | None:
    """Like `_rule_for`, but a subclass's own hooks decide on the names that they see."""
    if not (step.is_complete and has_own_logic(middleware)):
        return _rule_for(step, middleware, opcodes_were_approved)
    if rule := rule_by_trial(middleware, step.request(step.entry.local_name)):
        return rule
    decided_by_hooks = [step.entry.local_name]
    if step.is_in_run_opcodes:
        decided_by_hooks.append(RUN)
    return _rule_for(step, middleware, opcodes_were_approved, decided_by_hooks)


def _rule_for(
    step: StepUnderReview, middleware: Approval, opcodes_were_approved: bool, skipped_keys: Sequence[str] = ()
) -> Rule | None:
    """Return a middleware's first rule that holds for a step. One for `run_opcodes` holds for every element."""
    for rule in rules_of(middleware, step.entry.local_name):
        if rule.key in skipped_keys:
            continue
        if rule.names_runner and opcodes_were_approved:
            continue
        if rule.covers(step.entry, step.action):
            if not step.is_complete or rule.applies(step.request):
                return rule
        elif rule.names_runner and step.entry.spec.as_text:
            as_opcodes = partial(request_for, RUN, {"opcodes": step.action.text}, None, step.config)
            if not step.is_complete or rule.applies(as_opcodes):
                return Rule(middleware, rule.key, {"allowed_decisions": rule.options["allowed_decisions"]})
    return None


def _agent_rule_for_control(control: StepUnderReview, middleware: Approval) -> Rule | None:
    """Like `_rule_for_control`, but a subclass's own hooks are tried first."""
    if has_own_logic(middleware) and (rule := rule_by_trial(middleware, control.request(control.entry.local_name))):
        return rule
    return _rule_for_control(control, middleware)


def _rule_for_control(control: StepUnderReview, middleware: Approval) -> Rule | None:
    """Return the rule for a control that another id reached. Rules for `run_opcodes` have seen the step itself."""
    for rule in rules_of(middleware, control.entry.local_name):
        if not rule.covers(control.entry, control.action):
            continue
        try:
            if not control.is_complete or rule.applies(control.request):
                return rule
        except LookupError:  # its `when` reads an argument that this step does not have
            return rule
    return None


def _require_hooks_accept(rules: Iterable[Rule], step: StepUnderReview, decision: Json) -> None:
    for rule in rules:
        if rule.key == step.entry.local_name and has_own_logic(rule.middleware):
            require_accepted(rule.middleware, step.request(rule.key), decision)


def _cannot_ask(question: Question, shown: Action, is_kept: bool) -> ActionError:
    if is_kept:
        why = _ONE_CALL_MAY_PAUSE
    elif question.has_agent_rule:
        why = _NO_CHECKPOINTER
    else:
        why = f"{_NO_CHECKPOINTER}, or give Registry(approve=...)"
    subject = f"{shown}, which" if question.controls else str(shown)
    return ActionError(f"{subject} needs a person's approval, and {why}.")


def _description(rule: Rule, question: Question, step: StepUnderReview, shown: Action) -> Any:
    """Return what a person reads: the rule's description, and which control the step operates if it names another."""
    text = rule.options.get("description") or f"{rule.middleware.description_prefix}\n\n{shown}"
    if callable(text):
        request = _request_to_describe(question, step, shown)
        text = text(request.tool_call, request.state, runtime() or Runtime())
    if question.controls and shown.text not in text:
        return f"{text}\n\n{shown}"
    return text


def _request_to_describe(question: Question, step: StepUnderReview, shown: Action) -> ToolCallRequest:
    """A rule's `description` function expects a call to the rule's own tool, with all of its arguments."""
    if question.agent_rules or question.registry_rule or not question.controls:
        return request_for(step.entry.name, shown.arguments, step.entry, step.config)
    control = question.controls[0]
    entry = control.alias.entry
    blanks = dict.fromkeys(entry.spec.schema.get("properties", ()), "")
    return request_for(entry.name, blanks | control.shown(shown).arguments, entry, step.config)


def _ask_function(approve: Callable[[Action], Any], question: Question, step: StepUnderReview, shown: Action) -> Json:
    """Ask about the step and then each control, since a function may decide by the element. Only the step is edited."""
    decision: Json = {"type": "approve"}
    if question.registry_rule or question.lacks_grant or not question.controls:
        decision = _decision(_answer_of(approve, shown), question.allowed_decisions, step.entry)
        if decision["type"] == "respond":
            return decision
    without_edit = [kind for kind in question.allowed_decisions if kind != "edit"]
    for control in question.controls:
        answer = _decision(_answer_of(approve, control.shown(shown)), without_edit, control.alias.entry)
        if answer["type"] == "respond":
            return answer
    return decision


def _answer_of(approve: Callable[[Action], Any], action: Action) -> Any:
    answer = approve(action)
    return wait_for(answer) if inspect.iscoroutine(answer) else answer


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
    return edited.get("name", entry.name) in (entry.name, entry.local_name)
