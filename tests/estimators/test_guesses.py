"""Another model's guesses are a prior that the examples correct, and never labels."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jobs import vectors
from scipy.stats import binomtest

import nearshot as package
from nearshot import InContextClassifier, Labelling, NearshotError, NearshotNotice
from nearshot.data.guess_matching import GuessMatcher
from nearshot.evaluation.guess_report import report_on_labelled_rows
from nearshot.labelling.guess_accuracy import report_guesses
from nearshot.targets.classes import CLASSES

from servers import command, job_for
from support import drawing

NAMES = np.array(["bug", "feature request", "question"], dtype=object)


def tickets(n, seed, right=0.85):
    """Return rows whose own columns say little, with a column `rule`, and their labels."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=n)
    guessed = np.where(rng.random(n) < right, codes, (codes + rng.integers(1, 3, n)) % 3)
    X = pd.DataFrame({"age": (codes + 2 * rng.normal(size=n)).round(3), "size": rng.random(n)})
    return X.assign(rule=NAMES[guessed]), NAMES[codes]


@pytest.mark.parametrize(
    ("guess", "expected"),
    [
        (" Billing. ", "billing"),
        ('"card_arrival"', "card arrival"),
        ("Category: billing", "billing"),
        ("biling", "billing"),
        ("resume", "résumé"),
        ("2.0", "2"),
        ("-2", None),
        ("it is very good", "very good"),
        ("not billing", None),
        ("isn't billing", None),
        ("billing or card arrival", None),
        ("irrelevant", None),
        ("C", None),
        ("A-", None),
        ("hypotension", None),
        ("bill", "billing"),
        ("No, it is not.", "no"),
        ("no idea", None),
        ("", None),
    ],
)
def test_a_guess_is_read_as_the_one_class_that_it_names(guess, expected):
    classes = [
        "billing",
        "card arrival",
        "résumé",
        "2",
        "good",
        "very good",
        "relevant",
        "C#",
        "C++",
        "A+",
        "hypertension",
        "no",
    ]
    indices = GuessMatcher(classes, separators="").match(guess).indices
    assert [classes[index] for index in indices] == ([expected] if expected else [])


@pytest.mark.parametrize(
    "respell",
    [
        lambda rule: rule,
        lambda rule: rule.str.upper().str.replace(" ", "_") + ".",
        lambda rule: rule.map({"bug": 7, "feature request": 3, "question": 5}),
        lambda rule: rule.map({"bug": "question", "feature request": "bug", "question": "x"}),
    ],
    ids=["as is", "respelled", "codes", "swapped"],
)
def test_good_guesses_help_however_they_are_spelled(respell):
    (X, y), (queries, truth) = tickets(45, 0), tickets(400, 1)
    model = InContextClassifier(guesses="rule").fit(X.assign(rule=respell(X.rule)), y)
    assert model.score(queries.assign(rule=respell(queries.rule)), truth) > 0.8
    assert model.feature_names_in_.tolist() == ["age", "size"]


def test_useless_guesses_leave_the_model_exactly_as_it_was():
    (X, y), (queries, _) = tickets(90, 0, right=1 / 3), tickets(50, 1)
    with pytest.warns(NearshotNotice, match="guesses in 'rule' are not used"):
        model = InContextClassifier(guesses="rule").fit(X, y)
    plain = InContextClassifier().fit(X.drop(columns="rule"), y)
    assert (model.predict_proba(queries) == plain.predict_proba(queries)).all()


def test_the_examples_overrule_guesses_that_are_wrong_in_a_whole_region():
    X, truth = vectors(900, noise=1.5)
    is_region = (X.v1 > 0.15) & (truth == "up")
    X["rule"] = np.where(is_region, "down", truth)
    model = InContextClassifier(guesses="rule").fit(X[:400], truth[:400])
    assert model.score(X[400:], truth[400:]) > np.mean(X.rule[400:] == truth[400:]) + 0.02


