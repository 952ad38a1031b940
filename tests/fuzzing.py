"""Mutation fuzzing of the readers and the container. Only nearshot's own error may come out.

The tests run a few hundred cases. For longer: python tests/fuzzing.py readers|container SECONDS
"""

import copy
import gzip
import hashlib
import itertools
import random
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import polars as pl

from nearshot import NearshotError, load
from nearshot.data.images import open_image
from nearshot.data.label_sets import USUAL_FORM
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.features.schema import Overrides
from nearshot.files.catalogue import write_table
from nearshot.files.container import open_container, write_container
from nearshot.targets.catalogue import find_target
from nearshot.targets.inference import infer_task
from nearshot.workbench import load_run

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
]
SPELLED = {
    "ticked": ["1", "2", "1,2", "3", "2,3", "1,2,3"] * 2,
    "listed": ['["a"]', "[]", '["a", "b"]'] * 4,
    "clock": ["9:05", "3 pm", "1 day, 2:00:00"] * 4,
    "moment": ["2/13/51 3:00 AM GMT+1", "Mar 5, 1960", "45292"] * 4,
    "amount": ["5.10 CR", "$ (3)", "7-"] * 4,
}
VALUES = [None, -1, 0, 3, 10**12, 1.5, "", "x", [], {}, [[]], True]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [
                b"",
                rng.randbytes(1),
                rng.choice(TOKENS).encode(),
                data[rng.randrange(at + 1) : at][:40],
            ]
        )
        data[at : at + rng.choice([0, 1, len(piece), len(piece), 30])] = piece
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def reader_cases(folder, rng):
    x, labels, _ = mixed_table(12)
    frame = pl.DataFrame(
        {name: x[name].tolist() for name in x}
        | {"label": labels, "note": ['a "b",\nc', "=1"] * 6}
        | SPELLED
    )
    paths = [
        folder / f"seed.{suffix}"
        for suffix in ("csv", "tsv", "jsonl", "xlsx", "parquet", "json", "png", "jpg", "tif")
    ]
    for path in paths[:6]:
        write_table([frame], path)
    ticks = pl.int_range(12) * 1000
    kinds = [pl.Date, pl.Time, pl.Duration, pl.Datetime("ms", "Europe/Paris"), pl.Decimal(12, 2)]
    frame.with_columns(
        *(ticks.cast(kind).alias(f"typed {i}") for i, kind in enumerate(kinds)),
        nested=pl.concat_list(ticks.cast(pl.Date)),
    ).write_parquet(paths[4], compression="uncompressed")
    images = paths[6:]
    for path in images:
        drawing("ellipse", 0).save(path)
    drawing("ellipse", 0).convert("F").save(folder / "deep.tif")
    images.append(folder / "deep.tif")
    grid = [frame.columns, *frame.select(pl.all().cast(pl.String).fill_null("")).rows()]
    write_xls(folder / "seed.xls", grid, [(1, 3, 4, 4)])
    write_ods(folder / "seed.ods", grid)
    (folder / "seed.csv.gz").write_bytes(gzip.compress(paths[0].read_bytes()))
    frame.drop("note").write_csv(folder / "plain.csv")
    paths += [
        folder / name for name in ("deep.tif", "seed.xls", "seed.ods", "seed.csv.gz", "plain.csv")
    ]
    while True:
        seed = rng.choice(paths)
        case = seed.with_name("case" + "".join(seed.suffixes))
        case.write_bytes(mutated(seed.read_bytes(), rng))
        if seed.suffix in (".xlsx", ".ods") and rng.random() < 0.8:
            # Inside the archive too, or its checksum would stop nearly every case.
            with ZipFile(seed) as old, ZipFile(case, "w") as new:
                victim = rng.choice(
                    [
                        name
                        for name in old.namelist()
                        if re.search("sheet1|Strings|workbook|content", name)
                    ]
                )
                for name in old.namelist():
                    new.writestr(
                        name, mutated(old.read(name), rng) if name == victim else old.read(name)
                    )
        yield case, open_image if seed in images else use_table


def use_table(path):
    table = read_table(path, expected=["label"])
    suffix = ("csv", "jsonl", "json", "xlsx", "parquet")[sum(path.read_bytes()) % 5]
    cells = table.frame if suffix == "parquet" else table.as_written()
    write_table([cells], path.with_name(f"echo.{suffix}"), like=table.origin)
    if len(table):
        target = table.require("label")
        find_target(infer_task(table, target)).notation.read_column(
            table, target, exact=False, form=USUAL_FORM
        )
        Featurizer.fit(table, ("none",), Overrides(), Embedder("cpu"))


def container_cases(folder, rng):
    seeds = sorted(FIXTURES.glob("**/*.nearshot"))
    while True:
        seed = rng.choice(seeds)
        case, style = folder / seed.name, rng.randrange(4)
        data = mutated(seed.read_bytes(), rng)
        # Mostly with a true checksum, or nothing behind it would be reached.
        case.write_bytes(
            data[:12] + hashlib.sha256(data[44:]).digest() + data[44:] if style else data
        )
        if style > 1:
            with open_container(seed, "model", "learner", "checkpoint") as contents:
                damage(contents.header if style == 2 else contents.tensors, rng)
                write_container(case, contents)
        yield case, (lambda path: load_run(path.parent)) if seed.stem == "checkpoint" else load


def damage(tree, rng):
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if isinstance(tree[key], dict | list) and tree[key] and rng.random() < 0.85:
        damage(tree[key], rng)
    elif rng.random() < 0.2:
        del tree[key]
    elif hasattr(tree[key], "dtype"):
        tree[key] = rng.choice(
            [
                tree[key].flatten()[1:],
                tree[key][None],
                tree[key].long(),
                tree[key] * -7,
                tree[key] / 0,
            ]
        )
    else:
        tree[key] = copy.deepcopy(rng.choice(VALUES))


def outcomes(target, folder, seed=0):
    """Yields whether each case was accepted."""
    for path, use in {"readers": reader_cases, "container": container_cases}[target](
        folder, random.Random(seed)
    ):
        accepted = False
        with warnings.catch_warnings(action="ignore"), suppress(NearshotError):
            use(path)
            accepted = True
        yield accepted


if __name__ == "__main__":
    end, scratch = (
        time.monotonic() + float(sys.argv[2]),
        Path(tempfile.mkdtemp(prefix="nearshot-fuzz-")),
    )
    print(f"After a failure, its case is the newest file in {scratch}.")
    tally = Counter(
        itertools.takewhile(
            lambda _: time.monotonic() < end, outcomes(sys.argv[1], scratch, seed=1)
        )
    )
    print(f"{tally[True]:,} accepted, {tally[False]:,} refused, and no other outcome.")
