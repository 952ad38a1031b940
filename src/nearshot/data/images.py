"""Images as cells: each picture as a viewer would show it, under a digest of its content."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.table import Table
from nearshot.errors import InputError, import_extra

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
_THINNEST = 16
_SAMPLE_FORMAT = 339
"""The TIFF tag that says whether pixels are signed."""


class BrokenImageError(InputError):
    pass


def _pillow(module: str) -> Any:
    return import_extra(f"PIL.{module}", extra="images", purpose="Reading images")


def open_image(source: Any) -> Any:
    """An upright RGB picture, on white where it was transparent, from a path or a PIL image."""
    pil = _pillow("Image")
    if isinstance(source, Path | io.BytesIO):
        try:
            with pil.open(source, formats=_FORMATS) as file:
                limits.IMAGE_PIXELS.check(file.width * file.height, source)
                return open_image(file)
        except pil.DecompressionBombError as error:
            raise limits.IMAGE_PIXELS.error(source) from error
        except InputError:
            raise
        except Exception as error:  # Each of Pillow's decoders fails in its own way.
            raise BrokenImageError(f"{source} cannot be read as an image ({error}).") from error
    limits.IMAGE_PIXELS.check(source.width * source.height, "An image")
    image = _pillow("ImageOps").exif_transpose(source)
    # Encoders scale the short side up and keep the middle, which for a sliver would take gigabytes.
    if max(image.size) > _THINNEST * min(image.size):
        size = [min(side, _THINNEST * min(image.size)) for side in image.size]
        left, top = ((side - kept) // 2 for side, kept in zip(image.size, size, strict=True))
        image = image.crop((left, top, left + size[0], top + size[1]))
    if image.mode.startswith(("F", "I")):
        pixels = np.asarray(image)
        if (
            pixels.dtype == np.int32
            and getattr(source, "tag_v2", {}).get(_SAMPLE_FORMAT, (1,)) == (1,)
            and source.format == "TIFF"
        ):
            pixels = pixels.view(np.uint32)  # Pillow reads unsigned 32 bits as signed.
        image = pil.fromarray(_eight_bits(pixels))
    if image.has_transparency_data:
        image = pil.alpha_composite(pil.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def count_pixels(file: io.BytesIO) -> int:
    """Return the size that an image's header states, or 0 if `open_image` would refuse it there."""
    pil = _pillow("Image")
    try:
        with pil.open(file, formats=_FORMATS) as image:
            pixels = int(image.width * image.height)
    except Exception:  # Each of Pillow's decoders fails in its own way.
        return 0
    return pixels if pixels <= limits.IMAGE_PIXELS.most else 0


def plain_image() -> Any:
    return _pillow("Image").new("RGB", (32, 32))


def _eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """By the least usual depth that holds them, or else from darkest to lightest."""
    is_float, values = pixels.dtype.kind == "f", pixels.astype(float)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    whites = [1] * is_float + [2**depth - 1 for depth in (8, 10, 12, 14, 16)]
    is_over_one = is_float and 1 < high < 32
    if low >= 0 and high <= whites[-1] and not is_over_one:
        low, high = 0, next(white for white in whites if high <= white)
    scaled = (np.nan_to_num(values, nan=low, posinf=high, neginf=low) - low) / ((high - low) or 1)
    return (255 * scaled).round().astype(np.uint8)


def image_table(sources: Sequence[Any], source: str = "") -> Table:
    digests = [_digest(item) for item in sources]
    frame = pl.DataFrame({"image": digests}, schema={"image": pl.String})
    return Table(frame, "images", source, images=dict(zip(digests, sources, strict=True)))


def _digest(source: Any) -> str:
    if isinstance(source, io.BytesIO):
        return hashlib.sha256(source.getvalue()).hexdigest()
    if not isinstance(source, Path):
        image = open_image(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    try:
        return hashlib.sha256(source.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error
