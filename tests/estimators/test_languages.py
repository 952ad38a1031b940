"""The texts here are made up, and model-labelled."""

import subprocess
import sys

import pandas as pd
import pytest

from nearshot import InContextClassifier, load
from nearshot.encoders.language import MULTILINGUAL_NAME, detect_languages
from nearshot.encoders.presets import MultilingualUsed
from nearshot.encoders.text_checks import LanguageUnknown, NotEnglish
from nearshot.notices import collect_notices

from support import MESSAGES, NEW_MESSAGES

GERMAN = {
    "Mir wurde der Betrag für diese Bestellung zweimal abgebucht.": "A",
    "Auf meiner Rechnung steht eine Gebühr, die ich nicht kenne.": "A",
    "Mein Paket ist nach zwei Wochen immer noch nicht angekommen.": "B",
    "Der Bote hat die Sendung an die falsche Adresse geliefert.": "B",
}
OTHERS = ["我的信用卡被多扣了一次钱，请退款。", "Mon colis n'est toujours pas arrivé à la maison."]


def noticed(kind, call, *arguments):
    with collect_notices() as notices:
        call(*arguments)
    return [notice for notice in notices if isinstance(notice, kind)]


@pytest.fixture(scope="module")
def english():
    known = pd.read_csv(MESSAGES)
    return InContextClassifier().fit(known.text, known.label)


def test_other_languages_need_no_flag_and_carry_over_to_one_another():
    model = InContextClassifier()
    found = noticed(MultilingualUsed, model.fit, list(GERMAN), list(GERMAN.values()))
    assert found == [MultilingualUsed(4, 4, "German", MULTILINGUAL_NAME)]
    model.save("saved.nearshot")
    with collect_notices() as notices:
        assert load("saved.nearshot").predict(OTHERS).tolist() == ["A", "B"]
    assert not notices
    swahili = "Kifurushi changu hakijafika bado na nimesubiri kwa wiki mbili sasa."
    assert noticed(LanguageUnknown, model.predict, [swahili])[0].language == "Swahili"


def test_with_no_examples_the_rows_show_the_language(nearshot):
    pd.DataFrame({"text": list(GERMAN)}).to_csv("rows.csv", index=False)
    command = ["predict", "rows.csv", "--classes", "billing,delivery"]
    assert "mostly German" in (result := nearshot(*command)).err
    assert result.rows == nearshot(*command, "--encoder", MULTILINGUAL_NAME).rows


def test_a_few_foreign_queries_do_not_change_the_other_answers(nearshot):
    english = pd.read_csv(NEW_MESSAGES)
    pd.concat([english, pd.DataFrame({"text": list(GERMAN)})]).to_csv("mixed.csv", index=False)
    alone, mixed = (
        nearshot("predict", path, "--classes", "billing,delivery")
        for path in (NEW_MESSAGES, "mixed.csv")
    )
    assert "another language in 4 rows" in mixed.err
    confidence = [[float(row["confidence"]) for row in run.rows[:5]] for run in (alone, mixed)]
    assert confidence[0] == pytest.approx(confidence[1])


def test_names_in_another_language_find_english_rows(nearshot):
    result = nearshot("predict", NEW_MESSAGES, "--classes", "账单,配送")
    assert "classes, mostly Chinese" in result.err
    assert [row["prediction"] for row in result.rows[:2]] == ["账单", "配送"]


def test_a_first_short_example_does_not_undo_the_language(nearshot):
    pd.DataFrame({"text": list(GERMAN)}).to_csv("rows.csv", index=False)
    nearshot("fit", "rows.csv", "--classes", "billing,delivery", "-o", "saved.nearshot")
    model = load("saved.nearshot").partial_fit(["ok"], ["billing"])
    assert not noticed(NotEnglish, model.predict, list(GERMAN))


def test_every_query_that_the_model_cannot_read_is_counted(english):
    queries = [*GERMAN, *GERMAN, *OTHERS, "Where is my parcel?", "ok", ""]
    assert noticed(NotEnglish, english.predict, queries) == [
        NotEnglish("column 'text'", 10, "German")
    ]


def test_short_english_texts_and_names_get_no_notice(english):
    texts = ["ok thanks", "refund pls", "order 1234", "Café au lait mug broke", "no", "n/a"]
    assert not noticed(NotEnglish, english.predict, texts)


def test_fast_stays_minilm_and_warns():
    model = InContextClassifier(encoder="fast")
    assert noticed(NotEnglish, model.fit, list(GERMAN), list(GERMAN.values()))[0].rows == 4


def test_the_core_install_is_enough():
    pd.DataFrame(GERMAN.items(), columns=["text", "label"]).to_csv("german.csv", index=False)
    script = (
        "import sys; sys.modules.update(transformers=None, sentence_transformers=None)\n"
        "from nearshot.cli.app import run\n"
        "for path in sys.argv[2:]: assert not run(['predict', path, sys.argv[1], '--target=label'])"
    )
    command = [sys.executable, "-c", script, NEW_MESSAGES, MESSAGES, "german.csv"]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert MULTILINGUAL_NAME in errors
    assert "Going on without" not in errors


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["muy bueno", "mal servicio", "todo bien"], {"Spanish"}),
        (["спасибо", "хорошо", "плохо"], {"Russian"}),
        (["청구", "배송"], {"Korean"}),
        (["billing", "refund pls", "login"], set()),
        (["1234", "", "😀", "\x00\x1b"], set()),
    ],
)
def test_a_few_short_texts_show_their_language_together(texts, expected):
    assert set(detect_languages(texts)) - {None, "English"} == expected
