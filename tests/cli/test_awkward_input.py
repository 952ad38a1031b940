"""Labels, spellings and interruptions, through the command line."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearshot.encoders.cache import EmbeddingCache
from nearshot.encoders.catalogue import forget_encoders

from support import MESSAGES, NEW_MESSAGES, mixed_table

COMMAND = [
    sys.executable,
    "-m",
    "nearshot",
    "predict",
    "few.csv",
    "many.csv",
    "--target",
    "label",
    "--quiet",
]


def predicted(nearshot, labels, *flags):
    rows = "".join(f"{i}.5,{label}\n{i}.6,\n" for i, label in enumerate(labels))
    Path("labels.csv").write_text("x,Label\n" + rows)
    result = nearshot("predict", "labels.csv", "--target", "label", "--learner", "nearest", *flags)
    return [row["prediction"] for row in result.rows[1::2]], result.err


@pytest.mark.parametrize(
    "labels", [["NA", "None", "null"], ["007", "7", "8"], ["1.10", "1.1", "1.2"], ["=a", "-", "+"]]
)
def test_labels_come_back_as_spelled(nearshot, labels):
    assert predicted(nearshot, labels, "--raw")[0] == labels


def test_spellings_of_one_label_merge_unless_kept_apart(nearshot):
    labels = ["Refund", "refund ", "refund", "refund", "other"]
    found, notices = predicted(nearshot, labels)
    assert found == ["refund"] * 4 + ["other"]
    assert "count as one class" in notices
    assert predicted(nearshot, labels, "--exact-labels")[0] == labels


def test_a_european_sheet_gives_the_same_answers(nearshot):
    x, _, amounts = mixed_table(40)
    sheet = x.assign(amount=np.where(np.arange(40) < 30, amounts, np.nan))
    sheet.to_csv("clean.csv", index=False)
    text = sheet.to_csv(
        sep=";",
        decimal=",",
        date_format="%d.%m.%Y",
        index=False,
        na_rep="N/A",
        lineterminator="\r\n",
    )
    Path("other.csv").write_bytes(("Größen;;;;\r\n\r\n" + text).encode("cp1252"))
    clean, other = (
        nearshot("predict", name, "--target", "amount") for name in ("clean.csv", "other.csv")
    )
    assert [row["prediction"] for row in other.rows] == [row["prediction"] for row in clean.rows]
    assert all(
        words in other.err for words in ("Windows-1252", "line 3", "'N/A' counts as missing")
    )


def test_dates_that_could_go_either_way_get_notice(nearshot):
    Path("days.csv").write_text("day,label\n01/02/2024,a\n03/04/2024,b\n05/06/2024,\n")
    assert (
        "day and month cannot be told apart"
        in nearshot("predict", "days.csv", "--target", "label").err
    )


def test_no_connection_is_made_once_the_encoder_is_on_disk(nearshot, monkeypatch):
    nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label")
    forget_encoders()
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *place, **named: attempts.append(place) or [])
    assert len(nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label").rows) == 5
    assert not attempts


def test_runs_that_share_the_cache_lose_nothing():
    def work(name):
        for index in range(30):
            EmbeddingCache("encoder").put({f"{name}{index}": np.full(8, index, np.float32)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    found = EmbeddingCache("encoder").get(
        [f"{name}{index}" for name in "abcd" for index in range(30)]
    )
    assert [vector[0] for vector in found.values()] == list(range(30)) * 4


@pytest.fixture
def _long_job():
    Path("few.csv").write_text("x,label\n1,a\n2,a\n8,b\n9,b\n")
    Path("many.csv").write_text("x\n" + "1.5\n" * 3_000_000)


def test_ctrl_c_leaves_no_traceback_and_no_part_of_a_file():
    Path("few.csv").write_text("x,label\n1,a\n2,a\n8,b\n9,b\n3,\n")
    Path("out.csv").write_text("old")
    # The draft exists too briefly to be seen from outside, so the signal comes as it is synced.
    program = (
        "import os, signal; from nearshot.cli.app import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGINT); main()"
    )
    line = ["predict", "few.csv", "--target", "label", "--quiet", "-o", "out.csv"]
    child = subprocess.run(
        [sys.executable, "-c", program, *line], capture_output=True, text=True, check=False
    )
    assert (child.stderr, child.returncode) == ("nearshot: interrupted.\n", 130)
    assert (Path("out.csv").read_text(), list(Path().glob(".*"))) == ("old", [])


@pytest.mark.usefixtures("_long_job")
def test_a_closed_pipe_ends_quietly():
    child = subprocess.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert child.stdout.readline().startswith("x,prediction")
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == ("", 141)


def test_json_lines_come_back_with_their_own_values(nearshot):
    extras = [{"tags": ["a", 1]}, "", 7, "7", [1.5], None, True, 2**70]
    rows = [
        {"x": i, "extra": extra, "y": "ab"[i > 3] if i % 3 else None}
        for i, extra in enumerate(extras)
    ]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["--target", "y", "--ignore", "extra", "--keep", "x", "-o", "out.jsonl"]
    for files in (["rows.jsonl"], ["rows.jsonl"] * 2):
        assert nearshot("predict", *files, *options).status == 0
        written = map(json.loads, Path("out.jsonl").read_text().splitlines())
        assert [{name: row[name] for name in rows[0]} for row in written] == rows


def test_other_keyboards_spell_the_same_categories_and_labels(nearshot):
    usual = ["Zürich,café", "St John's,tea", "São Paulo,juice"]
    other = ["Zu\u0308rich,cafe\u0301", "St John’s,ｔｅａ", "São\u00a0Paulo,juice"]
    Path("new.csv").write_text("n,city,label\n" + "".join(f"2,{row}\n" for row in other))
    answers = []
    for rows in (usual * 3, usual * 2 + other):
        lines = "".join(f"{i % 4},{row}\n" for i, row in enumerate(rows))
        Path("known.csv").write_text("n,city,label\n" + lines)
        answers.append(nearshot("predict", "known.csv", "new.csv", "--target", "label").rows)
    assert answers[0] == answers[1]
    assert [row["prediction"] for row in answers[1]] == ["café", "tea", "juice"]


def test_conflicting_labels_in_parquet_are_placed_by_row(nearshot):
    x = [0.0, 0.0, *np.random.default_rng(0).normal(size=18)]
    pl.DataFrame({"x": x, "label": ["a", "b"] * 10}).write_parquet("rows.parquet")
    result = nearshot("fit", "rows.parquet", "--target", "label", "-o", "model.nearshot")
    assert "first in rows 1 and 2" in result.err
