"""Using every core, without threads that spin.

PyTorch's threads wait for one another by spinning, so when another job shares the cores each small
operation costs a whole turn of the scheduler. So here each operation runs on one thread, and whole
pieces of work run in parallel. Only the calling thread's settings are changed, and they are put
back afterwards.

Several functions take `operations`, a rough count of the floating-point operations in the work.
It decides whether more threads would repay the cost of starting them.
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

_OPERATIONS_WORTH_A_POOL = 2e8
"""A few milliseconds of work, which repays starting a pool of threads."""
_OPERATIONS_WORTH_TORCH_THREADS = 25 * _OPERATIONS_WORTH_A_POOL
"""Enough work for PyTorch's own threads to gain more than they lose by spinning."""

_thread_budget: ContextVar[int | None] = ContextVar("allowed_threads", default=None)
"""The threads that the current work may use, remembered while PyTorch is limited to fewer."""


def usable_cores() -> int:
    """Return how many cores the calling code may keep busy.

    That is the smaller of the process's CPU quota and the user's limit on PyTorch's threads. A
    worker of `parallel_map` gets only its share of them.
    """
    return min(_cpu_quota(), _thread_budget.get() or torch.get_num_threads())


@contextmanager
def one_thread() -> Iterator[None]:
    """Run each PyTorch operation in the `with` block on a single thread."""
    with _limit_threads(1):
        yield


def threads_for(operations: float) -> AbstractContextManager[None]:
    """Return a context in which PyTorch uses `usable_cores` for large work, and otherwise one.

    `operations` estimates the floating-point operations in the block, and large means above
    `_OPERATIONS_WORTH_TORCH_THREADS`. Use it round a few large matrix products or factorisations,
    whose threads seldom have to wait.
    """
    return _limit_threads(usable_cores() if operations > _OPERATIONS_WORTH_TORCH_THREADS else 1)


def count_parallel_pieces(n_rows: int, max_rows_per_piece: int, operations: float) -> int:
    """Return how many even pieces to split `n_rows` rows into, for `parallel_map`.

    No piece has more than `max_rows_per_piece` rows. `operations` estimates the floating-point
    operations for all the rows. Above `_OPERATIONS_WORTH_A_POOL`, the result is rounded up to a
    multiple of `usable_cores`, so that all stay busy. It is then capped at `n_rows`.
    """
    n_cores = usable_cores() if operations > _OPERATIONS_WORTH_A_POOL else 1
    pieces_per_core = math.ceil(n_rows / max_rows_per_piece / n_cores)
    return min(n_rows, n_cores * pieces_per_core)


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], operations: float
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, using a pool of threads if the work is large.

    `operations` estimates the floating-point operations for all the items together, and large means
    above `_OPERATIONS_WORTH_A_POOL`. Each call runs with one PyTorch thread and no gradients, and
    sees the caller's context variables.
    """
    is_worth_a_pool = len(items) > 1 and operations > _OPERATIONS_WORTH_A_POOL
    n_cores = usable_cores() if is_worth_a_pool else 1
    n_workers = min(n_cores, len(items))

    def run(item: Item) -> Result:
        """Call `function` on one item within this worker's share of the cores, unless cancelled."""
        check_cancelled()
        if n_workers > 1:
            _thread_budget.set(n_cores // n_workers)
        with one_thread(), torch.no_grad():
            return function(item)

    if n_workers <= 1:
        yield from map(run, items)
        return

    pool = ThreadPoolExecutor(n_workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, run, item))
            # Staying only a little ahead of the consumer bounds the memory that results hold.
            if len(pending) > 2 * n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _limit_threads(n_threads: int) -> Iterator[None]:
    """Set the calling thread's OpenMP and MKL thread counts to `n_threads` for a `with` block.

    `torch.set_num_threads` would not do, since it also reaches the process's other threads.
    """
    # In a new thread, this call also makes PyTorch apply its own setting first.
    torch_threads = torch.get_num_threads()
    token = _thread_budget.set(_thread_budget.get() or torch_threads)
    runtimes = _openmp_runtimes()
    earlier_openmp = [runtime.get_num_threads() for runtime in runtimes]
    set_mkl_threads = _mkl_thread_setter()
    earlier_mkl = set_mkl_threads(n_threads)
    for runtime in runtimes:
        runtime.set_num_threads(n_threads)
    try:
        yield
    finally:
        for runtime, earlier in zip(runtimes, earlier_openmp, strict=True):
            runtime.set_num_threads(earlier)
        set_mkl_threads(earlier_mkl)
        _thread_budget.reset(token)


@cache
def _openmp_runtimes() -> list[Any]:
    """Return threadpoolctl's controller for each OpenMP runtime that is loaded in the process."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp").lib_controllers


@cache
def _mkl_thread_setter() -> Callable[[int], int]:
    """Return a function that sets the calling thread's MKL thread count and returns the old one.

    Some builds of PyTorch hold MKL inside themselves. For the others, the function does nothing.
    """
    torch_library = ctypes.CDLL(torch._C.__file__)
    return getattr(torch_library, "MKL_Set_Num_Threads_Local", lambda n_threads: n_threads)


@cache
def _cpu_quota() -> int:
    """Return how many CPUs the process may use, within any quota that its container sets."""
    from joblib import cpu_count

    return cpu_count()
