import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nearshot import InContextClassifier, InContextRegressor, NearshotError, load
from nearshot.core.episodes import Context
from nearshot.encoders.catalogue import find_encoder
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.recipe import Recipe
from nearshot.workbench import load_run

from support import FIXTURES, MESSAGES, NEW_MESSAGES, assert_equal, mixed_table

MODEL = FIXTURES / "format-1" / "classifier.nearshot"


def answers(model, x):
    spread = (
        model.predict_proba(x)
        if isinstance(model, InContextClassifier)
        else model.predict_interval(x, 0.5)
    )
    return [model.predict(x), spread, model.familiarity(x), model.explain(x).contributions]


@settings(max_examples=16)
@given(
    st.integers(0, 99),
    st.booleans(),
    st.sampled_from(["auto", "nearest"]),
    st.sampled_from(["frame", "float32", "float64"]),
)
def test_loading_gives_identical_answers_and_saving_identical_bytes(
    seed, classifies, learner, form
):
    x, labels, amounts = mixed_table(40, seed)
    x = x if form == "frame" else x[["size", "noise"]].to_numpy(form)
    kind, y = (InContextClassifier, labels) if classifies else (InContextRegressor, amounts)
    model = kind(learner).fit(x[:25], y[:25])
    model.save("one.nearshot")
    loaded = load("one.nearshot")
    assert loaded.get_params() == model.get_params()
    assert all(map(np.array_equal, answers(loaded, x), answers(model, x)))
    loaded.save("two.nearshot")
    assert Path("one.nearshot").read_bytes() == Path("two.nearshot").read_bytes()
    grown = (one.add_examples(x[25:], y[25:]) for one in (model, loaded))
    assert all(map(np.array_equal, *(answers(one, x) for one in grown)))


@settings(max_examples=8)
@given(
    st.integers(0, 99),
    st.permutations(["a", "b", "c"]),
    st.floats(-20, 20),
    st.sampled_from(["auto", "nearest"]),
)
def test_row_order_column_order_units_and_label_names_do_not_matter(seed, names, power, learner):
    x, _, amounts = mixed_table(60, seed)
    y, rng = (
        np.digitize(amounts, np.quantile(amounts[:30], [0.3, 0.7])),
        np.random.default_rng(seed),
    )
    other, rows = (
        x.assign(size=(x["size"] + 1000) * 10**power).iloc[:, rng.permutation(4)],
        rng.permutation(30),
    )
    plain = InContextClassifier(learner).fit(x[:30], y[:30])
    disguised = InContextClassifier(learner, class_names=False).fit(
        other.iloc[rows], np.array(names)[y[rows]]
    )
    assert_equal(
        disguised.predict_proba(other)[:, np.argsort(np.argsort(names))],
        plain.predict_proba(x),
        1e-6,
    )


def test_a_model_from_the_command_line_answers_as_its_examples_do(nearshot, monkeypatch):
    for name, cache in (
        ("one.nearshot", "off"),
        ("two.nearshot", "kept"),
        ("three.nearshot", "kept"),
    ):
        monkeypatch.setenv("NEARSHOT_CACHE", cache)
        assert (
            "contains your 20 examples"
            in nearshot("fit", MESSAGES, "--target", "label", "-o", name).err
        )
        assert Path(name).read_bytes() == Path("one.nearshot").read_bytes()
    for extra in (["--explain", 2, "--probabilities"], ["--adapt"]):
        direct = nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label", *extra).rows
        assert nearshot("predict", "one.nearshot", NEW_MESSAGES, *extra).rows == direct
    assert (
        "cannot change a saved model"
        in nearshot("predict", "one.nearshot", NEW_MESSAGES, "--learner", "nearest").err
    )


