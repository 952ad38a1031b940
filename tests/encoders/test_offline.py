"""With the network down, and a hub cache that holds only some of the files."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import constants

from nearshot import InContextClassifier, NearshotError, NearshotNotice, load
from nearshot.encoders.catalogue import find_encoder, find_files, forget_encoders
from nearshot.encoders.presets import E5_NAME

from support import MESSAGES, assert_equal

EXAMPLES = pd.read_csv(MESSAGES)


@pytest.fixture
def offline_with(tmp_path, monkeypatch):
    """Leaves just these models in the cache, and gives the last one's folder."""

    def go_offline(*names):
        for snapshot in [find_files("text", name).folder for name in names]:
            home = tmp_path / "hub" / snapshot.parents[1].name
            copy = home / "snapshots" / snapshot.name
            shutil.copytree(snapshot, copy, copy_function=lambda a, b: Path(b).symlink_to(a))
            shutil.copytree(snapshot.parents[1] / "refs", home / "refs")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        forget_encoders()
        return copy

    yield go_offline
    forget_encoders()


@pytest.mark.parametrize("encoder", ["auto", "thorough"])
def test_minilm_alone_is_enough_to_go_on(offline_with, encoder):
    offline_with("fast")
    with pytest.warns(NearshotNotice, match=f"Going on without {E5_NAME}. It cannot be downloaded"):
        model = InContextClassifier(encoder=encoder).fit(EXAMPLES.text, EXAMPLES.label)
    alone = InContextClassifier(encoder="all-MiniLM-L6-v2").fit(EXAMPLES.text, EXAMPLES.label)
    assert_equal(model.predict_proba(["Where is it?"]), alone.predict_proba(["Where is it?"]))


def test_an_encoder_that_was_named_is_never_left_out(offline_with):
    offline_with("fast")
    with pytest.raises(NearshotError, match="cannot be downloaded"):
        InContextClassifier(encoder=["fast", E5_NAME]).fit(EXAMPLES.text, EXAMPLES.label)


@pytest.mark.parametrize(
    "lost", ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
)
def test_a_model_that_another_library_fetched_in_part_is_not_taken_as_whole(offline_with, lost):
    (offline_with(E5_NAME) / lost).unlink()
    with pytest.raises(NearshotError, match="cannot be downloaded"):
        find_encoder("text", E5_NAME)


def test_a_saved_model_finds_its_commit_when_the_branch_has_moved_on(offline_with, monkeypatch):
    monkeypatch.setenv("NEARSHOT_CACHE", "off")
    (model := InContextClassifier().fit(EXAMPLES.text, EXAMPLES.label)).save("saved.nearshot")
    before = model.predict_proba(["Where is it?"])
    (offline_with("fast", E5_NAME).parents[1] / "refs" / "main").write_text("f" * 40)
    assert_equal(load("saved.nearshot").predict_proba(["Where is it?"]), before, 1e-9)
