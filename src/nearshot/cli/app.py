"""The `nearshot` command, and how it ends."""

import gc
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
from nearshot.cli.messages import notice_printer, sentence
from nearshot.cli.predict import predict
from nearshot.cli.pretrain import pretrain
from nearshot.cli.reproduce import reproduce
from nearshot.cli.train import train
from nearshot.errors import NearshotError
from nearshot.notices import listening
from nearshot.wording import printable

app = App(
    name="nearshot",
    help="Predictions from a few labelled examples, with attention as the learning algorithm.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Any] = [predict, evaluate, fit, pretrain, train, identify, reproduce]
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        with listening(notice_printer()):
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except (NearshotError, CycloptsError) as error:
        text = sentence(error.args) if isinstance(error, NearshotError) else str(error)
        print(f"nearshot: {printable(' '.join(text.splitlines()))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("nearshot: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        _abandon_output()
        return 141
    except (OSError, MemoryError) as error:
        print(f"nearshot: {printable(str(error)) or 'out of memory'}.", file=sys.stderr)
        _abandon_output()
        return 2
    return 0


def _abandon_output() -> None:
    """Python would otherwise fail again, noisily, when it flushes on the way out."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # A request to stop unwinds like Ctrl-C, so that no half-written file is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # PyTorch's import makes very many lasting objects. Searching them for cycles, again and again
    # and once more on the way out, would take longer than a small fit.
    gc.set_threshold(100_000)
    # An odd picture, or a baseline that has not converged, is nothing that a user can act on.
    warnings.filterwarnings("ignore", module=r"(PIL|sklearn)\.")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
