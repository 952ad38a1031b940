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
from nearshot.features.schema import ColumnOverrides, infer_columns
from nearshot.notices import collect_notices

from support import MESSAGES, assert_equal

NAN = float("nan")
PRICES = [f"{7.25 * n:.2f}" for n in range(1, 15)]


def read(cells, queries=None, source="", **given):
    """The kind, the first feature of each query, and what was said."""
    examples = Table(pl.DataFrame({"v": cells}), source=source)
    with collect_notices() as notices:
        (column,) = infer_columns(examples, ColumnOverrides(("v",), given), encode_text=True)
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
        (["CR 7.50", "DR 2.00", "R13.50"], [7.5, -2, 13.5]),
        (["450 €", "1.200 €", "80 €"], [450, 1200, 80]),
        (["5", "10", "15", "tbd", "TBC"] * 4, [5, 10, 15, NAN, NAN] * 4),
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
        "25-MAR-24 02.05.00.000000 PM",
        "25.3.2024 14.05",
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
    assert_equal([date_spellings.parse_date(f"{moment:{day} {clock}}")["day"]], days(moment))
    assert times.parse_time(f"{moment:{clock}}") == [
        3600 * moment.hour + 60 * moment.minute + moment.second
    ]


def test_times_of_day_and_durations_are_seconds():
    kind, found, _ = read(["9:05", "12:30 am", "3pm", "26:00:01.5", "1 day, 0:00:10", "n/a"])
    assert kind == "time"
    assert_equal(found[:, 0], [32_700, 1800, 54_000, 93_601.5, 86_410, NAN])
    assert read([datetime.time(1), datetime.time(2)], ["03:00"])[1].item() == 10_800
    assert read(["-01:01", "0:30"])[1][:, 0].tolist() == [-3660, 1800]


def test_race_times_are_minutes_and_seconds():
    _, found, said = read(["41:10", "9:05", "1:05:10"], ["41:10", "9:05", "0:45:00"])
    assert found[:, 0].tolist() == [2470, 545, 2700]
    assert "'41:10' is read as minutes and seconds" in said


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


def answers(nearshot, examples, queries, *more):
    """The same from the examples and from a saved model."""
    Path("a.csv").write_text(examples)
    Path("b.csv").write_text(queries)
    options = ["--target", "y", "--learner", "nearest", *more]
    direct = nearshot("predict", "a.csv", "b.csv", *options)
    nearshot("fit", "a.csv", "-o", "m.nearshot", *options)
    assert nearshot("predict", "m.nearshot", "b.csv").rows == direct.rows
    return [row["prediction"] for row in direct.rows], direct.err


@pytest.mark.parametrize(
    ("small", "big", "asked", "meant"),
    [
        ("120.50", "2,200.00", "2,500", "big"),
        ("120,50", "2.200,00", "2.500", "big"),
        ("2.25", "2200.5", "2,500", "small"),
    ],
)
def test_examples_that_mark_thousands_outweigh_a_guess(nearshot, small, big, asked, meant):
    examples = f"v;y\n{small};small\n{big};big\n"
    assert answers(nearshot, examples, f"v;other\n{asked};x\n")[0] == [meant]


def test_a_year_that_could_be_first_is_named_and_can_be_settled(nearshot):
    examples = "v,y\n23/01/28,old\n23/02/27,old\n24/11/01,new\n24/12/02,new\n"
    queries = "v\n23/01/28\n2024-12-02\n"
    assert "--dates year-first" in answers(nearshot, examples, queries)[1]
    found, said = answers(nearshot, examples, queries, "--dates", "year-first")
    assert (found, "year-first" in said) == (["old", "new"], False)


def test_dates_with_dots_have_the_month_first_if_proven_or_told(nearshot):
    examples = "v,y\n01.13.2024,jan\n01.02.2024,jan\n09.14.2024,sep\n"
    assert answers(nearshot, examples, "v\n2024-01-05\n2024-09-05\n")[0] == ["jan", "sep"]
    assert answers(nearshot, examples, "v\n01.09.2024\n", "--dates", "month-first")[0] == ["jan"]


