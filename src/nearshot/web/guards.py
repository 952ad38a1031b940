"""Checks that a request must pass before anything reads it."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nearshot.web.server import is_loopback

Check = Callable[[HTTPConnection], None]
"""It raises `HTTPException` to refuse."""


class Guard:
    def __init__(self, app: ASGIApp, check: Check) -> None:
        self.app, self.check = app, check

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self.check(HTTPConnection(scope))
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send)
        return await self.app(scope, receive, send)


def names_this_machine(request: HTTPConnection) -> bool:
    """A web site can point its own name at 127.0.0.1, and the browser then sends that name."""
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + request.headers.get("host", "")).hostname or "")
    return False


def is_same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode())
