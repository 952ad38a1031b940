"""Each column is read as what it holds, the user is told, and the user has the last word."""

import datetime
from collections import UserList, deque
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearshot import InContextClassifier, InContextRegressor, NearshotError, NearshotNotice, load
from nearshot.data import date_spellings, times
from nearshot.data.table import Table
from nearshot.features.schema import Overrides, infer_columns
from nearshot.notices import collected

from support import MESSAGES, assert_equal

NAN = float("nan")
PRICES = [f"{7.25 * n:.2f}" for n in range(1, 15)]


def read(cells, queries=None, source="", **given):
    """The kind, the first feature of each query, and what was said."""
    examples = Table(pl.DataFrame({"v": cells}), source=source)
    with collected() as notices:
        (column,) = infer_columns(examples, Overrides(("v",), given), encode_text=True)
        asked = Table(pl.DataFrame({"v": queries}), source=source) if queries else examples
        values = None if column.kind == "text" else column.read(asked)
    return column.kind, values, " ".join(map(str, notices))


def days(*dates):
    return [
        (np.datetime64(one) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") for one in dates
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.50-", "3.00+", "4"], [-12.5, 3, 4]),
        (["1,200.00 CR", "30.10 DR", "5.00Dr"], [1200, -30.1, -5]),
        (["1,200.00 CR", "30.10"], [-1200, 30.1]),
        (
            ["$ (1,234.50)", "($5)", "(2.5%)", "$ -", "–7", "▲300"],
            [-1234.5, -5, -2.5, NAN, -7, -300],
        ),
        (["R$ 1.234,50", "12,5 kr.", "99,- Kč", "-3,20 zł"], [1234.5, 12.5, 99, -3.2]),
        (
            ["CHF 1’234.50", "Fr. 12.–", "US$5", "Rs. 1,23,456", "₩900", "50円"],
            [1234.5, 12, 5, 123456, 900, 50],
        ),
        (["١٢٫٥", "\u200e-4", "SEK 3"], [12.5, -4, 3]),
        (["1.5", "\\N", "(null)", "<NA>", "--", "nil", "NULL"], [1.5, *[NAN] * 6]),
        (
            [*PRICES[:11], *["tbd", "on request", "unknown"] * 5],
            [*map(float, PRICES[:11]), *[NAN] * 15],
        ),
        (["1,5", "2", "2,5", "3", "3,5", "4,5", "5"], [1.5, 2, 2.5, 3, 3.5, 4.5, 5]),
        (["1,0", "1,3", "1,7", "2,3", "3"], [1, 1.3, 1.7, 2.3, 3]),
    ],
)
def test_amounts_as_banks_databases_and_other_countries_write_them(cells, values):
    kind, found, _ = read(cells)
    assert kind == "number"
    assert_equal(found[:, 0], values)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024/03/25 02:05:00 PM GMT+1",
        "2024-03-25 14:05:00 CET",
        "2024-03-25 14:05:00.000+01",
        "2024-03-25 14:05:00,000",
        "2024-03-25 14:05:00 +0100 CET",
        "2024-03-25T14:05+01:00[Europe/Paris]",
        "2024-03-25 14:05:00 America/New_York",
        "Mon Mar 25 14:05:00 +0000 2024",
        "Mon Mar 25 2024 14:05:00 GMT+0100 (Central European Standard Time)",
        "Mon, 25 Mar 2024 14:05:00 GMT",
        "March 25, 2024 at 2:05 p.m. EST",
        "25/Mar/2024:14:05:00 -0700",
        "25MAR2024:14:05:00",
        "20240325T140500Z",
        "25. März 2024, 14:05 Uhr",
        "25 de marzo de 2024 14h05",
        "2024年3月25日 14:05",
    ],
)
def test_moments_are_read_on_their_own_clock(spelling):
    kind, found, _ = read([spelling])
    assert kind == "date"
    assert_equal(found[:, 0], days("2024-03-25T14:05"))


