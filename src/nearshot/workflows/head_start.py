"""Encoding text on one core while PyTorch, which takes a second or more, loads on another.

This is speculative: it encodes the texts that the command will probably need. It changes no result,
and gives no notice or error, since the command meets those itself. Nothing that this module imports
may need PyTorch.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.encoders.catalogue import is_on_disk
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.language import load_detector
from nearshot.encoders.minilm import MINILM_NAME
from nearshot.encoders.presets import PRESETS, load_minilm
from nearshot.encoders.text import StoppableTask
from nearshot.errors import NearshotError
from nearshot.features.kinds import infer_column_kind
from nearshot.features.text_columns import select_main_text_columns
from nearshot.files.catalogue import read_chunks
from nearshot.notices import collect_notices
from nearshot.workflows.options import DataOptions

# Beyond these limits, reading a file twice would cost more time than is gained.
_MAX_FILE_BYTES = 2**20
_MAX_CELLS = 2000
_MAX_COLUMNS = 50

_SWITCH_INTERVAL_SECONDS = 1e-4
"""How long the encoder's thread waits for the GIL, which it asks for often. The default is 5 ms."""


@contextmanager
def encoding_in_background(paths: Sequence[Path | None], options: DataOptions) -> Iterator[None]:
    """Embed the first texts of these files in another thread, for as long as the block runs.

    This uses the time that importing PyTorch takes, so put that import in the block. The command
    reuses the embeddings later. Nothing is embedded if PyTorch is loaded already, or if
    `prepare_encoding_task` finds no work, as when the encoder is not yet downloaded. Otherwise the
    thread goes on after the block, until the language detector has loaded too.
    """
    task = None if "torch" in sys.modules else prepare_encoding_task(paths, options)
    if task is None:
        yield
        return
    should_stop = threading.Event()
    worker = threading.Thread(target=task, args=[should_stop.is_set])
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    worker.start()
    try:
        yield
        load_detector()  # New texts need it, and it keeps only one core busy.
    finally:
        should_stop.set()
        worker.join()
        sys.setswitchinterval(previous_interval)


def prepare_encoding_task(
    paths: Sequence[Path | None], options: DataOptions
) -> StoppableTask | None:
    """Return a background task that embeds these files' first texts ahead of need, or None.

    It is None unless the files have text, the options allow the built-in text encoder, and that is
    downloaded already. The task runs while PyTorch is imported. The files are read here and not in
    the task, since reading needs the GIL, which an import hardly ever lets go.
    """
    if not set(options.encoder) & set(PRESETS):
        return None
    with collect_notices(), suppress(NearshotError):
        texts = [text for path in paths if path for text in _read_first_texts(path, options)]
        if texts and is_on_disk("text", MINILM_NAME):
            identity = load_minilm(options.encoder, options.device)
            encoder = Embedder(options.device).load_encoder(identity)
            return encoder.make_precompute_task(
                texts, identity.reading, use_cache=not options.no_cache
            )
    return None


def _read_first_texts(path: Path, options: DataOptions) -> list[str]:
    """Return the cells of a file's text columns in its first rows, or [] if it is large or bad.

    Large means over `_MAX_FILE_BYTES`. About `_MAX_CELLS` are read, into one flat list.
    """
    with suppress(NearshotError, OSError):
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            return []
        with closing(read_chunks(path, _MAX_CELLS, sheet=options.sheet)) as chunks:
            table = next(chunks)
        text_columns = _find_text_columns(table, options)
        return [text for name in text_columns for text in format_cells(table.columns[name])]
    return []


def _find_text_columns(table: Table, options: DataOptions) -> list[str]:
    """Return the names of the columns that hold text and will probably be used as features.

    The target, the group and ignored columns are left out, and only 50 of the rest are checked.
    Lists and codes beside prose are left out too.
    """
    unused_names = [*options.target, options.group, options.guesses, *options.ignore]
    unused_columns = {table.find_column(name) for name in unused_names if name}
    candidates = filter(None, map(table.find_column, options.use or table.columns))
    names = [name for name in candidates if name not in unused_columns][:_MAX_COLUMNS]
    text_names = [
        name
        for name in names
        if infer_column_kind(table, name, alone=len(names) == 1, encode_text=True) == "text"
    ]
    return select_main_text_columns(table, text_names, requested=names if options.use else ())
