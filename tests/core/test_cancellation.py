"""Long work stops between its pieces once it is cancelled."""

import threading

import numpy as np
import pytest

from nearshot import InContextClassifier
from nearshot.core import cores
from nearshot.core.cancellation import Cancelled, cancelled_by, check_cancelled
from nearshot.encoders.image import ImageEncoder
from nearshot.encoders.text import TextEncoder
from nearshot.learners.heads import Head

from support import drawing, mixed_table


def calls_until_cancelled(monkeypatch, owner, method, work):
    """Cancel the work at its first call of a method, and return how many calls there were."""
    event, calls, original = threading.Event(), [], getattr(owner, method)

    def cancelling(*arguments, **options):
        calls.append(1)
        event.set()
        return original(*arguments, **options)

    monkeypatch.setattr(cores, "usable_cores", lambda: 1)
    monkeypatch.setattr(owner, method, cancelling)
    with pytest.raises(Cancelled), cancelled_by(event):
        work()
    check_cancelled()
    return len(calls)


@pytest.mark.parametrize("n_cores", [1, 2])
def test_pieces_side_by_side_stop(monkeypatch, n_cores):
    event, done = threading.Event(), []

    def piece(item):
        done.append(item)
        event.set()

    monkeypatch.setattr(cores, "usable_cores", lambda: n_cores)
    with pytest.raises(Cancelled), cancelled_by(event):
        list(cores.parallel_map(piece, range(100), np.inf))
    assert len(done) <= n_cores


def test_encoding_a_long_text_stops(monkeypatch):
    model = InContextClassifier(encoder="fast").fit(["Pay me", "Send it"], ["bill", "post"])
    long = ["Where is my parcel? " * 1000]
    assert (
        calls_until_cancelled(
            monkeypatch, TextEncoder, "_encode_batch", lambda: model.predict(long)
        )
        == 1
    )


def test_encoding_images_stops(monkeypatch):
    shapes = ["ellipse", "rectangle"]
    model = InContextClassifier().fit([drawing(shape, 0) for shape in shapes], shapes)
    images = [drawing("ellipse", seed) for seed in range(1, 9)]
    assert (
        calls_until_cancelled(monkeypatch, ImageEncoder, "_run", lambda: model.predict(images)) == 1
    )


def test_weighing_columns_stops(monkeypatch):
    x, y, _ = mixed_table(60)
    model = InContextClassifier().fit(x, y)
    monkeypatch.setattr("nearshot.model.reasons._PAIRS_AT_ONCE", 1)
    rows = mixed_table(640)[0]
    calls_until_cancelled(monkeypatch, Head, "attribute_change", lambda: model.reasons(rows))
