"""Tracks model calls and tokens, enforces a run's token budget and exports the model metrics."""

from dataclasses import dataclass, field

from prometheus_client import Counter, Histogram

from storage.domain.results import ModelRole, Usage

LATENCY_HISTOGRAM = Histogram(
    "evaldesk_model_seconds", "Model call latency", ["role"], buckets=(0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)
)
TOKEN_COUNTER = Counter("evaldesk_model_tokens", "Tokens used", ["role", "direction"])
FAILURE_COUNTER = Counter("evaldesk_model_faults", "Model calls that failed", ["role"])


class TokenBudgetExceededError(Exception):
    """The run has used its whole token budget."""


@dataclass
class TokenBudget:
    """The tokens that a whole run may still use. Calls in progress when it reaches zero still finish."""

    remaining_tokens: int


@dataclass
class UsageTracker:
    """The model usage of one trial or task, by role. When calls are queued, the lowest `rank` is sent first."""

    rank: int = 0
    budget: TokenBudget | None = None
    usage: dict[ModelRole, Usage] = field(default_factory=dict)

    def require_budget(self) -> None:
        """Raise TokenBudgetExceededError if there is a budget and it has no tokens left."""
        if self.budget and self.budget.remaining_tokens <= 0:
            raise TokenBudgetExceededError

    def record_usage(self, role: ModelRole, call_usage: Usage, duration_seconds: float) -> None:
        """Add `call_usage` to the total of `role`, subtract it from the budget and update the metrics."""
        self.usage[role] = self.usage[role] + call_usage if role in self.usage else call_usage
        if self.budget:
            self.budget.remaining_tokens -= call_usage.tokens
        LATENCY_HISTOGRAM.labels(role).observe(duration_seconds)
        TOKEN_COUNTER.labels(role, "input").inc(call_usage.input_tokens)
        TOKEN_COUNTER.labels(role, "output").inc(call_usage.output_tokens)
