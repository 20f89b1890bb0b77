"""Downloads the images in a conversation's history when a replay is created."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.formats.images import identify_image
from bot.intercom.file_downloads import DownloadError, download_file, parse_file_url
from bot.replays.conversations import ReplayPoint
from bot.services.context import Context
from bot.simulation.history_images import IMAGE_PLACEHOLDER
from storage.domain.conversations import ConversationPart
from storage.domain.images import (
    MAX_IMAGE_BYTES,
    MAX_REPLAY_IMAGE_BYTES,
    MAX_REPLAY_IMAGES,
    ImageFile,
    ImageSource,
    OmissionReason,
    ReplayImage,
)

MAX_DOWNLOADS = 30  # exceeds MAX_REPLAY_IMAGES, because some downloads are icons or duplicates
MAX_ICON_PIXELS = 48
MAX_SPACER_PIXELS = 3
MAX_LOGO_WIDTH, MAX_LOGO_HEIGHT = 300, 100

type _Dimensions = tuple[int | None, int | None]
type _DownloadResult = tuple[ImageFile, _Dimensions] | OmissionReason


@dataclass(frozen=True)
class CapturedImages:
    """The images of a replay. `references` is the value of `Replay.images`; `files` is keyed by SHA-256 digest."""

    references: tuple[ReplayImage, ...] | None = None
    files: dict[str, ImageFile] = field(default_factory=dict)


async def capture_images(ctx: Context, replay_point: ReplayPoint) -> CapturedImages:
    """Download the images in the history of `replay_point`, except icons and duplicates.

    An image that is a signature logo, exceeds a limit or cannot be downloaded gets a reference with the
    reason for its omission.
    """
    history = replay_point.history
    if any(part.images is None for part in history):
        # The conversation has no image URLs. With `references` None, each placeholder counts as a missing image.
        return CapturedImages()
    is_email = replay_point.conversation.channel == "email"
    candidates = [
        (index, source, is_email and not source.is_attachment and _has_text(part))
        for index, part in enumerate(history)
        for source in part.images or ()
        if source.is_attachment or not _is_icon((source.width, source.height))
    ]
    downloads = await _download_images(
        ctx,
        [
            source.url
            for _, source, may_be_logo in candidates
            if not (may_be_logo and _is_marked_logo(source))
        ],
    )
    references: dict[ReplayImage, None] = {}
    files: dict[str, ImageFile] = {}
    for index, source, may_be_logo in candidates:
        download = downloads.get(source.url, "too_many")
        if may_be_logo and _is_logo(source, download):
            download = "signature"
        if isinstance(download, str):
            references[ReplayImage(message=index, omitted=download)] = None
            continue
        file, dimensions = download
        if file.sha256 in files or (_is_icon(dimensions) and not source.is_attachment):
            continue
        byte_count = sum(len(image_file.data) for image_file in (file, *files.values()))
        if len(files) == MAX_REPLAY_IMAGES or byte_count > MAX_REPLAY_IMAGE_BYTES:
            references[ReplayImage(message=index, omitted="too_many")] = None
        else:
            files[file.sha256] = file
            references[ReplayImage(message=index, sha256=file.sha256)] = None
    if references or any(IMAGE_PLACEHOLDER.search(part.text) for part in history):
        return CapturedImages(tuple(references), files)
    return CapturedImages()


def _has_text(part: ConversationPart) -> bool:
    """Return whether `part` has any letter or digit outside its image placeholders."""
    return any(map(str.isalnum, IMAGE_PLACEHOLDER.sub("", part.text)))


def _is_icon(dimensions: _Dimensions) -> bool:
    """Return whether `dimensions` are those of a tracking pixel, a spacer, an emoji or an icon."""
    known_dimensions = [dimension for dimension in dimensions if dimension is not None]
    is_spacer = any(dimension <= MAX_SPACER_PIXELS for dimension in known_dimensions)
    return is_spacer or (
        len(known_dimensions) == len(dimensions) and max(known_dimensions) <= MAX_ICON_PIXELS
    )


def _is_logo_sized(dimensions: _Dimensions) -> bool:
    width, height = dimensions
    return (width or 0) <= MAX_LOGO_WIDTH and (height or 0) <= MAX_LOGO_HEIGHT


def _is_marked_logo(source: ImageSource) -> bool:
    """Return whether the HTML markup alone identifies `source` as a logo, so that it need not be downloaded."""
    dimensions = (source.width, source.height)
    return source.in_signature or (None not in dimensions and _is_logo_sized(dimensions))


def _is_logo(source: ImageSource, download: _DownloadResult) -> bool:
    if _is_marked_logo(source):
        return True
    if isinstance(download, str):
        # A pasted screenshot is embedded in the email, so Intercom hosts it. Logos and trackers use other hosts.
        return download == "foreign_host" and _is_logo_sized((source.width, source.height))
    return _is_logo_sized(download[1])


async def _download_images(ctx: Context, urls: Sequence[str]) -> dict[str, _DownloadResult]:
    """Return the image or the omission reason for each of `urls`. At most MAX_DOWNLOADS are requested."""
    file_urls = {url: parse_file_url(url, ctx.settings.intercom_api_url) for url in urls}
    requested_urls = [url for url, file_url in file_urls.items() if file_url][:MAX_DOWNLOADS]

    async def download_image(url: str) -> _DownloadResult:
        try:
            if url.startswith("data:"):
                data = base64.b64decode(url.partition(",")[2])
            elif (file_url := file_urls[url]) is None:
                return "foreign_host"
            elif url not in requested_urls:
                return "too_many"
            else:
                data = await download_file(ctx.http, file_url)
            return identify_image(data) if len(data) <= MAX_IMAGE_BYTES else "too_large"
        except DownloadError as error:
            return error.omission
        except ValueError:
            return "unsupported_type"

    return dict(zip(file_urls, await asyncio.gather(*map(download_image, file_urls)), strict=True))
