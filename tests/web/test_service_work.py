"""No request can hold the service: limits on work, callers who leave, and fair turns."""

import base64
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nearshot import InContextClassifier
from nearshot.core.cancellation import check_cancelled
from nearshot.data import limits
from nearshot.encoders import language
from nearshot.web import scheduler, service
from nearshot.workflows.options import DataOptions
from nearshot.workflows.prediction_columns import OutputOptions
from nearshot.workflows.serving import ModelWatcher, ServedModel, TooMuchWorkError

from servers import in_thread, until
from support import INBOX, MESSAGES, drawing, mixed_table

SHORT = pd.read_csv(INBOX).message.dropna().tolist()
LONG = " ".join(SHORT * 3)
X, CLASSES, _ = mixed_table(60)
ROW = json.loads(X[:1].assign(day="2024-02-01").to_json(orient="records"))[0]
CHEAP, COSTLY = {"rows": [ROW]}, {"rows": [ROW], "reasons": 1}
WORKERS = 2


def saved(model, folder=Path()):
    model.save(folder / "model.nearshot")
    return ModelWatcher(folder / "model.nearshot", DataOptions(no_cache=True))


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    return saved(InContextClassifier().fit(X, CLASSES), tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="module")
def text_model(tmp_path_factory):
    examples = pd.read_csv(MESSAGES)
    model = InContextClassifier().fit(examples.text.tolist(), examples.label)
    return saved(model, tmp_path_factory.mktemp("text"))


def texts(each):
    return [{"text": text} for text in each]


def set_limit(monkeypatch, name, most):
    monkeypatch.setattr(limits, name, getattr(limits, name)._replace(maximum=most))


@pytest.mark.parametrize(
    ("rows", "asked", "remedy"),
    [
        (texts(LONG[i : i + 2000] for i in range(20)), {"reasons": 100}, "room for 2 rows)"),
        (texts([LONG]), {"reasons": 100}, "Ask for fewer reasons"),
        (texts(LONG[i:] for i in range(100)), {}, "shorten the texts"),
        (texts(f"{i}" + "?!" * 400 for i in range(200)), {}, "fewer rows"),
        (texts([LONG[:8000]] * 900), {"reasons": 10}, "fewer rows"),
    ],
)
def test_too_much_text_is_refused_before_any_is_encoded(
    text_model, monkeypatch, rows, asked, remedy
):
    monkeypatch.setattr(ServedModel, "predict", lambda *_: pytest.fail("It began the work."))
    with in_thread(service.create_service(text_model, None)) as client:
        response = client.send("/predict", {"rows": rows} | asked)
    assert response.status == 413
    assert "seconds of work" in response.json["detail"]
    assert remedy in response.json["detail"]


def test_ordinary_requests_are_within_the_limit(text_model, table_model):
    many = texts(f"{SHORT[i % len(SHORT)]} {i}" for i in range(1000))
    text_model.served_model.estimate_seconds(
        many, OutputOptions(probabilities=True, explain=5), 0.9
    )
    text_model.served_model.estimate_seconds(many, OutputOptions(reasons=3), None)
    text_model.served_model.estimate_seconds(texts([LONG[:50_000]]), OutputOptions(reasons=3), None)
    text_model.served_model.estimate_seconds(texts([LONG[:5000]] * 1000), OutputOptions(), None)
    table_model.served_model.estimate_seconds(
        [ROW] * 1000, OutputOptions(reasons=5, explain=5), None
    )
    assert (
        text_model.served_model.estimate_seconds(many[:1], OutputOptions(reasons=3), None)
        < scheduler.CHEAP_SECONDS
    )


def test_the_language_detector_loads_at_the_start_if_answers_need_it(table_model, text_model):
    language.load_detector.cache_clear()
    for watched, n_loaded in [(table_model, 0), (text_model, 1)]:
        ServedModel(watched.path, DataOptions(no_cache=True))
        assert language.load_detector.cache_info().currsize == n_loaded


def test_images_count_by_their_number_and_their_pixels():
    def encoded(image):
        file = io.BytesIO()
        image.save(file, "PNG")
        return {"image": base64.b64encode(file.getvalue()).decode()}

    shapes = ["ellipse", "rectangle"]
    served = saved(InContextClassifier().fit([drawing(s, 0) for s in shapes], shapes)).served_model
    small, large = encoded(drawing("ellipse", 1)), encoded(Image.new("1", (9000, 9000)))
    served.estimate_seconds([small] * 200, OutputOptions(), None)
    served.estimate_seconds([large], OutputOptions(reasons=1), None)
    for rows, asked in [([small] * 200, OutputOptions(reasons=1)), ([large] * 20, OutputOptions())]:
        with pytest.raises(TooMuchWorkError, match="shrink the images"):
            served.estimate_seconds(rows, asked, None)


def test_evidence_counts_by_the_text_that_it_repeats():
    examples = ["a" * 900_000, "b" * 900_000, "Where is my parcel?"]
    model = InContextClassifier(encoder="fast").fit(examples, ["odd", "odd", "usual"])
    with pytest.raises(TooMuchWorkError, match="lower explain"):
        saved(model).served_model.estimate_seconds(
            texts(["Hello"] * 1000), OutputOptions(explain=2), None
        )


