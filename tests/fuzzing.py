"""Mutation fuzzing of the readers and the container. Only nearshot's own error may come out.

The tests run a few hundred cases. For longer: python tests/fuzzing.py readers|container SECONDS
"""

import copy
import gzip
import hashlib
import random
import re
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pyreadstat
from bibliographies import OVID_RIS, PUBMED, WEB_OF_SCIENCE, ZOTERO_RIS

from nearshot import NearshotError, load
from nearshot.data.images import open_image
from nearshot.data.label_set_inference import infer_label_set_format
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT
from nearshot.data.target_cells import extract_labels
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.features.schema import ColumnOverrides
from nearshot.files.catalogue import write_table
from nearshot.files.container import open_container, write_container
from nearshot.targets.catalogue import find_target
from nearshot.targets.inference import infer_task
from nearshot.workbench import load_run
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples

from support import FIXTURES, drawing, mixed_table, read_table, write_ods, write_xls

TOKENS = [
    *"\"',;\t\r\n=%$-[]{}",
    "1e999",
    "nan",
    "\\ud800",
    "\ufeff",
    "31/02/24",
    "٣",
    "9" * 30,
    "null",
    ",,",
    "```",
    "(2 rows)",
    "ER  - ",
    "TY  - JOUR\n",
    "\nKW  - nearshot: ",
    "{}",
    "<p>",
    "&#x",
    "\n> ",
    "\n-- \n",
]
"""Text that means something to a reader, to splice into a file."""
TEXT_COLUMNS = {
    "ticked": ["1", "2", "1,2", "3", "2,3", "1,2,3"] * 2,
    "listed": ['["a"]', "[]", '["a", "b"]'] * 4,
    "clock": ["9:05", "3 pm", "1 day, 2:00:00"] * 4,
    "moment": ["2/13/51 3:00 AM GMT+1", "Mar 5, 1960", "45292"] * 4,
    "amount": ["5.10 CR", "$ (3)", "7-"] * 4,
    "mail": [
        '<div style="a:b">Late &amp; cold<br><blockquote>Was it good?</blockquote></div>',
        "Hi,\nLate\n\nRegards,\nA. Writer\n\nOn 4 Feb 2025 at 10:05, Help wrote:\n> Was it good?",
    ]
    * 6,
    "themes": ['{"choices": ["a", "b"]}', '[{"value": "a"}]', "a#b", "-1"] * 3,
}
"""Columns of lists, times, dates, amounts, mails and wrapped labels, as people write them."""
JSON_VALUES = [None, -1, 0, 3, 10**12, 1.5, "", "x", [], {}, [[]], True]
"""Replacements for an entry of a container's header."""

# Where a container's checksum starts, and where the body that it covers starts.
CHECKSUM_START = 12
BODY_START = 44


