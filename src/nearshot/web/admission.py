"""Admission control: limits on how many requests, and how many rows, the service holds at once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

from nearshot.data import limits
from nearshot.data.limits import Limit

RETRY_SOON = {"Retry-After": "1"}
"""The header of a 503 response, which asks the caller to try again in a second."""
_COSTLY_SHARE = 0.75
"""The share of each limit that costly requests may take. The rest is kept for cheap ones."""


class Admission:
    """A count of the requests and rows in hand, which refuses with a 503 any that do not fit.

    Only the event loop calls it, so it needs no lock.
    """

    def __init__(self) -> None:
        self._in_use = Counter[Limit]()

    @property
    def is_full(self) -> bool:
        """Return whether some limit is reached, so that a request of one row might be refused."""
        overall_limits = [limits.WAITING_REQUESTS, limits.WAITING_ROWS]
        costly_limits = [_limit_for_costly(limit) for limit in overall_limits]
        return any(self._in_use[limit] >= limit.maximum for limit in overall_limits + costly_limits)

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Count one request during the `with` block, or raise a 503 if there are too many.

        Enter this before the request's body is read, so that the bodies in memory are bounded too.
        """
        with self._reserve(limits.WAITING_REQUESTS, 1):
            yield

    @contextmanager
    def admit_rows(self, n_rows: int, *, is_costly: bool) -> Iterator[None]:
        """Count `n_rows` as in hand during the `with` block, or raise a 503 if there are too many.

        A request that `is_costly`, meaning slow to predict, also counts against lower limits, which
        keep room for quick requests.
        """
        with (
            self._reserve(limits.WAITING_ROWS, n_rows),
            self._reserve(_limit_for_costly(limits.WAITING_REQUESTS), 1 if is_costly else 0),
            self._reserve(_limit_for_costly(limits.WAITING_ROWS), n_rows if is_costly else 0),
        ):
            yield

    @contextmanager
    def _reserve(self, limit: Limit, amount: int) -> Iterator[None]:
        """Use `amount` of a limit during the `with` block, or raise a 503 if less is left."""
        if self._in_use[limit] + amount > limit.maximum:
            raise HTTPException(503, f"{limit.error('The work')} Try again soon.", RETRY_SOON)
        self._in_use[limit] += amount
        try:
            yield
        finally:
            self._in_use[limit] -= amount


def _limit_for_costly(limit: Limit) -> Limit:
    """Return three quarters of `limit`, at least 1, for slow requests, to leave quick ones room."""
    maximum = max(1, int(_COSTLY_SHARE * limit.maximum))
    return Limit(maximum, f"{limit.description}, counting only costly requests")