@pytest.mark.parametrize("folder", [FIXTURES / "format-1"], ids=lambda folder: folder.name)
def test_the_first_files_and_their_checkpoint_still_open(folder):
    """Never regenerate these."""

    expected = json.loads((folder / "expected.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    assert_equal(
        load(folder / "classifier.nearshot").predict_proba(rows), expected["classifier"], 1e-8
    )
    for name, tolerance in (("nearest", 1e-8), ("landmarks", 1e-6)):
        found = load(folder / f"{name}.nearshot").predict_interval(rows)
        assert_equal(found, expected[name], tolerance)
    assert_equal(
        load(folder / "text.nearshot").predict_proba(["My box is late"]), expected["text"], 1e-4
    )
    pretrained = InContextRegressor(folder / "learner.nearshot").fit(rows, [10, 12, 14])
    assert_equal(pretrained.predict_interval(rows), expected["learner"], 1e-8)
    x = torch.eye(3)
    assert_equal(load_run(folder)(Context(x, x[:, :1]), x), expected["checkpoint"], 1e-6)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "damaged or cut short"),
        (lambda data: data[:20], "damaged or cut short"),
        (lambda data: data[:900] + b"!" + data[901:], "damaged or cut short"),
        (lambda data: data[:8] + b"\x63" + data[9:], "format version 99.*Upgrade"),
        (lambda data: b"\x80\x04" + data, "not a file that nearshot saved"),
    ],
)
def test_a_damaged_cut_or_newer_file_is_refused(damage, message):
    Path("bad.nearshot").write_bytes(damage(MODEL.read_bytes()))
    with pytest.raises(NearshotError, match=message):
        load("bad.nearshot")


def test_a_full_disk_leaves_the_old_file_whole(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("model.nearshot").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NearshotError, match="No space left"):
        load(MODEL).save("model.nearshot")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_killed_save_leaves_the_old_file_whole():
    shutil.copy(MODEL, "model.nearshot")
    script = (
        "import os, pathlib; from nearshot.files.atomic import open_atomic\n"
        "with open_atomic(pathlib.Path('model.nearshot')) as f: f.write(b'half'); f.flush(); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Path("model.nearshot").read_bytes() == MODEL.read_bytes()


def test_an_encoder_s_own_code_is_never_run():
    Path("encoder").mkdir()
    Path("encoder/model.safetensors").touch()
    Path("encoder/custom.py").write_text("open('ran', 'w')")
    Path("encoder/modules.json").write_text(
        '[{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]'
    )
    with pytest.raises(NearshotError, match="code of its own"):
        find_encoder("text", "encoder", "cpu")
    assert not Path("ran").exists()


def test_a_model_that_learned_from_unlabelled_rows_loads():
    known, new = pd.read_csv(MESSAGES), list(pd.read_csv(NEW_MESSAGES).text)
    model = InContextClassifier().fit(known.text, known.label, unlabeled=new)
    model.save("adapted.nearshot")
    assert all(map(np.array_equal, answers(load("adapted.nearshot"), new), answers(model, new)))


def retuned(settings):
    """Every float in a spec, changed."""
    if isinstance(settings, dict):
        return {name: retuned(value) for name, value in settings.items()}
    if isinstance(settings, tuple):
        return tuple(map(retuned, settings))
    return settings * 0.9 if isinstance(settings, float) else settings


@pytest.mark.parametrize("y", [[1.0, 2, 3, 5] * 5, None])
def test_retuning_every_constant_changes_no_saved_model(y, monkeypatch):
    known, new = pd.read_csv(MESSAGES), [*pd.read_csv(NEW_MESSAGES).text, "Where is my box? " * 9]
    kind, y = (InContextRegressor, y) if y else (InContextClassifier, list(known.label))
    (model := kind().fit(known.text, y)).save("model.nearshot")
    before = answers(model, new)
    grown = answers(model.partial_fit(new[:1], y[:1]), new)

    constants = retuned(Default.Spec().model_dump())
    monkeypatch.setattr(
        Default,
        "__init__",
        lambda self, pretrained=None, **own: Recipe.__init__(self, pretrained, **constants | own),
    )
    encoder = find_encoder("text")
    monkeypatch.setattr(encoder, "reading", encoder.reading.model_copy(update={"characters": 20}))
    assert not np.allclose(answers(kind().fit(known.text, y), new)[1], before[1], atol=1e-3)
    loaded = load("model.nearshot")
    assert all(map(np.array_equal, answers(loaded, new), before))
    assert_equal(answers(loaded.partial_fit(new[:1], y[:1]), new)[1], grown[1], 1e-8)
