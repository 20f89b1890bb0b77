"""Application settings, read from environment variables."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_cache_path, user_data_path
from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bot.i18n.catalogs import SOURCE_LANGUAGE, list_languages
from storage.domain.agents import NAMED_AGENTS
from storage.domain.results import ModelRole

MAX_RETENTION_DAYS = 36_500


def _create_unprefixed_field(variable_name: str, default: Any = None) -> Any:
    """Return a field that is read from `variable_name`, which has no EVALDESK_ prefix."""
    return Field(default, validation_alias=variable_name)


class Settings(BaseSettings):
    """The immutable configuration of one process.

    A field is read from EVALDESK_<FIELD NAME>, or from its `validation_alias` if it has one. The constructor
    takes the alias too: `validate_by_name` is off because it would give such a field a second variable name.
    """

    model_config = SettingsConfigDict(
        env_prefix="EVALDESK_",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
    )

    database_url: SecretStr | None = _create_unprefixed_field("DATABASE_URL")
    home: Path = Field(default_factory=lambda: user_data_path("evaldesk"))
    cache: Path = Field(default_factory=lambda: user_cache_path("evaldesk"))
    port: int = Field(8000, validation_alias="PORT", ge=0, le=65535)
    host: str = "127.0.0.1"
    public_url: str | None = Field(None, pattern=r"^https?://")

    slack_bot_token: SecretStr | None = _create_unprefixed_field("SLACK_BOT_TOKEN")
    slack_signing_secret: SecretStr | None = _create_unprefixed_field("SLACK_SIGNING_SECRET")
    slack_app_token: SecretStr | None = _create_unprefixed_field("SLACK_APP_TOKEN")
    slack_api_url: str = _create_unprefixed_field("SLACK_API_URL", "https://slack.com/api/")

    intercom_access_token: SecretStr | None = _create_unprefixed_field("INTERCOM_ACCESS_TOKEN")
    intercom_client_secret: SecretStr | None = _create_unprefixed_field("INTERCOM_CLIENT_SECRET")
    intercom_region: Literal["us", "eu", "au"] = _create_unprefixed_field("INTERCOM_REGION", "us")
    intercom_api_url: str | None = _create_unprefixed_field("INTERCOM_API_URL")
    intercom_version: str = _create_unprefixed_field("INTERCOM_VERSION", "2.16")

    fin_api_key: SecretStr | None = _create_unprefixed_field("FIN_API_KEY")
    fin_webhook_secret: SecretStr | None = _create_unprefixed_field("FIN_WEBHOOK_SECRET")
    fin_price_usd: float = Field(0.99, validation_alias="EVALDESK_FIN_PRICE", gt=0)
    fin_debounce_seconds: float = Field(
        3,
        validation_alias="EVALDESK_FIN_SETTLE",
        ge=0,
        description="Seconds to wait for more parts once Fin's turn has ended",
    )

    model: str | None = None
    agent_model: str | None = None
    customer_model: str | None = None
    judge_model: str | None = None
    operator_model: str | None = None
    model_timeout_seconds: float = Field(60, validation_alias="EVALDESK_MODEL_TIMEOUT", gt=0)
    model_retry_seconds: float = Field(
        45,
        validation_alias="EVALDESK_MODEL_PATIENCE",
        ge=0,
        description="Seconds for which a failing model is retried",
    )
    model_concurrency: int = Field(512, ge=1, le=1000, description="The most calls to one model at once")
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    local_model: Path | None = Field(None, description="A GGUF file to use as `local`")

    agent: str = "builtin"
    agent_auth: SecretStr | None = None
    agent_timeout_seconds: float = Field(90, validation_alias="EVALDESK_AGENT_TIMEOUT", gt=0)

    publishers: Annotated[tuple[str, ...], NoDecode] = ()
    requires_second_publisher: bool = Field(
        False, validation_alias="EVALDESK_SECOND_PUBLISHER", description="Nobody may publish their own change"
    )
    channel: str | None = None
    language: str = Field(SOURCE_LANGUAGE, description="The language of notices and Inbox notes")
    requires_inbox_review: bool = Field(
        False,
        validation_alias="EVALDESK_INBOX_REVIEW",
        description="Replays added from the Inbox stay pending",
    )
    suggestions_per_day: int = Field(10, ge=0)
    conversation_days: int = 30
    transcript_days: int | None = Field(None, description="Days for which a trial's transcript is kept")
    token_budget: int | None = Field(None, gt=0)

    _agent_name_suffix: str = PrivateAttr("")

    @field_validator("publishers", mode="before")
    @classmethod
    def _split_ids(cls, ids: object) -> object:
        return ids.replace(",", " ").split() if isinstance(ids, str) else ids

    @field_validator("conversation_days", "transcript_days", mode="before")
    @classmethod
    def _validate_days(cls, value: object, info: ValidationInfo) -> int | None:
        if value is None:
            return None
        digits = str(value).strip()
        if not (digits.isdecimal() and len(digits) < 10 and 1 <= int(digits) <= MAX_RETENTION_DAYS):
            empty_behavior = (
                "keep every transcript" if info.field_name == "transcript_days" else "use the default"
            )
            raise ValueError(
                f"Use a whole number of days from 1 to {MAX_RETENTION_DAYS}, or leave it empty to {empty_behavior}; "
                f"received “{value}”"
            )
        return int(digits)

    @field_validator("intercom_region", "reasoning_effort", mode="before")
    @classmethod
    def _convert_to_lowercase(cls, value: str | None) -> str | None:
        return value and value.lower()

    @field_validator(
        "slack_bot_token",
        "slack_signing_secret",
        "slack_app_token",
        "intercom_access_token",
        "intercom_client_secret",
        "fin_api_key",
        "fin_webhook_secret",
        "agent_auth",
    )
    @classmethod
    def _strip_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        """Strip whitespace, since a secret read from a file often ends in a line break. Reject non-ASCII text."""
        value = secret.get_secret_value().strip() if secret else ""
        if not (value.isascii() and value.isprintable()):
            raise ValueError("It holds a line break or a non-ASCII character. Copy it again")
        return SecretStr(value) if value else None

    @field_validator("home", "cache", "local_model")
    @classmethod
    def _make_absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("language")
    @classmethod
    def _validate_language(cls, language: str) -> str:
        if language.lower() not in list_languages():
            raise ValueError(f"Use one of {', '.join(list_languages())}; received “{language}”")
        return language.lower()

    @field_validator("agent")
    @classmethod
    def _validate_agent(cls, agent: str) -> str:
        if agent not in NAMED_AGENTS and not agent.startswith(("http://", "https://")):
            raise ValueError("Use builtin, fin, or the http(s):// address of your own agent")
        return agent

    @property
    def base_url(self) -> str:
        """The URL at which users reach this server, without a trailing slash."""
        return (self.public_url or f"http://{self.host}:{self.port}").rstrip("/")

    @property
    def agent_name(self) -> str:
        """The agent's name in results: `builtin`, `fin`, or its URL without credentials and query string."""
        if self.agent in NAMED_AGENTS:
            return self.agent
        url = urlsplit(self.agent)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}{self._agent_name_suffix}"

    def with_agent_url(self, url: str) -> Self:
        """Return settings whose agent is `url`. Only the configured URL keeps `agent_auth`."""
        if url in (self.agent, self.agent_name):
            return self
        settings = self.model_copy(update={"agent": url, "agent_auth": None})
        # The query string may select another agent or hold a secret, so `agent_name` gets a short digest of it.
        query = urlsplit(url).query
        if query or settings.agent_name == self.agent_name:
            settings._agent_name_suffix = f"#{hashlib.sha256(query.encode()).hexdigest()[:6]}"
        return settings

    def get_model_name(self, role: ModelRole) -> str | None:
        """Return the name of the model set for `role`, or else the default `model`, which may be None."""
        role_model: str | None = getattr(self, f"{role}_model")
        return role_model or self.model
