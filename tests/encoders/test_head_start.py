"""Encoding texts on another thread while PyTorch is imported."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nearshot import NearshotError
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.presets import choose_encoders
from nearshot.workflows.head_start import prepare_encoding_task
from nearshot.workflows.options import DataOptions

TEXTS = [f"my parcel is {'very ' * n}late again" for n in range(12)]
OPTIONS = DataOptions(target=("label",), no_cache=True)


@pytest.fixture
def path():
    find_encoder("text")
    Path("a.csv").write_text("text,label\n" + "".join(f"{text},late\n" for text in TEXTS))
    return Path("a.csv")


@pytest.mark.parametrize(("turns", "preset"), [(1, "auto"), (5, "fast"), (100, "auto")])
def test_vectors_made_ahead_are_the_same_and_are_not_made_again(path, turns, preset, monkeypatch):
    reading = choose_encoders("text", [preset], TEXTS, {}, (), "cpu")[0].reading
    encoder = find_encoder("text", "Xenova/all-MiniLM-L6-v2", "cpu", None)
    items, seen, run = dict(zip(TEXTS, TEXTS, strict=True)), [], encoder._forward
    usual = encoder.encode(items, False, reading)
    monkeypatch.setattr(
        encoder,
        "_forward",
        lambda batch, how: seen.extend(w.text for w in batch) or run(batch, how),
    )

    prepare_encoding_task([path, None], replace(OPTIONS, encoder=(preset,)))(
        lambda: len(seen) > turns
    )
    assert len(seen) == min(turns + 1, len(TEXTS))
    found = encoder.encode(items, False, reading)
    assert sorted(seen) == sorted(TEXTS)
    assert all(np.array_equal(found[text], usual[text]) for text in TEXTS)


def test_only_the_prose_of_an_export_is_encoded_ahead(path, monkeypatch):
    rows = [
        f'{text},"Writer {n}, A.; Reader {n}, B.; Sender, C.",late' for n, text in enumerate(TEXTS)
    ]
    path.write_text("\n".join(["text,authors,label", *rows]))
    encoder = find_encoder("text", "Xenova/all-MiniLM-L6-v2", "cpu", None)
    monkeypatch.setattr(encoder, "make_precompute_task", lambda texts, *_, **__: texts)
    assert prepare_encoding_task([path], OPTIONS) == TEXTS


def test_a_model_that_fails_to_load_is_left_for_the_command_to_report(path, monkeypatch):
    def fail(*_):
        raise NearshotError("damaged")

    monkeypatch.setattr(encoder := find_encoder("text"), "_forward", fail)
    prepare_encoding_task([path], OPTIONS)(lambda: False)
    with pytest.raises(NearshotError, match="damaged"):
        encoder.encode({TEXTS[0]: TEXTS[0]}, use_cache=False)


def test_nothing_is_downloaded_on_a_guess(path, monkeypatch):
    monkeypatch.setattr("nearshot.workflows.head_start.is_on_disk", lambda *_: False)
    assert prepare_encoding_task([path], OPTIONS) is None


def test_numbers_ignored_text_and_bad_files_need_no_encoder(path):
    Path("numbers.csv").write_text("x,label\n1,a\n2,b\n")
    Path("broken.xlsx").write_bytes(b"PK\x03\x04")
    others = map(Path, ["numbers.csv", "broken.xlsx", "missing.csv", "."])
    assert prepare_encoding_task(list(others), OPTIONS) is None
    assert prepare_encoding_task([path], DataOptions(target=("label",), ignore=("text",))) is None


def test_it_waits_for_neither_pytorch_nor_the_hubs_client(path):
    code = (
        "import sys, pathlib, nearshot.cli.terminal, nearshot.workflows.head_start as h;"
        "h.prepare_encoding_task([pathlib.Path('a.csv')], "
        "h.DataOptions(target=['label']))(lambda: False);"
        "sys.exit(bool({'torch', 'huggingface_hub.hf_api'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
