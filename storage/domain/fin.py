"""The responses and webhook events of the Fin Agent API. Despite their names, `_ms` fields are ISO times."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

from storage.domain.base import Name, Text


class _Payload(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )


class FinMessage(_Payload):
    """A reply from Fin."""

    id: Name | None = None
    body: Text
    timestamp_ms: AwareDatetime


class FinEvent(_Payload):
    """A webhook event: a reply from Fin, or a change of the conversation's status."""

    event_name: Name
    conversation_id: Name
    created_at_ms: AwareDatetime
    status: Name | None = None
    reason: Text | None = None
    message: FinMessage | None = None

    @property
    def deduplication_key(self) -> str:
        """A string that is equal for every delivery of the same event."""
        if self.message:
            return self.message.id or self.message.timestamp_ms.isoformat()
        return f"{self.status}@{self.created_at_ms.isoformat()}"


class FinReceipt(_Payload):
    """The API's immediate response to a message that was sent to Fin."""

    created_at_ms: AwareDatetime | None = None
    errors: dict[str, dict[str, dict[str, object]]] | None = None

    @property
    def rejected_attributes(self) -> list[str]:
        """The names of the attributes for which Fin reported an error."""
        return [
            name for error_group in (self.errors or {}).values() for name in error_group.get("attributes", {})
        ]