def test_a_column_that_may_have_the_year_first_proves_nothing_of_another(nearshot):
    examples = "v,y\n01/13/2024,jan\n09/14/2024,sep\n"
    assert answers(nearshot, examples, "v,version\n01/09/2024,24/03/05\n")[0] == ["jan"]


def test_months_as_a_spreadsheet_shortens_them():
    assert_equal(read(["Jan-24", "Dec-23"])[1][:, 0], days("2024-01-01", "2023-12-01"))


def test_pairs_of_options_are_choices_or_the_doubt_is_named():
    assert read(["1", "2", "3", "1,3", "2,3"])[0] == "choices"
    kind, _, said = read(["1", "2", "3", "1,4"])
    assert (kind, "If it lists ticked options" in said) == ("number", True)
    long = ["I read the weekly newsletter by email", "A friend or a colleague told me of it"]
    assert read([*long, ";".join(long)])[0] == "choices"


def test_folds_and_groups_read_units_and_signs_as_the_whole_file_does(nearshot):
    rows = [f"{30 + n}.5 mm,{'ab'[n > 5]}\n" for n in range(12)]
    Path("a.csv").write_text("v,y\n" + "".join(rows))
    assert nearshot("evaluate", "a.csv", "--target", "y").status == 0
    rows = "10.00,1,low\n12.00 CR,1,back\n80.00,1,high\n10.00,2,low\n90.00,2,high\n85.00 CR,2,\n"
    Path("a.csv").write_text("v,g,y\n" + rows)
    found = nearshot("predict", "a.csv", "--target", "y", "--group", "g", "--learner", "nearest")
    assert found.rows[-1]["prediction"] == "low"


def test_a_target_is_read_by_the_same_rules(nearshot):
    found, _ = answers(nearshot, "v,y\n0,70.5 CR\n1,20.5\n2,33.5\n", "v\n0\n")
    assert float(found[0]) == pytest.approx(-70.5)
    ticked = 'v,y\n0,1\n2,"1,3"\n4,2\n6,"1,2"\n8,3\n9,"2,3"\n'
    assert answers(nearshot, ticked, "v\n2\n")[0] == ["1,3"]
    assert "marked CR are read as negative" in read(["1.5", "2"], ["3 CR", "4"])[2]


@pytest.mark.parametrize("name", ["index", "level_0", "column_0"])
def test_a_column_with_an_index_s_name_is_one_only_if_it_counts_up(name):
    for cells, kind in (
        ([0, 1, 2, 3, 4] * 2, "left out"),
        ([1, 1, 2, 1, 1, 5, 6, 5, 5, 6], "number"),
    ):
        frame = pl.DataFrame({name: cells, "x": np.arange(10) / 3})
        assert InContextClassifier("nearest").fit(frame, [0, 1] * 5).column_kinds_[name] == kind


def test_rows_of_any_kind_keep_their_dates_and_gaps():
    dates, y = np.array(["2024-01-01", "2024-09-01"], "M8[ns]"), ["jan", "sep"]
    frame = pd.DataFrame({"x": [0.5, 1.5], "day": dates})
    rows = [[0.5, datetime.date(2024, 1, 1)], [1.5, datetime.date(2024, 9, 1)]]
    expected = InContextClassifier().fit(frame, y).predict_proba(frame)
    for X in (frame.to_records(index=False), {"x": [0.5, 1.5], "day": dates}, rows):
        model = InContextClassifier().fit(X, y)
        assert sorted(model.column_kinds_.values()) == ["date", "number"]
        assert_equal(model.predict_proba(frame), expected)
    model = InContextClassifier().fit(x := np.array([[1.0, 2], [3, 9]]), y)
    assert_equal(model.predict_proba(list(sparse.csr_matrix(x))), model.predict_proba(x))
    masked = list(np.ma.masked_equal([[1.0, 99]], 99))
    assert_equal(model.predict_proba(masked), model.predict_proba([[1, NAN]]))
