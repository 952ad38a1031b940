"""`nearshot serve`, over real HTTP."""

import base64
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import jsonschema
import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, InContextRegressor
from nearshot.data import limits
from nearshot.notices import collect_notices
from nearshot.web.service import create_service
from nearshot.workflows.options import DataOptions
from nearshot.workflows.serving import ModelWatcher, ServedModel

from servers import Client, command, in_thread, until
from support import INBOX, drawing, inbox_answers, mixed_table

X, CLASSES, AMOUNTS = mixed_table(90)
ROWS = json.loads(
    X[70:].assign(day=X.day.astype(str), other=[[1, {"a": 2}]] * 20).to_json(orient="records")
)
ONE = {"rows": ROWS[:1]}


@contextmanager
def serving(model, token=None):
    model.save("model.nearshot")
    watched = ModelWatcher(Path("model.nearshot"), DataOptions())
    with watched.watching(), in_thread(create_service(watched, token)) as client:
        yield client


@pytest.fixture(scope="module")
def classifier():
    return InContextClassifier().fit(X[:70], CLASSES[:70])


def check_against_description(client, body, response):
    described = client("/openapi.json")
    route = described["paths"]["/predict"]["post"]
    parts = [(response.json, route["responses"][str(response.status)])]
    for value, part in parts + [(body, route["requestBody"])] * (response.status == 200):
        jsonschema.validate(value, described | part["content"]["application/json"]["schema"])


def texts():
    messages = pd.read_csv(INBOX).message
    model = InContextClassifier().fit(messages[:60].tolist(), inbox_answers()[:60])
    return model, [{"text": text} for text in [*messages[60:64], None]]


MODELS = {
    "classes": lambda: (InContextClassifier().fit(X[:70], CLASSES[:70]), ROWS),
    "nearest": lambda: (
        InContextClassifier("nearest").fit(X[:70], 1 * (CLASSES[:70] == "low")),
        ROWS,
    ),
    "numbers": lambda: (InContextRegressor().fit(X[:70], AMOUNTS[:70]), ROWS),
    "several": lambda: (
        InContextClassifier().fit(X[:70], [{c, "any"} for c in CLASSES[:70]]),
        ROWS,
    ),
    "array": lambda: (InContextRegressor().fit(np.eye(4)[:, :2], range(4)), [{"x0": 1, "x1": 0.5}]),
    "texts": texts,
}


@pytest.mark.parametrize("name", MODELS)
def test_its_answers_are_the_command_s_and_fit_its_description(name, nearshot):
    model, rows = MODELS[name]()
    asked = {"explain": 2, "reasons": 2, "level": 0.8}
    asked |= {"accept": 0.7} if isinstance(model, InContextClassifier) else {}
    with serving(model) as client:
        for body in (
            {"rows": []},
            {"rows": rows[:1]},
            {"rows": rows, "probabilities": True} | asked,
        ):
            check_against_description(client, body, response := client.send("/predict", body))
            assert len(response.json["rows"]) == len(body["rows"])
    Path("rows.json").write_text(json.dumps(rows))
    flags = [word for name, value in asked.items() for word in (f"--{name}", value)]
    nearshot("predict", "model.nearshot", "rows.json", *flags, "--probabilities", "-o", "out.json")
    for ours, theirs in zip(
        response.json["rows"], json.loads(Path("out.json").read_text()), strict=True
    ):
        assert ours == {name: cell for name, cell in theirs.items() if name not in rows[0]}
    assert ("accept" in asked) == any("ccept" in notice for notice in response.json["notices"])


def test_images_come_in_base64_and_never_as_paths():
    shapes = ["ellipse", "rectangle"] * 2
    model = InContextClassifier().fit([drawing(s, seed) for seed, s in enumerate(shapes)], shapes)
    drawing("rectangle", 9).save(file := io.BytesIO(), "PNG")
    Path("own.png").write_bytes(file.getvalue())
    with serving(model) as client:
        (row,) = client(
            "/predict", {"rows": [{"image": base64.b64encode(file.getvalue()).decode()}]}
        )["rows"]
        assert row["prediction"] == "rectangle"
        for cell in ("own.png", "AAAA", None):
            assert (
                "rows[0].image"
                in client.send("/predict", {"rows": [{"image": cell}]}).json["detail"]
            )


def test_bad_input_gets_a_4xx_that_names_the_field(classifier):
    cases = [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "UTF-8"),
        (b"[" * 5000, 400, "nesting"),
        (b'{"rows": [], "rows": []}', 400, "'rows' twice"),
        ([], 422, "rows"),
        ({}, 422, "rows"),
        ({"rows": [1]}, 422, "rows[0]"),
        ({"rows": [ROWS[0], {"size": 1}]}, 422, "rows[1] has no 'colour'"),
        ({"rows": [ROWS[0] | {"size": "inf"}]}, 422, "'size'"),
        ({"rows": [ROWS[0] | {"size": "big"}]}, 422, "'size'"),
        ({"rows": [ROWS[0] | {"day": {"a": 1}}]}, 422, "'day'"),
        (ONE | {"explain": -1}, 422, "explain"),
        (ONE | {"reasons": "2"}, 422, "reasons"),
        (ONE | {"accept": 95}, 422, "accept"),
        (ONE | {"level": float("nan")}, 422, "level"),
        (ONE | {"probabilites": True}, 422, "probabilites"),
        ({"rows": [{}] * (limits.BATCH_ROWS.maximum + 1)}, 413, "1,000 rows"),
    ]
    with serving(classifier) as client:
        for body, status, words in cases:
            response = client.send("/predict", body)
            assert (response.status, words in response.json["detail"]) == (status, True), (
                response.json
            )
            check_against_description(client, body, response)
        assert client.send("/predict", {"rows": [ROWS[0] | {"colour": "\ud83d"}]}).status == 200
        assert client.send("/predict", ONE | {"\ud83d": 1}).status == 422


