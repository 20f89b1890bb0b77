"""The limit on what billed runs may cost. Amounts are in US dollars."""

from collections.abc import Iterable

lazy from storage.domain.agents import get_capabilities


def find_unconfirmed_cost(costs: Iterable[float], confirmed_cost: float) -> float | None:
    """Return the sum of `costs`, rounded to cents, if `confirmed_cost` does not cover it. Otherwise return None."""
    total_cost = round(sum(costs), 2)
    # In this form, a `confirmed_cost` of NaN covers nothing.
    return None if total_cost <= confirmed_cost else total_cost


def is_spending_cap_missing(agent: str, spending_cap: float | None) -> bool:
    """Return whether a schedule on `agent` needs a spending cap and has none."""
    return get_capabilities(agent).is_billed and spending_cap is None