@given(
    st.datetimes(datetime.datetime(1800, 1, 1), datetime.datetime(2200, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y"]),
    st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S UTC"]),
)
def test_what_strftime_writes_reads_back(moment, day, clock):
    moment = moment.replace(microsecond=0)
    assert_equal([date_spellings.readings(f"{moment:{day} {clock}}")["day"]], days(moment))
    assert times.readings(f"{moment:{clock}}") == [
        3600 * moment.hour + 60 * moment.minute + moment.second
    ]


def test_times_of_day_and_durations_are_seconds():
    kind, found, _ = read(["9:05", "12:30 am", "3pm", "26:00:01.5", "1 day, 0:00:10", "n/a"])
    assert kind == "time"
    assert_equal(found[:, 0], [32_700, 1800, 54_000, 93_601.5, 86_410, NAN])
    assert read([datetime.time(1), datetime.time(2)], ["03:00"])[1].item() == 10_800


@pytest.mark.parametrize(
    ("cells", "asked", "meant", "said"),
    [
        (
            ["2/2/51", "3/14/72", "5/1/88", "1/1/03"],
            ["2/2/51", "1/1/03"],
            ["1951-02-02", "2003-01-01"],
            "1951 to 2003",
        ),
        (["1948-01-02", "1960-05-05"], ["2/2/51"], ["1951-02-02"], "1951 to 1951"),
        (["25/3/24", "1/1/25", "2/2/51"], ["2/2/51"], ["2051-02-02"], "2051 to 2051"),
        (
            ["2024-01-02", "2024-05-05"],
            [45292.0, 45293.5],
            ["2024-01-01", "2024-01-02T12"],
            "45292 is 2024-01-01",
        ),
        (["2024-01-02", "45292", "45300"], ["20240331"], ["2024-03-31"], "is 2024-03-31"),
        (["2024-01-02", "2024-05-05"], ["02/11/2024"], ["2024-11-02"], "cannot be told apart"),
        (
            ["2024-01-02", "2024-05-05"],
            ["02/11/2024", "02/13/2024"],
            ["2024-02-11", "2024-02-13"],
            "date: 'v'",
        ),
        (["01/31/2024", "0000-00-00"], ["02/11/2024"], ["2024-02-11"], "date: 'v'"),
        (["2024-01", "Feb 2024"], ["03/2024"], ["2024-03-01"], "date: 'v'"),
    ],
)
def test_doubtful_dates_follow_their_column_and_say_so(cells, asked, meant, said):
    _, found, notices = read(cells, asked)
    assert_equal(found[:, 0], days(*meant))
    assert said in notices


def test_dates_against_serials_are_serials():
    assert read([45000, 45400], ["2024-01-01"])[1].item() == 45292
    with pytest.raises(NearshotError, match="where a number belongs"):
        read([1, 2], ["2024-01-01"])


@pytest.mark.parametrize(
    ("cells", "asked"),
    [
        (["1", "2", "3", "4", "1,2", "1,3", "2,4"], "1,2,4"),
        (["1", "2", "3", "4", "3,1,2"], "4,2,1"),
        (["Email", "Phone, Email", "Post", "Email, Post", "Phone", "Web"], "web, Email, Post"),
        (["a;b", "b", "c;a", "a", "c"], "a;b;c;new"),
        (['["a"]', "[]", '["b", "c"]'], "['a', 'b', 'c']"),
        ([["a"], [], ["b", "c"]], "a|b|c"),
    ],
)
def test_ticked_options_get_an_indicator_each(cells, asked):
    kind, found, _ = read(cells, [asked, None])
    assert (kind, found.sum(axis=1).tolist(), found.max()) == ("choices", [3, 0], 1)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Paris, France", "Lyon, France", "Rome, Italy", "Bari, Italy"] * 5, "text"),
        (["0", "1", "2", "3+"] * 5, "category"),
        (["2", "4", "more"] * 5, "category"),
        (pl.Series(["10115", "80331"] * 5, dtype=pl.Categorical), "category"),
        ([f"{year}-{(year + 1) % 100:02}" for year in range(2005, 2014)] * 3, "category"),
    ],
)
def test_lookalikes_are_left_alone(cells, kind):
    assert read(cells)[0] == kind


