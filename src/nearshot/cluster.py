"""Spreading queries, or the runs of a sweep, over Dask workers."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from uuid import uuid4

from nearshot.core.cores import usable_cores
from nearshot.errors import NearshotError, import_extra
from nearshot.notices import Notice, collected, notify
from nearshot.progress import hide_progress
from nearshot.wording import quote

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 5, 60
Item = TypeVar("Item")
Result = TypeVar("Result")


class Cluster:
    def __init__(self, dask: Any, client: Any) -> None:
        self._dask, self._client = dask, client

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, with few items in flight. The function goes to each worker once.

        A worker that dies takes nothing with it: the scheduler holds its items and runs them again,
        and one that joins later is sent the function too.
        """
        name, waiting = f"nearshot-{uuid4().hex}", deque[Any]()
        plugin: Any = type("Carrier", (self._dask.WorkerPlugin,), {})()
        plugin.function = function
        self._client.register_plugin(plugin, name=name)
        most = 2 * max(1, sum(self._client.nthreads().values()))
        try:
            for item in items:
                waiting.append(self._client.submit(_work, name, _Sealed(item), pure=False))
                if len(waiting) > most:
                    yield self._result(waiting.popleft())
            while waiting:
                yield self._result(waiting.popleft())
        finally:
            if self._client.status == "running":
                self._client.cancel(list(waiting))
                with suppress(OSError):  # A worker that has just died must not spoil the work.
                    self._client.unregister_worker_plugin(name)

    def _result(self, future: Any) -> Any:
        deserted = 0
        while True:
            try:
                result, notices = future.result(timeout=1)
                break
            except TimeoutError:
                deserted = 0 if self._client.nthreads() else deserted + 1
                if deserted > _SECONDS_FOR_A_WORKER:
                    raise NearshotError(
                        "The cluster has no workers. Start some, and run again."
                    ) from None
            except NearshotError:
                raise
            except Exception as error:  # Dask's own, or anything that a worker's machine raised.
                reason = f"{type(error).__name__}: {str(error)[:200]}"
                raise NearshotError(
                    f"The cluster failed ({reason}). Check that its workers run this nearshot."
                ) from error
        for notice in notices:
            notify(notice)
        return result


class _Sealed:
    """Keeps Dask from looking inside an item for tasks of its own."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _work(name: str, sealed: _Sealed) -> tuple[Any, list[Notice]]:
    from distributed import get_worker

    with collected() as notices, hide_progress():
        plugin: Any = get_worker().plugins[name]
        result = plugin.function(sealed.item)
    return result, notices


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """`local` starts a worker process for each core, reachable from this machine only."""
    dask = import_extra("distributed", extra="cluster", purpose="A cluster")
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        target = (
            stack.enter_context(local_cluster(usable_cores())) if address == "local" else address
        )
        try:
            client = stack.enter_context(
                dask.Client(target, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise NearshotError(
                f"No Dask scheduler answers at {quote(address)}. Check the address, such as "
                "tcp://HOST:8786, and that `dask scheduler` is running there."
            ) from error
        yield Cluster(dask, client)


def local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    # Without an address of its own, the scheduler's status page would listen on every interface.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
