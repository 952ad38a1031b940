"""The command `nearshot serve`, which serves a saved model's predictions over HTTP."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.cli.messages import release_routine_notices, silence_if
from nearshot.errors import InputError
from nearshot.wording import Option, escape_control_codes
from nearshot.workflows.options import DataOptions


def serve(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Parameter(env_var="NEARSHOT_TOKEN")] = None,
    balanced: bool = False,
    dates: str | None = None,
    encoder: tuple[str, ...] = ("auto",),
    device: str = "cpu",
    quiet: bool = False,
) -> None:
    """Answer rows over HTTP, from a saved model.

    Parameters
    ----------
    model
        A file from `nearshot fit`. Replace it, and the new one is served.
    host
        The address to listen on. Any but this machine's own needs a token.
    port
        The port to listen on. 0 takes any that is free.
    token
        What callers must send as Authorization: Bearer TOKEN.
    balanced
        Decide as if the classes were equally common.
    dates
        day-first, month-first or year-first, for dates such as 01/02/03.
    encoder
        The folder of a copy of the model's encoder. Repeat the flag for more.
    device
        The PyTorch device to compute on, such as cuda.
    quiet
        Hide notes, warnings and progress bars.
    """
    from nearshot.web import server
    from nearshot.web.shutdown import exit_on_stop_signal

    if not (token or server.is_loopback(host)):
        risk = f"Other machines can reach {host}, and the model shows its examples. Pass "
        raise InputError(risk, Option("token"), ", or set NEARSHOT_TOKEN.")
    if token and not _can_be_sent_in_header(token):
        raise InputError(Option("token"), " must be plain ASCII, as a header is.")

    # Callers' rows seldom repeat, and the cache would cost each a write to disk.
    options = DataOptions(
        balanced=balanced, dates=dates, encoder=encoder, device=device, no_cache=True
    )
    with suppress(KeyboardInterrupt), silence_if(quiet):
        with exit_on_stop_signal():  # Unwinding would wait for any download to finish.
            from nearshot.web.service import create_service
            from nearshot.workflows.serving import ModelWatcher

            watched = ModelWatcher(model, options)
        with server.listen(host, port) as listener, watched.watching():

            def announce() -> None:
                """Print any notices from loading, and then which model is served where."""
                release_routine_notices()
                address = server.format_address(listener)
                print(f"Serving {escape_control_codes(str(model))} at {address}", flush=True)

            server.run(create_service(watched, token or None), listener, announce)


def _can_be_sent_in_header(token: str) -> bool:
    """Return whether a token is printable ASCII with no space at either end."""
    return token.isascii() and token.isprintable() and token == token.strip()
