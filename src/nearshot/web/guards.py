"""Checks that a request must pass before any route reads it."""

import secrets
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearshot.data import limits
from nearshot.web.server import is_loopback

RequestCheck = Callable[[HTTPConnection], None]
"""A function that raises `HTTPException` to refuse a request."""


class Guard:
    """ASGI middleware that refuses a request if it fails `check`, or if its body is too large.

    It wraps `app`. `check` takes the request, and raises `HTTPException` to refuse it. The guard
    also adds `headers` to its refusals, and to every response that `app` sends.
    """

    def __init__(
        self, app: ASGIApp, check: RequestCheck, headers: Mapping[str, str] | None = None
    ) -> None:
        self.app = app
        self.check = check
        self.headers = headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check one request, and then pass it to the app or send a refusal as JSON."""
        n_bytes_received = 0

        async def receive_within_limit() -> Message:
            """Receive the request's next message, and raise a 413 once its body is too large.

            A body that comes in chunks declares no length, so it is counted as it arrives.
            """
            nonlocal n_bytes_received
            message = await receive()
            n_bytes_received += len(message.get("body", b""))
            _check_body_length(n_bytes_received)
            return message

        async def send_with_headers(message: Message) -> None:
            """Send a message of the response, adding the guard's headers to the first."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.headers)
            await send(message)

        request = HTTPConnection(scope)
        try:
            self.check(request)
            _check_body_length(int(request.headers.get("content-length", 0)))
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await refusal(scope, receive, send_with_headers)
        else:
            await self.app(scope, receive_within_limit, send_with_headers)


def _check_body_length(n_bytes: int) -> None:
    """Raise a 413 if a request's body of this size is over the limit."""
    if n_bytes > limits.BODY_BYTES.maximum:
        raise HTTPException(413, str(limits.BODY_BYTES.error("The body")))


def has_loopback_host(request: HTTPConnection) -> bool:
    """Return whether the request's Host header is "localhost" or a loopback address.

    This defeats DNS rebinding: a web site can point its own name at 127.0.0.1, but the browser
    then sends that name as the host.
    """
    try:
        hostname = urlsplit("//" + request.headers.get("host", "")).hostname
    except ValueError:
        return False
    return is_loopback(hostname or "")


def is_same_token(presented: str, token: str) -> bool:
    """Return whether a caller has `presented` the secret `token`, comparing in constant time."""
    return secrets.compare_digest(presented.encode(errors="replace"), token.encode())
