"""Real Dask workers, in processes of their own, on 127.0.0.1."""

import os
import socket
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client

from nearshot.cluster import connect, start_local_cluster
from nearshot.workflows import predict as prediction

from support import MESSAGES, NEW_MESSAGES, ROOT, assert_equal, drawing, mixed_table

TABLE = ["predict", "examples.csv", "queries.csv", "--target", "y", "--explain", 1]


@pytest.fixture(scope="module")
def address():
    with start_local_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr("nearshot.cluster._SECONDS_TO_CONNECT", 120)


@pytest.fixture
def _tables(monkeypatch):
    monkeypatch.setattr(prediction, "CELLS_AT_ONCE", 100)
    monkeypatch.setattr(prediction, "_MIN_ROWS_AT_ONCE", 1)
    frame, labels, _ = mixed_table(460)
    frame[:60].assign(y=labels[:60]).to_csv("examples.csv", index=False)
    frame[60:].to_csv("queries.csv", index=False)


def has_died(process):
    """Whether or not its parent has noticed yet."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_same_rows(result, expected):
    found, wanted = (pd.DataFrame(one.rows) for one in (result, expected))
    measured = wanted.filter(regex="confidence|_weight").columns
    assert found.drop(columns=measured).equals(wanted.drop(columns=measured))
    assert_equal(found[measured].astype(float), wanted[measured].astype(float), 1e-5)


@pytest.mark.usefixtures("_tables")
def test_workers_answer_as_one_process_does(nearshot, address):
    assert_same_rows(nearshot(*TABLE, "--cluster", address), nearshot(*TABLE))


def test_workers_encode_texts_and_images_that_they_cannot_open_themselves(nearshot, address):
    for number, shape in enumerate(["ellipse", "rectangle"] * 2):
        Path("shapes", shape).mkdir(parents=True, exist_ok=True)
        drawing(shape, number).save(f"shapes/{shape}/{number}.png")
    Path("new").mkdir()
    drawing("ellipse", 9).save("new/0.png")
    for files in ([MESSAGES, NEW_MESSAGES, "--target", "label"], ["shapes", "new"]):
        spread = nearshot("predict", *files, "--cluster", address)
        assert_same_rows(spread, nearshot("predict", *files))


@pytest.mark.usefixtures("_tables")
def test_a_bad_cell_is_named_from_a_worker_and_nothing_is_written(nearshot, address):
    with Path("queries.csv").open("a") as file:
        file.write("1O,0,red,2024-01-01\n")
    result = nearshot(*TABLE, "--cluster", address, "-o", "out.csv")
    assert result.status == 2
    assert "line 402, column 'size'" in result.err
    assert not Path("out.csv").exists()


def test_a_sweep_gives_the_same_table_and_files(nearshot, address):
    command = ["train", ROOT / "examples" / "linear_attention.toml", "--steps", 10]
    command += ["--learner.layers", "[1, 2]", "--precision", "float64", "--reports", 2]
    assert nearshot(*command, "-o", "here").status == 0
    assert nearshot(*command, "-o", "there", "--cluster", address).status == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{at}/results.csv") for at in ("here", "there")))
    assert len(list(Path("there").glob("*/checkpoint.nearshot"))) == 2


def test_everything_listens_on_this_machine_only(address):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert len(hosts) >= 3
    assert set(hosts) == {"127.0.0.1"}


def test_the_function_travels_once_to_each_worker(address):
    class Counter:
        calls = 0

        def __call__(self, item):
            self.calls += 1
            return os.getpid(), self.calls

    with connect(address) as cluster:
        found = list(cluster.map(Counter(), range(30)))
    assert len(set(found)) == 30


@pytest.mark.usefixtures("_tables")
def test_killing_a_worker_part_way_loses_and_repeats_no_row(nearshot, address, monkeypatch):
    expected, append, stretches = nearshot(*TABLE), prediction.append_output_columns, []
    with Client(address, set_as_default=False) as client:
        victim = psutil.Process(next(iter(client.run(os.getpid).values())))

    def append_then_kill(*arguments, **named):
        stretches.append(append(*arguments, **named))
        if len(stretches) == 3:
            victim.kill()
            while not has_died(victim):
                time.sleep(0.01)
        return stretches[-1]

    monkeypatch.setattr(prediction, "append_output_columns", append_then_kill)
    assert_same_rows(nearshot(*TABLE, "--cluster", address), expected)
    assert len(stretches) == 16
    assert has_died(victim)


def test_a_worker_that_dies_after_its_last_answer_spoils_nothing(address):
    with Client(address, set_as_default=False) as client, connect(address) as cluster:
        client.wait_for_workers(2)
        victim, found = psutil.Process(next(iter(client.run(os.getpid).values()))), []
        for answer in cluster.map(abs, range(-8, 0)):
            found.append(answer)
            if len(found) == 8:
                victim.kill()
    assert found == list(range(8, 0, -1))


@pytest.mark.usefixtures("_tables")
def test_an_address_where_nothing_listens_is_refused(nearshot, monkeypatch):
    monkeypatch.setattr("nearshot.cluster._SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = nearshot(*TABLE, "--cluster", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert result.status == 2
    assert "No Dask scheduler answers" in result.err
