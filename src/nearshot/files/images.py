"""Folders of images, and each picture as a viewer would show it."""

import hashlib
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.errors import InputError, import_extra, notify
from nearshot.files import limits
from nearshot.files.table import Table
from nearshot.wording import count, listing

_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"})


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
            with (
                warnings.catch_warnings(action="ignore"),
                pil.open(source, formats=_FORMATS) as file,
            ):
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
        image = pil.fromarray(
            np.nan_to_num(np.asarray(image)) * (255 if image.getextrema()[1] <= 1 else 1)
        )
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


def list_images(folder: Path) -> list[Path]:
    """Every readable image at or below `folder`, in order of name. The rest is reported."""
    found, other, broken = [], [], []
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_dir() or any(_is_hidden(part) for part in parts):
            continue
        if path.suffix.lower() not in _SUFFIXES:
            other.append(path)
            continue
        try:
            open_image(path)
            found.append(path)
        except BrokenImageError:
            broken.append(path)
    for paths, noun in ((other, "file of another kind"), (broken, "broken image")):
        if paths:
            what = count(len(paths), noun, noun.replace("file", "files").replace("image", "images"))
            notify(f"{folder}: skipped {what}: {listing(p.relative_to(folder) for p in paths)}.")
    if not found:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))}).")
    return found


def folder_labels(folder: Path, paths: Sequence[Path]) -> list[str | None]:
    """Each image's subfolder, or None for one that lies directly in `folder`."""
    labels = [None if p.parent == folder else p.relative_to(folder).parts[0] for p in paths]
    subfolders = {p.name for p in folder.iterdir() if p.is_dir() and not _is_hidden(p.name)}
    if empty := sorted(subfolders - set(labels)):
        notify(f"{folder}: no images in {listing(empty)}, so there is no such class.")
    return labels


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