def test_a_blank_guess_is_no_guess_and_a_missing_column_is_refused():
    X, y = tickets(90, 0)
    X.loc[::5, "rule"] = None
    model = InContextClassifier(guesses="rule").fit(X, y)
    queries = pd.DataFrame({"age": 1.0, "size": 0.5, "rule": ["bug", None, " "]})
    guessed, blank, space = model.predict_proba(queries)
    assert guessed[0] > 0.7 > blank.max()
    assert (blank == space).all()
    with pytest.raises(NearshotError, match="no column 'rule', whose guesses"):
        model.predict(queries.drop(columns="rule"))


def test_explanations_are_exact_and_name_the_guess():
    (X, y), (queries, _) = tickets(60, 0), tickets(5, 1)
    model = InContextClassifier(guesses="rule").fit(X, y)
    explanation = model.explain(queries)
    total = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total, explanation.score, atol=1e-8)
    assert [reasons.names[0] for reasons in model.reasons(queries)] == list(
        "rule = " + queries.rule
    )


def test_added_examples_and_a_saved_model_give_the_answers_of_one_solve():
    (X, y), (queries, _) = tickets(70, 0), tickets(30, 1)
    stepwise, at_once = (InContextClassifier(guesses="rule").fit(X[:50], y[:50]) for _ in range(2))
    stepwise.partial_fit(X[50:60], y[50:60]).save("model.nearshot")
    loaded = package.load("model.nearshot").partial_fit(X[60:], y[60:])
    stepwise.partial_fit(X[60:], y[60:])
    expected = at_once.partial_fit(X[50:], y[50:]).predict_proba(queries)
    assert loaded.guesses == "rule"
    np.testing.assert_allclose(stepwise.predict_proba(queries), expected, atol=1e-6)
    np.testing.assert_allclose(loaded.predict_proba(queries), expected, atol=1e-6)


def test_guesses_serve_sets_of_labels_and_ratings():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=200)})
    sets = [[name for name in NAMES if rng.random() < 0.4] or ["bug"] for _ in range(200)]
    with_sets = X.assign(llm=["; ".join(labels).title() for labels in sets])
    model = InContextClassifier(guesses="llm").fit(with_sets[:60], sets[:60])
    assert model.score(with_sets[60:], sets[60:]) > 0.95
    stars = rng.integers(1, 6, size=200)
    with_stars = X.assign(llm=stars.astype(float))
    model = InContextClassifier(guesses="llm", ordered=True).fit(with_stars[:60], stars[:60])
    assert model.score(with_stars[60:], stars[60:]) > 0.9


def test_the_report_learns_codes_but_does_not_credit_an_answer_that_names_no_class():
    truth = np.array(["a"] * 6 + ["b"] * 4, dtype=object)

    def report(*guesses):
        return report_on_labelled_rows(pl.Series("rule", guesses), CLASSES.notation, [], truth)

    unsure = report("a", "a", "unsure", "unsure", "unsure", None, "b", "b", "B.", "a")
    assert (unsure.accuracy, unsure.n_blank) == (pytest.approx(5 / 9), 1)
    assert unsure.confusions == [("unsure", "a", 3), ("a", "b", 1)]
    coded = report(*"1111102221")
    assert coded.meanings == {"1": "a", "2": "b", "0": ""}
    assert coded.accuracy == pytest.approx(0.8)
    assert report(*["a"] * 6, *["spam"] * 4).accuracy == pytest.approx(0.6)
    assert report(*["timeout"] * 10).accuracy == report(*["error"] * 6, *"????").accuracy == 0

    truth = np.array(["yes"] * 6 + ["no"] * 4, dtype=object)
    assert report(*["false"] * 7, *["true"] * 3).accuracy == pytest.approx(0.1)