def test_figures_that_cannot_be_read_are_never_embedded_in_silence():
    cells = [f"{n} to {n + 5}" for n in range(20)]
    kind, _, said = read(cells)
    assert (kind, "looks like numbers" in said) == ("text", True)
    with pytest.warns(NearshotNotice, match="looks like numbers"):
        InContextClassifier().fit(PRICES, [0, 1] * 7)


def test_a_given_kind_overrules_the_cells():
    assert read([10115, 80331, 10115], v="category")[1].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert_equal(read(["1", "<5", "x"], v="number")[1][:, 0], [1, NAN, NAN])
    assert_equal(read([20240331], v="date")[1][:, 0], days("2024-03-31"))
    with pytest.raises(NearshotError, match="Did you mean 'number'"):
        read(["1"], v="numbr")


HALVES = pl.DataFrame({"day": [f"2024-{month:02}-15" for month in range(1, 13)], "zip": [7, 9] * 6})
HALF = ["H1"] * 6 + ["H2"] * 6


def test_python_shows_and_takes_kinds_and_date_orders_and_saves_them():
    model = InContextClassifier(columns={"zip": "category"}, dates="month-first")
    with pytest.warns(NearshotNotice, match="read as date: 'day'; category: 'zip'"):
        model.fit(HALVES.with_columns(same=1), HALF).save("m.nearshot")
    for one in (model, load("m.nearshot"), load("m.nearshot").remove_examples([0])):
        assert one.column_kinds_ == {"day": "date", "zip": "category", "same": "left out"}
        assert one.predict([{"day": "02/11/2024", "zip": 7}]).tolist() == ["H1"]
    by_place = InContextClassifier(columns={1: "category"}).fit(np.eye(4, 2), [0, 1, 0, 1])
    assert list(by_place.column_kinds_.values()) == ["number", "category"]
    assert by_place.predict(np.eye(2)).tolist() == [0, 1]


def test_the_command_shows_and_takes_them_too(nearshot):
    HALVES.with_columns(half=pl.Series(HALF)).write_csv("a.csv")
    Path("q.csv").write_text("day,zip\n02/11/2024,7\n")
    fitted = nearshot(
        "fit", "a.csv", "--target", "half", "--column", "zip=category", "-o", "m.nearshot"
    )
    assert "read as date: 'day'; category: 'zip'. --column" in fitted.err
    for order, half in (("day-first", "H2"), ("month-first", "H1")):
        result = nearshot("predict", "m.nearshot", "q.csv", "--dates", order)
        assert (result.rows[0]["prediction"], result.err) == (half, "")
    assert "--dates month-first" in nearshot("predict", "m.nearshot", "q.csv").err
    for flags in (
        ["--column", "zip"],
        ["--column", "zp=text"],
        ["--column", "half=text"],
        ["--dates", "us"],
    ):
        assert nearshot("predict", "a.csv", "q.csv", "--target", "half", *flags).status == 2


def test_groups_share_the_kinds_of_the_whole_file_and_hear_them_once(nearshot):
    rows = [f"a,{price},{'small' if float(price) < 50 else 'big'}" for price in PRICES]
    rows += ["b,1,small", "b,tbd,small", "b,90,big", "b,80,", "b,3,"]
    Path("a.csv").write_text("\n".join(["shop,price,size", *rows]))
    result = nearshot("predict", "a.csv", "--target", "size", "--group", "shop")
    assert [row["prediction"] for row in result.rows[-2:]] == ["big", "small"]
    assert result.err.count("read as") == 1


def test_words_in_a_numeric_target_are_unlabelled(nearshot):
    rows = [f"{n}.5,{price}" for n, price in enumerate([*PRICES, "tbd", "pending", "ask"])]
    Path("a.csv").write_text("\n".join(["x,price", *rows]))
    result = nearshot("predict", "a.csv", "--target", "price")
    assert [bool(row["upper"]) for row in result.rows] == [False] * 14 + [True] * 3


