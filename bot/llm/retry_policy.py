"""Decides whether a failed model call is retried, and after what delay."""

import random
from collections import Counter

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from bot.llm.errors import (
    MalformedOutputError,
    ModelTimeoutError,
    RateLimitError,
    RejectedParameterError,
    RetryableModelError,
)

MAX_BACKOFF_SECONDS = 8
MAX_REQUESTED_WAIT_SECONDS = 600
# A provider bills attempts that time out or return malformed output, so their number is limited.
MAX_BILLED_ATTEMPTS = 3


def create_retry_loop(retry_timeout_seconds: float) -> AsyncRetrying:
    """Return the retry loop for one call. It stops once its backoff adds up to `retry_timeout_seconds`.

    A wait that the provider requested does not count towards that sum.
    """
    total_backoff_seconds = 0.0
    failure_counts: Counter[type] = Counter()

    def compute_wait(state: RetryCallState) -> float:
        nonlocal total_backoff_seconds
        error = _get_error(state)
        failure_counts[type(error)] += 1
        if isinstance(error, RejectedParameterError):
            return 0
        backoff_seconds = min(MAX_BACKOFF_SECONDS, 0.25 + total_backoff_seconds / 2) * random.uniform(1, 1.25)
        total_backoff_seconds += backoff_seconds
        return max(backoff_seconds, error.retry_after_seconds if isinstance(error, RateLimitError) else 0)

    def should_stop(state: RetryCallState) -> bool:
        match error := _get_error(state):
            case RejectedParameterError():
                return False  # later attempts omit the parameter, so this occurs once for each
            case MalformedOutputError():
                return failure_counts[type(error)] >= MAX_BILLED_ATTEMPTS
            case ModelTimeoutError() if failure_counts[type(error)] >= MAX_BILLED_ATTEMPTS:
                return True
            case _:
                return total_backoff_seconds > retry_timeout_seconds

    return AsyncRetrying(
        retry=retry_if_exception_type(RetryableModelError), wait=compute_wait, stop=should_stop, reraise=True
    )


def _get_error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
