"""The rows that `suggest` picks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from nearshot import InContextClassifier, InContextRegressor, NearshotError
from nearshot.labelling.row_keys import shuffle_distinct_rows
from nearshot.labelling.teaching.shortlist import Herding, VarianceReduction

from support import (
    INBOX,
    INBOX_TOPICS,
    assert_equal,
    drawing,
    inbox_answers,
    mixed_table,
    read_table,
)


def clusters(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return 6 * np.eye(len(sizes))[y] + rng.normal(size=(len(y), len(sizes))), y


def test_herding_gains_are_the_formula_s():
    x, weights = np.random.default_rng(0).normal(size=(9, 2)), np.arange(1.0, 7)
    k = RBF()(x)
    rule = Herding(torch.tensor(k), n_candidates=6)
    rule.observe(2)
    cover = k[:6, [2, 6, 7, 8]].max(axis=1)
    gains = [sum(weights[i] * max(0, k[i, j] - cover[i]) for i in range(6)) for j in range(6)]
    assert_equal(rule.gains(torch.tensor(weights)), gains)


def test_variance_reduction_is_a_gaussian_process_s():
    x, weights = np.random.default_rng(0).normal(size=(9, 2)), np.arange(1.0, 7)
    rule = VarianceReduction(torch.tensor(RBF()(x)), n_candidates=6)
    rule.observe(2)

    def variance(*more):
        known = x[[2, 6, 7, 8, *more]]
        process = GaussianProcessRegressor(RBF(), alpha=0.3, optimizer=None).fit(known, known[:, 0])
        return weights @ process.predict(x[:6], return_std=True)[1] ** 2

    gains = [variance() - variance(j) for j in range(6)]
    assert_equal(rule.gains(torch.tensor(weights)), gains, 1e-6)


def test_a_row_is_drawn_first_in_proportion_to_its_copies():
    keys = np.array([5, 5, 5, 5, 5, 5, 7, 7, 7, 9], dtype=np.uint64)
    firsts = [keys[shuffle_distinct_rows(keys, salt)[0]] for salt in range(3000)]
    assert_equal(np.unique(firsts, return_counts=True)[1] / 3000, [0.6, 0.3, 0.1], 0.025)


@pytest.mark.parametrize("kind", [InContextClassifier, InContextRegressor])
def test_with_no_labels_each_cluster_gets_a_row(kind):
    x, y = clusters([60, 50, 40, 30, 20])
    assert sorted(y[kind().suggest(x, 5)]) == [0, 1, 2, 3, 4]


def test_with_one_class_it_looks_elsewhere():
    x, y = clusters([150, 25, 25])
    model = InContextClassifier(classes=[0, 1, 2]).fit(x[y == 0][:12], [0] * 12)
    assert {1, 2} <= set(y[model.suggest(x, 4)])


def test_it_finds_more_of_a_rare_class_than_chance_does():
    x = np.random.default_rng(0).normal(size=(1500, 4))
    y, labelled = x[:, 0] + x[:, 1] > 2.6, [*range(30)]
    labelled += np.flatnonzero(y)[:2].tolist()
    for _ in range(4):
        labelled += InContextClassifier().fit(x[labelled], y[labelled]).suggest(x, 10).tolist()
    assert y[labelled[32:]].mean() > 4 * y.mean()


def test_chosen_labels_teach_more_than_random_ones():
    model, scores = InContextClassifier(), []
    for seed in range(4):
        x = np.random.default_rng(seed).uniform(-1, 1, (2000, 2))
        y, chosen = np.hypot(*x.T) < 0.7, [*range(20)]
        for _ in range(4):
            chosen += model.fit(x[chosen], y[chosen]).suggest(x[:1000], 10).tolist()
        scores.append(
            [model.fit(x[r], y[r]).score(x[1000:], y[1000:]) for r in (chosen, range(60))]
        )
    ours, random = np.mean(scores, axis=0)
    assert 1 - ours < 0.8 * (1 - random)


def test_copies_and_blanks_are_never_offered_and_order_does_not_matter():
    x, y, _ = mixed_table(60)
    rows = pd.concat([x, x[::2]], ignore_index=True)
    model = InContextClassifier().fit(x[:20], y[:20])
    picked = rows.iloc[model.suggest(rows, 100)]
    assert sorted(picked["size"]) == sorted(x["size"][20:])
    shuffled = rows.sample(frac=1, random_state=0)
    assert shuffled["size"].iloc[model.suggest(shuffled, 8)].tolist() == picked["size"][:8].tolist()
    texts = ["Late again", "late  AGAIN ", "", "Too dear", None]
    assert sorted(InContextClassifier(encoder="fast").suggest(texts, 5)) == [0, 3]


def test_every_kind_of_target_data_and_learner_is_served():
    x, y, amounts = mixed_table(50)
    texts, topics = pd.read_csv(INBOX).message[:50].tolist(), inbox_answers()[:50]
    images = [drawing(shape, seed) for seed in range(4) for shape in ("ellipse", "rectangle")]
    fast = InContextClassifier(encoder="fast")
    cases = [
        (InContextRegressor().fit(x[:10], amounts[:10]), x, 10),
        (InContextClassifier("nearest").fit(x[:10], y[:10]), x, 10),
        (
            InContextClassifier().fit(
                x[:10], [{a, b} for a, b in zip(y, x.colour[:10], strict=False)]
            ),
            x,
            10,
        ),
        (InContextClassifier(encoder="fast", classes=sorted(set(topics))).fit([], []), texts, 0),
        (fast.fit(x.assign(note=texts)[:20], topics[:20]), x.assign(note=texts), 20),
        (InContextRegressor(encoder="fast").fit(texts[:10], amounts[:10]), texts, 10),
        (InContextClassifier().fit(images[:2], ["round", "square"]), images, 2),
    ]
    for model, rows, known in cases:
        picked = model.suggest(rows, 4)
        assert len(set(picked)) == 4
        assert picked.min() >= known


@pytest.mark.parametrize("n", [0, -1, 2.5, True])
def test_a_bad_number_is_refused(n):
    with pytest.raises(NearshotError, match="n must be a whole number"):
        InContextClassifier().suggest(np.eye(3), n)


def test_the_command_draws_one_row_in_five_and_makes_the_column(nearshot):
    result = nearshot(
        "suggest", INBOX, "--target", "theme", "--classes", INBOX_TOPICS, "--encoder", "fast"
    )
    assert [row["picked"] for row in result.rows] == (["to learn"] * 4 + ["at random"]) * 4
    assert list(result.rows[0]) == ["id", "message", "topic", "theme", "picked"]
    assert len({row["id"] for row in result.rows}) == 20
    assert "no column 'theme' yet" in result.err


def test_a_sheet_goes_round_and_only_its_random_rows_are_the_sample(nearshot):
    x, y, _ = mixed_table(300)
    truth = dict(zip(x["size"].astype(str) + x.colour + x.day.astype(str), y, strict=True))
    x.to_csv("0.csv", index=False)
    for turn in range(3):
        arguments = ["--target", "label", "-n", 25, "--all-rows", "-o", f"{turn + 1}.csv"]
        assert nearshot("suggest", f"{turn}.csv", *arguments).status == 0
        sheet = pd.read_csv(f"{turn + 1}.csv", dtype=str)
        assert sheet.label[:25].isna().all()
        sheet.loc[:24, "label"] = (sheet["size"] + sheet.colour + sheet.day)[:25].map(truth)
        sheet.to_csv(f"{turn + 1}.csv", index=False)
    assert len(sheet) == 300
    assert sheet.picked.value_counts().to_dict() == {"to learn": 60, "at random": 15}
    result = nearshot("predict", "3.csv", "--target", "label", "--accept", 0.95)
    assert "15 randomly picked labels" in result.err


def test_a_filled_file_s_guesses_are_not_shown(nearshot):
    x, y, _ = mixed_table(40)
    x.assign(label=[*y[:15], *[None] * 25]).to_csv("rows.csv", index=False)
    nearshot("predict", "rows.csv", "--target", "label", "--fill", "-o", "filled.xlsx")
    result = nearshot("suggest", "filled.xlsx", "--target", "label", "-n", 99, "-o", "next.xlsx")
    found = read_table(Path("next.xlsx")).frame
    assert (found.columns[-2:], len(found), found["label"].count()) == (["label", "picked"], 25, 0)
    assert "all there is: 25 rows" in result.err


def test_a_sheet_with_nothing_left_says_so(nearshot):
    x, y, _ = mixed_table(20)
    x.assign(label=y).to_csv("rows.csv", index=False)
    result = nearshot("suggest", "rows.csv", "--target", "label")
    assert (result.status, "no row is left" in result.err) == (2, True)


@pytest.mark.filterwarnings("ignore::nearshot.NearshotNotice")
def test_an_example_is_not_suggested_when_no_column_tells_the_examples_apart():
    rows = pd.DataFrame({"size": [1.5, 1.5, 1.5, 2.5, 4.0], "shade": ["red"] * 4 + ["blue"]})
    model = InContextClassifier().fit(rows[:2], ["a", "b"])
    assert sorted(model.suggest(rows, 5)) == [3, 4]
