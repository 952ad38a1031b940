"""A label stays on its own row whatever is done to the input, or is reported as unmatched."""

import shutil
import subprocess
from collections import Counter
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.standard_spelling import standardise_column

from servers import job_for

WORDS = "late parcel card refund broken login price double charge missing box app slow thanks"


def table(n, seed=0, columns=("channel", "message", "day", "code", "amount")):
    """Return random rows, whose index says which is which and is never written to the file."""
    rng = np.random.default_rng(seed)
    start = datetime(2024, 1, 1)
    every = {
        "channel": rng.choice(["mail", "chat"], n),
        "urgent": rng.choice(["true", "false"], n),
        "size": rng.integers(1, 5, n).astype(str),
        "message": [" ".join(rng.choice(WORDS.split(), 6)) for _ in range(n)],
        "notice": [f"notice number {seed} {row} about an order" for row in range(n)],
        "day": [f"{start + timedelta(int(day)):%Y-%m-%d}" for day in rng.integers(0, 300, n)],
        "time": [str(start + timedelta(seconds=int(s))) for s in rng.integers(0, 10**7, n)],
        "code": [f"{code:02}" for code in rng.integers(0, 12, n)],
        "amount": [f"{amount:.2f}" for amount in rng.uniform(1, 2000, n)],
        "share": [repr(float(share)) for share in rng.uniform(0, 1, n)],
    }
    return pd.DataFrame({name: every[name] for name in columns})


def open_rows(rows, **options):
    if rows is not None:
        rows.to_csv("rows.csv", index=False)
    return job_for("rows.csv", "row", task="regression", encoder=("none",), **options)


def label_with_own_index(rows, positions, **options):
    with open_rows(rows, **options) as job:
        change = {int(p): Entry(0, "label", float(rows.index[p]), "to learn") for p in positions}
        job.store.save_changes(change)


def find_labels(rows, write=True, **options):
    """Return, for each row that has a label, the row that the label was given to."""
    with open_rows(rows if write else None, **options) as job:
        entries = job.store.entries
        assert len(entries) + len(job.store.unmatched_rows) == len(job.store.file.stored_rows)
        assert bool(job.store.unmatched_rows) == any("saved label" in str(n) for n in job.notices)
        return {rows.index[row]: int(entry.value) for row, entry in entries.items()}


def themselves(rows):
    return {row: row for row in rows}


def resave(rows, european=False):
    """Return the rows as a spreadsheet would save them, with only what it shows."""

    def day(text):
        date = datetime.fromisoformat(text)
        return f"{date:%d.%m.%Y}" if european else f"{date.month}/{date.day}/{date.year}"

    def number(text):
        return f"{float(text):.9g}".replace(".", "," if european else ".")

    changes = {
        "day": day,
        "time": lambda text: f"{day(text)} {int(text[11:13])}:{text[14:16]}",
        "urgent": str.upper,
        **dict.fromkeys(["code", "amount", "share"], number),
    }
    return rows.assign(**{name: rows[name].map(changes[name]) for name in changes if name in rows})


@pytest.mark.parametrize("european", [False, True])
@pytest.mark.parametrize(
    "columns",
    [("day", "code", "urgent"), ("time", "size"), ("share", "amount"), ("message", "day")],
)
def test_a_resave_and_a_sort_lose_no_label(columns, european):
    rows = table(60, columns=columns)
    label_with_own_index(rows, range(0, 60, 3))
    assert find_labels(resave(rows, european)[::-1]) == themselves(range(0, 60, 3))


def test_dates_that_could_be_read_either_way_stay_apart():
    rows = pd.DataFrame({"day": ["2024-03-04", "2024-04-03", "2024-01-02"], "x": "1"})
    label_with_own_index(rows, [0, 2])
    assert find_labels(rows.assign(day=["4/3/2024", "3/4/2024", "2/1/2024"])) == themselves([0, 2])