def test_guesses_of_several_labels_may_be_lists_and_may_say_none():
    sets = [["a"], ["a", "b"], [], ["b"], []]
    guesses = [["a"], {"B", "a"}, [], None, "none"]
    job = Labelling(np.eye(5), ["a", "b"], task="multilabel", guesses=guesses)
    job.label(range(5), sets)
    assert (job.guess_report().accuracy, job.guess_report().n_blank) == (1, 1)


def test_a_guess_of_a_merged_class_or_of_any_other_in_a_search_is_still_right():
    X, y = tickets(60, 0, right=1)
    X.assign(label=y).to_csv("rows.csv", index=False)
    with job_for("rows.csv", guesses="rule") as job:
        job.class_editor.remove("question", into="bug")
        assert report_guesses(job).accuracy == 1
    search = Labelling(X, find="bug", guesses="rule")
    search.label(range(60), np.where(y == "bug", "bug", "other"))
    assert search.guess_report().accuracy == 1


def test_a_guess_of_a_class_with_no_example_is_warned_of():
    X, y = tickets(90, 0, right=1)
    model = InContextClassifier(guesses="rule").fit(X[y != "bug"], y[y != "bug"])
    with pytest.warns(NearshotNotice, match="name no class, and so are not used: 'bug'"):
        model.predict(X)


def test_guesses_called_prediction_are_found_again_and_picked_rows_give_no_interval(nearshot):
    X, y = tickets(120, 0)
    rows = X.rename(columns={"rule": "prediction"}).assign(kind=np.where(X.index < 60, y, None))
    rows.assign(picked=np.where(X.index < 60, "to learn", None)).to_csv("rows.csv", index=False)
    options = ["--target", "kind", "--guesses", "prediction"]
    nearshot("predict", "rows.csv", "--fill", *options, "-o", "filled.csv")
    for name in ("rows.csv", "filled.csv"):
        guesses = json.loads(nearshot("evaluate", name, *options, "--json").out)["guesses"]
        assert guesses["accuracy"] == pytest.approx(np.mean((X.rule == y)[:60]))
        assert guesses["interval"] is None


def test_evaluate_judges_the_guesses_by_the_labels_and_not_the_other_way(nearshot):
    X, y = tickets(300, 0, right=0.55)
    X.assign(kind=np.where(X.index < 120, y, None)).to_csv("rows.csv", index=False)
    result = nearshot("evaluate", "rows.csv", "--target", "kind", "--guesses", "rule", "--json")
    guesses = json.loads(result.out)["guesses"]
    n_right = int((X.rule == y)[:120].sum())
    assert guesses["accuracy"] == pytest.approx(n_right / 120)
    assert guesses["interval"] == pytest.approx(
        binomtest(n_right, 120).proportion_ci(method="wilson"), abs=1e-3
    )
    printed = nearshot("evaluate", "rows.csv", "--target", "kind", "--guesses", "rule").out
    assert guesses["summary"] in printed


def test_every_command_takes_guesses(nearshot):
    X, y = tickets(300, 0)
    X.assign(kind=np.where(X.index < 60, y, None)).to_csv("rows.csv", index=False)
    options = ["--target", "kind", "--guesses", "RULE"]
    assert nearshot("predict", "rows.csv", "--fill", *options, "-o", "filled.csv").status == 0
    filled = pd.read_csv("filled.csv")
    assert (filled.source == "given").sum() == 60
    assert np.mean(filled.kind[60:] == y[60:]) > 0.8
    assert filled.rule.tolist() == X.rule.tolist()
    assert len(nearshot("suggest", "rows.csv", *options, "--number", 7).rows) == 7

    assert nearshot("fit", "rows.csv", *options, "-o", "model.nearshot").status == 0
    X[60:].rename(columns={"rule": "llm"}).to_csv("new.csv", index=False)
    assert "no column 'RULE'" in nearshot("predict", "model.nearshot", "new.csv").err
    predicted = nearshot("predict", "model.nearshot", "new.csv", "--guesses", "llm").rows
    assert [row["prediction"] for row in predicted] == filled.kind[60:].tolist()
    with command("serve", "model.nearshot", "--port", 0) as (_, client):
        answers = client("/predict", {"rows": X[60:70].to_dict("records")})["rows"]
    assert [row["prediction"] for row in answers] == filled.kind[60:70].tolist()


