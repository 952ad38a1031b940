"""Listening on a port until told to stop."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn

from nearshot.errors import InputError
from nearshot.web.logs import log_faults
from nearshot.web.shutdown import RefuseWhenCutOff, exit_within, handle_stop_signals
from nearshot.wording import Option

LOOPBACK = "127.0.0.1"
_SECONDS_TO_FINISH, _SECONDS_TO_CLOSE = 25, 4
"""For the requests under way, and then for closing files. The docs promise an end within 30."""
_TURN_SECONDS = 5e-5
"""A request asks for the interpreter very often, and by default would wait 5 ms each time."""


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free."""
    if not 0 <= port < 2**16:
        raise InputError(Option("port"), " must be from 0 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        option = Option("port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host")
        problem = f"Cannot listen on port {port} of {host}: {reason}. Choose another "
        raise InputError(problem, option, ".") from error
    # Otherwise each answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop as uvicorn does, with a deadline for the whole process."""
        exit_within(_SECONDS_TO_FINISH + _SECONDS_TO_CLOSE)
        await super().shutdown(sockets)


def run(app: Any, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until Ctrl-C or SIGTERM, and then give the requests under way time to finish.

    The process is meant to end next. If anything keeps it alive, it is ended at a deadline.
    """
    config = uvicorn.Config(
        RefuseWhenCutOff(app),
        log_config=None,
        log_level="error",
        access_log=False,  # An address may hold a token.
        lifespan="off",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    log_faults()
    sys.setswitchinterval(_TURN_SECONDS)
    server = _Server(config)
    # uvicorn puts this back when it stops, so a repeated signal cannot interrupt the closing.
    handle_stop_signals(server.handle_exit)
    try:
        with listener:
            announce()
            server.run([listener])
    except KeyboardInterrupt:  # A hang-up raises it, and skips uvicorn's shutdown.
        exit_within(_SECONDS_TO_CLOSE)