def test_rows_that_differ_only_in_spelling_keep_their_own_labels():
    rows = pd.DataFrame({"code": ["07", "7", "007", "8"], "kind": "a"})
    label_with_own_index(rows, [0, 1])
    assert find_labels(rows[::-1]) == themselves([0, 1])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_resave_by_libreoffice_loses_no_label(tmp_path, suffix):
    rows = table(50, columns=("urgent", "day", "time", "code", "amount", "share"))
    label_with_own_index(rows, range(20))
    before = Path("rows.csv").read_bytes()
    # The filter's options make it take dates for dates, as a person's spreadsheet does.
    reading = "--infilter=CSV:44,34,76,1,,1033,false,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    saving = ["--headless", reading, "--convert-to", suffix, "--outdir", "saved", "rows.csv"]
    subprocess.run(["soffice", profile, *saving], check=True, capture_output=True)
    saved = Path("saved", f"rows.{suffix}")
    assert saved.read_bytes() != before
    shutil.copy("rows.csv.row.labels.sqlite", f"{saved}.row.labels.sqlite")
    with job_for(saved, "row") as job:
        assert {row: e.value for row, e in job.store.entries.items()} == themselves(range(20))


def test_a_renamed_column_is_known_by_its_values():
    rows = table(100, columns=("channel", "message"))
    label_with_own_index(rows, range(40))
    renamed = rows.rename(columns={"message": "text"}).sort_values("text")
    assert find_labels(renamed) == themselves(range(40))


@pytest.mark.parametrize("name", [None, "text", "message"])
def test_a_column_of_few_values_is_no_evidence(name):
    rows = table(100, columns=("channel", "message"))
    label_with_own_index(rows, range(40))
    others = {name: [f"other words {n}" for n in range(100)]} if name else {}
    assert find_labels(rows[["channel"]].assign(**others).sort_values("channel")) == {}
    assert find_labels(rows) == themselves(range(40))


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("labelled", [[2], [2, 5, 90]])
def test_a_corrected_row_is_known_by_its_id_and_not_by_its_old_numbers(step, labelled):
    rows = table(100, columns=("size", "amount")).assign(id=range(5000, 5000 + 100 * step, step))
    rows.loc[80, ["size", "amount"]] = rows.loc[2, ["size", "amount"]]
    label_with_own_index(rows, labelled)
    rows.loc[2, "amount"] = "12.00"
    assert find_labels(rows) == themselves(labelled)
    assert find_labels(rows.drop(2)) == themselves(labelled[1:])


def test_a_text_that_is_rewritten_keeps_its_label_by_its_id():
    rows = table(50, columns=["message"]).assign(id=range(1, 51))
    label_with_own_index(rows, range(0, 50, 5))
    rows.loc[10, "message"] = "something else altogether"
    rows.loc[45, "message"] += "s"
    assert find_labels(rows[::-1]) == themselves(range(0, 50, 5))


def test_row_numbers_that_are_counted_anew_are_no_id():
    rows = table(50, columns=["message"]).assign(id=range(50))
    label_with_own_index(rows, range(0, 50, 5))
    assert find_labels(rows[::-1].assign(id=range(50))) == themselves(range(0, 50, 5))
    assert find_labels(table(50, seed=1, columns=["message"]).assign(id=range(50))) == {}


def test_an_edit_beside_cells_that_single_a_row_out_keeps_its_label():
    rows = table(50, columns=("message", "day")).assign(note="")
    label_with_own_index(rows, [3, 4], ignore=("note",))
    rows.loc[3, "note"], rows.loc[4, "day"] = "ask again", "2025-01-01"
    assert find_labels(rows, ignore=("note",)) == themselves([3, 4])


def test_a_deleted_row_s_label_does_not_go_to_one_that_differs_in_an_ignored_column():
    rows = table(50, columns=["message"]).assign(note="")
    rows.loc[9] = [rows.message[3], "another customer"]
    label_with_own_index(rows, [3], ignore=("note",))
    assert find_labels(rows.drop(3), ignore=("note",)) == {}


@pytest.mark.parametrize(
    "values",
    [
        [str(202408220001 + n) for n in range(60)],
        [str(datetime(2024, 1, 1) + timedelta(seconds=20 * n)) for n in range(60)],
    ],
    ids=["long IDs", "times"],
)
@pytest.mark.parametrize("labelled", [[11], [1, 11, 31, 40]])
def test_a_deleted_row_s_value_is_not_rounded_to_its_neighbour_s(values, labelled):
    rows = pd.DataFrame({"order_id": values, "channel": "mail", "size": ["1"] * 30 + ["2"] * 30})
    label_with_own_index(rows, labelled)
    assert find_labels(rows.drop([1, 11, 31])) == themselves(set(labelled) - {1, 11, 31})


