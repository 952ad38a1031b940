"""When the machine, the network or the terminal fails, the command says so in one line."""

import errno
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors, utils

from nearshot import InContextClassifier, NearshotError
from nearshot.files.atomic import write_atomic
from nearshot.model.recipes.default import Default

from support import MESSAGES, NEW_MESSAGES, clinics

PREDICT = ("predict", MESSAGES, NEW_MESSAGES, "--target", "label")
COMMAND = [sys.executable, "-m", "nearshot"]


@pytest.mark.parametrize(
    "damage", ["x'ffffffff' || substr(vector, 5)", "substr(vector, 3)", "7", "NULL"]
)
def test_a_damaged_cache_entry_is_computed_again(nearshot, damage):
    sound = nearshot(*PREDICT).rows
    with closing(sqlite3.connect("cache/embeddings.sqlite")) as database, database:
        assert database.execute(f"UPDATE embeddings SET vector = {damage}").rowcount
    assert nearshot(*PREDICT).rows == sound


def test_running_out_of_memory_is_one_line(nearshot, monkeypatch):
    monkeypatch.setattr(Default, "tune", lambda *_: torch.empty(2**58))
    result = nearshot(*PREDICT, "--quiet")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "Out of memory" in result.err
    with pytest.raises(NearshotError, match="Out of memory"):
        InContextClassifier().fit([[0], [1]], [0, 1])


def refusal(kind, status):
    error = kind.__new__(kind)
    error.response = SimpleNamespace(status_code=status)
    return error


def wrapped(cause):
    error = errors.LocalEntryNotFoundError("not on disk")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (refusal(errors.GatedRepoError, 403), "it is gated"),
        (refusal(errors.RepositoryNotFoundError, 401), "no such model"),
        (wrapped(refusal(errors.HfHubHTTPError, 403)), "access is forbidden"),
        (refusal(errors.HfHubHTTPError, 503), "status 503"),
        (wrapped(ConnectionError()), "cannot be reached"),
        (OSError(errno.ENOSPC, "No space left"), "No space left"),
    ],
)
def test_a_failed_download_names_its_cause_and_shows_no_bar(nearshot, monkeypatch, error, said):
    def download(*_, **__):
        assert utils.are_progress_bars_disabled()
        raise error

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    before = utils.are_progress_bars_disabled()
    result = nearshot(*PREDICT, "--encoder", "some/model", "--quiet")
    assert said in result.err
    assert ("Check the name" in result.err) == (said == "no such model")
    assert utils.are_progress_bars_disabled() == before


def test_a_closed_pipe_on_windows_is_141(nearshot, monkeypatch):
    def write(*_, **__):
        monkeypatch.setattr(
            "nearshot.cli.app.sys", SimpleNamespace(**vars(sys) | {"platform": "win32"})
        )
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("nearshot.cli.terminal.print_predictions", write)
    assert nearshot(*PREDICT).status == 141


def test_a_console_that_lacks_a_character_still_gets_the_scores():
    clinics(2, 0).to_csv("a.csv", index=False)
    narrow = os.environ | {"PYTHONIOENCODING": "cp932"}
    done = subprocess.run(
        [*COMMAND, "evaluate", "a.csv", "--target", "target"], env=narrow, capture_output=True
    )
    assert done.returncode == 0
    assert "ridge regression" in done.stdout.decode("cp932")


STOPPED_WHILE_WRITING = """
import os
from nearshot.cli.app import main
from nearshot.files import csv_output

def write(frames, file, request):
    file.write(b"half of the rows")
    file.flush()
    os.kill(os.getpid(), {number})

csv_output.write = write
main()
"""


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="no hang-up signal")
@pytest.mark.parametrize(("name", "status"), [("SIGHUP", 130), ("SIGKILL", -9)])
def test_a_hang_up_or_a_kill_leaves_no_part_behind(name, status):
    Path("a.csv").write_text("x,z,label\n1,2,a\n2,1,b\n1,2,\n")
    script = STOPPED_WHILE_WRITING.format(number=int(getattr(signal, name)))
    arguments = ["predict", "a.csv", "--target", "label", "--quiet", "-o", "out.csv"]

    def usual_signals():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    done = subprocess.run([sys.executable, "-c", script, *arguments], preexec_fn=usual_signals)
    assert done.returncode == status
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def test_an_old_draft_is_removed_and_a_living_process_s_is_not():
    old, living = Path(".out[1].csv.0123abcd.part"), Path(".out[1].csv.4567abcd.part")
    pieces, other = Path(".out[1].csv.89abcdef.part"), Path(".other.csv.0123abcd.part")
    pieces.mkdir()
    for path in (old, living, other, pieces / "0"):
        path.touch()
    for path in (old, other, pieces):
        os.utime(path, (0, 0))
    write_atomic(Path("out[1].csv"), "a\n")
    assert set(Path().iterdir()) == {living, other, Path("out[1].csv")}
