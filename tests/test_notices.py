"""Notices are values that belong to one call, and one model can serve many threads."""

import os
import pickle
import pkgutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from string import Formatter
from unittest import mock

import pandas as pd
import pytest

import nearshot as package
from nearshot import InContextClassifier, NearshotNotice
from nearshot.data.gaps import CellsCountAsMissing
from nearshot.encoders.text_checks import TextsTooLong
from nearshot.features.ids import IdColumns
from nearshot.notices import Notice, collect_notices

from support import MESSAGES, NEW_MESSAGES, assert_equal, mixed_table

X, LABELS, _ = mixed_table(40)


def descendants(kind):
    return [one for child in kind.__subclasses__() for one in (child, *descendants(child))]


def test_every_notice_says_all_its_fields_and_no_others():
    for module in pkgutil.walk_packages(package.__path__, "nearshot."):
        if module.name != "nearshot.__main__":
            import_module(module.name)
    kinds = [kind for kind in descendants(Notice) if hasattr(kind, "says")]
    assert len(kinds) > 30
    for kind in kinds:
        said = {name for _, name, *_ in Formatter().parse(kind.says) if name}
        assert said == {field.name for field in fields(kind)} | (set(vars(kind)) & {"option"}), kind
        assert "--" not in kind.says


def test_a_notice_is_a_value_that_each_caller_spells_its_own_way(nearshot):
    frame = X.assign(**{"{ticket}_id": range(40)})
    with pytest.warns(
        NearshotNotice, match="'{ticket}_id'. To use one, pass keep='COLUMN'"
    ) as seen:
        InContextClassifier("nearest").fit(frame, LABELS)
    notice = seen[0].message.notice
    assert notice == pickle.loads(pickle.dumps(notice)) == IdColumns("", ["{ticket}_id"])
    frame.assign(label=LABELS).to_csv("sheet.csv", index=False)
    result = nearshot(
        "predict", "sheet.csv", "sheet.csv", "--target", "label", "--learner", "nearest"
    )
    assert result.err.count("To use one, pass --keep COLUMN.") == 1


def in_step(*jobs):
    """Each job runs ten times in a thread of its own, and every round starts together."""
    barrier = threading.Barrier(len(jobs))

    def repeat(job):
        try:
            return [(barrier.wait(), job())[1] for _ in range(10)]
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(repeat, jobs))


@pytest.mark.parametrize("encoder", ["auto", "sentence-transformers/all-MiniLM-L6-v2"])
def test_threads_that_share_a_model_get_their_own_answers_and_notices(encoder, monkeypatch):
    monkeypatch.setenv("NEARSHOT_CACHE", "off")
    known = pd.read_csv(MESSAGES).assign(size=X["size"][:20])
    model = InContextClassifier(encoder=encoder, keep=["size"])
    model.fit(known[["text", "size"]], known.label)
    cases = [
        (
            {"text": ["x" * 50_001], "size": [9]},
            [TextsTooLong("column 'text'", 1, 50_000, "characters")],
        ),
        (
            {"text": ["Where is my box?"], "size": ["N/A"]},
            [CellsCountAsMissing("", "size", ["N/A"], 1)],
        ),
        ({"text": ["A refund", "Please"], "size": [1, 2]}, []),
    ]

    def ask(rows):
        with collect_notices() as notices:
            return model.predict_proba(pd.DataFrame(rows)), notices

    together = in_step(*(lambda rows=rows: ask(rows) for rows, _ in cases))
    for (rows, expected), rounds in zip(cases, together, strict=True):
        alone = ask(rows)[0]
        for found, notices in rounds:
            assert_equal(found, alone, 1e-6)
            assert notices == expected


def test_one_thread_s_silence_hides_nothing_from_another():
    model, rows = InContextClassifier("nearest").fit(X, LABELS), X[:1].assign(size="N/A")

    def silent():
        with collect_notices():
            model.predict(rows)

    with warnings.catch_warnings(record=True, action="always") as seen:
        in_step(silent, lambda: model.predict(rows))
    assert [type(one.message.notice) for one in seen] == [CellsCountAsMissing] * 10


def test_a_reader_sees_the_model_before_or_after_a_new_class_and_never_between():
    model, names = InContextClassifier().fit(X, LABELS), iter("abcdefghij")
    read, _ = in_step(lambda: model.explain(X), lambda: model.partial_fit(X[:1], [next(names)]))
    for found in read:
        assert_equal(found.base + found.contributions.sum(axis=1), found.score, 1e-8)
    assert len(model.classes_) == 12


def test_no_cache_reaches_the_encoder_without_the_environment(nearshot):
    with mock.patch.object(os, "putenv", None):
        nearshot("fit", MESSAGES, "--target", "label", "--no-cache", "-o", "model.nearshot")
        assert nearshot("predict", "model.nearshot", NEW_MESSAGES, "--no-cache").rows
    assert not Path("cache").exists()
    assert nearshot("predict", "model.nearshot", NEW_MESSAGES).rows
    assert Path("cache").exists()


def test_a_slow_prediction_holds_up_no_other_thread(monkeypatch):
    slow, quick = (InContextClassifier("nearest").fit(X, LABELS) for _ in range(2))
    learner, found = slow._model.solution.learner, []

    def predict_after_another_thread(*arguments):
        other = threading.Thread(target=lambda: found.extend(quick.predict(X)))
        other.start()
        other.join(60)  # Only a deadlock waits so long.
        assert found == list(LABELS)
        return type(learner).predict(learner, *arguments)

    monkeypatch.setattr(learner, "predict", predict_after_another_thread)
    assert list(slow.predict(X)) == found
