"""The project's own servers on a free port of this machine: in a thread, or as the command."""

import asyncio
import http.client
import json
import random
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from nearshot.cli.messages import format_message
from nearshot.labelling.background import BackgroundWorker
from nearshot.notices import collect_notices
from nearshot.web import server
from nearshot.web.page import create_page_app
from nearshot.web.views import Views
from nearshot.workflows.label import can_choose_kind, default_label_path, open_job
from nearshot.workflows.options import DataOptions


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Client:
    def __init__(self, address):
        self.address = address

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=120)

    def send(self, path, body=None, **headers):
        """The response, with its `content` and, if that is JSON, its `json`."""
        path = path if path.startswith("/") else urlsplit(self.address).path + path
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        connection = self.connect()
        headers = {"Content-Type": "application/json"} | headers
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        response.content = response.read()
        if "json" in response.getheader("Content-Type", ""):
            response.json = json.loads(response.content)
        connection.close()
        return response

    def __call__(self, path, body=None, **headers):
        response = self.send(path, body, **headers)
        assert response.status == 200, response.content
        return getattr(response, "json", response.content)


@contextmanager
def in_thread(app, path=""):
    with server.listen(server.LOOPBACK, 0) as listener:
        running = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        client = Client(server.format_address(listener) + path)

        def stop():
            running.should_exit = True
            thread.join()

        client.stop = stop
        try:
            yield client
        finally:
            stop()


@contextmanager
def job_for(data, target="label", **options):
    options = DataOptions(target=(target,) if isinstance(target, str) else target, **options)
    path = default_label_path(Path(data), options)
    with collect_notices() as notices, open_job(Path(data), path, options) as (labelled, job):
        job.notices, job.labelled, job.options = notices, labelled, options
        yield job


def delayed(app, most_seconds):
    """Return an app that holds each answer of the API for a time, so that some overtake others."""
    rng = random.Random()

    async def serve(scope, receive, send):
        async def send_late(message):
            if message["type"] == "http.response.start" and "/api/" in scope["path"]:
                await asyncio.sleep(rng.uniform(0, most_seconds))
            await send(message)

        await app(scope, receive, send_late)

    return serve


@contextmanager
def labelling_page(data, target="label", most_delay=0, **options):
    with job_for(data, target, **options) as job:
        background = BackgroundWorker(job, job.notices)
        is_open = can_choose_kind(job.labelled, job.options)
        views = Views(Path(data), job.labelled, job, background, format_message, is_open)
        app = delayed(create_page_app(views, "token", False), most_delay)
        with background.running(), in_thread(app, "/token/") as client:
            client.job, client.background = job, background
            yield client


@contextmanager
def command(*arguments):
    words = [sys.executable, "-m", "nearshot", *map(str, arguments)]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = re.search(r"http://\S+", process.stdout.readline())
            assert found, process.stderr.read()
            yield process, Client(found[0])
        finally:
            process.kill()


def give(client, values, picked="to learn"):
    """Label some rows through the page's API, and wait for the model."""
    changes = [
        {"row": row, "stamp": client.job.store.entry(row).stamp, "action": "label"}
        | {"value": value, "picked": picked}
        for row, value in values.items()
    ]
    client("api/labels", {"changes": changes})
    client.background.wait()
