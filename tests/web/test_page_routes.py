"""What the page's routes answer: Review's lists, the tolerance, and the kind of target."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot import load
from nearshot.web.rows import round_for_display

from servers import give, labelling_page
from support import mixed_table


def listed(client, **search):
    """Return the positions of the rows on the first page of this search."""
    return [one["row"] for one in client("api/review", search)["rows"]]


@pytest.fixture
def amounts():
    x, _, amounts = mixed_table(60)
    x.to_csv("rows.csv", index=False)
    return 1000 * np.asarray(amounts)


def test_pages_cover_each_row_once_though_the_earlier_ones_are_labelled():
    mixed_table(120)[0].to_csv("rows.csv", index=False)
    with labelling_page("rows.csv", classes="high,low") as client:
        first = listed(client, source="predicted")
        give(client, {row: ["high", "low"][row % 2] for row in first})
        second = client("api/review", {"source": "predicted", "seen": first})
        assert ([one["row"] for one in second["rows"]], second["remaining"]) == (
            list(range(50, 100)),
            20,
        )
        assert listed(client, source="predicted", rows=first) == first
        assert client.send("api/review", {"rows": [120]}).status == 404


def test_a_search_ignores_what_differs_between_keyboards():
    texts = ["I can’t log in", "I can't pay", "cafe\u0301 “open”", "ＡＢＣ–1", "other"]
    pd.DataFrame({"note": texts}).to_csv("rows.csv", index=False)
    with labelling_page("rows.csv", encoder=("none",)) as client:
        assert listed(client, search="can't") == listed(client, search="CAN’T") == [0, 1]
        assert listed(client, search='café "open"') == [2]
        assert listed(client, search="abc-1") == [3]
        assert listed(client, search="\ud800") == []


def test_suspects_are_counted_whatever_the_filter_and_only_once_labels_are_judged():
    pd.DataFrame({"size": [n * 7 % 40 + 100 * (n % 2) for n in range(40)]}).to_csv(
        "rows.csv", index=False
    )
    truth = {row: ["low", "high"][row % 2] for row in range(30)}
    with labelling_page("rows.csv", classes="low,high") as client:
        give(client, {row: truth[row] for row in range(4)})
        assert client("api/review", {"source": "suspect"})["judged"] == 0
        give(client, truth | {8: "high"})
        found = client("api/review", {"source": "suspect", "least": 0.8})
        assert [(one["row"], one["suggestion"]) for one in found["rows"]] == [(8, "low")]
        hidden = client("api/review", {"source": "suspect", "label": "low"})
        assert (hidden["rows"], hidden["suspects"], hidden["judged"]) == ([], 1, 30)


def test_a_conflict_says_what_its_rows_have_now(amounts):
    with labelling_page("rows.csv", task="regression") as client:
        give(client, {3: 1.5})
        changes = [{"row": row, "stamp": 0, "action": "label", "value": 2} for row in (2, 3)]
        refusal = client.send("api/labels", {"changes": changes})
        (changed,) = refusal.json["changed"]
        assert (refusal.status, changed["row"], changed["value"]) == (409, 3, 1.5)
        assert client.job.store.entry(2).value is None


@pytest.mark.parametrize(
    ("value", "labels", "shown"),
    [
        (3220.6493876916647, [1000, 5000], 3221),
        (0.000123456, [0.0001, 0.0002], 0.0001235),
        (100000.3456, [100000.1, 100000.5], 100000.35),
        (-2019.64, [-2019, -2021], -2019.64),
        (7.00000001, [7, 7], 7),
        (0.0, [0, 1], 0),
    ],
)
def test_a_guess_is_rounded_without_losing_what_tells_labels_apart(value, labels, shown):
    assert round_for_display(value, np.array(labels)) == shown


def test_a_tolerance_of_zero_counts_and_the_promise_names_the_tolerance(amounts):
    with labelling_page("rows.csv", task="regression") as client:
        give(client, dict(enumerate(amounts[:15])))
        for tolerance, spelled, estimate in [(1e6, "1,000,000", 1), (0, "0", 0.15)]:
            client("api/tolerance", {"tolerance": tolerance})
            client.background.wait()
            standing = client("api/status")["standing"]
            assert standing["predictedEstimate"] == pytest.approx(estimate, abs=0.001)
            assert f"right to within {spelled}," in standing["promise"]
        assert client("api/goal", {"goal": 0.8})["tolerance"] == 0
        usual = client("api/tolerance", {"tolerance": None})
        assert (usual["goal"], usual["chosenTolerance"], usual["tolerance"] > 0) == (
            0.8,
            None,
            True,
        )


@pytest.mark.parametrize(
    ("task", "values"),
    [("regression", [1.5, 4.5]), ("multilabel", [["1"], ["1", "4"]]), ("ordinal", ["1", "4"])],
)
def test_the_kind_of_a_new_column_is_chosen_until_a_row_has_a_label(task, values, amounts):
    with labelling_page("rows.csv") as client:
        assert client("api/status")["canChangeTask"]
        for name in ["4", "1"] * (task != "regression"):
            client("api/classes", {"action": "add", "name": name})
        status = client("api/kind", {"task": task})
        if task == "ordinal":
            assert [one["name"] for one in status["classes"]] == ["1", "4"]
        give(client, {row: values[int(amounts[row] > np.median(amounts))] for row in range(20)})
        status = client("api/status")
        assert (status["canChangeTask"], status["problem"]) == (False, "")
        assert client.send("api/kind", {"task": "classification"}).status == 422
        exported = client("api/export?suffix=.csv")
        Path("model").write_bytes(client("api/model"))
    assert pd.read_csv(io.BytesIO(exported)).label.notna().all()
    assert len(load("model").predict(pd.read_csv("rows.csv")[20:])) == 40
    with labelling_page("rows.csv") as client:
        assert client("api/export?suffix=.csv") == exported


def test_a_tolerance_does_not_outlast_its_kind(amounts):
    with labelling_page("rows.csv") as client:
        client("api/kind", {"task": "regression"})
        assert client("api/tolerance", {"tolerance": 3})["tolerance"] == 3
        assert client("api/kind", {"task": "ordinal"})["tolerance"] is None


def test_a_kind_that_the_command_or_the_classes_rule_out_is_refused(amounts):
    def refusal(task, **options):
        with labelling_page("rows.csv", **options) as client:
            if not options:
                client("api/classes", {"action": "add", "name": "a|b"})
            detail = client.send("api/kind", {"task": task}).json["detail"]
            assert client("api/status")["task"] == "classification"
        Path("rows.csv.label.labels.sqlite").unlink()
        return detail

    assert "--classes cannot go with regression" in refusal("regression", classes="a,b")
    assert "Remove them in Classes" in refusal("regression")
    assert "hold | or ;" in refusal("multilabel")
    with labelling_page("rows.csv", task="ordinal") as client:
        assert not client("api/status")["canChangeTask"]
        assert client.send("api/kind", {"task": "regression"}).status == 422


def test_a_row_that_is_drawn_for_a_check_gets_no_explanation(monkeypatch):
    x, labels, _ = mixed_table(60)
    x.to_csv("rows.csv", index=False)
    with labelling_page("rows.csv", classes="high,low") as client:
        give(client, dict(enumerate(map(str, labels[:20]))))
        client.background.wait()
        assert client("api/rows/30/why")["examples"]
        monkeypatch.setattr(client.job.goal, "hidden_rows", lambda: [30])
        assert client("api/rows/30/why") == {"reasons": [], "examples": []}