@pytest.mark.parametrize(
    "ids", [range(1, 61), range(10_007, 70_007, 1000)], ids=["dense", "sparse"]
)
@pytest.mark.parametrize("column", ["message", "notice", "amount"])
@pytest.mark.parametrize("labelled", [range(3), range(0, 60, 3)])
def test_another_batch_with_the_same_ids_gets_none_of_the_labels(ids, column, labelled):
    def batch(seed):
        rows = table(60, seed, [column]).assign(id=ids).set_axis(range(100 * seed, 100 * seed + 60))
        return rows.assign(question=["first", "second"] * 30) if column != "amount" else rows

    january, february = batch(0), batch(1)
    label_with_own_index(january, labelled)
    assert find_labels(february) == {}
    # The new batch's own labels must not vouch for the IDs of the old.
    label_with_own_index(february, range(30, 60))
    assert find_labels(february) == themselves(range(130, 160))
    assert find_labels(january) == themselves(labelled)


@pytest.mark.parametrize("words", [list("包裹退款登录价格故障客服订单发票"), WORDS.split()])
def test_another_batch_is_known_by_texts_without_spaces_too(words):
    def batch(seed):
        texts = ["".join(row) for row in np.random.default_rng(seed).choice(words, (60, 8))]
        ids = range(10_007, 70_007, 1000)
        return pd.DataFrame({"id": ids, "question": ["first", "second"] * 30, "text": texts})

    label_with_own_index(batch(0), range(20), keep=("text",))
    assert find_labels(batch(1), keep=("text",)) == {}


def combinations(n):
    """Return distinct rows whose columns all hold the same few values."""
    grid = np.array(list(product(["low", "mid", "high", "top"], repeat=4)))
    return pd.DataFrame(np.random.default_rng(0).permutation(grid)[:n], columns=list("abcd"))


@pytest.mark.parametrize(("n", "is_clear"), [(120, True), (256, False)])
def test_renamed_columns_with_the_same_values_are_paired_by_whole_rows(n, is_clear):
    rows = combinations(n)
    label_with_own_index(rows, range(40))
    renamed = rows.rename(columns={"a": "x", "b": "y"})[list("yxcd")][::-1]
    assert find_labels(renamed) == themselves(range(40) if is_clear else [])


def test_a_new_column_with_the_same_few_values_is_no_renamed_one():
    rows = table(80, columns=("day", "code", "size", "urgent"))
    label_with_own_index(rows, range(30))
    other = rows.drop(columns="urgent").assign(checked=table(80, 1, ["urgent"]).urgent)
    assert find_labels(other) == themselves(range(30))


def test_a_renamed_text_is_known_though_most_rows_are_gone():
    rows = table(100, columns=("channel", "message"))
    label_with_own_index(rows, range(0, 100, 5))
    assert find_labels(rows.rename(columns={"message": "text"})[:30]) == themselves(range(0, 30, 5))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.drop(columns="urgent")[::-1],
        lambda rows: rows.assign(urgent=rows.urgent.map({"true": "WAHR", "false": "FALSCH"}))[::-1],
        lambda rows: rows.assign(size=rows["size"].mask(rows.index == 3, "99")),
    ],
    ids=["deleted column", "translated column", "one cell"],
)
def test_the_other_columns_together_find_a_row_if_none_was_deleted(change):
    rows = table(80, columns=("day", "code", "size", "urgent")).assign(day=lambda r: r.day.str[:7])
    rows = rows.assign(letter=np.random.default_rng(0).choice(list("abcdefghijklmnop"), 80))
    label_with_own_index(rows, range(10))
    assert find_labels(change(rows)) == themselves(range(10))


SHAPES = [
    ("channel", "message"),
    ("notice", "day"),
    ("channel", "size", "code", "urgent"),
    ("time", "amount", "size"),
    ("day", "code", "amount", "share"),
]


IDS = {
    "none": {},
    "codes": {"id": [f"T-{n * 37 + 5}" for n in range(100)]},
    "numbers": {"id": range(100)},
    "row numbers": {"#": range(100)},
}


