"""Encoding text on one core while PyTorch, which takes a second or more, loads on another.

This only guesses at what the command will encode. It changes no result, and gives no notice or
error: the command meets those itself. Nothing that it imports may need PyTorch.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from nearshot.data.cells import format_cells
from nearshot.encoders.catalogue import find_encoder, is_on_disk
from nearshot.encoders.onnx_text import MINILM_NAME
from nearshot.encoders.presets import PRESETS
from nearshot.encoders.text import StoppableTask
from nearshot.errors import NearshotError
from nearshot.features.kinds import infer_column_kind
from nearshot.files.catalogue import read_chunks
from nearshot.notices import collected
from nearshot.workflows.options import DataOptions

_MOST_BYTES, _MOST_CELLS, _MOST_COLUMNS = 2**20, 2000, 50
"""Beyond these, reading twice would cost more than is gained."""
_TURN_SECONDS = 1e-4
"""The encoder asks for the interpreter often, and by default would wait 5 ms each time."""


@contextmanager
def head_start(paths: Sequence[Path | None], options: DataOptions) -> Iterator[None]:
    """Around the import of whatever needs PyTorch."""
    if "torch" in sys.modules or not (work := encoding_ahead(paths, options)):
        yield
        return
    is_over, usual_turn = threading.Event(), sys.getswitchinterval()
    worker = threading.Thread(target=work, args=[is_over.is_set])
    sys.setswitchinterval(_TURN_SECONDS)
    worker.start()
    try:
        yield
    finally:
        is_over.set()
        worker.join()
        sys.setswitchinterval(usual_turn)


def encoding_ahead(paths: Sequence[Path | None], options: DataOptions) -> StoppableTask | None:
    """Reading needs the interpreter, so it is done at once, since an import hardly shares it."""
    if not set(options.encoder) & set(PRESETS):
        return None
    with collected(), suppress(NearshotError):
        texts = [text for path in filter(None, paths) for text in _first_texts(path, options)]
        if texts and is_on_disk("text", MINILM_NAME):
            encoder = find_encoder("text", MINILM_NAME, options.device)
            return encoder.make_precompute_task(list(dict.fromkeys(texts)), not options.no_cache)
    return None


def _first_texts(path: Path, options: DataOptions) -> list[str]:
    with suppress(NearshotError, OSError):
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            return []
        with closing(read_chunks(path, _MOST_CELLS, sheet=options.sheet)) as tables:
            table = next(tables)
        unused = map(
            table.find_column, filter(None, [*options.target, options.group, *options.ignore])
        )
        names = list(table.drop(filter(None, unused)).columns)[:_MOST_COLUMNS]
        kinds = {
            n: infer_column_kind(table, n, alone=len(names) == 1, encode_text=True) for n in names
        }
        columns = (table.columns[name] for name in names if kinds[name] == "text")
        return [text for column in columns for text in format_cells(column)]
    return []
