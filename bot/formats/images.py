"""Identifies an image from its bytes."""

import hashlib
import io
import warnings

lazy from PIL import Image

from storage.domain.images import ImageFile
from storage.domain.messages import Translatable

# The formats that both model providers and browsers accept. Pillow reports a multi-frame JPEG as MPO.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class UnsupportedImageError(ValueError):
    """The data is not a valid PNG, JPEG, GIF or WebP image."""

    def __init__(self) -> None:
        super().__init__(Translatable("The data is not a PNG, JPEG, GIF or WebP image"))


def identify_image(data: bytes) -> tuple[ImageFile, tuple[int, int]]:
    """Return `data` as an ImageFile, with its width and height in pixels, without decoding the pixels.

    Raise UnsupportedImageError if it is corrupt or in an unsupported format.
    """
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as image,
        ):
            image.verify()
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        raise UnsupportedImageError from None
    subtype = "jpeg" if image.format == "MPO" else str(image.format).lower()
    return ImageFile(hashlib.sha256(data).hexdigest(), f"image/{subtype}", data), image.size