def test_reasons_cost_more_for_a_learner_that_swaps_each_column():
    x = np.random.default_rng(0).normal(size=(100, 50))
    rows = pd.DataFrame(x).add_prefix("x").to_dict("records")
    default, nearest = (
        saved(InContextClassifier(learner).fit(x, x[:, 0] > 0)).served_model.estimate_seconds(
            rows, OutputOptions(reasons=3), None
        )
        for learner in ("auto", "nearest")
    )
    assert nearest > default


class HeldWork:
    """It stands in for the answer to `COSTLY`, and goes on until it is released or cancelled."""

    def __init__(self):
        self.release, self.began, self.ended = threading.Event(), [], []
        self.estimate, self.can_stop = 50.0, True

    def __call__(self):
        self.began.append(1)
        try:
            while not self.release.wait(0.01):
                if self.can_stop:
                    check_cancelled()
        finally:
            self.ended.append(1)


@pytest.fixture
def holding(table_model, monkeypatch):
    """Give a function that opens a service in which costly work is held."""
    held, answer = HeldWork(), ServedModel.predict

    def held_answer(served, rows, asked, accuracy):
        if asked.reasons:
            held()
        return answer(served, rows, asked, accuracy)

    def estimate(served, rows, asked, accuracy):
        return held.estimate if asked.reasons else 0.0

    monkeypatch.setattr(ServedModel, "predict", held_answer)
    monkeypatch.setattr(ServedModel, "estimate_seconds", estimate)
    monkeypatch.setattr(service, "usable_cores", lambda: WORKERS)

    @contextmanager
    def opened():
        with in_thread(service.create_service(table_model, None)) as client:
            try:
                yield client, held
            finally:
                held.release.set()

    return opened


def begin(client, body):
    connection = client.connect()
    connection.request("POST", "/predict", json.dumps(body))
    return connection


def status_of(connection):
    status = connection.getresponse().status
    connection.close()
    return status


def test_work_stops_when_its_caller_leaves_whether_it_runs_or_waits(holding, monkeypatch):
    set_limit(monkeypatch, "WAITING_REQUESTS", 8)  # Six of them may be costly.
    with holding() as (client, held):
        running = [begin(client, COSTLY) for _ in range(WORKERS)]
        until(lambda: len(held.began) == WORKERS)
        waiting = [begin(client, COSTLY) for _ in range(4)]
        until(lambda: client.send("/health").status == 503)
        for connection in waiting:
            connection.close()
        until(lambda: client.send("/health").status == 200)
        client("/predict", CHEAP)
        for connection in running:
            connection.close()
        until(lambda: len(held.ended) == WORKERS)
        assert client("/predict", CHEAP)["rows"]
        assert len(held.began) == WORKERS


@pytest.mark.parametrize("estimate", [0.0, 5.0, 50.0])
def test_a_cheap_request_passes_costly_ones_even_if_they_looked_cheap(
    holding, monkeypatch, estimate
):
    monkeypatch.setattr(scheduler, "_OVERRUN_FACTOR", 0.1)
    with holding() as (client, held):
        held.estimate = estimate
        costly = [begin(client, COSTLY) for _ in range(WORKERS + 1)]
        until(lambda: len(held.began) >= WORKERS)
        assert client("/predict", CHEAP)["rows"]
        assert not held.ended
        held.release.set()
        assert [status_of(connection) for connection in costly] == [200] * (WORKERS + 1)


def test_costly_requests_leave_room_for_cheap_ones(holding, monkeypatch):
    set_limit(monkeypatch, "WAITING_ROWS", 4)
    with holding() as (client, held), ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(client.send, "/predict", COSTLY) for _ in range(4)]
        until(lambda: any(one.done() for one in sent))
        assert client.send("/health").json == {"status": "busy", "stale": False}
        assert client("/predict", CHEAP)["rows"]
        held.release.set()
        assert sorted(one.result().status for one in sent) == [200, 200, 200, 503]
        assert client("/health") == {"status": "ok", "stale": False}


def test_work_is_stopped_and_refused_at_its_deadline(holding, monkeypatch):
    set_limit(monkeypatch, "RUNNING_SECONDS", 1)
    with holding() as (client, held):
        response = client.send("/predict", COSTLY)
        assert response.status == 413
        assert "seconds of running. Send fewer rows" in response.json["detail"]
        until(lambda: held.ended)


def test_a_request_that_gets_no_turn_is_told_to_try_again(holding, monkeypatch):
    set_limit(monkeypatch, "WAITING_SECONDS", 0)
    with holding() as (client, held):
        running = [begin(client, COSTLY) for _ in range(WORKERS)]
        until(lambda: len(held.began) == WORKERS)
        response = client.send("/predict", COSTLY)
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        for connection in running:
            connection.close()


def test_health_says_busy_while_cancelled_work_will_not_stop(holding, monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_UNTIL_STALLED", 0)
    with holding() as (client, held):
        held.can_stop = False
        running = [begin(client, COSTLY) for _ in range(WORKERS)]
        until(lambda: len(held.began) == WORKERS)
        assert client("/health")["status"] == "ok"
        for connection in running:
            connection.close()
        until(lambda: client.send("/health").json["status"] == "busy")
        held.release.set()
        until(lambda: client.send("/health").status == 200)
