import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearshot import InContextClassifier, InContextRegressor, NearshotError, NearshotNotice

from support import assert_equal, mixed_table

X, LABELS, AMOUNTS = mixed_table(80)
QUERIES, TRUE_LABELS, TRUE_AMOUNTS = mixed_table(600, seed=1)
both_learners = pytest.mark.parametrize("learner", ["auto", "nearest"])


@pytest.fixture(scope="module")
def classifier():
    return InContextClassifier().fit(X, LABELS)


@pytest.fixture(scope="module")
def regressor():
    return InContextRegressor().fit(X, AMOUNTS)


def test_learns_from_numbers_categories_and_dates(classifier, regressor):
    assert classifier.score(QUERIES, TRUE_LABELS) > 0.9
    assert regressor.score(QUERIES, TRUE_AMOUNTS) > 0.97


def test_runs_on_the_chosen_device(classifier, device):
    model = InContextClassifier(device=device).fit(X, LABELS)
    assert_equal(model.predict_proba(QUERIES), classifier.predict_proba(QUERIES), 1e-6)


def test_confidence_is_near_the_accuracy(classifier):
    confidence = classifier.predict_proba(QUERIES).max(axis=1).mean()
    assert confidence == pytest.approx(classifier.score(QUERIES, TRUE_LABELS), abs=0.06)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover(regressor, level):
    lower, upper = regressor.predict_interval(QUERIES, level).T
    assert np.mean((lower <= TRUE_AMOUNTS) & (upper >= TRUE_AMOUNTS)) == pytest.approx(
        level, abs=0.1
    )


def test_too_few_examples_for_an_interval_gives_notice():
    model = InContextRegressor().fit(X[:5], AMOUNTS[:5])
    with pytest.warns(NearshotNotice, match="needs 9 different examples"):
        lower, upper = model.predict_interval(QUERIES).T
    assert (lower < upper).all()


