"""How the cost of reading and writing each format grows with its rows."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.common import markdown, run_python

SIZES = (5_000, 50_000)
_PHOTO = Path(__file__).parents[1] / "tests" / "fixtures" / "photos" / "turned.heic"
_ABSTRACT = "The guests were asked about their stay, and their answers were written down. " * 4

# The first pass loads the libraries. The least of the later ones is the least disturbed.
_MEASURE = """
import gc, os, sys, time, warnings
from pathlib import Path
import polars as pl
from nearshot.cli.app import _ALLOCATIONS_BETWEEN_COLLECTIONS
from nearshot.data import child_process
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.files.folders import read_folder

def cpu_seconds():
    return time.process_time() + sum(os.times()[2:4])

def copy_table():
    (table,) = read_chunks(path, None)
    cells = table.frame if output.suffix == ".parquet" else table.to_output_frame()
    write_table([cells.with_columns(prediction=pl.lit("food"))], output, origin=table.origin)
    return len(table)

gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
warnings.simplefilter("ignore")
path, output = map(Path, sys.argv[1:])
seconds = []
for _ in range(3):
    start = cpu_seconds()
    n_rows = len(read_folder(path)[1]) if path.is_dir() else copy_table()
    child_process._stop_idle_processes()  # A child's time is counted once it has ended.
    seconds.append(cpu_seconds() - start)
print(n_rows, min(seconds[1:]))
"""


def _make_rows(n: int) -> pl.DataFrame:
    """Return `n` different rows, each with a title, an abstract and a theme's code."""
    number = pl.int_range(n)
    return pl.select(
        title=pl.format("A study of hotel {}", number),
        abstract=pl.format("{} {}", pl.lit(_ABSTRACT), number),
        theme=(number % 3).cast(pl.Float64),
    )


def _text_writer(template: str, top: str = "") -> Callable[[pl.DataFrame, Path], object]:
    """Return a function that writes `top`, and then `template` filled in for each row."""

    def write(rows: pl.DataFrame, path: Path) -> None:
        """Write `rows` to `path`."""
        path.write_text(top + "".join(template.format(**row) for row in rows.to_dicts()))

    return write


def _nest(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with their columns inside two structs."""
    return rows.select(fields=pl.struct("title", "abstract"), responses=pl.struct("theme"))


def _write_statistics(rows: pl.DataFrame, path: Path) -> None:
    """Write the rows for SPSS or Stata, with value labels for the theme."""
    import pyreadstat

    write = pyreadstat.write_sav if path.suffix == ".sav" else pyreadstat.write_dta
    write(rows, path, variable_value_labels={"theme": {0: "food", 1: "noise", 2: "staff"}})


def _write_texts(rows: pl.DataFrame, folder: Path) -> None:
    """Write each row's abstract to a file of its own."""
    folder.mkdir()
    for index, text in enumerate(rows["abstract"]):
        (folder / f"{index}.txt").write_text(text)


def _write_photos(rows: pl.DataFrame, folder: Path) -> None:
    """Copy one tiny photo for each row."""
    folder.mkdir()
    for index in range(len(rows)):
        shutil.copy(_PHOTO, folder / f"{index}.heic")


_FORMATS: dict[str, tuple[str, str, Callable[[pl.DataFrame, Path], object]]] = {
    "RIS": (
        "in.ris",
        "out.ris",
        _text_writer("TY  - JOUR\nTI  - {title}\nAU  - Writer, A.\nAB  - {abstract}\nER  - \n\n"),
    ),
    "PubMed": (
        "in.nbib",
        "out.ris",
        _text_writer("PMID- 1\nTI  - {title}\nAB  - {abstract}\nFAU - Writer, A.\nLA  - eng\n\n"),
    ),
    "Web of Science": (
        "in.ciw",
        "out.ris",
        _text_writer("PT J\nAU Writer, A.\nTI {title}\nAB {abstract}\nER\n\n", "FN Export\n"),
    ),
    "Lines of text": ("in.txt", "out.csv", _text_writer("{abstract}\n")),
    "Joined CSV files": (
        "in.csv",
        "out.csv",
        _text_writer('title,abstract\n{title},"{abstract}"\n'),
    ),
    "Tabs and stray quotes": (
        "in.tsv",
        "out.csv",
        _text_writer('"{title}\t{abstract}\t\n', "title\tabstract\n"),
    ),
    "Nested JSON": (
        "in.json",
        "out.json",
        lambda rows, path: path.write_text(json.dumps(_nest(rows).to_dicts())),
    ),
    "Parquet with structs": (
        "in.parquet",
        "out.parquet",
        lambda rows, path: _nest(rows).write_parquet(path),
    ),
    "SPSS": ("in.sav", "out.csv", _write_statistics),
    "Stata": ("in.dta", "out.csv", _write_statistics),
    "A workbook, edited in place": ("in.xlsx", "out.xlsx", pl.DataFrame.write_excel),
    "A folder of texts": ("in", "unused", _write_texts),
    "A folder of HEIC photos": ("in", "unused", _write_photos),
}
"""For each format, the names of its input and its output, and a function that writes the input."""


def growth(data: Path) -> str:
    """Measure the CPU time and the peak memory of reading each format and writing its rows back."""
    rows = []
    for name, (input_name, output_name, write) in _FORMATS.items():
        seconds, megabytes = [], []
        for n in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, input_name)
                write(_make_rows(n), path)
                finished = run_python("-c", _MEASURE, path, Path(scratch, output_name))
            n_read, cpu_seconds = finished.output.split()
            assert int(n_read) == n
            seconds.append(float(cpu_seconds))
            megabytes.append(finished.peak_gib * 1024)
        rows.append([name, *_format_growth(seconds, ".2f"), *_format_growth(megabytes, ".0f")])
    header = ["Format", *(f"Seconds, {n:,} rows" for n in SIZES), "Ratio"]
    return markdown([*header, *(f"MiB, {n:,} rows" for n in SIZES), "Ratio"], rows)


def _format_growth(costs: list[float], style: str) -> list[str]:
    """Return the costs of the two sizes as text, and then their ratio."""
    small, large = costs
    return [f"{small:{style}}", f"{large:{style}}", f"{large / small:.1f}"]
