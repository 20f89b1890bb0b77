"""The images of a conversation, and their records in a replay."""

from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import Field, model_validator

from storage.domain.base import Model, Text
from storage.domain.messages import Translatable

MAX_IMAGE_BYTES = 5_000_000
MAX_REPLAY_IMAGES = 10
MAX_REPLAY_IMAGE_BYTES = 20_000_000

# "signature" is an image in an email that was classified as a logo. Any other omission prevents a verdict.
OmissionReason = Literal[
    "signature", "foreign_host", "expired", "download_failed", "too_large", "too_many", "unsupported_type"
]


class ImageSource(Model):
    """A message's reference to an image. `width` and `height` are the declared size, in pixels."""

    url: Text
    width: int | None = None
    height: int | None = None
    is_attachment: bool = False
    in_signature: bool = False


class ReplayImage(Model):
    """An image in a replay's history: either the digest of its stored file, or the reason for its omission."""

    message: int = Field(ge=0, description="Index of its message in the history, from 0")
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$", description="Digest of the stored file")
    omitted: OmissionReason | None = Field(None, description="Why it was not stored")

    @model_validator(mode="after")
    def _validate_stored_or_omitted(self) -> Self:
        if (self.sha256 is None) == (self.omitted is None):
            raise ValueError(Translatable("An image needs either its data or the reason why it was omitted"))
        return self


@dataclass(frozen=True)
class ImageFile:
    """The content of a stored image."""

    sha256: str
    media_type: str
    data: bytes = field(repr=False)
