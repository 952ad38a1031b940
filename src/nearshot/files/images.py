"""Folders of images, and each picture as a viewer would show it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.errors import InputError, import_extra, notify
from nearshot.files.table import Table
from nearshot.wording import count, listing

_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"})


def _pillow(module: str) -> Any:
    return import_extra(f"PIL.{module}", extra="images", purpose="Reading images")


def open_image(source: Any) -> Any:
    """An upright RGB picture, on white where it was transparent, from a path or a PIL image."""
    pil = _pillow("Image")
    if isinstance(source, Path):
        try:
            with pil.open(source) as file:
                return open_image(file)
        except (OSError, ValueError, SyntaxError, pil.DecompressionBombError) as error:
            raise InputError(f"{source} cannot be read as an image ({error}).") from error
    image = _pillow("ImageOps").exif_transpose(source)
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
        except InputError:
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
