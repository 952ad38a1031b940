"""The labelling page and the service as people run them: a command, a browser, and HTTP."""

import http.client
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from benchmarks.common import markdown, timed
from benchmarks.text import read

_COMMAND = [sys.executable, "-m", "nearshot"]
_TEACH_ON = ["--accuracy", "0.999"]
"""Teaching is the slowest stage, and this goal keeps a job in it."""
_SECONDS_TO_READ = 0.3
_TIME_A_KEY = """
window.waits = [];
let pressed;
addEventListener("keydown", ({ key, timeStamp }) => key === "Enter" && (pressed = timeStamp), true);
new MutationObserver(() => {
  const start = pressed;
  if (!start) return;
  pressed = null;
  requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - start)));
}).observe(document, { attributeFilter: ["data-row"], subtree: true });
"""


class _Server:
    def __init__(self, *arguments: Any, cache: Path | None = None) -> None:
        own = {"NEARSHOT_CACHE": str(cache)} if cache else {}
        command = [*_COMMAND, *map(str, arguments), "--quiet"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | own
        )
        self.address = re.findall(r"http\S+", self.process.stdout.readline())[0]
        self._local = threading.local()

    def __enter__(self) -> "_Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()

    def fetch(self, path: str, body: Any = None) -> bytes:
        address = urlsplit(self.address)
        connection = vars(self._local).setdefault("own", http.client.HTTPConnection(address.netloc))
        if time.monotonic() - vars(self._local).get("used", 0) > 2:
            connection.close()
        sent = (body and json.dumps(body), {"Content-Type": "application/json"})
        connection.request("POST" if body else "GET", address.path + path, *sent)
        content = (response := connection.getresponse()).read()
        self._local.used = time.monotonic()
        assert response.status == 200, content
        return content

    def call(self, path: str, body: Any = None) -> Any:
        return json.loads(self.fetch(path, body))

    def first_card(self) -> Any:
        while (card := self.call("api/next"))["state"] == "waiting":
            time.sleep(0.05)
        return card

    def label(self, card: Any, truth: Any) -> Any:
        change = {name: card[name] for name in ("row", "stamp", "picked")}
        change |= {"action": "label", "value": truth[card["row"]]}
        return self.call("api/labels", {"changes": [change], "next": True})["card"]

    def catch_up(self) -> None:
        while not self.call("api/status")["current"]:
            time.sleep(1)

    def peak_gib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 2**20


@contextmanager
def _sheet(rows: pd.DataFrame) -> Iterator[tuple[list[Any], Path]]:
    """The arguments that label these rows, and a folder for an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        rows.drop(columns="label").to_csv(data := Path(name, "rows.csv"), index=False)
        rows[["label"]].drop_duplicates().to_csv(classes := Path(name, "classes.csv"), index=False)
        yield (
            ["label", data, "--target", "label", "--classes", classes, *_TEACH_ON, "--no-browser"],
            Path(name, "cache"),
        )


def _at_the_keys(page: Any, truth: Any, n: int) -> str:
    """Type each row's class, and time from Enter until the next row is painted."""
    page.evaluate("waits.length = 0")
    for done in range(1, n + 1):
        page.keyboard.type(truth[int(page.get_attribute(".desk", "data-row"))])
        time.sleep(_SECONDS_TO_READ)
        page.keyboard.press("Enter")
        page.wait_for_function(f"() => waits.length >= {done}", polling=100)
    return "{:.0f} / {:.0f} ms".format(*np.percentile(page.evaluate("waits"), [50, 95]))


def page_waits(data: Path) -> str:
    from playwright.sync_api import sync_playwright

    table = pd.read_csv(data / "rare" / "lending_club.csv").rename(columns={"target": "label"})
    sets = {
        name: read(data / "text" / name / "train.csv")[:10_000] for name in ("snips", "clinc150")
    }
    lines = []
    for name, rows in (sets | {"lending_club": table[:10_000]}).items():
        truth = rows.label.astype(str).tolist()
        with _sheet(rows) as (arguments, cache), sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.add_init_script(_TIME_A_KEY)
            start = time.perf_counter()
            with _Server(*arguments, cache=cache) as server:
                page.goto(server.address)
                page.wait_for_selector(".desk")
                first = time.perf_counter() - start
                early = _at_the_keys(page, truth, 40)
                server.catch_up()
                card = server.first_card()
                for _ in range(460):
                    card = server.label(card, truth)
                server.catch_up()
                page.reload()
                page.wait_for_selector(".desk")
                size = f"{name}: {len(rows):,} rows, {len(set(truth))} classes"
                lines.append([size, f"{first:.1f} s", early, _at_the_keys(page, truth, 100)])
    return markdown(["", "First row", "Labels 1 to 40", "Labels 501 to 600"], lines)