@pytest.mark.parametrize("learner", ["auto", "nearest"])
def test_a_blank_text_gets_what_is_usual(learner, nearshot):
    known = pd.read_csv(MESSAGES)[:17]
    model = InContextClassifier(learner).fit(known.text, known.label)
    asked = ["", "Where is my parcel?", None, " \n"]
    with pytest.warns(NearshotNotice, match="no text in 3 rows"):
        chances = model.predict_proba(asked)
    assert_equal(
        chances[[0, 2, 3]], [known.label.value_counts(normalize=True).sort_index()] * 3, 1e-6
    )
    assert_equal(chances[1], model.predict_proba(asked[1:2])[0], 1e-6)
    parts = model.explain(asked)
    assert_equal(parts.base + parts.contributions.sum(axis=1), parts.score, 1e-4)
    assert not parts.contributions[0].any()

    numbers = InContextRegressor(learner).fit(known.text, range(17))
    assert_equal(numbers.predict([""]), [8], 1e-6)
    assert_equal(numbers.predict_interval([""]), [[0, 16]], 1e-6)
    Path("q.csv").write_text("text,n\n,1\nhello,2\n")
    rows = nearshot("predict", MESSAGES, "q.csv", "--target", "label", "--explain", 1).rows
    assert [bool(row["evidence_1_row"]) for row in rows] == [False, True]


def test_sentences_in_a_categorical_column_are_sentences():
    known = pd.read_csv(MESSAGES)
    asked = pd.DataFrame(
        {"text": ["Where is my parcel?", "I was charged twice \ud83d"]}, dtype=object
    )
    plain, coded = (
        InContextClassifier().fit(x, known.label).predict_proba(asked)
        for x in (known[["text"]], known[["text"]].astype("category"))
    )
    assert_equal(coded, plain)


class Indexed:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.rows[row]


X = np.random.default_rng(0).normal(size=(20, 3)).round(1) * [1, 1, 0] + np.eye(20, 3)
Y = (X[:, 0] > 0).astype(int)


def as_columns(x):
    return dict(zip("abc", x.T, strict=True))


@pytest.mark.parametrize(
    "wrap",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        np.ma.array,
        lambda x: deque(x.tolist()),
        lambda x: (row for row in x.tolist()),
        lambda x: Indexed(x.tolist()),
        lambda x: pl.LazyFrame(as_columns(x)),
        as_columns,
        lambda x: pl.DataFrame(as_columns(x)).to_dicts(),
        lambda x: pd.DataFrame(x, columns=list("aab")),
    ],
)
def test_any_container_of_rows_answers_as_an_array_does(wrap):
    expected = InContextClassifier().fit(X, Y).predict_proba(X[:5])
    model = InContextClassifier().fit(wrap(X), deque(Y.tolist()))
    assert_equal(model.predict_proba(wrap(X[:5])), expected)


@pytest.mark.parametrize(
    "wrap", [deque, UserList, Indexed, pd.Index, pd.array, lambda x: dict(enumerate(x)).values()]
)
def test_any_sequence_of_texts_answers_as_a_list_does(wrap):
    texts, labels = ["my card was charged", "the parcel is late"], ["billing", "delivery"]
    model = InContextClassifier().fit(wrap(texts), wrap(labels))
    assert model.predict(wrap(["where is my box", "a wrong invoice"])).tolist() == labels[::-1]


def test_masked_cells_are_missing():
    mask = np.eye(20, 3, dtype=bool)
    gaps, masked = np.where(mask, np.nan, X), np.ma.array(np.where(mask, 1e6, X), mask=mask)
    expected = InContextClassifier().fit(gaps, Y).predict_proba(gaps)
    assert_equal(InContextClassifier().fit(masked, Y).predict_proba(masked), expected)
    with pytest.raises(NearshotError, match="empty or NaN in row 1"):
        InContextClassifier().fit(X, np.ma.array(Y, mask=mask[:, 1]))
