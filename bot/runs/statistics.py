"""Pass rates over repeated trials of one simulation, and a significance test between two sets of trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, sqrt
from typing import Literal

from storage.domain.results import Verdict, combine_verdicts
from storage.domain.simulations import Requirement

# When two sides differ, the simulation is repeated until each side has this many graded trials.
CONFIRMING_TRIALS = 5
# 5 of 5 passes against 0 of 5 has p = 1/252, which is just significant. Two identical agents with a pass
# rate of 80% produce that result for one simulation in 10,000, or one 50-simulation comparison in 200.
SIGNIFICANCE_LEVEL = 0.004

Outcome = Literal["broken", "fixed", "not_distinguishable", "unchanged", "not_compared"]


def compute_wilson_interval(success_count: int, total_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of the rate `success_count / total_count`."""
    if total_count == 0:
        return 0.0, 1.0
    z_squared = 1.96**2
    centre = (success_count + z_squared / 2) / (total_count + z_squared)
    half_width = sqrt(
        z_squared * (success_count * (total_count - success_count) / total_count + z_squared / 4)
    ) / (total_count + z_squared)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)


@dataclass(frozen=True)
class TrialStatistics:
    """Statistics over the trials of one simulation.

    `verdicts` includes errors and unverifiable trials, but the pass rate counts only passed and failed ones.
    """

    verdicts: Sequence[Verdict]

    @property
    def passed_count(self) -> int:
        return self.verdicts.count("passed")

    @property
    def graded_count(self) -> int:
        """The number of trials that passed or failed."""
        return self.passed_count + self.verdicts.count("failed")

    @property
    def pass_rate(self) -> float | None:
        """The fraction of graded trials that passed, or None if none is graded."""
        return self.passed_count / self.graded_count if self.graded_count else None

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The Wilson score interval of `pass_rate`."""
        return compute_wilson_interval(self.passed_count, self.graded_count)

    @property
    def is_flaky(self) -> bool:
        """Whether some trials passed and others failed."""
        return 0 < self.passed_count < self.graded_count

    def compute_pass_k(self, k: int) -> float | None:
        """Return pass^k, the estimated probability that `k` trials all pass, or None if fewer than `k` were graded."""
        return comb(self.passed_count, k) / comb(self.graded_count, k) if k <= self.graded_count else None

    def compute_verdict(self, requirement: Requirement | None) -> Verdict:
        """Return the verdict of the simulation under `requirement`. Without one, every trial has to pass.

        An ungraded trial counts as neither a pass nor a failure. If the result depends on such trials, their
        verdict is returned.
        """
        if requirement is None or not self.verdicts:
            return combine_verdicts(self.verdicts)
        required_passes = -(-requirement.passes * len(self.verdicts) // requirement.of)
        ungraded_verdicts = [verdict for verdict in self.verdicts if verdict not in ("passed", "failed")]
        if self.passed_count >= required_passes:
            return "passed"
        return (
            "failed"
            if self.passed_count + len(ungraded_verdicts) < required_passes
            else combine_verdicts(ungraded_verdicts)
        )


def _compute_p_value(low: TrialStatistics, high: TrialStatistics) -> float:
    """Return the p-value of Fisher's one-sided exact test that `low` has a lower pass rate than `high`."""
    graded_count, passed_count = low.graded_count + high.graded_count, low.passed_count + high.passed_count
    combination_count = sum(
        comb(passed_count, k) * comb(graded_count - passed_count, low.graded_count - k)
        for k in range(low.passed_count + 1)
    )
    return combination_count / comb(graded_count, low.graded_count)


def compare_pass_rates(before: TrialStatistics, after: TrialStatistics) -> tuple[Outcome, bool]:
    """Return the outcome of comparing `after` with `before`, and whether the difference is significant.

    With one graded trial on each side, a difference is reported as "broken" or "fixed", but not as
    significant.
    """
    if before.pass_rate is None or after.pass_rate is None:
        return "not_compared", False
    if before.pass_rate == after.pass_rate:
        return "unchanged", False
    direction: Outcome = "broken" if after.pass_rate < before.pass_rate else "fixed"
    low, high = (after, before) if direction == "broken" else (before, after)
    if _compute_p_value(low, high) <= SIGNIFICANCE_LEVEL:
        return direction, True
    return (direction if before.graded_count == after.graded_count == 1 else "not_distinguishable"), False


def count_required_repeats(before: TrialStatistics, after: TrialStatistics) -> tuple[int, int]:
    """Return how many more trials `before` and `after` need to confirm their difference.

    Both counts are 0 if the pass rates are equal, cannot be compared or already differ significantly.
    """
    outcome, is_confirmed = compare_pass_rates(before, after)
    if is_confirmed or outcome in ("unchanged", "not_compared"):
        return 0, 0
    return max(0, CONFIRMING_TRIALS - before.graded_count), max(0, CONFIRMING_TRIALS - after.graded_count)
