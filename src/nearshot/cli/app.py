"""The `nearshot` program: its list of commands, its exit statuses, and its process's settings."""

import errno
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Group, Parameter

from nearshot import __version__
from nearshot.cli.evaluate import evaluate
from nearshot.cli.fit import fit
from nearshot.cli.help_pages import LAYOUTS, GroupedHelpFormatter, format_default
from nearshot.cli.identify import identify
from nearshot.cli.label import label
from nearshot.cli.messages import format_message, print_notices
from nearshot.cli.predict import predict
from nearshot.cli.pretrain import pretrain
from nearshot.cli.reproduce import reproduce
from nearshot.cli.serve import serve
from nearshot.cli.suggest import suggest
from nearshot.cli.themes import themes
from nearshot.cli.train import train
from nearshot.errors import NearshotError, translate_memory_errors
from nearshot.files.privacy import track_inputs
from nearshot.wording import escape_control_codes

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Commands for your data": [label, themes, suggest, predict, evaluate, fit, serve, pretrain],
    "Commands for researchers": [train, identify, reproduce],
}
"""Every command, under the title and in the order with which `nearshot --help` lists it."""

_TEXT_FLAGS = ("--unlabelled", "--label-separator")
"""The flags whose value is a cell's text, which may well start with a hyphen."""
_HYPHENED_VALUE = re.compile(r"-+|-[\d.].*")

_STATUS_ERROR = 2
# A shell reports a process that a signal ended as 128 plus the signal's number.
_STATUS_INTERRUPTED = 130
_STATUS_CLOSED_PIPE = 141

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def _build_app() -> App:
    """Return the parser of the whole command line, with every command registered."""
    app = App(
        name="nearshot",
        help="Predictions from a few labelled examples, with attention as the learning algorithm.",
        version=__version__,
        help_format="plaintext",
        # With no `negative`, a switch gets no --no-NAME of its own.
        default_parameter=Parameter(negative=(), show_default=format_default),
        # Only --help and --version are left in this group, which comes last.
        group_commands=Group("Options", sort_key=len(_COMMANDS)),
    )
    for group_position, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=group_position)
        for position, command in enumerate(commands):
            formatter = GroupedHelpFormatter(LAYOUTS.get(command.__name__, {}))
            app.command(command, group=group, sort_key=position, help_formatter=formatter)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run the command that `arguments` spell, and return its exit status.

    `arguments` leave out the program's name. The status is 0 on success, 130 after an interrupt,
    141 if the output's pipe closes, and 2 for a `NearshotError`, a usage error, a lack of memory or
    any other `OSError`, which is printed as one line on standard error. Any other exception is a
    bug, and passes through.
    """
    try:
        with print_notices(), translate_memory_errors(), track_inputs():
            _parse_and_call(arguments)
    except (NearshotError, CycloptsError) as error:
        message = format_message(error.args) if isinstance(error, NearshotError) else str(error)
        _print_error(" ".join(message.splitlines()))
        return _STATUS_ERROR
    except KeyboardInterrupt:
        with suppress(OSError):  # After a hang-up there is no terminal to tell.
            _print_error("interrupted.")
        return _STATUS_INTERRUPTED
    except OSError as error:
        _discard_standard_output()
        if _is_closed_pipe(error):
            return _STATUS_CLOSED_PIPE
        _print_error(f"{error}.")
        return _STATUS_ERROR
    return 0


def _parse_and_call(arguments: Sequence[str]) -> None:
    """Parse the arguments, call the command that they name, and flush its output."""
    tokens = _protect_values(arguments)
    command, bound, _ = _build_app().parse_args(tokens, print_error=False, exit_on_error=False)
    command(*bound.args, **bound.kwargs)
    sys.stdout.flush()  # A closed pipe must show here, where it can still be handled.


def _protect_values(arguments: Sequence[str]) -> list[str]:
    """Return the arguments, rewritten so that the parser takes no value for a flag.

    A lone hyphen is a path, unless it is the value of one of the `_TEXT_FLAGS`.
    """
    tokens: list[str] = []
    for argument in arguments:
        if tokens and tokens[-1] in _TEXT_FLAGS and _HYPHENED_VALUE.fullmatch(argument):
            tokens[-1] += f"={argument}"
        else:
            tokens.append("./-" if argument == "-" else argument)
    return tokens


def _print_error(message: str) -> None:
    """Print a message on standard error after the program's name, with control codes escaped."""
    print(f"nearshot: {escape_control_codes(message)}", file=sys.stderr)


def _is_closed_pipe(error: OSError) -> bool:
    """Return whether an error means that the program reading our output, such as `head`, has quit.

    Windows reports that as an invalid argument, with no file's name.
    """
    if isinstance(error, BrokenPipeError):
        return True
    is_nameless_invalid_argument = error.errno == errno.EINVAL and error.filename is None
    return sys.platform == "win32" and is_nameless_invalid_argument


def _discard_standard_output() -> None:
    """Point standard output at the null device, after a write may have failed.

    Python would otherwise fail again, noisily, when it flushes on the way out.
    """
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def prepare_process() -> None:
    """Set up signals, output, threads, garbage collection and warnings for a command's process.

    These settings hold for the whole process, so the library leaves them alone when it is imported.
    """
    _treat_stop_signals_as_interrupts()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console's code page may lack a character.
    # Training and the baselines use all of OpenMP's threads, which by default spin while they wait.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    # PyTorch's import makes very many lasting objects. Searching them for cycles again and again
    # would take longer than a small fit.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # An odd picture, or a baseline that has not converged, is nothing that a user can act on.
    warnings.filterwarnings("ignore", module=r"(PIL|sklearn)\.")


def _treat_stop_signals_as_interrupts() -> None:
    """Make SIGTERM, SIGHUP and SIGBREAK raise `KeyboardInterrupt`, as Ctrl-C does.

    The command then unwinds, and leaves no half-written file. A signal that is being ignored, as
    under `nohup`, stays ignored.
    """
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)  # No platform has all three.
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def main() -> None:
    """Run the command in `sys.argv`, and end the process with its exit status."""
    prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()  # Python would search all of PyTorch's objects for cycles on the way out.
    sys.exit(status)
