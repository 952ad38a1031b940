"""Told to stop, `serve` and `label` end with status 0, whatever their threads are doing."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from nearshot import InContextClassifier
from nearshot.web import server

from servers import Client
from support import mixed_table

X, CLASSES, _ = mixed_table(30)
_WITH_ENDLESS_WORK = """
import torch
from nearshot.cli.app import main
from nearshot.web import server, views
from nearshot.workflows import serving

def endless(*_):
    print("working", flush=True)
    while True:
        torch.ones(300, 300) @ torch.ones(300, 300)

server._SECONDS_TO_FINISH_REQUESTS = 0.2
{method} = endless
main()
"""


@contextmanager
def with_endless(method, *arguments):
    """Run the command, with a method replaced by work that cannot be cancelled."""
    words = [sys.executable, "-c", _WITH_ENDLESS_WORK.format(method=method), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def client_of(process):
    return Client(re.search(r"http://\S+", process.stdout.readline())[0])


@pytest.fixture
def model():
    InContextClassifier().fit(X[["size"]], CLASSES).save("model.nearshot")
    return "model.nearshot"


def stop_during(process, connection, number):
    assert process.stdout.readline() == "working\n"
    process.send_signal(number)
    response = connection.getresponse()
    assert (response.status, json.load(response)) == (503, {"detail": "The server has stopped."})
    connection.close()
    process.send_signal(number)  # An impatient second signal changes nothing.
    assert (process.wait(60), process.stderr.read()) == (0, "")


def test_the_deadline_is_within_the_documented_30_seconds():
    assert server._SECONDS_TO_FINISH_REQUESTS + server._SECONDS_TO_CLOSE_FILES < 30


def test_serve_ends_during_a_request_that_never_would(model):
    with with_endless("serving.ServedModel.predict", "serve", model, "--port", "0") as process:
        connection = client_of(process).connect()
        connection.request("POST", "/predict", json.dumps({"rows": [{"size": 1}]}))
        stop_during(process, connection, signal.SIGTERM)


@pytest.mark.parametrize("is_reload", [False, True])
def test_serve_ends_during_a_load_that_never_would(model, is_reload):
    method = "serving.ModelReplaced" if is_reload else "serving.open_model"
    with with_endless(method, "serve", model, "--port", "0") as process:
        if is_reload:
            client_of(process)("/health")
            os.utime(model, (0, 0))
        assert process.stdout.readline() == "working\n"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_label_ends_during_a_request_that_never_would():
    X.assign(label=CLASSES).to_csv("rows.csv", index=False)
    arguments = ["label", "rows.csv", "--target", "label", "--no-browser", "--quiet"]
    with with_endless("views.Views.progress", *arguments) as process:
        client = client_of(process)
        connection = client.connect()
        connection.request("GET", "/" + client.address.split("/", 3)[3] + "api/progress")
        stop_during(process, connection, signal.SIGINT)
