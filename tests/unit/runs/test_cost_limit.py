import pytest

from bot.runs.cost_limit import find_unconfirmed_cost


@pytest.mark.parametrize(
    ("costs", "confirmed_cost", "expected_cost"),
    [
        ([], 0, None),
        ([0.1, 0.2], 0.3, None),
        ([0.99, 0.99], 1.97, 1.98),
        ([0.99], float("nan"), 0.99),
    ],
)
def test_a_total_is_unconfirmed_unless_the_limit_covers_it(costs, confirmed_cost, expected_cost):
    assert find_unconfirmed_cost(costs, confirmed_cost) == expected_cost