def test_a_long_body_is_refused_before_it_is_sent(classifier):
    with serving(classifier) as client:
        (connection := client.connect()).putrequest("POST", "/predict")
        connection.putheader("Content-Length", limits.BODY_BYTES.maximum + 1)
        connection.endheaders()
        assert connection.getresponse().status == 413
        connection.close()
        connection.request("POST", "/predict", iter([b" " * (limits.BODY_BYTES.maximum + 1)]))
        assert connection.getresponse().status == 413
        connection.close()


def test_overload_gets_a_503_and_the_rest_their_answers(classifier, monkeypatch):
    go, answer, most = threading.Event(), ServedModel.predict, limits.WAITING_REQUESTS.maximum
    with serving(classifier) as client, ThreadPoolExecutor(most + 6) as pool:
        monkeypatch.setattr(ServedModel, "predict", lambda *given: go.wait() and answer(*given))
        sent = [pool.submit(client.send, "/predict", ONE) for _ in range(most + 6)]
        try:
            until(lambda: sum(one.done() for one in sent) == 6)
            health = client.send("/health")
            assert (health.status, health.json) == (503, {"status": "busy", "stale": False})
        finally:
            go.set()
        found = sorted((one.result().status, one.result().getheader("Retry-After")) for one in sent)
        assert found == [(200, None)] * most + [(503, "1")] * 6
        assert client("/predict", ONE)["rows"]


def test_a_replaced_model_is_taken_up_and_a_damaged_one_is_not(classifier):
    InContextClassifier().fit(X[:70], np.char.upper(CLASSES[:70])).save("new.nearshot")
    expected, is_over = classifier.predict(X[70:]), threading.Event()
    with serving(classifier) as client, ThreadPoolExecutor(8) as pool:

        def ask(row=0):
            return client("/predict", {"rows": [ROWS[row]]})["rows"][0]["prediction"]

        def keep_asking(row):
            while not is_over.is_set():
                assert ask(row).lower() == expected[row]

        asking = [pool.submit(keep_asking, row) for row in range(8)]
        try:
            Path("model.nearshot").write_bytes(Path("new.nearshot").read_bytes()[:-9])
            until(lambda: client("/health")["stale"])
            assert ask().islower()
            shutil.copy("new.nearshot", "model.nearshot")
            until(lambda: ask().isupper() and not client("/health")["stale"])
        finally:
            is_over.set()
        assert [one.result() for one in asking] == [None] * 8


def test_a_token_is_needed_where_one_is_set_and_on_any_other_address(classifier, nearshot):
    with serving(classifier, "secret") as client:
        for header in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "secret"}):
            assert client.send("/predict", ONE, **header).status == 401
            assert client.send("/openapi.json", **header).status == 401
        assert client("/predict", ONE, Authorization="Bearer secret", Host="models.test")["rows"]
        assert client("/health") == {"status": "ok", "stale": False}
    with serving(classifier) as client:
        assert client.send("/predict", ONE, Host="rebound.test").status == 403
        taken = nearshot("serve", "model.nearshot", "--port", client.address.rpartition(":")[2])
    assert (taken.status, "Choose another --port" in taken.err) == (2, True)
    refused = nearshot("serve", "model.nearshot", "--host", "0.0.0.0")
    assert (refused.status, "--token" in refused.err) == (2, True)


_WITH_A_FAULT = """
import sys
from nearshot.cli.app import main
from nearshot.web import service

def fail(*_, **__):
    raise RuntimeError(sys.argv[2])

service.build_openapi = fail
main()
"""


def test_a_file_s_name_cannot_drive_the_terminal(classifier):
    path, shown = Path("\x1b[2Jmodel.nearshot"), "\\x1b[2Jmodel.nearshot"
    classifier.save(path)
    words = [sys.executable, "-c", _WITH_A_FAULT, "serve", path, "--port", "0"]
    with subprocess.Popen(words, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            announced, address = process.stdout.readline().split(" at ")
            assert announced == f"Serving {shown}"
            os.utime(path, (0, 0))
            assert f"Now serving the new {shown}" in process.stderr.readline()
            path.unlink()
            assert shown in process.stderr.readline()
            assert Client(address.strip()).send("/openapi.json").status == 500
            process.terminate()
            assert f"RuntimeError: {shown}" in process.stderr.read()
        finally:
            process.kill()


def test_any_fault_in_a_reload_leaves_the_old_model_and_says_so(classifier, monkeypatch):
    classifier.save(path := Path("model.nearshot"))
    watched = ModelWatcher(path, DataOptions())
    monkeypatch.setattr("nearshot.workflows.serving.open_model", lambda *_: 1 / 0)
    os.utime(path, (0, 0))
    with collect_notices() as notices:
        watched.refresh()
    assert (watched.is_stale, "Still serving" in str(notices[0])) == (True, True)


def test_sigterm_lets_a_request_finish_and_ends_with_status_0(classifier):
    classifier.save("model.nearshot")
    with command("serve", "model.nearshot", "--port", 0) as (process, client):
        assert client.address.startswith("http://127.0.0.1:")
        body, connection = json.dumps(ONE).encode(), client.connect()
        connection.request("POST", "/predict", body[:5], {"Content-Length": len(body)})
        client("/health")
        process.send_signal(signal.SIGTERM)
        connection.send(body[5:])
        assert connection.getresponse().status == 200
        assert (process.wait(60), process.stderr.read()) == (0, "")
