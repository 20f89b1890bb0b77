"""Trial statistics, and the pass-rate comparison tested by Monte Carlo simulation."""

import random

import pytest

from bot.runs.statistics import (
    TrialStatistics,
    compare_pass_rates,
    compute_wilson_interval,
    count_required_repeats,
)
from storage.domain.simulations import Requirement


def simulate_comparison(rng, before_rate, after_rate):
    """Return the outcome of comparing two agents that pass with probability `before_rate` and `after_rate`.

    Each side runs one trial, followed by the repeats that `count_required_repeats` requires.
    """

    def sample_verdicts(rate, trial_count):
        return ["passed" if rng.random() < rate else "failed" for _ in range(trial_count)]

    before, after = sample_verdicts(before_rate, 1), sample_verdicts(after_rate, 1)
    before_repeat_count, after_repeat_count = count_required_repeats(
        TrialStatistics(before), TrialStatistics(after)
    )
    return compare_pass_rates(
        TrialStatistics(before + sample_verdicts(before_rate, before_repeat_count)),
        TrialStatistics(after + sample_verdicts(after_rate, after_repeat_count)),
    )[0]


@pytest.mark.parametrize("rate", [0.8, 0.5])
def test_identical_agents_are_rarely_reported_as_broken(rate):
    rng, comparison_count = random.Random(1), 1000
    false_positive_count = sum(
        any(simulate_comparison(rng, rate, rate) == "broken" for _ in range(50))
        for _ in range(comparison_count)
    )
    assert false_positive_count / comparison_count <= (0.05 if rate == 0.8 else 0.07)


def test_a_change_between_always_and_never_passing_is_detected():
    rng = random.Random(1)
    assert (
        simulate_comparison(rng, 1, 0),
        simulate_comparison(rng, 0, 1),
        simulate_comparison(rng, 1, 1),
    ) == (
        "broken",
        "fixed",
        "unchanged",
    )


def test_error_trials_are_excluded_from_pass_rates_and_comparisons():
    assert compare_pass_rates(TrialStatistics(["passed"]), TrialStatistics(["error"]))[0] == "not_compared"
    assert TrialStatistics(["passed", "error"]).pass_rate == 1


@pytest.mark.parametrize(
    ("passed_count", "failed_count", "error_count", "expected_verdict"),
    [
        (8, 2, 0, "passed"),
        (7, 3, 0, "failed"),
        (7, 2, 1, "error"),
        (8, 0, 2, "passed"),
        (6, 3, 1, "failed"),
        (15, 5, 0, "failed"),
    ],
)
def test_the_verdict_under_a_requirement_of_eight_passes_in_ten(
    passed_count, failed_count, error_count, expected_verdict
):
    assert (
        TrialStatistics(
            ["passed"] * passed_count + ["failed"] * failed_count + ["error"] * error_count
        ).compute_verdict(Requirement(passes=8, of=10))
        == expected_verdict
    )


def test_a_flaky_simulation_has_the_expected_verdict_pass_k_and_interval():
    trial_statistics = TrialStatistics(["passed"] * 8 + ["failed"] * 2)
    assert trial_statistics.is_flaky and trial_statistics.compute_verdict(None) == "failed"
    assert (
        trial_statistics.compute_pass_k(2) == pytest.approx(28 / 45)
        and trial_statistics.compute_pass_k(11) is None
    )
    assert compute_wilson_interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
    assert TrialStatistics([]).compute_verdict(None) == "error"