def test_familiarity_is_about_uniform_for_rows_like_the_examples(classifier):
    many = InContextClassifier("nearest").fit(*mixed_table(1000, seed=2)[:2])
    quartiles = np.quantile(many.familiarity(QUERIES), [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx([0.25, 0.5, 0.75], abs=0.06)
    assert classifier.familiarity(X).mean() > 0.8


def test_a_row_a_million_units_away_is_finite_and_unfamiliar(classifier):
    far = QUERIES[:3].assign(size=[1e6, -1e6, 1e300])
    assert_equal(classifier.predict_proba(far).sum(axis=1), np.ones(3))
    assert (classifier.familiarity(far) == 0).all()


def test_importances_follow_the_input_columns(regressor):
    shares = dict(zip(X.columns, regressor.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["size"], shares["colour"]) > shares["day"] > 5 * shares["noise"]


@both_learners
@pytest.mark.parametrize("target", [None, "low"])
def test_explanations_add_up_to_the_centred_logit(learner, target):
    model = InContextClassifier(learner).fit(X, LABELS)
    found = model.explain(QUERIES, target)
    logits = np.log(model.predict_proba(QUERIES))
    logits -= logits.mean(axis=1, keepdims=True)
    assert_equal(found.score, logits[:, 1] if target else logits.max(axis=1), 1e-6)
    assert_equal(found.base + found.contributions.sum(axis=1), found.score, 1e-8)


def test_explanations_add_up_to_the_number(regressor):
    found = regressor.explain(QUERIES)
    assert_equal(found.base + found.contributions.sum(axis=1), regressor.predict(QUERIES), 1e-8)


@both_learners
def test_batch_row_order_and_column_order_do_not_matter(learner):
    model = InContextClassifier(learner).fit(X, LABELS)
    rows = np.random.default_rng(0).permutation(len(X))
    other = InContextClassifier(learner).fit(X.iloc[rows, ::-1], LABELS[rows])
    assert_equal(other.predict_proba(QUERIES), model.predict_proba(QUERIES))
    assert_equal(
        other.explain(QUERIES).contributions, model.explain(QUERIES).contributions[:, rows]
    )
    for method in (model.predict_proba, model.familiarity):
        assert_equal(
            np.concatenate([method(QUERIES[i : i + 1]) for i in range(9)]), method(QUERIES)[:9]
        )


def test_order_and_units_do_not_matter_for_arrays_too_large_to_tune_at_once():
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(450, 3)), rng.normal(size=(20, 3))
    y, rows = np.sin(x[:, 0]) + x[:, 1] + rng.normal(0, 0.2, 450), rng.permutation(450)

    def disguise(x):
        return (x * [1e-20, 1, 1e9] + [0, 1e4, 0])[:, [2, 0, 1]]

    expected = InContextRegressor().fit(x, y).predict(queries)
    assert_equal(
        InContextRegressor().fit(disguise(x[rows]), y[rows]).predict(disguise(queries)),
        expected,
        1e-7,
    )


def test_pandas_and_polars_agree(classifier):
    def to_polars(frame):
        return pl.DataFrame({name: frame[name].tolist() for name in frame})

    other = InContextClassifier().fit(to_polars(X), pl.Series(LABELS))
    assert_equal(other.predict_proba(to_polars(QUERIES)), classifier.predict_proba(QUERIES))


def test_every_spelling_of_missing_is_alike(classifier):
    cells = pd.Series([None, np.nan, pd.NA], dtype=object)
    rows = QUERIES.iloc[[0, 0, 0]].reset_index().assign(size=cells, colour=cells, day=cells)
    found = classifier.predict_proba(rows)
    assert_equal(found, found[[0, 0, 0]])
    assert_equal(classifier.predict_proba(rows.assign(colour="mauve")), found)


@both_learners
def test_adding_and_removing_equal_a_fresh_fit(learner):
    labels = np.where(np.arange(80) >= 75, "a new class", LABELS)
    model = InContextClassifier(learner).fit(X[:60], labels[:60])
    model.add_examples(X.iloc[60:, ::-1], labels[60:]).remove_examples([0, 1, 2])
    fresh = InContextClassifier(learner).fit(X[3:], labels[3:])
    assert model.classes_.tolist() == ["a new class", "high", "low"]
    assert_equal(model.explain(QUERIES).contributions, fresh.explain(QUERIES).contributions)


def test_a_refused_change_leaves_the_model_as_it_was():
    model = InContextClassifier().fit(X, LABELS)
    before = model.predict_proba(QUERIES)
    with pytest.raises(NearshotError, match="only one class"):
        model.remove_examples(np.flatnonzero(LABELS == "low"))
    assert_equal(model.predict_proba(QUERIES), before)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_nearest_is_one_nearest_neighbour(dtype):
    rng = np.random.default_rng(0)
    x, queries = (rng.normal(5, 2, (n, 8)).astype(dtype) for n in (1500, 700))
    y = rng.integers(300, size=1500)
    model = InContextClassifier("nearest", encoder="none").fit(x, y)
    expected = KNeighborsClassifier(1).fit(x, y).predict(queries)
    assert (model.predict(queries) == expected).all()
    assert (model.classes_[model.predict_proba(queries).argmax(axis=1)] == expected).all()
    assert model.predict_proba(queries).dtype == dtype
    assert model.certify(queries).mean() > 0.99
    numbers = InContextRegressor("nearest", encoder="none").fit(x, y).predict(queries)
    assert_equal(numbers, KNeighborsRegressor(1).fit(x, y).predict(queries), 1e-3)


@both_learners
def test_midway_is_an_even_split_and_uncertified(learner):
    model = InContextClassifier(learner).fit([[0.0], [1], [3], [4]], list("aabb"))
    assert_equal(model.predict_proba([[2.0]]), [[0.5, 0.5]], 1e-2)
    if learner == "nearest":
        assert model.certify([[2.0], [2.1]]).tolist() == [False, True]


def test_copies_of_examples_do_not_inflate_confidence():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 3)), rng.integers(2, size=40)
    model = InContextClassifier().fit(np.tile(x, (3, 1)), np.tile(y, 3))
    assert model.predict_proba(rng.normal(size=(200, 3))).max(axis=1).mean() < 0.7