def test_guesses_go_with_a_sheet_of_pictures(nearshot):
    for index in range(12):
        drawing("ellipse", index).save(f"{index}.png")
    labels = ["p", "q"] * 6
    rows = {
        "path": [f"{i}.png" for i in range(12)],
        "llm": labels,
        "label": labels[:8] + [None] * 4,
    }
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    filled = nearshot("predict", "rows.csv", "--fill", "--target", "label", "--guesses", "llm").rows
    assert [row["label"] for row in filled] == labels


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--target", "rule", "--guesses", "rule"], "guesses are not labels"),
        (["--target", "kind", "--guesses", "rules"], "Did you mean 'rule'"),
        (["--target", "kind", "--guesses", "rule", "--learner", "nearest"], "default learner"),
        (["--target", "age", "--guesses", "rule"], "cannot go with regression"),
        (["--target", "kind", "--guesses", "rule", "--use", "rule"], "both name 'rule'"),
    ],
)
def test_guesses_that_cannot_be_used_are_refused(nearshot, options, problem):
    X, y = tickets(40, 0)
    X.assign(kind=y).to_csv("rows.csv", index=False)
    result = nearshot("evaluate", "rows.csv", *options)
    assert result.status != 0
    assert problem in result.err


def test_a_job_takes_fewer_labels_and_tells_the_truth_about_the_guesses():
    X, truth = vectors(900, noise=1.5)
    # The rule says "up" too often, so its own shares are far off.
    guesses = np.where((truth == "down") & (np.arange(900) % 5 == 0), "UP", truth)
    guesses[::30] = None

    def run(**options):
        job = Labelling(X, ["up", "down"], 0.9, **options)
        while not job.done:
            rows = job.next(20)
            job.label(rows, truth[rows])
        return job, job.finished()

    job, finished = run(guesses=guesses)
    _, unaided = run()
    assert (finished["source"] == "given").sum() < 0.7 * (unaided["source"] == "given").sum()
    assert np.mean(finished["label"].to_numpy() == truth) >= 0.9

    report = job.guess_report()
    has_guess = np.arange(900) % 30 > 0
    lower, upper = report.interval
    assert lower <= np.mean(guesses[has_guess] == truth[has_guess]) <= upper < lower + 0.15
    assert (report.confusions[0][:2], report.n_blank) == (("up", "down"), 30)
    _, _, lower, upper = job.shares().row(0)
    assert lower <= np.mean(truth == "up") <= upper


def test_before_any_label_a_job_makes_no_claim_and_gives_no_row_a_label():
    X, y = tickets(50, 0)
    job = Labelling(X, list(NAMES), guesses="rule")
    assert job.guess_report().accuracy is None
    assert "given" not in job.finished()["source"]
    assert job.shares().is_empty()
    job.label(range(50), y)
    assert job.guess_report().interval == pytest.approx((np.mean(X.rule == y),) * 2)
    with pytest.raises(NearshotError, match="guesses"):
        Labelling(X, guesses=["bug"])


def test_declining_to_answer_is_never_right_in_a_search_or_as_no_label():
    search = Labelling(np.eye(4), find="bug", guesses=["bug", "question", "unsure", "ERROR"])
    search.label(range(4), ["bug", "other", "other", "other"])
    assert search.guess_report().accuracy == 0.5
    job = Labelling(np.eye(4), ["a", "b"], task="multilabel", guesses=["a", "[]", "?", "None."])
    job.label(range(4), [["a"], [], [], []])
    assert job.guess_report().accuracy == 0.75
