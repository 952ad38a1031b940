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

from nearshot.data import limits
from nearshot.web.server import is_loopback

Check = Callable[[HTTPConnection], None]
"""It raises `HTTPException` to refuse."""


class Guard:
    """Refuse a request that fails the app's own check, or whose body is over the limit."""

    def __init__(
        self, app: ASGIApp, check: Check, headers: Mapping[str, str] | None = None
    ) -> None:
        """The `headers` are added to each answer."""
        self.app, self.check, self.headers = app, check, headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            """Count the body as it arrives, since one in chunks declares no length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_body_length(received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.headers)
            await send(message)

        request = HTTPConnection(scope)
        try:
            self.check(request)
            _check_body_length(int(request.headers.get("content-length", 0)))
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send_with_headers)
        return await self.app(scope, receive_within_limit, send_with_headers)


def _check_body_length(length: int) -> None:
    if length > limits.BODY_BYTES.maximum:
        raise HTTPException(413, str(limits.BODY_BYTES.error("The body")))


def names_this_machine(request: HTTPConnection) -> bool:
    """A web site can point its own name at 127.0.0.1, and the browser then sends that name."""
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + request.headers.get("host", "")).hostname or "")
    return False


def is_same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode())
