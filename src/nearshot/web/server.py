"""Listening on a port, and running an app there with uvicorn until told to stop."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from nearshot.errors import InputError
from nearshot.web.logs import log_faults
from nearshot.web.shutdown import RefuseWhenCutOff, exit_within, handle_stop_signals
from nearshot.wording import Option

LOOPBACK = "127.0.0.1"
_MAX_PORT = 65_535
_MAX_PENDING_CONNECTIONS = 1024

# The docs promise that a server ends within 30 seconds of being told to stop.
_SECONDS_TO_FINISH_REQUESTS = 25
_SECONDS_TO_CLOSE_FILES = 4

_SWITCH_INTERVAL_SECONDS = 5e-5
"""How long a thread waits for the GIL before it asks for it.

A request gives up the GIL very often, and by default would wait 5 ms each time to get it back.
"""


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost", or an IP address that only this machine can reach."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    """Open and return a TCP socket that listens on `host` and `port`. Port 0 takes any free one.

    If that fails, raise an `InputError` that says which of the two to change.
    """
    if not 0 <= port <= _MAX_PORT:
        raise InputError(Option("port"), " must be from 0 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=_MAX_PENDING_CONNECTIONS
        )
    except OSError as error:
        # A failed look-up of the host's name has a negative code, which `strerror` does not know.
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        option = Option("port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host")
        problem = f"Cannot listen on port {port} of {host}: {reason}. Choose another "
        raise InputError(problem, option, ".") from error
    # Otherwise each response's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_address(listener: socket.socket) -> str:
    """Return the URL of a listening socket, such as "http://127.0.0.1:8000"."""
    host, port = listener.getsockname()[:2]
    is_ipv6 = ":" in host
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"


class _ServerWithDeadline(uvicorn.Server):
    """A uvicorn server whose shutdown cannot be held up by a thread that goes on computing."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Set a deadline for the whole process to end, and then shut down as uvicorn does."""
        exit_within(_SECONDS_TO_FINISH_REQUESTS + _SECONDS_TO_CLOSE_FILES)
        await super().shutdown(sockets)


def run(app: ASGIApp, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve `app` on `listener` until Ctrl-C or SIGTERM, then give open requests time to finish.

    They get `_SECONDS_TO_FINISH_REQUESTS`. `announce` is called just before serving starts, once a
    signal would stop it cleanly. The process is meant to end after this returns. If anything keeps
    it alive, a deadline ends it.
    """
    config = uvicorn.Config(
        RefuseWhenCutOff(app),
        log_config=None,
        log_level="error",
        access_log=False,  # An address may hold a token.
        lifespan="off",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    log_faults()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    server = _ServerWithDeadline(config)
    # uvicorn restores this handler as it stops, so a repeated signal cannot interrupt the closing.
    handle_stop_signals(server.handle_exit)
    try:
        with listener:
            announce()
            server.run([listener])
    except KeyboardInterrupt:  # A hang-up raises it, and skips uvicorn's shutdown.
        exit_within(_SECONDS_TO_CLOSE_FILES)
