"""Validates model names and finds their credential variables, without importing a provider's library."""

import os

LOCAL_MODEL_NAME = "local"
_CREDENTIAL_VARIABLES = {
    "bedrock": "AWS_ACCESS_KEY_ID",
    "bedrock_converse": "AWS_ACCESS_KEY_ID",
    "google_genai": "GOOGLE_API_KEY",
    "google_vertexai": "GOOGLE_APPLICATION_CREDENTIALS",
    "mistralai": "MISTRAL_API_KEY",
}
# Other providers need no key, or have further sources of credentials.
_PROVIDERS_REQUIRING_KEY = ("openai", "anthropic")


def is_model_name(name: str) -> bool:
    """Return whether `name` is "local" or has the form provider:model."""
    return name == LOCAL_MODEL_NAME or all(name.partition(":"))


def get_credential_variable(provider: str) -> str:
    """Return the name of the environment variable that holds the credential for `provider`."""
    return _CREDENTIAL_VARIABLES.get(provider, f"{provider.upper()}_API_KEY")


def find_unset_key_variable(name: str) -> str | None:
    """Return the environment variable that the model `name` is known to require, if it is unset."""
    provider = name.partition(":")[0]
    variable = get_credential_variable(provider)
    return variable if provider in _PROVIDERS_REQUIRING_KEY and not os.environ.get(variable) else None