def test_a_lookup_table_is_trusted_although_its_rows_repeat():
    frame = pd.DataFrame({"code": list("abc") * 15})
    model = InContextClassifier().fit(frame, frame.code.str.upper())
    assert model.predict_proba(frame[:3]).diagonal().min() > 0.9


def test_conflicting_copies_share_the_probability():
    with pytest.warns(NearshotNotice, match="rows 2 and 3"):
        model = InContextClassifier().fit([[0.0], [1], [5], [5], [9], [10]], list("aaabbb"))
    assert_equal(model.predict_proba([[5.0]]), [[0.5, 0.5]], 0.02)


@both_learners
def test_constant_columns_give_class_frequencies(learner):
    frame = pd.DataFrame({"a": [1] * 8, "b": [None] * 8})
    with pytest.warns(NearshotNotice, match="constant or empty in the examples: 'a', 'b'"):
        model = InContextClassifier(learner).fit(frame, list("xxxxxxyy"))
    assert_equal(model.predict_proba(frame[:1]), [[0.75, 0.25]], 1e-6)


def test_a_constant_target_is_returned():
    assert_equal(
        InContextRegressor().fit(X, [2.5] * 80).predict_interval(QUERIES[:2]), np.full((2, 2), 2.5)
    )


def test_one_example_a_class_works_with_notice():
    with pytest.warns(NearshotNotice, match="use defaults"):
        model = InContextClassifier().fit(np.eye(3), list("abc"))
    assert model.predict(np.eye(3) * 0.9).tolist() == list("abc")


def test_ids_are_left_out_but_years_and_doses_are_not():
    run = np.arange(1, 81)
    frame = X.assign(
        n=run, customer_id=run * 7, ticket=[f"T{i}" for i in run], year=1900 + run, dose=run
    )
    with pytest.warns(NearshotNotice, match="row number: 'customer_id', 'ticket'\\."):
        InContextClassifier("nearest", keep=["n"]).fit(frame, LABELS)
    with pytest.warns(NearshotNotice, match="row number: 'customer_id', 'n', 'ticket'\\."):
        InContextClassifier("nearest").fit(frame, LABELS)


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (QUERIES.drop(columns="size"), "no column 'size'"),
        (QUERIES[:2].assign(size=[1, "1O"]), "row 1, column 'size' holds '1O'"),
        (QUERIES[:2].assign(size=[1, np.inf]), "row 1, column 'size' holds infinity"),
        (QUERIES[:2].assign(day="Q3"), "row 0, column 'day' holds 'Q3'"),
        (QUERIES[:6].assign(size=list("abcdef")), "row 0, column 'size' holds 'a'"),
        (QUERIES[:0], "no rows"),
    ],
)
def test_bad_queries_are_named(classifier, queries, message):
    with pytest.raises(NearshotError, match=message):
        classifier.predict(queries)


def test_a_slip_among_a_few_measurements_is_named():
    frame = pd.DataFrame({"x": ["1.1", "1.5", "1.O", "7.1", "7.7", "8.2"], "z": [0, 1] * 3})
    with pytest.raises(NearshotError, match=r"row 2, column 'x' holds '1.O'.*columns="):
        InContextClassifier().fit(frame, list("aaabbb"))
    model = InContextClassifier("nearest").fit(X, LABELS)
    with pytest.raises(NearshotError, match="row 0, column 'size' holds '1O'"):
        model.add_examples(X[:1].assign(size="1O"), ["low"])


@pytest.mark.parametrize("spelling", [[1, 0], ["TRUE", "false"], [1.0, 0.0]])
def test_truth_values_match_in_any_spelling(spelling):
    model = InContextClassifier("nearest").fit(
        pd.DataFrame({"on": [True, False] * 3}), list("ab") * 3
    )
    assert model.predict(pd.DataFrame({"on": spelling})).tolist() == ["a", "b"]


def test_a_missing_label_in_a_list_is_refused():
    with pytest.raises(NearshotError, match="empty or NaN in row 1"):
        InContextClassifier().fit(np.eye(3), ["a", float("nan"), "b"])


