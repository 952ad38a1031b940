"""Finding encoders, adding one, and the cache of their vectors."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nearshot import InContextClassifier, NearshotError, NearshotNotice, load
from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.catalogue import ENCODERS, find_encoder
from nearshot.encoders.hub import Manifest
from nearshot.encoders.text import TextEncoder

from support import assert_equal

TEXTS = {text: text for text in ["Where is my parcel?", "", "a long story " * 120]}


class ByteEncoder(TextEncoder):
    """A text's embedding is the sum of a stored vector for each of its bytes."""

    vocabulary = 256

    def __init__(self, name, files, device, pipeline):
        super().__init__(name, files, device, pipeline)
        self._table = np.load(files.folder / files.weights)
        self.reading = self._make_reading(self._table.shape[1], state_width=0)

    @classmethod
    def manifest_for(cls, name):
        if Path(name, "bytes.npy").is_file():
            return Manifest(("bytes.npy",), "bytes.npy", lambda folder: True)
        return None

    @classmethod
    def can_run(cls, name, files, reading, device):
        return files.weights == "bytes.npy"

    def tokenize(self, texts):
        return [list(text.encode()) for text in texts]

    def window_size(self, reading):
        return None

    def _forward(self, batch, reading):
        return np.stack([self._table[window.token_ids].sum(axis=0) for window in batch]), None


def test_a_new_encoder_is_one_class_and_one_entry(monkeypatch):
    monkeypatch.setattr("nearshot.encoders.catalogue.ENCODERS", [ByteEncoder, *ENCODERS])
    Path("bytes").mkdir()
    np.save("bytes/bytes.npy", np.random.default_rng(0).standard_normal((256, 32), np.float32))
    model = InContextClassifier(encoder="bytes", class_names=False)
    with pytest.warns(NearshotNotice, match="mean is taken"):
        model.fit(["aa ab aa", "ba aa ab", "zz zy zz", "yz zz zy"], ["a", "a", "z", "z"])
    model.save("saved.nearshot")
    assert load("saved.nearshot").predict(["aaa ab", "zzz zy"]).tolist() == ["a", "z"]
    assert not isinstance(find_encoder("text"), ByteEncoder)


def test_an_encoder_is_read_from_a_folder(tmp_path):
    default = find_encoder("text")
    local = find_encoder(
        "text", str(shutil.copytree(default.files.folder, tmp_path / "copy")), "cpu"
    )
    assert local.files.fingerprint == default.files.fingerprint
    assert_equal(local.encode(TEXTS)[""], default.encode(TEXTS)[""])


def test_a_failed_download_points_to_a_local_copy(monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(NearshotError, match="encoder='FOLDER'"):
        find_encoder("text", "someone/some-model", "cpu")


def test_a_second_run_encodes_nothing(monkeypatch):
    encoder = find_encoder("text")
    first = encoder.encode(TEXTS)
    monkeypatch.setattr(encoder, "_compute", None)
    assert_equal(encoder.encode(TEXTS)[""], first[""], 0)


def test_cache_keeps_encoders_apart_and_can_be_off(monkeypatch):
    EmbeddingCache("one").put({"text": np.ones(3, np.float32)})
    assert list(EmbeddingCache("one").get(["text", "other"])) == ["text"]
    assert not EmbeddingCache("two").get(["text"])
    monkeypatch.setenv("NEARSHOT_CACHE", "off")
    assert not EmbeddingCache("one").get(["text"])


def test_cache_drops_what_was_used_longest_ago(monkeypatch, tmp_path):
    monkeypatch.setenv("NEARSHOT_CACHE_MB", "0.25")
    cache = EmbeddingCache("one")
    for index in range(120):
        cache.put({str(index): np.ones(1000, np.float32)})
        cache.get(["0"])
    assert list(cache.get(["0", "1", "119"])) == ["0", "119"]
    assert (tmp_path / "cache" / "embeddings.sqlite").stat().st_size <= 2**18


def test_a_damaged_cache_is_passed_over(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "embeddings.sqlite").write_text("not a database" * 100)
    with pytest.warns(NearshotNotice, match="without the cache"):
        assert len(find_encoder("text").encode(TEXTS)) == 3
