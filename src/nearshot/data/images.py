"""Images as cells: opening each as a viewer would show it, and naming it by a content digest.

Pillow is an optional dependency, so it is imported only when an image is opened.
"""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.heif import count_heif_pixels, decode_heif, is_heif
from nearshot.data.table import ImageSource, Table
from nearshot.errors import InputError, NearshotError, import_extra

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
_MAX_ASPECT_RATIO = 16
_PLACEHOLDER_SIZE = (32, 32)
_TIFF_SAMPLE_FORMAT_TAG = 339
"""The TIFF tag that says whether pixels are signed."""
_TIFF_UNSIGNED = (1,)
"""The value of that tag for unsigned integers, which is also its default."""
_COMMON_BIT_DEPTHS = (8, 10, 12, 14, 16)
_MIN_FLOAT_8_BIT_PEAK = 32
"""Floats whose peak is over 1 but under this would be nearly black on a scale of 0 to 255."""


class BrokenImageError(InputError):
    """A file that cannot be decoded as an image."""


def open_image(source: ImageSource) -> "Image":
    """Return an upright 8-bit RGB image, on white where it was transparent.

    `source` is a PIL image, or a path or in-memory file in HEIF or one of `_FORMATS`. A very thin
    image is cropped to its middle. A file that cannot be decoded raises a `BrokenImageError`, and
    an image with too many pixels an `InputError`.
    """
    pil = _import_pillow("Image")
    if not isinstance(source, Path | io.BytesIO):
        limits.IMAGE_PIXELS.check(source.width * source.height, "An image")
        return _to_upright_rgb(source)
    try:
        with _open_file(source) as image:
            limits.IMAGE_PIXELS.check(image.width * image.height, source)
            return _to_upright_rgb(image)
    except pil.DecompressionBombError as error:
        raise limits.IMAGE_PIXELS.error(source) from error
    except NearshotError:
        raise
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        raise BrokenImageError(f"{source} cannot be read as an image ({error}).") from error


def count_pixels(file: io.BytesIO) -> int:
    """Return the number of pixels that an image's header states, without decoding the image.

    The result is 0 if the header is unreadable or states more pixels than are allowed, since such a
    file is refused before any time is spent on decoding it.
    """
    pil = _import_pillow("Image")
    try:
        with pil.open(file, formats=_FORMATS) as image:
            n_pixels = int(image.width * image.height)
    except Exception:  # Each of Pillow's decoders fails in its own way.
        n_pixels = count_heif_pixels(file.getvalue()) if is_heif(file.getvalue()) else 0
    return n_pixels if n_pixels <= limits.IMAGE_PIXELS.maximum else 0


def _open_file(file: Path | io.BytesIO) -> "Image":
    """Open an image's file with Pillow, or else as HEIF.

    The file's content decides its format, since many a phone's photo named .jpg is really HEIF.
    """
    pil = _import_pillow("Image")
    try:
        return pil.open(file, formats=_FORMATS)
    except pil.UnidentifiedImageError:
        content = file.read_bytes() if isinstance(file, Path) else file.getvalue()
        if not is_heif(content):
            raise
    return decode_heif(content, file)


def make_placeholder_image() -> "Image":
    """Return a small black image, for trying out an encoder or to stand in for a blank row."""
    return _import_pillow("Image").new("RGB", _PLACEHOLDER_SIZE)


def image_table(images: Sequence["ImageSource | None"], source: str = "") -> Table:
    """Return a table with a row for each image, whose one cell is a digest of the image's content.

    The table's `images` maps the digests back to the images. `source` names the folder or file that
    they came from, for messages. None gives a blank row.
    """
    digests = [None if image is None else _content_digest(image) for image in images]
    by_digest = {
        digest: image
        for digest, image in zip(digests, images, strict=True)
        if digest and image is not None
    }
    frame = pl.DataFrame({"image": digests}, schema={"image": pl.String})
    return Table(frame, "images", source, images=by_digest)


def _content_digest(source: ImageSource) -> str:
    """Return the SHA-256, in hexadecimal, of a file's bytes or of a PIL image's size and pixels."""
    if isinstance(source, io.BytesIO):
        return hashlib.sha256(source.getvalue()).hexdigest()
    if not isinstance(source, Path):
        image = open_image(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    try:
        return hashlib.sha256(source.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error


def _import_pillow(module: str) -> ModuleType:
    """Import one of Pillow's modules, or raise an error that says which extra to install."""
    return import_extra(f"PIL.{module}", extra="images", purpose="Reading images")


def _to_upright_rgb(original: "Image") -> "Image":
    """Return an 8-bit RGB copy of an image: turned upright, cropped if very thin, and on white."""
    pil = _import_pillow("Image")
    image = _import_pillow("ImageOps").exif_transpose(original)
    image = _crop_if_thin(image)
    if image.mode.startswith(("F", "I")):  # One channel of floats, or of 16 or 32-bit integers.
        pixels = np.asarray(image)
        if pixels.dtype == np.int32 and _is_unsigned_tiff(original):
            pixels = pixels.view(np.uint32)  # Pillow reads unsigned 32 bits as signed.
        image = pil.fromarray(_scale_to_8_bits(pixels))
    if image.has_transparency_data:
        background = pil.new("RGBA", image.size, "white")
        image = pil.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def _crop_if_thin(image: "Image") -> "Image":
    """Return an image cropped about its centre, so that it is at most 16 times as long as wide.

    An image encoder enlarges an image until its short side fits, which for a very thin one would
    take gigabytes. It keeps only the middle in any case.
    """
    max_side = _MAX_ASPECT_RATIO * min(image.size)
    if max(image.size) <= max_side:
        return image
    width = min(image.width, max_side)
    height = min(image.height, max_side)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _is_unsigned_tiff(image: "Image") -> bool:
    """Return whether an image was read from a TIFF file whose pixels are unsigned integers."""
    tags = getattr(image, "tag_v2", {})
    is_unsigned = tags.get(_TIFF_SAMPLE_FORMAT_TAG, _TIFF_UNSIGNED) == _TIFF_UNSIGNED
    return is_unsigned and image.format == "TIFF"


def _scale_to_8_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return integer or floating-point pixels scaled to the range 0 to 255.

    Black is 0. White is the largest value of the smallest bit depth (8, 10, 12, 14 or 16) that
    holds every pixel, or 1 for floats from 0 to 1. If no such range holds them, or floats peak
    between 1 and `_MIN_FLOAT_8_BIT_PEAK`, the darkest becomes black and the lightest white.
    """
    is_float = pixels.dtype.kind == "f"
    values = pixels.astype(float)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)

    white_levels = [2**depth - 1 for depth in _COMMON_BIT_DEPTHS]
    if is_float:
        white_levels.insert(0, 1)
    is_just_over_one = is_float and 1 < high < _MIN_FLOAT_8_BIT_PEAK
    if low >= 0 and high <= white_levels[-1] and not is_just_over_one:
        low = 0
        high = next(white for white in white_levels if high <= white)

    values = np.nan_to_num(values, nan=low, posinf=high, neginf=low)
    span = high - low if high > low else 1
    scaled = (values - low) / span
    return (255 * scaled).round().astype(np.uint8)
