"""Converting an image file to an `ImagePart` that every provider accepts."""

import base64
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from scholiast.core.errors import ScholiastError
from scholiast.models.messages import ImagePart

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif"})

_MAX_FILE_BYTES = 100 << 20
_MAX_EDGE_PIXELS = 1568  # Anthropic downscales a longer edge, and rejects one over 2,000 in a request with many images
_MAX_ENCODED_BYTES = 550_000  # in base64, 5 images fit Groq's 4 MB for a request, and 20 fit Google's 20 MB
_JPEG_QUALITIES = (85, 60, 30, 10)


def encode_image(data: bytes, name: str) -> ImagePart:
    """Convert the image file `data` to a PNG or JPEG within the size limits. `name` identifies it in messages.

    The pixels are always encoded again, which removes metadata such as a photo's location. Only the first frame is
    used. Raise `ScholiastError` if `data` is not a complete image.
    """
    from scholiast.documents.image_frames import iterate_frames

    try:
        image, *later_pages = islice(iterate_frames(data, _MAX_EDGE_PIXELS), 2)
    except ScholiastError as error:
        raise ScholiastError(f"{name} cannot be read as an image. {error}") from error
    if later_pages:
        name = f"{name} (only its first page)"
    media_type, encoded = _compress_image(image)
    return ImagePart(name, media_type, image.width, image.height, base64.b64encode(encoded).decode())


def load_image_file(file: Path) -> ImagePart:
    """Read `file` and encode it as `encode_image` does."""
    if not file.is_file():
        raise ScholiastError(f"There is no image file {file}.")
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise ScholiastError(f"{file.name} is over the limit of {_MAX_FILE_BYTES >> 20} MiB.")
    return encode_image(file.read_bytes(), file.name)


def _compress_image(image: Image) -> tuple[str, bytes]:
    """Return the media type and the bytes. PNG is preferred, because it keeps small text legible."""
    output = BytesIO()
    image.save(output, "PNG")
    if output.tell() <= _MAX_ENCODED_BYTES:
        return "image/png", output.getvalue()
    for quality in _JPEG_QUALITIES:
        output = BytesIO()
        image.save(output, "JPEG", quality=quality)
        if output.tell() <= _MAX_ENCODED_BYTES:
            break
    return "image/jpeg", output.getvalue()