def test_the_model_keeps_its_own_copy_of_a_frame():
    frame = X.copy()
    model = InContextClassifier("nearest").fit(frame, LABELS)
    frame.loc[:, "size"] = 0.0
    fresh = InContextClassifier("nearest").fit(X[1:], LABELS[1:])
    assert (model.remove_examples([0]).predict(QUERIES) == fresh.predict(QUERIES)).all()


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(np.arange(12), 2),
        pd.period_range("2024-01", periods=12, freq="M"),
        pd.to_timedelta(np.arange(12), unit="h"),
        pd.date_range("2024-01-01", periods=12, freq="h").time,
    ],
)
def test_pandas_own_types_carry_their_meaning(column):
    frame = pd.DataFrame({"when": column})
    model = InContextClassifier("nearest").fit(frame[1:-1], list("aaaaabbbbb"))
    assert model.predict(frame.iloc[[0, -1]]).tolist() == ["a", "b"]


def test_ids_are_told_by_whole_words_and_by_never_repeating():
    run = np.arange(1, 81)
    frame = X.assign(account=run, ticket=np.cumsum(run % 3 + 1), length_cm=run, doseLevel=run)
    with pytest.warns(NearshotNotice, match="row number: 'account', 'ticket'\\."):
        InContextClassifier("nearest").fit(frame, LABELS)


def test_a_repeated_word_among_measurements_is_named():
    frame = pd.DataFrame({"weight": [*np.linspace(1, 9, 15), "unknown", "unknown"]})
    with pytest.warns(NearshotNotice, match="'weight', 'unknown' counts as missing .2 cells"):
        InContextRegressor().fit(frame, range(17))


def test_percent_signs_on_one_side_only_are_announced():
    model = InContextClassifier("nearest").fit(pd.DataFrame({"rate": [0.1, 0.9]}), ["low", "high"])
    with pytest.warns(NearshotNotice, match="Check its units"):
        model.predict(pd.DataFrame({"rate": ["15%"]}))


def test_numbered_columns_match_by_name_and_extras_may_hold_anything(classifier):
    frame = pd.DataFrame(np.eye(2))
    model = InContextClassifier("nearest").fit(frame, ["a", "b"])
    assert model.predict(frame[[1, 0]]).tolist() == ["a", "b"]
    extended = QUERIES[:2].assign(tags=[["x"], {}])
    assert_equal(classifier.predict_proba(extended), classifier.predict_proba(QUERIES[:2]))


@pytest.mark.parametrize("unit", [" mm", "°C", " km/h"])
def test_a_unit_typed_after_each_number_changes_nothing(unit):
    plain, asked = (rows.assign(size=rows["size"].round(2)) for rows in (X, QUERIES[:9]))
    typed, typed_asked = (
        rows.assign(size=[f"{size}{unit}" for size in rows["size"]]) for rows in (plain, asked)
    )
    with pytest.warns(NearshotNotice, match="'size' is read as numbers"):
        model = InContextClassifier().fit(typed, LABELS)
    expected = InContextClassifier().fit(plain, LABELS).predict_proba(asked)
    assert_equal(model.predict_proba(typed_asked), expected)
    assert_equal(model.predict_proba(asked), expected)
    with pytest.raises(NearshotError, match="'3 cm' where a number belongs"):
        model.predict(asked.assign(size="3 cm"))


def test_categories_that_differ_only_in_case_are_announced():
    with pytest.warns(NearshotNotice, match="count as two categories"):
        InContextClassifier().fit(pl.DataFrame({"a": ["Red", "red", "blue"] * 4}), [0, 0, 1] * 4)


def test_a_column_with_an_empty_name_is_read_in_queries_too():
    frame = pd.DataFrame({"": [0.1, 0.2, 5.1, 5.2], "other": [1, 2, 1, 2]})
    assert InContextClassifier("nearest").fit(frame, list("aabb")).predict(frame).tolist() == list(
        "aabb"
    )


def test_thousands_of_columns_of_noise_earn_no_confidence():
    x, y = np.random.default_rng(0).normal(size=(260, 2000)), np.arange(60) % 4
    assert InContextClassifier().fit(x[:60], y).predict_proba(x[60:]).max(axis=1).mean() < 0.35
