"""Small made-up data, shared by the tests."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import torch
import xlwt
from PIL import Image, ImageDraw

from nearshot.core.episodes import Context
from nearshot.core.likelihoods import simplex_codes
from nearshot.encoders.onnx_text import OnnxTextEncoder
from nearshot.files.catalogue import read_chunks

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
MESSAGES = ROOT / "examples" / "support_messages.csv"
NEW_MESSAGES = ROOT / "examples" / "new_messages.csv"
CLASSES = ROOT / "examples" / "classes.csv"
INBOX, INBOX_TOPICS = ROOT / "examples" / "inbox.csv", ROOT / "examples" / "inbox_topics.csv"
NEW_LABELS = ["billing", "delivery", "account access", "returns"]


def inbox_answers():
    return pd.read_csv(ROOT / "examples" / "inbox_answers.csv").topic.tolist()


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def class_context(n, dim, n_classes, batch=()):
    return Context(
        randn(*batch, n, dim), simplex_codes(torch.randint(n_classes, (*batch, n)), n_classes)
    )


def assert_equal(actual, expected, tolerance=1e-10):
    actual, expected = (x.detach().cpu() if torch.is_tensor(x) else x for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def mixed_table(n, seed=0):
    """Features, a class and a number. Only size, colour and day matter."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(10, 2, n).round(3),
            "noise": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(3)),
            "colour": rng.choice(["red", "green", "blue"], n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), unit="D"),
        }
    )
    amount = frame["size"] + 4 * (frame.colour == "red") + frame.day.dt.day_of_year / 150
    return frame, np.where(amount > 12, "high", "low"), amount.to_numpy() + rng.normal(0, 0.3, n)


def drawing(shape, seed):
    x, y = np.random.default_rng(seed).integers(5, 25, 2)
    image = Image.new("RGB", (64, 64), "white")
    getattr(ImageDraw.Draw(image), shape)((x, y, x + 32, y + 32), fill="navy")
    return image


def read_table(path, **options):
    (table,) = read_chunks(path, None, **options)
    return table


def clinics(n_groups, seed):
    """A shared slope, an offset for each clinic, and a size that is constant within one."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), 30)
    frame = pd.DataFrame(
        {"clinic": [f"c{seed}{g}" for g in group], "dose": rng.normal(size=len(group))}
    )
    frame = frame.assign(
        site=rng.choice(list("abcd"), len(group)), size=rng.normal(size=n_groups)[group]
    )
    signal = (
        2 * frame.dose
        + 2 * (frame.site == "a")
        + 3 * frame["size"]
        + rng.normal(size=n_groups)[group]
    )
    return frame.assign(target=100 + signal + rng.normal(0, 0.5, len(group)))


def noisy_classes(n_classes, seed, nuisance):
    """Unit vectors whose first four coordinates vary widely within every class."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(n_classes), 10)
    x = rng.normal(size=(n_classes, 20))[y] + rng.normal(size=(len(y), 20)) * (
        [nuisance] * 4 + [0.5] * 16
    )
    return x / np.linalg.norm(x, axis=1, keepdims=True), y


def spy_on_encoder(monkeypatch):
    """The texts that MiniLM is run on from now on, with no cache to answer for it."""
    monkeypatch.setenv("NEARSHOT_CACHE", "off")
    seen, compute = [], OnnxTextEncoder._compute

    def spy(self, texts, reading):
        seen.extend(texts)
        return compute(self, texts, reading)

    monkeypatch.setattr(OnnxTextEncoder, "_compute", spy)
    return seen


def write_ods(path, rows):
    """Each row is cells, or the XML of a whole row. A cell is a value, or its own XML."""

    def cell(value):
        if isinstance(value, str) and value.startswith("<"):
            return value
        if isinstance(value, str):
            text = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    body = "".join(
        row
        if isinstance(row, str)
        else f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in rows
    )
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest {spaces}/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def write_xls(path, rows, merges=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for merge in merges:
        sheet.merge(*merge)
    for line, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(line, column, value)
    book.save(str(path))
