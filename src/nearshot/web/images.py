"""A row's image as the labelling page gets it: shrunk, and drawn afresh as a JPEG."""

import io
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nearshot.data.images import open_image
from nearshot.data.table import ImageSource

if TYPE_CHECKING:
    from PIL.Image import Image

_JPEG_QUALITY = 92
_MAX_THUMBNAIL_SIDE = 400
_N_CACHED_THUMBNAILS = 1000
"""Twenty pages of Review's grid, which take about 40 MB."""


def render_jpeg(source: ImageSource, digest: str, side: int) -> bytes:
    """Return an image as a JPEG that is at most `side` pixels wide and high.

    A file's thumbnail is cached, since the browser is told to store nothing, and asks again with
    each change of a filter. `digest` names the file's content.
    """
    if isinstance(source, Path) and side <= _MAX_THUMBNAIL_SIDE:
        return _render_cached(source, digest, side)
    return _render(source, side)


@lru_cache(_N_CACHED_THUMBNAILS)
def _render_cached(path: Path, _digest: str, side: int) -> bytes:
    """Return a file's thumbnail. `_digest` keeps apart the contents that one path has had."""
    return _render(path, side)


def _render(source: ImageSource, side: int) -> bytes:
    """Decode an image, shrink it to at most `side` pixels each way, and return it as a JPEG."""
    image = _open_reduced(source, side)
    image.thumbnail((side, side))
    jpeg = io.BytesIO()
    # Colour keeps its full resolution, or it would bleed when the page enlarges a tiny image.
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4")
    return jpeg.getvalue()


def _open_reduced(source: ImageSource, side: int) -> "Image":
    """Open an image as `open_image` does, but a large JPEG at as little as an eighth of its size.

    That is several times quicker than decoding it in full. Neither side is reduced below `side`.
    """
    import PIL.Image  # Pillow is optional, and only a job on images comes here.

    if isinstance(source, Path):
        # Any other format, or a damaged file, is left for `open_image` to read or to explain.
        with suppress(Exception), PIL.Image.open(source, formats=["JPEG"]) as photo:
            photo.draft(None, (side, side))
            return open_image(photo)
    return open_image(source)
