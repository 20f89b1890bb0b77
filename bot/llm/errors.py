"""The exceptions of a model call.

A message refers to the model as `{model}`, and never quotes the prompt.
"""

from typing import Any

from storage.domain.messages import Translatable, create_context_message, join_messages

RECOMMENDED_MODEL = "openai:gpt-6-luna"
DEFAULT_SUBJECT = create_context_message("model", "It")


class ModelError(Exception):
    """The model gave no usable response. Only the RetryableModelError subclasses are retried.

    `cause` is a `Translatable`, or a message id whose placeholders `parameters` fill. Its `{model}` is
    `subject`, which the client sets to the role and the model's name. `provider_message` may quote the prompt,
    so only `evaldesk doctor`, whose prompts are synthetic, shows it. `advice` tells other users how to see it.
    """

    def __init__(
        self, cause: str, /, *, provider_message: str = "", advice: str = "", **parameters: Any
    ) -> None:
        self.cause = (
            cause
            if isinstance(cause, Translatable)
            else Translatable(cause, model=DEFAULT_SUBJECT, **parameters)
        )
        super().__init__(self.cause)
        self.provider_message, self.advice, self.subject = provider_message, advice, DEFAULT_SUBJECT

    @property
    def message(self) -> Translatable:
        """The cause, which names the model, followed by the advice, if any."""
        cause = self.cause.replace_parameters(model=self.subject)
        return join_messages("", [cause, " ", self.advice, "."]) if self.advice else cause

    def __str__(self) -> str:
        return str(self.message)


class ImagesUnsupportedError(ModelError):
    """The request holds an image, and the model accepts only text."""


class RetryableModelError(ModelError):
    """The same request may succeed later."""


class ProviderUnavailableError(RetryableModelError):
    """A transport error or a server error."""


class RateLimitError(ProviderUnavailableError):
    """The provider is rate limiting or overloaded. `retry_after_seconds` is the wait that it requested, or 0."""

    def __init__(self, cause: Translatable, retry_after_seconds: float) -> None:
        super().__init__(cause)
        self.retry_after_seconds = retry_after_seconds


class ModelTimeoutError(ProviderUnavailableError):
    """No response within EVALDESK_MODEL_TIMEOUT. The provider may still bill the call."""


class MalformedOutputError(RetryableModelError):
    """The output does not match the requested schema."""


class RejectedParameterError(RetryableModelError):
    """The provider rejected the optional `parameter`, so the request can be sent without it."""

    def __init__(self, parameter: str) -> None:
        super().__init__(
            Translatable(
                "{model} rejected the parameter {parameter}.", model=DEFAULT_SUBJECT, parameter=parameter
            )
        )
        self.parameter = parameter