def mutate_bytes(data, rng):
    """Return `data` with a few pieces deleted, inserted or overwritten, and rarely cut short."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        position = rng.randrange(len(data) + 1)
        random_byte = rng.randbytes(1)
        token = rng.choice(TOKENS).encode()
        earlier_bytes = data[rng.randrange(position + 1) : position][:40]
        piece = rng.choice([b"", random_byte, token, earlier_bytes])
        n_replaced = rng.choice([0, 1, len(piece), len(piece), 30])
        data[position : position + n_replaced] = piece
    if rng.random() < 0.05:
        data = data[: rng.randrange(len(data) + 1)]
    return bytes(data)


def mutate_archive(original, case, rng):
    """Copy the zipped workbook `original` to `case`, with one of its XML files mutated."""
    with ZipFile(original) as old, ZipFile(case, "w") as new:
        names = old.namelist()
        victim = rng.choice(
            [name for name in names if re.search("sheet1|Strings|workbook|content", name)]
        )
        for name in names:
            content = old.read(name)
            new.writestr(name, mutate_bytes(content, rng) if name == victim else content)


def mutate_tree(tree, rng):
    """Delete or replace one random entry, at any depth, of a header or a dict of tensors."""
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    value = tree[key]
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        mutate_tree(value, rng)
    elif rng.random() < 0.2:
        del tree[key]
    elif hasattr(value, "dtype"):
        tree[key] = rng.choice(
            [value.flatten()[1:], value[None], value.long(), value * -7, value / 0]
        )
    else:
        tree[key] = copy.deepcopy(rng.choice(JSON_VALUES))


def write_valid_files(folder):
    """Write one valid file of each readable format to `folder`, and return their paths."""
    x, labels, _ = mixed_table(12)
    frame = pl.DataFrame(
        {name: x[name].tolist() for name in x}
        | {"label": labels, "note": ['a "b",\nc', "=1"] * 6}
        | TEXT_COLUMNS
    )
    tables = [
        folder / f"seed.{suffix}" for suffix in ("csv", "tsv", "jsonl", "xlsx", "parquet", "json")
    ]
    for path in tables:
        write_table([frame], path)

    # Parquet has more types than the others. It is left uncompressed, for mutations to reach them.
    ticks = pl.int_range(12) * 1000
    dtypes = [pl.Date, pl.Time, pl.Duration, pl.Datetime("ms", "Europe/Paris"), pl.Decimal(12, 2)]
    frame.with_columns(
        *(ticks.cast(dtype).alias(f"typed {index}") for index, dtype in enumerate(dtypes)),
        nested=pl.concat_list(ticks.cast(pl.Date)),
    ).write_parquet(folder / "seed.parquet", compression="uncompressed")

    images = [folder / f"seed.{suffix}" for suffix in ("png", "jpg", "tif")]
    for path in images:
        drawing("ellipse", 0).save(path)
    drawing("ellipse", 0).convert("F").save(folder / "deep.tif")

    grid = [frame.columns, *frame.select(pl.all().cast(pl.String).fill_null("")).rows()]
    write_xls(folder / "seed.xls", grid, [(1, 3, 4, 4)])
    write_ods(folder / "seed.ods", grid)
    (folder / "seed.csv.gz").write_bytes(gzip.compress((folder / "seed.csv").read_bytes()))
    frame.drop("note", "mail", "themes").write_csv(folder / "plain.csv")
    frame.write_excel(
        folder / "table.xlsx", column_totals=["size"], formulas={"twice": "=[@size]*2"}
    )
    shutil.copy(FIXTURES / "photos" / "turned.heic", folder)
    other_names = ("deep.tif", "turned.heic", "table.xlsx", "seed.xls", "seed.ods", "seed.csv.gz")
    others = [folder / name for name in (*other_names, "plain.csv")]
    return [*tables, *images, *others, *write_other_exports(frame, folder)]


def write_other_exports(frame, folder):
    """Write `frame` and some references as other tools export them, and return the files' paths."""
    table_text = (folder / "plain.csv").read_text()
    stored = "KW  - nearshot: label = a\nN1  - <p>nearshot: source = given</p>\nER  - "
    texts = {
        "zotero.ris": ZOTERO_RIS.replace("ER  - ", stored),
        "ovid.txt": OVID_RIS,
        "pubmed.nbib": PUBMED,
        "savedrecs.ciw": WEB_OF_SCIENCE,
        "lines.txt": 'Cold, and late\n"Never again\n\nFine\n',
        "joined.csv": f"```csv\n{table_text}\ufeff{table_text}(24 rows)\n```\n",
        "paths.csv": "path,label\nseed.png,a\n.\\seed.jpg,b\nturned.heic,\n",
        "page.md": "# Late\n\nThe soup was *cold* at the café.\n",
        "stray.txt": "label\ttext\n" + 'a\t"Open" it\t\nb\t5" disk\t\n' * 3,
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")

    nested = frame.select("label", user=pl.struct("size", place=pl.struct("colour", "note")))
    nested.write_ndjson(folder / "nested.jsonl")
    nested.write_parquet(folder / "nested.parquet", compression="uncompressed")
    cases = frame.select("size", "note", "day", label=pl.int_range(12) % 3 * 1.0)
    labels = {"variable_value_labels": {"label": {0: "low", 1: "high"}}}
    pyreadstat.write_sav(cases, folder / "seed.sav", missing_ranges={"label": [2]}, **labels)
    pyreadstat.write_sav(cases, folder / "seed.zsav", compress=True, **labels)
    pyreadstat.write_dta(cases, folder / "seed.dta", **labels)
    names = [*texts, "nested.jsonl", "nested.parquet", "seed.sav", "seed.zsav", "seed.dta"]
    return [folder / name for name in names]


def generate_reader_cases(folder, rng):
    """Yield (path of a damaged table or image, function that uses it) without end."""
    originals = write_valid_files(folder)
    while True:
        original = rng.choice(originals)
        case = original.with_name("case" + "".join(original.suffixes))
        case.write_bytes(mutate_bytes(original.read_bytes(), rng))
        if original.suffix in (".xlsx", ".ods") and rng.random() < 0.8:
            # Mostly inside the archive, or its checksum would stop nearly every case.
            mutate_archive(original, case, rng)
        if original.suffix in (".png", ".jpg", ".tif", ".heic"):
            yield case, open_image
        else:
            yield (
                case,
                {"paths.csv": use_rows, "page.md": use_in_folder}.get(original.name, use_table),
            )


def use_rows(path):
    """Read the table or the folder at `path` as a command does, with any files that it lists."""
    read_examples(path, DataOptions())


def use_in_folder(path):
    """Read a folder whose one class holds the text file at `path`."""
    subfolder = path.parent / "texts" / "class"
    subfolder.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, subfolder)
    use_rows(subfolder.parent)


