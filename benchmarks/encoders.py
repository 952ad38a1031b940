"""The choice of text encoder, and other languages. All at 5 examples a class, unless said."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.common import LOGISTIC, OURS, by_set, markdown, side_by_side, wide
from benchmarks.speed import predict_command, write_files
from benchmarks.text import SETS, draws
from nearshot import InContextClassifier
from nearshot.encoders.catalogue import find_files
from nearshot.encoders.language import MULTILINGUAL_NAME

CHOICES = {
    "fast": "fast",
    "auto": "auto",
    "thorough": "thorough",
    "multilingual MiniLM": MULTILINGUAL_NAME,
}
UNSEEN_BY_FLAN = tuple(name for name in SETS if name not in ("ag_news", "imdb", "sst2", "trec"))
LANGUAGES = ("gnad10_de", "sib200_de", "sib200_zh")


def accuracy(data: Path) -> str:
    records = [
        draw.ours(name, encoder=encoder)
        for draw in draws(data, 5, UNSEEN_BY_FLAN)
        for name, encoder in CHOICES.items()
    ]
    eight = [
        draw.ours(name, encoder=name)
        for draw in draws(data, 8, ("sst5", "emotion", "ag_news"))
        for name in ("auto", "thorough")
    ]
    none = [
        draw._replace(train=draw.train[:0]).ours(name, encoder=name, classes=set(draw.train.label))
        for draw in draws(data, 1, UNSEEN_BY_FLAN)
        for name in ("auto", "thorough")
    ]
    tables = {"5 shots": records, "8 shots": eight, "No examples": none}
    return "\n\n".join(
        f"{title}:\n\n{by_set(wide(pd.DataFrame(found), 'accuracy'), '.1f')}"
        for title, found in tables.items()
    )


def languages(data: Path) -> str:
    records = []
    for draw in draws(data, 5, LANGUAGES, "languages"):
        records += [draw.ours(), draw.logistic_on(f"{LOGISTIC}, same encoder", MULTILINGUAL_NAME)]
        records.append(draw.ours(f"{OURS}, English MiniLM", encoder="all-MiniLM-L6-v2"))
    return by_set(wide(pd.DataFrame(records), "accuracy"), ".1f")


def cost(data: Path) -> str:
    """The whole command on emotion, with an empty cache."""
    draw = next(draws(data, 5, ("emotion",)))
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(draw, folder)
        seconds = side_by_side(
            {name: partial(predict_command, *files, CHOICES[name]) for name in CHOICES}, 1
        )
    rows = []
    for name in CHOICES:
        model = InContextClassifier(encoder=CHOICES[name]).fit(draw.train.text, draw.train.label)
        folders = (
            find_files(one.kind, one.name).folder for one in model._model.featurizer.encoders
        )
        size = sum(path.stat().st_size for own in folders for path in own.rglob("*.*"))
        rows.append([name, f"{seconds[name]:.0f} s", f"{size / 1e6:,.0f} MB"])
    return markdown(["", "30 examples and 1,000 texts", "Download"], rows)
