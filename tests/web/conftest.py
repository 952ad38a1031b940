import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from tabs import Tab

from servers import labelling_page
from support import INBOX, INBOX_TOPICS, mixed_table


@pytest.fixture(scope="module")
def browser():
    """The one on PATH or else Playwright's own, either of which `make test` installs."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, request):
    """No page may throw, break its content policy, or ask another server."""
    delay = request.config.getoption("--reply-delay") / 1000

    @contextmanager
    def open_tab(*arguments, **options):
        with (
            labelling_page(*arguments, most_delay=delay, **options) as server,
            browser.new_context() as context,
        ):
            faults, requests = [], []
            context.set_default_timeout(60_000)
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            context.on("request", lambda request: requests.append(request.url))
            server.background.wait()
            yield Tab(context, server)
            assert not faults
            assert all(url.startswith(server.address) for url in requests)

    return open_tab


@pytest.fixture
def inbox(opened):
    pd.read_csv(INBOX)[:120].to_csv("inbox.csv", index=False)
    with opened("inbox.csv", "topic", classes=str(INBOX_TOPICS), encoder=("fast",)) as tab:
        yield tab


@pytest.fixture
def table():
    """Write rows.csv, and return each row's true class and amount."""
    x, classes, amounts = mixed_table(120)
    x.to_csv("rows.csv", index=False)
    return classes, amounts
