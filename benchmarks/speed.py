"""The attention pass, one query, the whole command and training, each beside its baselines."""

import compileall
import os
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import nearshot
from benchmarks import tables, text
from benchmarks.common import LOGISTIC, OURS, clusters, markdown, run_python, side_by_side
from nearshot import InContextClassifier
from nearshot.learners.one_layer import SoftmaxLayer
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.loop import train
from nearshot.training.plan import Plan

BASELINE_SCRIPT = """
import sys
import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

examples, queries = map(pd.read_csv, sys.argv[1:3])
encode = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode
model = LogisticRegression(C=100, max_iter=1000).fit(encode(list(examples.text)), examples.label)
queries.assign(prediction=model.predict(encode(list(queries.text)))).to_csv(sys.argv[3])
"""


def attention(data: Path) -> str:
    wide, narrow = map(_nearest_and_baselines, (384, 32))
    rows = [
        [name, *(f"{t[name]:.3f} s ({t[name] / t[OURS]:.2f})" for t in (wide, narrow))]
        for name in wide
    ]
    return markdown(["Time (and over ours)", "384 dimensions", "32 dimensions"], rows)


def _nearest_and_baselines(dim: int) -> dict[str, float]:
    import faiss

    points, labels = clusters(54_000, dim)
    x, y, queries = points[:50_000], labels[:50_000], points[50_000:]
    ours = InContextClassifier("nearest", encoder="none").fit(x, y)
    brute = KNeighborsClassifier(1, algorithm="brute").fit(x, y)
    assert (ours.predict(queries) == brute.predict(queries)).mean() > 0.999
    (index := faiss.IndexFlatL2(dim)).add(x)
    keys, asked = torch.tensor(x), torch.tensor(queries)
    # The fused kernel needs four axes, and values as wide as the keys.
    fused = [part[None, None] for part in (asked, keys, torch.eye(dim)[y])]

    def products() -> None:
        buffer = torch.empty(1024 * 1024)
        for rows in asked.split(1024):
            for tile in keys.split(1024):
                torch.mm(rows, tile.T, out=buffer[: len(rows) * len(tile)].view(len(rows), -1))

    attend = torch.nn.functional.scaled_dot_product_attention
    return side_by_side(
        {
            OURS: lambda: ours.predict_proba(queries),
            "the bare tiled product": products,
            "scikit-learn's 1-NN": lambda: brute.predict_proba(queries),
            "`scaled_dot_product_attention`": lambda: attend(*fused, scale=1.0),
            "faiss's exact search": lambda: np.eye(20)[y[index.search(queries, 1)[1]]],
        }
    )


def waiting(data: Path) -> str:
    rows = [*_fits(data), _one_query(data), *_commands(data), _seeds()]
    return markdown(["", OURS, "Baseline", "The baseline is"], rows)


def _fits(data: Path) -> list[list[str]]:
    examples = next(text.draws(data, 10, ("clinc150",))).train
    x, baseline = text.embed(examples.text), LogisticRegression(C=100, max_iter=1000)
    texts = side_by_side(
        {
            OURS: lambda: InContextClassifier().fit(examples.text, examples.label),
            LOGISTIC: lambda: baseline.fit(x, examples.label),
        },
        3,
    )
    splits = list(tables.splits(data, 200, range(1)))
    fits = [
        (split.ours(), split.record("", split.forest(), tables.column_encoder()))
        for split in splits
    ]
    slowest = [max(record["seconds"] for record in side) for side in zip(*fits, strict=True)]
    return [
        ["Fit clinc150 at 10 shots, encoding aside", *_seconds(texts.values()), LOGISTIC],
        ["Fit 200 table rows, on the slowest set", *_seconds(slowest), tables.FOREST],
    ]


def _seconds(times: Iterable[float]) -> list[str]:
    return [f"{seconds:.1f} s" for seconds in times]


def _one_query(data: Path) -> list[str]:
    """The query is one of the examples, whose embeddings the model holds."""
    examples = next(text.draws(data, 10, ("banking77",))).train
    ours = InContextClassifier().fit(examples.text, examples.label)
    baseline = LogisticRegression(C=100).fit(x := text.embed(examples.text), examples.label)
    query = [examples.text.iloc[0]]
    seconds = side_by_side(
        {OURS: lambda: ours.predict_proba(query), LOGISTIC: lambda: baseline.predict_proba(x[:1])},
        1000,
    )
    times = [f"{1000 * one:.2f} ms" for one in seconds.values()]
    return ["One query, banking77 at 10 shots, encoding aside", *times, LOGISTIC]


def write_files(draw: text.Draw, folder: str) -> tuple[Path, Path, Path]:
    """The examples, the queries, and a place for the answers."""
    examples, queries, out = (Path(folder, f"{name}.csv") for name in "abc")
    draw.train.to_csv(examples, index=False)
    draw.test[["text"]].to_csv(queries, index=False)
    return examples, queries, out


def predict_command(examples: Path, queries: Path, out: Path, encoder: str) -> None:
    """With an empty cache."""
    with mock.patch.dict(os.environ, NEARSHOT_CACHE=tempfile.mkdtemp(dir=out.parent)):
        options = ["--target", "label", "--encoder", encoder, "-o", out, "--quiet"]
        run_python("-m", "nearshot", "predict", examples, queries, *options)


def _commands(data: Path) -> list[list[str]]:
    compileall.compile_dir(Path(nearshot.__file__).parent, quiet=1)  # As pip does for the baseline.
    with tempfile.TemporaryDirectory() as folder:
        examples, queries, out = files = write_files(
            next(text.draws(data, 5, ("banking77",))), folder
        )

        def script() -> None:
            with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"):
                run_python("-c", BASELINE_SCRIPT, examples, queries, out)

        ours = {name: partial(predict_command, *files, name) for name in ("auto", "fast")}
        run_python("-c", BASELINE_SCRIPT, examples, queries, out)  # Downloads its model.
        whole = side_by_side(ours | {"script": script}, 7)
    helped = np.median([run_python("-m", "nearshot", "--help").seconds for _ in range(7)])
    return [
        [
            "`predict`: 385 examples, 1,000 texts, empty cache",
            *_seconds([whole["auto"], whole["script"]]),
            "a sentence-transformers and logistic regression script, with its model on disk",
        ],
        [
            "The same, with `--encoder fast`",
            *_seconds([whole["fast"], whole["script"]]),
            "the same",
        ],
        ["`nearshot --help`", f"{helped:.2f} s", "", ""],
    ]


def _seeds() -> list[str]:
    task = Sphere(dim=8)

    def trained(*companies: range) -> None:
        for seeds in companies:
            plan = Plan(steps=500, batch=64, n_context=16, seeds=tuple(seeds), reports=1)
            train(lambda _: SoftmaxLayer(SoftmaxLayer.Spec(), task.shape), task, plan)

    alone = [range(seed, seed + 1) for seed in range(16)]
    seconds = side_by_side({OURS: partial(trained, range(16)), "": partial(trained, *alone)}, 3)
    return [
        "16 seeds of the one-layer model: 500 steps of 64 prompts, N = 16, d = 8",
        *_seconds(seconds.values()),
        "the same, one seed after another",
    ]
