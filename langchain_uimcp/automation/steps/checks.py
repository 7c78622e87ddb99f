"""The checks that a step must pass before it runs: the caller's view, its arguments, grants and approval rules."""

import contextlib
from collections.abc import Collection
from dataclasses import replace

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import is_caller_gone
from langchain_uimcp._compat.approval import approval_middleware
from langchain_uimcp._compat.graph import UNREADABLE_GRAPH
from langchain_uimcp._secrets import MASK, Secrets
from langchain_uimcp.access.grants import Action
from langchain_uimcp.automation.steps.approval import Question, StepApprover
from langchain_uimcp.automation.steps.rules import OuterCall, StepUnderReview
from langchain_uimcp.automation.steps.step import PreparedStep, StepReach
from langchain_uimcp.calls import log
from langchain_uimcp.calls.admission import archived_text, argument_refusal
from langchain_uimcp.calls.call_rules import CallRules
from langchain_uimcp.calls.secret_arguments import secrets_in
from langchain_uimcp.catalog.patterns import Patterns
from langchain_uimcp.catalog.tool import CatalogTool
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json


class StepChecker:
    """Checks the steps of one call, and runs none. It collects their secrets, so that no message shows one."""

    def __init__(
        self,
        approval: StepApprover,
        rules: CallRules,
        archived: Patterns,
        config: RunnableConfig,
        outer: OuterCall | None,
    ) -> None:
        self.approval = approval
        self.rules = rules
        self.archived = archived
        """What the registry archives, beyond the caller's view."""
        self.config = config
        self.outer = outer
        self.secrets = Secrets()

    def archives(self, entry: CatalogTool) -> bool:
        """Return whether the caller or the registry has archived this tool."""
        return self.rules.view.rules.archives(entry.names) or self.archived.may_match(entry.names)

    def admit(self, step: PreparedStep, unknown: Collection[str] = ()) -> None:
        """Raise for an archived tool or bad arguments. Arguments in `unknown` have no value yet."""
        self.secrets.add(secrets_in(step.arguments, step.secret))
        if self.archives(step.entry):
            log.refused(step.entry.name, "archived")
            raise ActionError(archived_text(step.entry.name))
        if refusal := argument_refusal(step.entry, step.arguments, {*unknown, *step.unchecked}):
            log.invalid(step.entry, step.arguments)
            raise ActionError(self.secrets.mask(refusal))

    def check(self, step: PreparedStep, unknown: Collection[str] = ()) -> Question | None:
        """Raise if an admitted step is not granted. Return the question if a person must be asked."""
        reviewed = replace(self.under_review(step), is_complete=not unknown)
        can_read_screen = step.was_seen and not unknown
        if step.reach and can_read_screen and self._may_be_granted_otherwise(reviewed):
            with contextlib.suppress(ActionError):  # the control is not on this screen
                other_ids = step.reach(step.arguments).own
                reviewed = replace(reviewed, reach=StepReach(own=other_ids))
        return self.approval.review(reviewed)

    def check_controls(self, step: PreparedStep) -> Question | None:
        """Check a step as `check` does, and also each control that it would operate on the screen as it is now."""
        question = self.check(step)
        reviewed = self.under_review(step)
        if step.reach is None or not self._could_refuse_a_control(reviewed):
            return question
        reach = step.reach(step.arguments)
        shown = self.action(step, step.arguments)
        self._require_controls_in_view(reach, shown)
        try:
            return self.approval.review(replace(reviewed, reach=reach))
        except ActionError as error:
            message = str(error).replace(reviewed.action.text, shown.text)
            raise ActionError(self.secrets.mask(message)) from None

    def stop_if_cancelled(self) -> None:
        """Raise if an async caller has stopped waiting for the run."""
        if is_caller_gone():
            raise ActionError("The run was cancelled.")

    def action(self, step: PreparedStep, arguments: Json) -> Action:
        """Describe a step for grants and approval, with its secrets masked."""
        self.secrets.add(secrets_in(arguments, step.secret))
        shown = self.secrets.mask(arguments) | {name: MASK for name in step.secret if name in arguments}
        return Action(step.entry.spec.server, step.entry.spec.name, step.verb, shown, step.write(shown))

    def under_review(self, step: PreparedStep) -> StepUnderReview:
        """Return a step with the rules of the agent that runs it. Raise if those cannot be known."""
        agent = self.rules.approval or approval_middleware(self.config)
        if agent is None and not step.direct:
            raise ActionError(f"{step.entry.name} was not run: it may need approval, and {UNREADABLE_GRAPH}")
        action = self.action(step, step.arguments)
        action = replace(action, arguments=step.arguments, text=step.write(step.arguments))
        return StepUnderReview(step.entry, action, self.config, agent or (), self.outer, step.needs_grant)

    def _may_be_granted_otherwise(self, step: StepUnderReview) -> bool:
        """Return whether a control that has no grant under this id could have one under another."""
        is_control = not step.action.element.startswith("_")
        return is_control and not self.approval.is_granted(step.action) and self.approval.could_allow(step.action.app)

    def _could_refuse_a_control(self, step: StepUnderReview) -> bool:
        """Return whether anything limits the step's app. If not, the screen need not be read."""
        access = self.rules.view.rules
        if self.archived.texts or access.archived.texts:
            return True
        if access.allowed is not None or access.withheld:
            return True
        return self.approval.has_limits(step)

    def _require_controls_in_view(self, reach: StepReach, shown: Action) -> None:
        """Raise if the step operates a control that is withheld, allowed under none of its ids, or archived."""
        withheld = [alias for alias in reach.aliases if alias.is_withheld]
        not_allowed = [ids[0] for ids in reach.controls if not any(alias.is_allowed for alias in ids)]
        if barred := withheld + not_allowed:
            raise ActionError(f"{reach.explain(shown, barred[0], 'one that you do not have')}. Nothing was done.")
        for alias in reach.aliases:
            if self.archives(alias.entry):
                raise ActionError(f"{reach.explain(shown, alias)}. {archived_text(alias.entry.name)}")
