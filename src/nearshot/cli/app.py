"""The `nearshot` command, and how it ends."""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from nearshot import __version__
from nearshot.cli.evaluate import evaluate
from nearshot.cli.fit import fit
from nearshot.cli.identify import identify
from nearshot.cli.label import label
from nearshot.cli.messages import notice_printer, sentence
from nearshot.cli.predict import predict
from nearshot.cli.pretrain import pretrain
from nearshot.cli.reproduce import reproduce
from nearshot.cli.serve import serve
from nearshot.cli.suggest import suggest
from nearshot.cli.train import train
from nearshot.errors import NearshotError, translate_memory_errors
from nearshot.files.privacy import track_inputs
from nearshot.notices import listening
from nearshot.wording import escape_control_codes

app = App(
    name="nearshot",
    help="Predictions from a few labelled examples, with attention as the learning algorithm.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Any] = [
    label,
    suggest,
    predict,
    evaluate,
    fit,
    serve,
    pretrain,
    train,
    identify,
    reproduce,
]
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        with listening(notice_printer()), translate_memory_errors(), track_inputs():
            # A lone hyphen is a path, though the parser would take it for a flag.
            words = ["./-" if word == "-" else word for word in arguments]
            command, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except (NearshotError, CycloptsError) as error:
        text = sentence(error.args) if isinstance(error, NearshotError) else str(error)
        print(f"nearshot: {escape_control_codes(' '.join(text.splitlines()))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        with suppress(OSError):  # After a hang-up there is no terminal to tell.
            print("nearshot: interrupted.", file=sys.stderr)
        return 130
    except OSError as error:
        _abandon_output()
        if _is_closed_pipe(error):
            return 141
        print(f"nearshot: {escape_control_codes(str(error))}.", file=sys.stderr)
        return 2
    return 0


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument."""
    is_nameless = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_nameless)


def _abandon_output() -> None:
    """Python would otherwise fail again, noisily, when it flushes on the way out."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def prepare_process() -> None:
    """Settings that only the owner of a process may change."""
    # A request to stop unwinds like Ctrl-C, so that no half-written file is left.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console's code page may lack a character.
    # Training and the baselines use all of OpenMP's threads, which by default spin while they wait.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    # PyTorch's import makes very many lasting objects. Searching them for cycles, again and again
    # and once more on the way out, would take longer than a small fit.
    gc.set_threshold(100_000)
    # An odd picture, or a baseline that has not converged, is nothing that a user can act on.
    warnings.filterwarnings("ignore", module=r"(PIL|sklearn)\.")


def main() -> None:
    prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
