"""Checks that a request must pass before anything reads it."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearshot.web.server import is_loopback

Check = Callable[[HTTPConnection], None]
"""It raises `HTTPException` to refuse."""


class Guard:
    def __init__(
        self, app: ASGIApp, check: Check, headers: Mapping[str, str] | None = None
    ) -> None:
        """The `headers` are added to each answer."""
        self.app, self.check, self.headers = app, check, headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self.check(HTTPConnection(scope))
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.headers)
            await send(message)

        return await self.app(scope, receive, send_with_headers)


def names_this_machine(request: HTTPConnection) -> bool:
    """A web site can point its own name at 127.0.0.1, and the browser then sends that name."""
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + request.headers.get("host", "")).hostname or "")
    return False


def is_same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode())
