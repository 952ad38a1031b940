"""Using every core, without threads that spin.

PyTorch's threads wait for one another by spinning, so when another job shares the cores each small
operation costs a whole turn of the scheduler. Here operations run on one thread, and whole pieces
of work run side by side. Each setting touched is the calling thread's own, and is put back.
"""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import torch

from nearshot.core.cancellation import check_cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORTH_THREADS = 2e8
"""Floating-point operations: a few milliseconds, against the cost of starting threads."""
_allowed: ContextVar[int | None] = ContextVar("allowed_threads", default=None)


def usable_cores() -> int:
    """joblib knows a container's quota, and PyTorch knows the user's own limit on threads."""
    return min(_quota(), _allowed.get() or torch.get_num_threads())


@contextmanager
def one_thread() -> Iterator[None]:
    with _threads(1):
        yield


def threads_for(operations: float) -> AbstractContextManager[None]:
    """For a few large matrix products or factorisations, whose threads seldom have to wait."""
    return _threads(usable_cores() if operations > 25 * _WORTH_THREADS else 1)


def pieces_for(rows: int, most: int, operations: float) -> int:
    """How many even pieces of at most so many rows keep all the cores busy to the end."""
    cores = usable_cores() if operations > _WORTH_THREADS else 1
    return min(rows, cores * math.ceil(rows / most / cores))


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], operations: float
) -> Iterator[Result]:
    """Like `map`, on every core if so many `operations` in all repay it, and with no gradients."""
    cores = usable_cores() if len(items) > 1 and operations > _WORTH_THREADS else 1
    workers = min(cores, len(items))

    def work(item: Item) -> Result:
        check_cancelled()
        if workers > 1:
            _allowed.set(cores // workers)
        with one_thread(), torch.no_grad():
            return function(item)

    if workers <= 1:
        yield from map(work, items)
        return
    pool, waiting = ThreadPoolExecutor(workers), deque[Future[Result]]()
    try:
        for item in items:
            waiting.append(pool.submit(copy_context().run, work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Not `torch.set_num_threads`, which would also reach the caller's other threads."""
    before = torch.get_num_threads()  # In a new thread, this also makes PyTorch set its own first.
    token, (runtimes, set_mkl) = _allowed.set(_allowed.get() or before), _controls()
    earlier, mkl = [runtime.get_num_threads() for runtime in runtimes], set_mkl(count)
    for runtime in runtimes:
        runtime.set_num_threads(count)
    try:
        yield
    finally:
        for runtime, number in zip(runtimes, earlier, strict=True):
            runtime.set_num_threads(number)
        set_mkl(mkl)
        _allowed.reset(token)


@cache
def _controls() -> tuple[list[Any], Callable[[int], int]]:
    """OpenMP's runtimes, and the MKL that some builds of PyTorch hold inside themselves."""
    from threadpoolctl import ThreadpoolController

    runtimes = ThreadpoolController().select(user_api="openmp").lib_controllers
    return runtimes, getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", int)


@cache
def _quota() -> int:
    from joblib import cpu_count

    return cpu_count()
