"""`nearshot evaluate`: its scores, its folds and its report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support import MESSAGES, mixed_table, spy_on_encoder


def test_baseline_on_a_test_file_equals_scikit_learn(nearshot):
    wine = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    wine[:30].to_csv("train.csv", index=False)
    wine[30:].to_csv("test.csv", index=False)
    result = nearshot("evaluate", "train.csv", "--target", "target", "--test", "test.csv", "--json")
    scores = json.loads(result.out)["scores"]
    x, y = wine.drop(columns="target"), wine.target
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1)).fit(x[:30], y[:30])
    assert scores["1-NN"]["accuracy"]["value"] == pytest.approx(peer.score(x[30:], y[30:]))
    ours = scores["nearshot"]["accuracy"]
    assert 0.8 < ours["low"] < ours["value"] < ours["high"]
    assert "pass --task regression" in result.err


def test_cross_validated_regression_prints_a_table(nearshot):
    x, _, amounts = mixed_table(40)
    x.assign(amount=amounts).to_csv("table.csv", index=False)
    out = nearshot("evaluate", "table.csv", "--target", "amount", "--folds", 3).out
    assert "40 rows scored by 3-fold cross-validation" in out
    assert all(word in out for word in ("R²", "ridge regression", "1-NN", "90% intervals held"))


def test_copies_do_not_leak_between_folds(nearshot):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 3))).assign(label=rng.choice(["a", "b"], 60))
    pd.concat([noise] * 3).to_csv("noise.csv", index=False)
    result = nearshot(
        "evaluate", "noise.csv", "--target", "label", "--learner", "nearest", "--json"
    )
    assert json.loads(result.out)["scores"]["nearshot"]["accuracy"]["value"] < 0.7


def test_one_example_a_class_cannot_be_scored(nearshot):
    Path("few.csv").write_text("x,label\n1,a\n2,b\n3,c\n")
    result = nearshot("evaluate", "few.csv", "--target", "label")
    assert result.status == 2
    assert "Accuracy cannot be estimated" in result.err


def test_the_report_finds_a_flipped_label_and_escapes_what_users_wrote(nearshot):
    messages = pd.read_csv(MESSAGES).replace({"label": {"returns": "<b>returns</b>"}})
    messages.loc[10] = ["I can't log in, my password fails <script>", "billing"]
    messages.to_csv("messages.csv", index=False)
    result = nearshot(
        "evaluate", "messages.csv", "--target", "label", "--json", "--report", "page.html"
    )
    assert json.loads(result.out)["suspects"][0] == 11
    page = Path("page.html").read_text()
    assert "password fails &lt;script&gt;" in page
    assert not any(part in page for part in ("<script", "<b>", "http:", "https:"))
    assert all(part in page for part in ("Would more labels help?", "Rows kept", "Taken for"))


def test_the_report_for_numbers_has_residuals_coverage_and_the_outlier(nearshot):
    x, _, amounts = mixed_table(60)
    table = x.assign(amount=np.where(np.arange(60) == 7, 77.25, amounts))
    table[:40].to_csv("train.csv", index=False)
    table[40:].to_csv("test.csv", index=False)
    flags = ["--test", "test.csv", "--folds", 2, "--report", "page.html"]
    assert nearshot("evaluate", "train.csv", "--target", "amount", *flags).status == 0
    assert all(
        part in Path("page.html").read_text() for part in ("Residuals", "true values held", "77.25")
    )


def test_folds_encode_nothing_again_even_with_no_cache(nearshot, monkeypatch):
    seen = spy_on_encoder(monkeypatch)
    assert nearshot("evaluate", MESSAGES, "--target", "label", "--no-cache").status == 0
    assert [seen.count(text) for text in pd.read_csv(MESSAGES).text] == [1] * 20
