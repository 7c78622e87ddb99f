"""A 95% interval for the difference between two arms, with the conversation as the unit of sampling."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# Student's t by degrees of freedom. Between two rows the larger value is taken.
_T = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 15: 2.13, 20: 2.09, 30: 2.04, 60: 2.0, 120: 1.98}
_UNSEEN_EVENTS = 2  # with no failure in n conversations, the rate may still be about 3/n


class Estimate(NamedTuple):
    mean: float
    variance: float
    samples: int


class Difference(NamedTuple):
    """An arm's figure less the control's. It has no bounds if either arm has only one conversation."""

    difference: float
    low: float | None
    high: float | None

    @property
    def is_above_zero(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def is_below_zero(self) -> bool:
        return self.high is not None and self.high < 0


def ratio(pairs: Sequence[tuple[float, float]], *, is_count: bool) -> Estimate | None:
    """Return the sum of the amounts over the sum of the weights, with its variance by the delta method."""
    weight, samples = sum(weight for _, weight in pairs), len(pairs)
    if not weight:
        return None
    mean = math.fsum(amount for amount, _ in pairs) / weight
    squares = sum((amount - mean * share) ** 2 for amount, share in pairs) * samples / max(samples - 1, 1)
    if is_count:
        squares += _UNSEEN_EVENTS
    return Estimate(mean, squares / weight**2, samples)


def difference(arm: Estimate, control: Estimate) -> Difference:
    change, freedom = arm.mean - control.mean, min(arm.samples, control.samples) - 1
    if not freedom:
        return Difference(change, None, None)
    margin = _T[max(row for row in _T if row <= freedom)] * math.sqrt(arm.variance + control.variance)
    return Difference(change, change - margin, change + margin)
