"""A model of format 1 goes on reading texts as it did, however often it is saved again."""

from pathlib import Path

import pytest

from nearshot import load
from nearshot.encoders.bert_text import BertTextEncoder
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.presets import E5_NAME
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder

from support import FIXTURES

FORMAT_1_CACHE_KEY = (
    '{"blocks":[["embedding",1],["opening",2]],"prefix":"","pipeline":null,"characters":null,'
    '"choices":[]}'
)


def fixture(version):
    return FIXTURES / f"format-{version}" / "kinds" / "text.nearshot"


def reading_in(path):
    return load(path)._model.featurizer.encoders[0].reading


@pytest.mark.parametrize("version", [1, 2, 3])
def test_only_format_1_uses_the_library_s_defaults_and_saving_keeps_that(version):
    reading = reading_in(fixture(version))
    assert reading.uses_library_defaults == (version == 1)
    load(fixture(version)).save("again.nearshot")
    assert reading_in("again.nearshot") == reading
    assert b"uses_library_defaults" not in Path("again.nearshot").read_bytes()


def test_the_field_is_no_part_of_the_cache_key():
    assert reading_in(fixture(1)).model_dump_json() == FORMAT_1_CACHE_KEY


def test_the_field_sends_a_bert_to_the_library_and_leaves_an_onnx_export_alone():
    reading = reading_in(fixture(1))
    assert isinstance(find_encoder("text", E5_NAME), BertTextEncoder)
    assert isinstance(
        find_encoder("text", E5_NAME, "cpu", None, reading), SentenceTransformerEncoder
    )
    assert find_encoder("text", "fast", "cpu", None, reading) is find_encoder("text", "fast")