def change_sheet(rows, fresh, rng):
    """Do one thing that people do to a sheet. `fresh` has rows that it has never held."""
    cells = [name for name in rows if name in fresh and name not in ("id", "#")]
    some = rng.choice(rows.index, 3, replace=False)
    match rng.integers(9):
        case 0:
            return rows.sort_values(rng.choice(rows.columns), kind="stable")
        case 1:
            return rows.drop(some)
        case 2:
            place = rng.integers(len(rows))
            new = fresh[:3].reindex(columns=rows.columns, fill_value="new")
            return pd.concat([rows[:place], new, rows[place:]])
        case 3 if cells:
            rows, name = rows.copy(), rng.choice(cells)
            rows.loc[some, name] = fresh[name][:3].tolist()
        case 4 if cells:
            return rows.rename(columns={rng.choice(cells): f"name {fresh.index[0]}"})
        case 5 if len(cells) > 1:
            return rows.drop(columns=rng.choice(cells))
        case 6:
            return rows.sample(frac=1, random_state=rng)
        case 7:
            return rows.sample(frac=1, random_state=rng, axis="columns")
        case 8:
            return rows.assign(**{f"flag {fresh.index[0]}": rng.choice(["yes", "no"], len(rows))})
    return rows


def edit_and_reopen(seed, shape, ids):
    """Change a sheet at random, and return how many labels were found and how many could be."""
    rng, every = np.random.default_rng(seed), table(100, seed, shape)
    every = every.assign(**IDS[ids])
    rows, labelled, n_found, n_left = every[:60], rng.choice(60, 15, replace=False), 0, 0
    label_with_own_index(rows, labelled)
    last_cells = {row: cells_of(rows, row) for row in labelled}
    for start in (60, 70, 80):
        rows = change_sheet(change_sheet(rows, every[start:], rng), every[start + 5 :], rng)
        rows = rows.assign(**{"#": range(len(rows))}) if "#" in rows else rows
        placed = find_labels(resave(rows, seed % 2) if rng.integers(2) else rows)
        for row, owner in placed.items():
            # Nothing can tell a row from one that has all the cells that it had.
            assert row == owner or cells_of(rows, row) >= last_cells[owner]
            last_cells[owner] = cells_of(rows, row)
        n_found, n_left = n_found + len(placed), n_left + rows.index.isin(labelled).sum()
    return n_found, n_left


def cells_of(rows, row):
    return Counter(rows.loc[row].drop("#", errors="ignore"))


@pytest.mark.parametrize("ids", IDS)
def test_no_label_is_ever_on_another_row(ids, tmp_path_factory, monkeypatch):
    counts = []
    for seed in range(10):
        monkeypatch.chdir(tmp_path_factory.mktemp("sheet"))
        counts.append(edit_and_reopen(seed, SHAPES[seed % len(SHAPES)], ids))
    n_found, n_left = np.sum(counts, axis=0)
    assert n_found >= (0.97 if ids in ("codes", "numbers") else 0.7) * n_left


@pytest.mark.parametrize(
    "spellings",
    [
        ("07", "7", "7.0", "7.00", "+7"),
        ("1200.5", "1,200.50", "$1,200.50", "1200,5", "1.2005E+03"),
        ("0.125", "12.5%"),
        (
            "2024-08-22",
            "8/22/2024",
            "22.08.2024",
            "22-Aug-24",
            "Aug 22, 2024",
            "2024-08-22 00:00:00",
        ),
        ("2024-08-22T14:05:00", "8/22/24 2:05 PM", "2024-08-22 14:05"),
        ("14:05", "2:05:00 PM"),
        ("Café  au lait", "CAFE\u0301 AU LAIT "),
    ],
)
def test_spellings_of_one_value_mean_the_same(spellings):
    assert len({standardise_column(pl.Series([cell]))[0][0] for cell in spellings}) == 1


@given(st.lists(st.integers(-(10**25), 10**25), min_size=1, unique=True))
def test_different_whole_numbers_never_mean_the_same(numbers):
    cells = list(map(str, numbers))
    assert standardise_column(pl.Series(cells))[0].to_list() == cells