def many_rows(data: Path) -> str:
    """Short texts, made distinct by a number."""
    rows = read(data / "text" / "snips" / "train.csv").sample(100_000, replace=True, random_state=0)
    rows["text"] += [f" {number}" for number in range(len(rows))]
    truth, found = rows.label.tolist(), {}
    with _sheet(rows) as (arguments, cache):
        start = time.perf_counter()
        with _Server(*arguments, cache=cache) as server:
            card = server.first_card()
            found["First row"] = f"{time.perf_counter() - start:.1f} s"
            for _ in range(500):
                card = server.label(card, truth)
            server.catch_up()
            found["All rows encoded and answered"] = f"{time.perf_counter() - start:.0f} s"
            searches = [
                {"source": ""},
                {"search": "play music"},
                {"source": "suspect"},
                {"label": truth[0], "order": "unsure"},
                {"seen": list(range(5000))},
            ]
            waits = [timed(server.call, "api/review", search)[1] for search in searches * 4]
            found["A page of Review: median / slowest"] = (
                f"{1e3 * np.median(waits):.0f} / {1e3 * max(waits):.0f} ms"
            )
            found["Export as CSV"] = f"{timed(server.fetch, 'api/export?suffix=.csv')[1]:.1f} s"
            found["Export as xlsx"] = f"{timed(server.fetch, 'api/export?suffix=.xlsx')[1]:.1f} s"
            found["Peak memory"] = f"{server.peak_gib():.2f} GiB"
    return markdown(["100,000 texts, 500 labels", ""], found.items())


def killed(data: Path) -> str:
    """SIGKILL at a random moment, while labels arrive as fast as they are confirmed."""
    rows = pd.read_csv(data / "tables" / "phoneme.csv").rename(columns={"target": "label"})
    truth, confirmed, lost, rng = rows.label.astype(str).tolist(), set(), set(), random.Random(0)
    with _sheet(rows) as (arguments, _):
        for kills in range(51):
            with _Server(*arguments) as server:
                for row in confirmed:
                    lost |= (
                        {row} if server.call(f"api/rows/{row}")["value"] != truth[row] else set()
                    )
                if kills == 50:
                    break
                card = server.first_card()
                (timer := threading.Timer(rng.uniform(0, 0.6), server.process.kill)).start()
                with suppress(OSError, http.client.HTTPException):
                    while True:
                        row, card = card["row"], server.label(card, truth)
                        confirmed.add(row)
                timer.join()
    return markdown(["Kills", "Labels confirmed", "Lost"], [[kills, len(confirmed), len(lost)]])


def service(data: Path) -> str:
    folder, lines = data / "text" / "banking77", []
    queries = read(folder / "test.csv")[:1280][["text"]]
    for encoder in ("auto", "fast"):
        with tempfile.TemporaryDirectory() as name:
            examples, asked, model, said = (
                Path(name, f) for f in ("e.csv", "q.csv", "m.nearshot", "a.json")
            )
            read(folder / "train.csv")[:500].to_csv(examples, index=False)
            queries.to_csv(asked, index=False)
            fit = ["fit", examples, "--target", "label", "--encoder", encoder, "-o", model]
            for words in (fit, ["predict", model, asked, "-o", said]):
                subprocess.run([*_COMMAND, *map(str, words), "--quiet", "--no-cache"], check=True)
            expected = pd.read_json(said, precise_float=True)
            with _Server("serve", model, "--port", 0) as server, ThreadPoolExecutor(32) as clients:

                def ask(text: str, server: _Server = server) -> tuple[Any, float]:
                    return timed(server.call, "/predict", {"rows": [{"text": text}]})

                alone = [ask(text)[1] for text in queries.text[:400]]
                together, seconds = timed(list, clients.map(ask, queries.text))
        found = pd.DataFrame([answer["rows"][0] for answer, _ in together])
        same = (found.prediction == expected.prediction) & np.isclose(
            found.confidence, expected.confidence, 0, 1e-6
        )
        waits = "{:.1f} / {:.1f} ms".format(*1e3 * np.percentile(alone, [50, 95]))
        lines.append(
            [
                encoder,
                waits,
                f"{len(found) / seconds:.0f} a second",
                f"{same.sum():,} of {len(same):,}",
            ]
        )
    return markdown(["Encoder", "One text", "32 clients", "Equal to `predict`"], lines)
