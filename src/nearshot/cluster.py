"""Spreading work, such as chunks of queries or the runs of a sweep, over Dask workers."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from nearshot.core.cores import usable_cores
from nearshot.errors import NearshotError, import_extra
from nearshot.notices import Notice, collect_notices, notify
from nearshot.progress import hide_progress
from nearshot.wording import quote

if TYPE_CHECKING:
    from distributed import Client, Future, LocalCluster

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 5
_MAX_SECONDS_WITHOUT_WORKERS = 60
_PENDING_ITEMS_PER_THREAD = 2
_MAX_REASON_LENGTH = 200


class Cluster:
    """A connection to a Dask scheduler, which maps a function over items on its workers.

    `distributed` is Dask's module of that name, which is an optional dependency. `client` is a Dask
    client that is already connected, and that the caller must close.
    """

    def __init__(self, distributed: ModuleType, client: "Client") -> None:
        self._distributed = distributed
        self._client = client

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, computed on the workers.

        Only a few items for each worker's thread are in flight at a time, and `function` is sent to
        each worker once. If a worker dies, the scheduler runs its items again, up to its own limit
        on retries, and a worker that joins later is sent `function` too.
        """
        plugin_name = self._send_to_workers(function)
        n_threads = max(1, sum(self._client.nthreads().values()))
        max_pending = _PENDING_ITEMS_PER_THREAD * n_threads
        pending: deque[Future[Any]] = deque()
        try:
            for item in items:
                future = self._client.submit(_run_on_worker, plugin_name, _Opaque(item), pure=False)
                pending.append(future)
                if len(pending) > max_pending:
                    yield self._wait_for_result(pending.popleft())
            while pending:
                yield self._wait_for_result(pending.popleft())
        finally:
            if self._client.status == "running":
                self._client.cancel(list(pending))
                with suppress(OSError):  # A worker that has just died must not spoil the work.
                    self._client.unregister_worker_plugin(plugin_name)

    def _send_to_workers(self, function: Callable[[Item], Result]) -> str:
        """Send `function` to all present and future Dask workers, and return a name to find it by.

        It travels inside a Dask worker plugin, and the name is that plugin's.
        """
        plugin_name = f"nearshot-{uuid4().hex}"
        # The class is made here because its base comes from an optional dependency.
        plugin_class = type("Carrier", (self._distributed.WorkerPlugin,), {})
        plugin = plugin_class()
        plugin.function = function
        self._client.register_plugin(plugin, name=plugin_name)
        return plugin_name

    def _wait_for_result(self, future: "Future[tuple[Result, list[Notice]]]") -> Result:
        """Wait for one item's result, pass on the notices that its worker gave, and return it.

        Raise `NearshotError` if the work fails, or if the cluster has no workers for a minute.
        """
        seconds_without_workers = 0
        while True:
            try:
                result, notices = future.result(timeout=1)
                break
            except TimeoutError:
                has_workers = bool(self._client.nthreads())
                seconds_without_workers = 0 if has_workers else seconds_without_workers + 1
                if seconds_without_workers > _MAX_SECONDS_WITHOUT_WORKERS:
                    raise NearshotError(
                        "The cluster has no workers. Start some, and run again."
                    ) from None
            except NearshotError:
                raise
            except Exception as error:  # Dask's own, or anything that a worker's machine raised.
                reason = f"{type(error).__name__}: {str(error)[:_MAX_REASON_LENGTH]}"
                raise NearshotError(
                    f"The cluster failed ({reason}). Check that its workers run this nearshot."
                ) from error
        for notice in notices:
            notify(notice)
        return result


class _Opaque:
    """A wrapper that keeps Dask from searching an item for tasks of its own.

    Dask looks inside a tuple, list or dict that is passed to a task, but not inside an ordinary
    object. `item` is stored unchanged, as the attribute of that name.
    """

    def __init__(self, item: object) -> None:
        self.item = item


def _run_on_worker(plugin_name: str, wrapped: _Opaque) -> tuple[Any, list[Notice]]:
    """Apply a function to one item on a Dask worker, and return (result, messages for the user).

    The function was sent earlier, in the worker plugin called `plugin_name`. `wrapped` holds the
    item, hidden so that Dask does not take its contents for tasks.
    """
    from distributed import get_worker

    with collect_notices() as notices, hide_progress():
        plugin: Any = get_worker().plugins[plugin_name]
        result = plugin.function(wrapped.item)
    return result, notices


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`, and yield the cluster for the `with` block.

    The address "local" starts a worker process for each core, reachable from this machine only.
    Log messages below the critical level are suppressed meanwhile.
    """
    distributed = import_extra("distributed", extra="cluster", purpose="A cluster")
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        scheduler: str | LocalCluster = address
        if address == "local":
            scheduler = stack.enter_context(start_local_cluster(usable_cores()))
        try:
            client = stack.enter_context(
                distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise NearshotError(
                f"No Dask scheduler answers at {quote(address)}. Check the address, such as "
                "tcp://HOST:8786, and that `dask scheduler` is running there."
            ) from error
        yield Cluster(distributed, client)


def start_local_cluster(n_workers: int) -> "LocalCluster":
    """Start a Dask cluster of `n_workers` single-threaded processes, on 127.0.0.1 only."""
    from distributed import LocalCluster

    # Without an address of its own, the scheduler's status page would listen on every interface.
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
