from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nearshot.data.images import open_image

PICTURE = np.kron([[0, 255, 128], [255, 255, 0]], np.ones((16, 16))).astype(np.uint8)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(path, exif=exif, quality=100)


def transparent(path):
    Image.fromarray(
        np.dstack([PICTURE * (PICTURE < 255), 255 * (PICTURE < 255)]).astype(np.uint8)
    ).save(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("rotated.jpg", rotated),
        ("transparent.png", transparent),
        ("deep.png", lambda path: Image.fromarray(PICTURE.astype(np.uint16) * 257).save(path)),
        (
            "print.jpg",
            lambda path: Image.fromarray(PICTURE).convert("CMYK").save(path, quality=100),
        ),
        ("palette.gif", lambda path: Image.fromarray(PICTURE).save(path)),
    ],
)
def test_a_picture_is_what_a_viewer_shows(name, save):
    save(name)
    assert np.abs(np.asarray(open_image(Path(name)), dtype=int) - PICTURE[..., None]).max() <= 2
