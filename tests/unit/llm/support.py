"""The model names and the request that the model client's tests share."""

from bot.llm.client import StructuredOutput
from bot.llm.errors import RECOMMENDED_MODEL
from bot.llm.usage import UsageTracker

OPENAI, OPENAI_RESPONSES, ANTHROPIC = RECOMMENDED_MODEL, "openai:gpt-5.6-sol", "anthropic:claude-sonnet-5-6"


class Ready(StructuredOutput):
    ready: bool


def generate_ready_output(models, model_name, usage_tracker=None, messages="A secret.", role="judge"):
    """Request a `Ready` output from `model_name`.

    The default prompt contains "secret", so that tests can assert that error messages do not include it.
    """
    return models.get_model(role, model_name).generate_output(
        Ready, "System.", messages, usage_tracker or UsageTracker()
    )
