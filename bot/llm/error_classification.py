"""Converts the exceptions of each provider's library to ModelError and its subclasses."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core import exceptions as langchain

from bot.llm.errors import (
    DEFAULT_SUBJECT,
    RECOMMENDED_MODEL,
    ImagesUnsupportedError,
    ModelError,
    ModelTimeoutError,
    ProviderUnavailableError,
    RateLimitError,
    RejectedParameterError,
)
from bot.llm.model_names import get_credential_variable
from bot.llm.retry_policy import MAX_REQUESTED_WAIT_SECONDS
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.setup_hints import create_setup_hint

CONTENT_FILTERED = Translatable(
    "{model} was stopped by the provider's content filter. Adjust the filter, or choose another model.",
    model=DEFAULT_SUBJECT,
)
TRUNCATED = Translatable(
    "{model} was cut off at its output token limit. {hint}.",
    model=DEFAULT_SUBJECT,
    hint=create_setup_hint(Translatable("Lower EVALDESK_REASONING_EFFORT, or choose another model")),
)
CONTEXT_EXCEEDED = Translatable(
    "{model} received more text than its context window holds. Shorten the simulation or the content.",
    model=DEFAULT_SUBJECT,
)
REFUSED = Translatable(
    "{model} refused to answer this request. Reword the simulation, or choose another model.",
    model=DEFAULT_SUBJECT,
)

_DOCTOR_ADVICE = create_setup_hint(Translatable("`evaldesk doctor` shows the provider's reason"))
_ADDRESS_VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "azure_openai": "AZURE_OPENAI_ENDPOINT",
    "ollama": "OLLAMA_HOST",
}
_VARIABLE_NAME = re.compile(r"\b[A-Z][A-Z_]*_(?:KEY|ENDPOINT|VERSION|REGION|PROJECT)\b")
# OpenAI's and Anthropic's error codes, then phrases from Anthropic's HTTP 400 billing errors, which have no code.
_BILLING_MARKERS = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "billing_not_active",
    "billing_hard_limit_reached",
    "usage_limit_exceeded",
    "credit balance is too low",
    "API usage limits",
)
_MISSING_CREDENTIAL_MARKERS = ("Could not resolve authentication method", "Unable to locate credentials")
_CONTENT_FILTER_MARKERS = ("content_filter", "content_policy_violation", "invalid_prompt")
_PARAMETER_PATTERNS = {"temperature": r"\btemperature\b", "reasoning_effort": "effort", "store": r"\bstore\b"}
# Exception classes of httpx, botocore and aiohttp. They are matched by name, as a library may not be installed.
_TRANSPORT_CLASSES = {"TransportError", "ConnectionError", "HTTPClientError", "ClientConnectionError"}


def validate_credential(provider: str) -> None:
    """Raise ModelError if the API key of `provider` contains a character that is invalid in an HTTP header."""
    variable = get_credential_variable(provider)
    if variable.endswith("_KEY") and not re.fullmatch(r"[ -~]*", os.environ.get(variable, "")):
        raise ModelError(
            "{model} cannot use its key, which holds a line break or a non-ASCII character. {hint}.",
            hint=create_setup_hint(Translatable("Copy the key again into {variable}", variable=variable)),
        )


def _create_unset_variable_error(variable: str) -> ModelError:
    return ModelError(
        "{model} lacks a setting. {hint}.",
        hint=create_setup_hint(Translatable("It needs {variable}, which is not set", variable=variable)),
    )


def classify_setup_error(error: Exception, provider: str) -> ModelError:
    """Return a ModelError that explains why the LangChain model for `provider` could not be constructed."""
    if isinstance(error, ImportError):
        package = re.search(r"\blangchain-[\w-]+", str(error))
        return ModelError(
            "{model} needs a package that is not installed. {hint}.",
            hint=create_setup_hint(
                Translatable(
                    "Run `{command}`",
                    command=f"pip install {package[0] if package else f'langchain-{provider}'}",
                )
            ),
        )
    if "Unsupported provider" in str(error):
        return ModelError(
            "{model} names an unknown provider. {hint}.",
            hint=create_setup_hint(Translatable("Write it like {example}", example=RECOMMENDED_MODEL)),
        )
    if unset_variables := [name for name in _VARIABLE_NAME.findall(str(error)) if not os.environ.get(name)]:
        variable = (
            get_credential_variable(provider) if unset_variables[0].endswith("_KEY") else unset_variables[0]
        )
        return _create_unset_variable_error(variable)
    return ModelError(
        "{model} could not be set up. {hint}.",
        hint=create_setup_hint(
            Translatable(
                "Check its name and {variable} ({error_type})",
                variable=get_credential_variable(provider),
                error_type=type(error).__name__,
            )
        ),
    )


def classify_call_error(
    error: Exception, provider: str, optional_parameters: Collection[str], has_images: bool
) -> ModelError:
    """Return the ModelError for a failed call. `optional_parameters` are those sent that a retry may omit."""
    causes = list(_walk_causes(error))
    class_names = {cls.__name__ for cause in causes for cls in type(cause).__mro__}
    details = " ".join(f"{cause} {getattr(cause, 'body', '')}" for cause in causes)
    if (
        isinstance(error, langchain.ContextOverflowError)
        or getattr(error, "code", None) == "context_length_exceeded"
    ):
        return ModelError(CONTEXT_EXCEEDED)
    if "LengthFinishReasonError" in class_names:
        return ModelError(TRUNCATED)
    if "ContentFilterFinishReasonError" in class_names:
        return ModelError(CONTENT_FILTERED)
    for cause in causes:
        if status := _get_status(cause):
            if status in (400, 422) and not _contains_any(details, (*_BILLING_MARKERS, "API_KEY_INVALID")):
                return _classify_invalid_request(cause, status, details, optional_parameters, has_images)
            return _classify_status(cause, status, details, provider)
    address_hint = create_setup_hint(
        Translatable("Check the network and {variable}", variable=_ADDRESS_VARIABLES[provider])
        if provider in _ADDRESS_VARIABLES
        else Translatable("Check the network and the provider's address")
    )
    # The SDKs' timeout errors do not count, because OpenAI's aiohttp transport raises one for a refused connection.
    if isinstance(error, TimeoutError):
        return ModelTimeoutError(
            "{model} did not respond in time. {hint}.",
            hint=create_setup_hint(
                Translatable("Raise EVALDESK_MODEL_TIMEOUT, or lower EVALDESK_MODEL_CONCURRENCY")
            ),
        )
    if class_names & _TRANSPORT_CLASSES or getattr(error, "is_retryable", False):
        return ProviderUnavailableError("{model} could not be reached. {hint}.", hint=address_hint)
    if _contains_any(details, _MISSING_CREDENTIAL_MARKERS):
        return _create_unset_variable_error(get_credential_variable(provider))
    if "JSONDecodeError" in class_names or "'str' object has no attribute" in details:
        # OpenAI's and Anthropic's SDKs return a proxy's HTML page as a string, which LangChain then fails to read.
        return ProviderUnavailableError(
            "{model} sent a response that is not JSON. {hint}.", hint=address_hint
        )
    return ModelError(
        "{model} failed unexpectedly.",
        provider_message=f"{type(error).__name__}: {error}",
        advice=create_setup_hint(
            Translatable(
                "It failed with {error_type}, and `evaldesk doctor` shows the provider's reason",
                error_type=type(error).__name__,
            )
        ),
    )


def _classify_status(error: BaseException, status: int, details: str, provider: str) -> ModelError:
    key_variable = get_credential_variable(provider)
    if status == 402 or (status < 500 and _contains_any(details, _BILLING_MARKERS)):
        return ModelError(
            "{model} has no credit left, or has reached a spend limit. Check the provider's billing page."
        )
    if status == 429 and "Request too large" in details:
        return ModelError(
            "{model} has a tokens-per-minute limit below the size of this one request. Raise it with the provider, or shorten the simulation."
        )
    wait_seconds = _get_retry_after_seconds(error)
    if status in (429, 529) or (status == 503 and wait_seconds):
        if wait_seconds > MAX_REQUESTED_WAIT_SECONDS:
            return ModelError(
                create_plural_message(
                    "{model} is rate limited for another {count} minute (HTTP {status}).",
                    "{model} is rate limited for another {count} minutes (HTTP {status}).",
                    round(wait_seconds / 60),
                    model=DEFAULT_SUBJECT,
                    status=status,
                )
            )
        hint = create_setup_hint(Translatable("If it persists, lower EVALDESK_MODEL_CONCURRENCY"))
        cause = (
            Translatable(
                "{model} is rate limited (HTTP {status}). Try again later. {hint}.",
                model=DEFAULT_SUBJECT,
                status=status,
                hint=hint,
            )
            if status == 429
            else Translatable(
                "{model} is overloaded (HTTP {status}). Try again later. {hint}.",
                model=DEFAULT_SUBJECT,
                status=status,
                hint=hint,
            )
        )
        return RateLimitError(cause, wait_seconds)
    if status >= 500 or status in (408, 409):
        return ProviderUnavailableError(
            "{model} has a server error (HTTP {status}). Try again later.", status=status
        )
    if "must be verified" in details:
        return ModelError("{model} is open only to verified organizations. Verify yours with the provider.")
    if status == 401 or "API_KEY_INVALID" in details:
        return ModelError(
            "{model} rejected the API key (HTTP {status}). {hint}.",
            status=status,
            hint=create_setup_hint(Translatable("Check {variable}", variable=key_variable)),
        )
    if status == 403:
        return ModelError(
            "{model} denied access (HTTP 403). {hint}.",
            hint=create_setup_hint(
                Translatable("Check that {variable} is valid and may use this model", variable=key_variable)
            ),
        )
    if status == 404:
        return _classify_not_found(details, provider)
    if status == 413:
        return ModelError(
            "{model} rejected the request as too large (HTTP 413). Shorten the simulation or the content."
        )
    return ModelError(
        "{model} rejected the request (HTTP {status}).",
        status=status,
        provider_message=str(error),
        advice=_DOCTOR_ADVICE,
    )


def _classify_not_found(details: str, provider: str) -> ModelError:
    address_variable = _ADDRESS_VARIABLES.get(provider, "")
    if os.environ.get(address_variable) and "model" not in details.lower():
        return ModelError(
            "{model} was not found at this address (HTTP 404). {hint}.",
            hint=create_setup_hint(
                Translatable("Check the path in {variable}, and the model's name", variable=address_variable)
            ),
        )
    return ModelError(
        "{model} is unknown to its provider, or has been shut down (HTTP 404). Check its name, and that the key's account may use it. A current model is {example}.",
        example=RECOMMENDED_MODEL,
    )


def _classify_invalid_request(
    error: BaseException, status: int, details: str, optional_parameters: Collection[str], has_images: bool
) -> ModelError:
    if _contains_any(details, _CONTENT_FILTER_MARKERS):
        return ModelError(CONTENT_FILTERED)
    for parameter in optional_parameters:
        if re.search(_PARAMETER_PATTERNS[parameter], details):
            return RejectedParameterError(parameter)
    if has_images and "image" in details.lower():
        return ImagesUnsupportedError(
            "{model} rejected an image (HTTP {status}).", status=status, provider_message=str(error)
        )
    fields = [(name, getattr(error, name, None)) for name in ("code", "param")]
    field_details = "".join(
        f", {name} {value}"
        for name, value in fields
        if isinstance(value, str) and re.fullmatch(r"[\w.\[\]]{1,60}", value)
    )
    return ModelError(
        "{model} rejected the request (HTTP {status}).",
        status=f"{status}{field_details}",
        provider_message=str(error),
        advice=_DOCTOR_ADVICE,
    )


def _contains_any(text: str, markers: Collection[str]) -> bool:
    return any(marker in text for marker in markers)


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _get_status(error: BaseException) -> int | None:
    """Return the HTTP error status, from the attribute in which each provider's SDK keeps it."""
    response: Any = getattr(error, "response", None)
    candidates = (
        getattr(error, "status_code", None),
        getattr(error, "code", None),
        response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if isinstance(response, dict)
        else getattr(response, "status_code", None),
    )
    return next((int(value) for value in candidates if isinstance(value, int) and 400 <= value < 600), None)


def _get_retry_after_seconds(error: BaseException) -> float:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