def use_table(path):
    """Read the table at `path`, write it back in some format, and read its labels and features."""
    table = read_table(path, expected=["label"])
    suffixes = ("csv", "jsonl", "json", "xlsx", "parquet")
    suffix = suffixes[sum(path.read_bytes()) % len(suffixes)]
    if table.origin.references:
        suffix = "ris"
    elif table.origin.layout:  # The workbook is edited in place.
        suffix = "xlsx"
    cells = table.frame if suffix == "parquet" else table.to_output_frame()
    cells = cells.with_columns(pl.Series("prediction", ["a"] * len(cells), pl.String))
    write_table([cells], path.with_name(f"echo.{suffix}"), origin=table.origin)
    if suffix == "ris":
        assert len(read_table(path.with_name("echo.ris"))) == len(table)
    if len(table):
        target = table.require_column("label")
        find_target(infer_task(table, target)).notation.read_column(
            table, target, exact=False, form=DEFAULT_LABEL_SET_FORMAT
        )
        Featurizer.fit(table, ("none",), ColumnOverrides(), Embedder("cpu"))
        if themes := table.find_column("themes"):
            labels = extract_labels(table, [themes], unlabelled=["-1"])
            infer_label_set_format(labels, [themes], separator=None)


CONTAINER_KINDS = ("model", "learner", "checkpoint", "feature space")


def generate_container_cases(folder, rng):
    """Yield (path of a damaged saved file, function that loads it) without end."""
    originals = sorted(FIXTURES.glob("**/*.nearshot"))
    while True:
        original = rng.choice(originals)
        case = folder / original.name
        is_of_run = original.stem in ("checkpoint", "features")
        if original.parent.name == "run":  # Its checkpoint and its features need each other.
            shutil.copytree(original.parent, folder, dirs_exist_ok=True)
        # Most cases have a true checksum, or nothing behind it would be reached.
        damage = rng.choice(["any bytes", "bytes with a true checksum", "header", "tensors"])
        data = mutate_bytes(original.read_bytes(), rng)
        if damage == "any bytes":
            case.write_bytes(data)
        elif damage == "bytes with a true checksum":
            body = data[BODY_START:]
            case.write_bytes(data[:CHECKSUM_START] + hashlib.sha256(body).digest() + body)
        else:
            with open_container(original, *CONTAINER_KINDS) as contents:
                mutate_tree(contents.header if damage == "header" else contents.tensors, rng)
                write_container(case, contents)
        yield case, load_checkpoint if is_of_run else load


def load_checkpoint(path):
    """Load the trained learner of the run to which the file at `path` belongs."""
    return load_run(path.parent)


def fuzz(target, folder, seed=0):
    """Try damaged files on `target`, "readers" or "container", and yield whether each is accepted.

    The files are written to `folder`. Any exception other than a `NearshotError` is raised.
    """
    generate_cases = {"readers": generate_reader_cases, "container": generate_container_cases}
    for path, use in generate_cases[target](folder, random.Random(seed)):
        is_accepted = False
        with warnings.catch_warnings(action="ignore"), suppress(NearshotError):
            use(path)
            is_accepted = True
        yield is_accepted


def main(target, seconds):
    """Fuzz `target` for this many `seconds`, and print how many cases were accepted and refused."""
    deadline = time.monotonic() + seconds
    scratch = Path(tempfile.mkdtemp(prefix="nearshot-fuzz-"))
    print(f"After a failure, its case is the newest file in {scratch}.")
    tally = Counter()
    for is_accepted in fuzz(target, scratch, seed=1):
        if time.monotonic() >= deadline:
            break
        tally[is_accepted] += 1
    print(f"{tally[True]:,} accepted, {tally[False]:,} refused, and no other outcome.")


if __name__ == "__main__":
    main(target=sys.argv[1], seconds=float(sys.argv[2]))
