"""Notices about texts that an encoder reads badly, for encoders unlike the built-in ones."""

from nearshot.encoders.encoder import Reading
from nearshot.encoders.text_checks import TextsUnknown, report_unreadable_texts
from nearshot.notices import collect_notices


class Stub:
    name = "mine"
    vocabulary = 500_000
    unknown_token_id = 0

    def window_size(self, reading):
        return None

    def tokenize(self, texts):
        return [[1, *(5 if c.isascii() else 0 for c in text), 2] for text in texts]


def test_an_unknown_token_may_be_number_0_and_an_encoder_may_have_no_limit():
    with collect_notices() as notices:
        report_unreadable_texts([(Stub(), Reading())], ["hello", "☃☃☃"], "here")
    assert notices == [TextsUnknown("here", 1)]
