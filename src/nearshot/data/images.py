"""Images as cells: each picture as a viewer would show it, under a digest of its content."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.table import Table
from nearshot.errors import InputError, import_extra

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
_THINNEST = 16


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
    if image.mode == "F":
        scale = 255 if image.getextrema()[1] <= 1 else 1
        image = pil.fromarray(np.nan_to_num(np.asarray(image)) * scale)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit values to 255 instead of scaling them.
        image = pil.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = pil.alpha_composite(pil.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def image_table(sources: Sequence[Any], source: str = "") -> Table:
    digests = [_digest(item) for item in sources]
    frame = pl.DataFrame({"image": digests}, schema={"image": pl.String})
    return Table(frame, "images", source, images=dict(zip(digests, sources, strict=True)))


def _digest(source: Any) -> str:
    if not isinstance(source, Path):
        image = open_image(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    try:
        return hashlib.sha256(source.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error
