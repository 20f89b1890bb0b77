"""Selects the images of a replay's history for a trial, and explains those that are missing."""

import re
from collections.abc import Mapping

from bot.llm.messages import Image
from storage.domain.images import (
    MAX_IMAGE_BYTES,
    MAX_REPLAY_IMAGE_BYTES,
    MAX_REPLAY_IMAGES,
    ImageFile,
    OmissionReason,
)
from storage.domain.messages import Translatable
from storage.domain.simulations import Simulation

# The text that bot.intercom substitutes for an inline or attached image.
IMAGE_PLACEHOLDER = re.compile(
    r"\[image(?:: [^\n]{1,200}?)?\]|\[attachment: [^\n]{1,300}?\.(?i:png|jpe?g|gif|webp|hei[cf]|bmp|tiff?)\]"
)
_RECREATE_ADVICE = Translatable("Delete the replay and add the reply again, which downloads the image.")


def _describe_omission(omission: OmissionReason | None, message_number: int) -> str | None:
    """Return why an image in message `message_number` was not stored, or None if the trial does not need it."""
    return {
        "foreign_host": Translatable(
            "An image in message {number} was not stored: it is not on one of Intercom's file hosts.",
            number=message_number,
        ),
        "expired": Translatable(
            "An image in message {number} was not stored: its link had expired. {advice}",
            number=message_number,
            advice=_RECREATE_ADVICE,
        ),
        "download_failed": Translatable(
            "An image in message {number} was not stored: its download failed. {advice}",
            number=message_number,
            advice=_RECREATE_ADVICE,
        ),
        "too_large": Translatable(
            "An image in message {number} was not stored: it is over the limit of {megabytes} MB.",
            number=message_number,
            megabytes=MAX_IMAGE_BYTES // 1_000_000,
        ),
        "too_many": Translatable(
            "An image in message {number} was not stored: a replay holds at most {max_images} images and {megabytes} MB.",
            number=message_number,
            max_images=MAX_REPLAY_IMAGES,
            megabytes=MAX_REPLAY_IMAGE_BYTES // 1_000_000,
        ),
        "unsupported_type": Translatable(
            "An image in message {number} was not stored: it is not a PNG, JPEG, GIF or WebP file.",
            number=message_number,
        ),
    }.get(omission or "")


def explain_missing_image(simulation: Simulation, files: Mapping[str, ImageFile] | None = None) -> str | None:
    """Return why an image in the history of `simulation` is unavailable, or None if none is.

    If `files` is given, an image whose digest is not among its keys is unavailable too.
    """
    replay = simulation.replay
    if replay is None:
        return None
    if replay.images is None and (replay.url or replay.part):
        for index, message in enumerate(replay.history):
            if IMAGE_PLACEHOLDER.search(message.text):
                return Translatable(
                    "An image in message {number} was not stored: the replay has only a placeholder. {advice}",
                    number=index + 1,
                    advice=_RECREATE_ADVICE,
                )
    for image in replay.images or ():
        if reason := _describe_omission(image.omitted, image.message + 1):
            return reason
        if image.sha256 and files is not None and image.sha256 not in files:
            return Translatable(
                "An image in message {number} is not in this database. Import an export that has its data.",
                number=image.message + 1,
            )
    return None


def group_images(simulation: Simulation, files: Mapping[str, ImageFile]) -> dict[int, list[Image]]:
    """Return the stored images of `simulation`, by the index of their message."""
    images: dict[int, list[Image]] = {}
    for image in simulation.images:
        if file := files.get(image.sha256 or ""):
            images.setdefault(image.message, []).append(Image(file.media_type, file.data))
    return images


def list_skipped_images(simulation: Simulation) -> tuple[str, ...]:
    """Return a description, for the trial's result, of each image that was skipped as an email signature's logo."""
    return tuple(
        Translatable("an image in message {number}, taken for an email's logo", number=image.message + 1)
        for image in simulation.images
        if image.omitted == "signature"
    )
