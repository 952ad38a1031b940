"""How many requests, and how many rows, the service holds at once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

from nearshot.data import limits

RETRY_SOON = {"Retry-After": "1"}
_COSTLY_SHARE = 0.75
"""Of each limit. The rest is kept for cheap requests."""


class Admission:
    """Count what is held, and refuse with a 503 what does not fit. Only the event loop calls it."""

    def __init__(self) -> None:
        self._held = Counter[limits.Limit]()

    @property
    def is_full(self) -> bool:
        """Return whether even a request of one row might be refused."""
        whole = (limits.WAITING_REQUESTS, limits.WAITING_ROWS)
        return any(self._held[limit] >= limit.maximum for limit in (*whole, *map(_costly, whole)))

    @contextmanager
    def request(self) -> Iterator[None]:
        """Hold a place for a request, from before its body is read."""
        with self._holding(limits.WAITING_REQUESTS, 1):
            yield

    @contextmanager
    def rows(self, n_rows: int, is_costly: bool) -> Iterator[None]:
        """Hold places for a request's rows, once its cost is known."""
        with (
            self._holding(limits.WAITING_ROWS, n_rows),
            self._holding(_costly(limits.WAITING_REQUESTS), 1 if is_costly else 0),
            self._holding(_costly(limits.WAITING_ROWS), n_rows if is_costly else 0),
        ):
            yield

    @contextmanager
    def _holding(self, limit: limits.Limit, size: int) -> Iterator[None]:
        if self._held[limit] + size > limit.maximum:
            raise HTTPException(503, f"{limit.error('The work')} Try again soon.", RETRY_SOON)
        self._held[limit] += size
        try:
            yield
        finally:
            self._held[limit] -= size


def _costly(limit: limits.Limit) -> limits.Limit:
    most = max(1, int(_COSTLY_SHARE * limit.maximum))
    return limits.Limit(most, f"{limit.description}, counting only costly requests")
