"""Columns beside a text: unrelated ones, one that predicts the label, and a database's export."""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import markdown, on_one_thread, side_by_side
from nearshot import InContextClassifier

SETS = (
    "ag_news",
    "amazon_cf_en",
    "banking77",
    "clinc150",
    "emotion",
    "snips",
    "sst2",
    "sst5",
    "trec",
)
SIZES = (40, 200)
N_DRAWS = 5
N_QUERIES = 500
HINT_ACCURACY = 0.7
SYLLABLES = ["ka", "lo", "mi", "ran", "vel", "sto", "bur", "ny", "gha", "oo", "tch", "ek", "wy"]


def make_unrelated_columns(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    days = pd.to_timedelta(rng.integers(700, size=n_rows), "D")
    return pd.DataFrame(
        {
            "ward": rng.choice([f"Ward {letter}" for letter in "ABCDEFGHIJKL"], n_rows),
            "date": (pd.Timestamp("2023-01-01") + days).strftime("%Y-%m-%d"),
            "age": rng.integers(18, 90, n_rows),
            "channel": rng.choice(["web", "phone", "paper"], n_rows),
            "wait": rng.lognormal(3, 1, n_rows).round(1),
        }
    )


def score_draw(data: Path, name: str, n_labels: int, draw: int) -> list[dict[str, Any]]:
    """Fit on the draw's rows with each choice of columns, and score the first test rows."""
    folder = data / "text" / name
    train = pd.read_csv(folder / "train.csv")[draw * n_labels :][:n_labels]
    rows = pd.concat([train, pd.read_csv(folder / "test.csv")[:N_QUERIES]], ignore_index=True)
    rng = np.random.default_rng([draw, n_labels, *name.encode()])
    unrelated = make_unrelated_columns(len(rows), rng)
    is_true = rng.random(len(rows)) < HINT_ACCURACY
    codes, _ = pd.factorize(rows.label)
    desks = np.where(is_true, codes, rng.permutation(codes))
    hint = pd.Series([f"Desk {desk}" for desk in desks], name="desk")

    tables = {
        "text alone": [rows.text],
        "five unrelated": [rows.text, unrelated],
        "five unrelated, all kept": [rows.text, unrelated],
        "and one that predicts": [rows.text, unrelated, hint],
        "and one that predicts, all kept": [rows.text, unrelated, hint],
    }
    records = []
    for method, parts in tables.items():
        x = pd.concat(parts, axis=1)
        keep = list(x.columns) if method.endswith("all kept") else ()
        model = InContextClassifier(keep=keep).fit(x[:n_labels], train.label)
        accuracy = 100 * model.score(x[n_labels:], rows.label[n_labels:])
        records.append({"set": name, "labels": n_labels, "method": method, "accuracy": accuracy})
    return records


def make_export(references: pd.DataFrame) -> pd.DataFrame:
    """Return the references in 50 columns, with made-up values of the kinds that databases add."""
    rng = np.random.default_rng(0)

    def word() -> str:
        return "".join(rng.choice(SYLLABLES, rng.integers(2, 4))).capitalize()

    def several(make: Any, most: int) -> str:
        return "; ".join(make() for _ in range(rng.integers(1, most + 1)))

    def number(low: int, high: int) -> int:
        return int(rng.integers(low, high))

    def person() -> str:
        return f"{word()}, {word()[0]}."

    def address() -> str:
        return f"Dept {word()}, Univ {word()}, {word()} {number(1000, 9999)}, {word()}"

    def doi() -> str:
        return f"10.{number(1000, 9999)}/j.{word().lower()}.{number(10**5, 10**6)}"

    def citation() -> str:
        return f"{person()}, {number(1980, 2020)}, {word().upper()}, V{number(1, 99)}, DOI {doi()}"

    def pages() -> str:
        first = number(1, 900)
        return f"{first}-{first + number(1, 20)}"

    journals = [f"Journal of {word()} and {word()} Research" for _ in range(150)]
    publishers = [f"{word()} {word()} Press" for _ in range(40)]
    makers = {
        "Authors": lambda: several(person, 8),
        "Author Full Names": lambda: several(lambda: f"{word()}, {word()}", 8),
        "Editors": lambda: several(person, 3),
        "Addresses": lambda: several(address, 5),
        "Reprint Address": lambda: f"{person()} (corresponding author), {address()}",
        "Affiliations": lambda: several(lambda: f"University of {word()}", 4),
        "Emails": lambda: several(lambda: f"{word().lower()}@example.org", 3),
        "Researcher Ids": lambda: several(lambda: f"{person()}/A-{number(1000, 9999)}", 4),
        "Funders": lambda: several(lambda: f"{word()} Foundation [{number(10**4, 10**6)}]", 3),
        "Cited References": lambda: several(citation, 50),
        "Author Keywords": lambda: several(lambda: word().lower(), 6),
        "Index Keywords": lambda: several(lambda: word().upper(), 10),
        "Source Title": lambda: rng.choice(journals),
        "Journal Abbreviation": lambda: f"J {word().upper()} RES",
        "Conference": lambda: f"International Conference on {word()}" * (rng.random() < 0.2),
        "Publisher": lambda: rng.choice(publishers),
        "Publisher City": word,
        "Publisher Address": address,
        "DOI": doi,
        "Link": lambda: f"https://example.org/{doi()}",
        "Pages": pages,
        "Start Page": lambda: f"{'e' * (rng.random() < 0.05)}{number(1, 2000)}",
        "ISSN": lambda: f"{number(1000, 9999)}-{number(1000, 9999)}",
        "Accession": lambda: f"DB:{number(10**11, 10**12)}",
        "Year": lambda: number(1990, 2024),
        "Volume": lambda: number(1, 120),
        "Issue": lambda: rng.choice(["1", "2", "3", "4", "5-6", "Suppl 1", ""]),
        "Date": lambda: f"{number(1, 13):02}/{number(1, 13):02}/{number(1990, 2024)}",
        "Language": lambda: "English",
        "Type": lambda: rng.choice(["Article", "Review", "Article; Proceedings Paper"]),
        "Open Access": lambda: rng.choice(["gold", "green", "gold, green", ""]),
    }
    makers |= {f"Usage {index}": lambda: number(0, 300) for index in range(9)}
    makers |= {f"Unused {index}": str for index in range(7)}
    columns = {name: [make() for _ in references.index] for name, make in makers.items()}
    return references.assign(**columns)


def time_export(data: Path) -> str:
    """Time `predict --fill` on an export and on its titles and abstracts, with no cache."""
    references = pd.read_csv(data / "screening" / "nsaids.csv")[:200]
    references.loc[100:, "label"] = None
    messages = {}

    def run(path: Path) -> None:
        options = ["--target", "label", "--fill", "--no-cache", "-o", path.with_suffix(".tsv")]
        command = [sys.executable, "-m", "nearshot", "predict", path, *options]
        finished = subprocess.run(command, capture_output=True, text=True, check=True)
        messages[path] = finished.stderr.lower().count("warning:")

    with tempfile.TemporaryDirectory() as folder:
        tables = {"Titles and abstracts": references, "All 50 columns": make_export(references)}
        paths = {name: Path(folder, f"{table.shape[1]}.csv") for name, table in tables.items()}
        for name, table in tables.items():
            table.to_csv(paths[name], index=False)
        runs = {name: lambda path=path: run(path) for name, path in paths.items()}
        seconds = side_by_side(runs, rounds=1)
    rows = [[name, f"{seconds[name]:.1f}", messages[path]] for name, path in paths.items()]
    return markdown(["", "Seconds", "Warnings"], rows)


def accuracy_and_time(data: Path) -> str:
    with on_one_thread():
        draws = product(SETS, SIZES, range(N_DRAWS))
        records = pd.DataFrame([record for draw in draws for record in score_draw(data, *draw)])
    means = records.pivot_table("accuracy", ["labels", "method"], "set", sort=False)
    rows = [
        [*key, *(f"{value:.1f}" for value in (*row, row.mean()))] for key, row in means.iterrows()
    ]
    table = markdown(["Labels", "Columns", *means.columns, "mean"], rows)
    return f"{table}\n\n{time_export(data)}"
