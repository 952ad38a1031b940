from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nearshot.data.images import open_image
from nearshot.files.folders import list_images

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


def test_linked_folders_are_followed_without_loops(tmp_path):
    for folder in ("set/cats", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(tmp_path / folder / "a.png")
    links = {
        "set/dogs": "elsewhere",
        "set/cats/up": ".",
        "elsewhere/back": "set",
        "set/again": "set/cats",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert list_images(Path("set")) == [Path("set/cats/a.png"), Path("set/dogs/a.png")]


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [
        ("uint16", 0, 4095),
        ("uint16", 0, 1023),
        ("int32", 0, 2**31 - 1),
        ("int32", -1000, 3000),
        ("float32", 0, 4095),
        ("float32", -1, 1),
        ("float32", 0, 2.5),
    ],
)
def test_deep_pixels_span_black_to_white(kind, black, white):
    ramp = np.linspace(0, 1, 256).reshape(16, 16)
    Image.fromarray((black + ramp * (white - black)).astype(kind)).save("deep.tif")
    assert np.abs(np.asarray(open_image(Path("deep.tif")))[..., 0] - 255 * ramp).max() <= 1
