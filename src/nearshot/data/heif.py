"""Decoding HEIF files, such as the HEIC photos that phones take.

A damaged file can crash the library, so it runs in a child process.
"""

import io
import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nearshot.data import limits
from nearshot.data.child_process import run_in_child
from nearshot.errors import import_extra

if TYPE_CHECKING:
    from PIL.Image import Image

_START = re.compile(rb"(?s).{4}ftyp(?:he[iv][cxms]|mif1|msf1)")
"""The first bytes of a HEIF file, which end with its brand."""
_SIZE_BOX = re.compile(rb"(?s)\0\0\0\x14ispe\0\0\0\0(.{8})")
"""The part of a HEIF file that states the width and height of a picture, a tile or a thumbnail."""


def is_heif(content: bytes) -> bool:
    """Return whether a file's bytes start as HEIF does."""
    return bool(_START.match(content))


def count_heif_pixels(content: bytes) -> int:
    """Return the number of pixels that a HEIF file states for its largest picture, or 0."""
    sizes = (struct.unpack(">II", box[1]) for box in _SIZE_BOX.finditer(content))
    return max((width * height for width, height in sizes), default=0)


def decode_heif(content: bytes, source: object) -> "Image":
    """Return the main picture of a HEIF file, upright and with 8 bits a colour.

    Raise an `InputError` that names `source` if it has too many pixels, and a `ReaderFailedError`
    if the file is damaged.
    """
    limits.IMAGE_PIXELS.check(count_heif_pixels(content), source)
    (image,) = run_in_child(_decode, content)
    return image


def _decode(content: bytes) -> Iterator["Image"]:
    """Yield the main picture of a HEIF file. This runs in the child process."""
    heif = import_extra("pi_heif", extra="images", purpose="Reading HEIC photos")
    file = heif.open_heif(io.BytesIO(content), convert_hdr_to_8bit=True)
    image = file[file.primary_index].to_pillow()
    image.info = {}  # The library has turned the picture, so no EXIF tag may turn it again.
    yield image
