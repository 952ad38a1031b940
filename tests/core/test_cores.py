"""Work runs side by side on one thread each, and the caller's own settings stay as they were."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from nearshot import InContextClassifier
from nearshot.core import cores
from nearshot.notices import Skipped, collect_notices, notify


@pytest.fixture(autouse=True)
def _three_threads(monkeypatch):
    monkeypatch.setattr(cores, "_cpu_quota", lambda: 3)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_one_thread_reaches_no_other_thread_and_is_undone():
    with cores.one_thread(), ThreadPoolExecutor(1) as other:
        assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (1, 3)
        assert cores.usable_cores() == 3
        with cores.threads_for(1e12):
            assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == 3


def test_work_side_by_side_keeps_its_order_and_its_notices():
    all_there = threading.Barrier(3, timeout=60)

    def work(item):
        all_there.wait()
        notify(Skipped(str(item), ""))
        return item, torch.get_num_threads(), cores.usable_cores(), torch.is_grad_enabled()

    with collect_notices() as notices:
        assert list(cores.parallel_map(work, range(9), 1e12)) == [
            (i, 1, 1, False) for i in range(9)
        ]
    assert len(notices) == 9


def test_answers_are_the_same_in_any_strips_and_on_any_number_of_cores(monkeypatch):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y, settings = x[:200, 0] > 0, torch.__config__.parallel_info()
    whole = InContextClassifier().fit(x[:200], y).explain(x[200:], y[:100])
    assert torch.__config__.parallel_info() == settings
    monkeypatch.setattr(cores, "_cpu_quota", lambda: 1)
    monkeypatch.setattr("nearshot.model.model.NUMBERS_AT_ONCE", 6 * 40)
    monkeypatch.setattr("nearshot.model.prediction._ROWS_PER_STRIP", 7)
    parts = InContextClassifier().fit(x[:200], y).explain(x[200:], y[:100])
    np.testing.assert_allclose(parts.contributions, whole.contributions, atol=1e-9)
