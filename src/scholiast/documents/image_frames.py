"""Decode an image file to upright RGB frames of a limited size."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from scholiast.core.errors import ScholiastError

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "AVIF")
_MAX_PIXEL_COUNT = 80_000_000


def iterate_frames(data: bytes, max_side: int) -> Iterator[Image]:
    """Yield each page of a TIFF file, or the first frame of another format, on white and without metadata.

    No side exceeds `max_side` pixels. Raise `ScholiastError` if `data` is corrupt or has too many pixels.
    """
    from PIL import Image, ImageOps, ImageSequence

    size_error = ScholiastError(f"The image is over the limit of {_MAX_PIXEL_COUNT:,} pixels. Reduce its resolution.")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            for frame in ImageSequence.Iterator(image) if image.format == "TIFF" else [image]:
                if frame.width * frame.height > _MAX_PIXEL_COUNT:
                    raise size_error
                upright = ImageOps.exif_transpose(frame)
                if upright.mode.startswith("I;16"):  # the conversion to 8 bits clips instead of scaling
                    upright = upright.convert("I").point(lambda value: value / 256)
                upright = upright.convert("RGBA")
                upright.thumbnail((max_side, max_side))
                canvas = Image.new("RGB", upright.size, "white")
                canvas.paste(upright, mask=upright)
                yield canvas
    except Image.DecompressionBombError as error:
        raise size_error from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:  # Pillow's decoders raise all of these
        raise ScholiastError("The file is corrupt or is not a supported image. Get a fresh copy.") from error
