"""Themes beside UMAP with HDBSCAN, classes that are hidden from a codebook, and the cost."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import NearestCentroid

from benchmarks.common import markdown, run_python
from benchmarks.text import embed, read
from nearshot import InContextClassifier
from nearshot.data.inputs import as_table
from nearshot.encoders.minilm import MINILM_NAME
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.options import Options
from nearshot.model.recipes.default import Default
from nearshot.targets.catalogue import find_target
from nearshot.themes.finder import ThemeFinder

UMAP_PYTHON = Path(".venv-umap/bin/python")
SETS = ("snips", "banking77", "clinc150", "ag_news", "bbc_news")
N_ROWS = 4000
_MAX_TRIALS = 20
_N_KEY_WORDS = 8


def _read_set(data: Path, name: str) -> pd.DataFrame:
    return read(data / "text" / name / "train.csv")[:N_ROWS]


def _open_pool(texts: pd.Series) -> Pool:
    pool = Pool(as_table(texts.to_frame()), Options(find_target("classification"), Default()))
    pool.prepare_features()
    return pool


def _open_finder(texts: pd.Series) -> ThemeFinder:
    return ThemeFinder([(text,) for text in texts], _open_pool(texts).embed_texts)


def _cluster_with_peer(vectors: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vectors.npy")
        np.save(path, vectors)
        command = [UMAP_PYTHON, Path(__file__).with_name("umap_baseline.py"), path]
        answer = subprocess.run(command, text=True, stdout=subprocess.PIPE, check=True)
    return np.array(json.loads(answer.stdout))


def against_umap(data: Path) -> str:
    counts, scores, names = [], [], []
    for name in SETS:
        rows = _read_set(data, name)
        vectors = embed(rows.text, MINILM_NAME)
        peer = _cluster_with_peer(vectors)
        nearest = NearestCentroid().fit(vectors[peer >= 0], peer[peer >= 0]).predict(vectors)

        finder = _open_finder(rows.text)
        themes = [*finder.propose(), *filter(None, [finder.collect_empty_answers()])]
        ours = np.zeros(len(rows), int)
        for number, theme in enumerate(themes):
            ours[theme.rows] = number
        codebook = {theme.name: theme.description for theme in themes}
        coded = InContextClassifier(classes=codebook).fit([], []).predict(rows.text.tolist())

        partitions = (peer, np.where(peer >= 0, peer, nearest), ours, coded)
        scores.append([adjusted_mutual_info_score(rows.label, found) for found in partitions])
        counts.append([len(rows), rows.label.nunique(), peer.max() + 1, len(themes)])
        names.append([name, "; ".join(theme.name for theme in themes[:8])])

    table = [
        [
            name,
            *(f"{score:.3f}" for score in row),
            f"{row[2] - row[0]:+.3f}",
            f"{row[3] - row[2]:+.3f}",
        ]
        for name, row in zip([*SETS, "mean"], [*scores, np.mean(scores, axis=0)], strict=True)
    ]
    header = ["", "UMAP + HDBSCAN", "The same, with no row left out", "nearshot"]
    header += ["Coded from our codebook", "Our lead", "Coded, less our groups"]
    sizes = [
        [name, *(f"{count:,}" for count in row)] for name, row in zip(SETS, counts, strict=True)
    ]
    return "\n\n".join(
        [
            "Adjusted mutual information with the true classes:",
            markdown(header, table),
            markdown(["", "Rows", "True classes", "The peer's clusters", "Our themes"], sizes),
            markdown(["", "The names of our largest themes"], names),
        ]
    )


def _describe_by_key_words(rows: pd.DataFrame) -> dict[str, str]:
    """Return each class's key words in some labelled rows, as a stand-in for a description."""
    joined = rows.groupby("label").text.agg(" ".join)
    vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True)
    weights = vectorizer.fit_transform(joined).toarray()
    best = vectorizer.get_feature_names_out()[np.argsort(-weights)[:, :_N_KEY_WORDS]]
    return {label: ", ".join(words) for label, words in zip(joined.index, best, strict=True)}


def hidden_classes(data: Path) -> str:
    records = []
    for name in SETS:
        rows = _read_set(data, name)
        finder = _open_finder(rows.text)
        described = _describe_by_key_words(read(data / "text" / name / "test.csv"))
        hidden_labels = np.random.default_rng(0).permutation(sorted(described))[:_MAX_TRIALS]
        for form, codebook in {
            "Described": described,
            "Named": dict.fromkeys(described, ""),
        }.items():
            n_false = len(finder.find_missing(codebook, {}))
            for hidden in hidden_labels:
                rest = {label: text for label, text in codebook.items() if label != hidden}
                proposed = [
                    rows.label[theme.rows].mode()[0] for theme in finder.find_missing(rest, {})
                ]
                found = {"first": hidden in proposed[:1], "at all": hidden in proposed}
                records.append({"form": form, "set": name, **found, "false": n_false})

    sections = []
    for form, trials in pd.DataFrame(records).groupby("form"):
        by_set = trials.groupby("set", sort=False)
        means = by_set[["first", "at all", "false"]].mean()
        table = [
            [name, by_set.size()[name], f"{first:.0%}", f"{at_all:.0%}", f"{false:.0f}"]
            for name, (first, at_all, false) in means.iterrows()
        ]
        table.append(
            ["mean", "", f"{means['first'].mean():.0%}", f"{means['at all'].mean():.0%}", ""]
        )
        header = [f"{form} classes", "Trials", "Proposed first", "Proposed at all"]
        sections.append(markdown([*header, "Themes proposed with none hidden"], table))
    return "\n\n".join(sections)


def cost(data: Path) -> str:
    texts = pd.concat([read(data / "text" / name / "train.csv").text for name in SETS[:3]])
    texts = texts.sample(100_000, replace=True, random_state=0, ignore_index=True)
    texts += [f" {number}" for number in range(len(texts))]
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, NEARSHOT_CACHE=folder, NEARSHOT_CACHE_MB="4000"),
    ):
        source, output = Path(folder, "texts.csv"), Path(folder, "codebook.csv")
        for n in (10_000, 100_000):
            texts[:n].to_csv(source, index=False)
            run_python("-m", "benchmarks.themes", source)
            command = ["-m", "nearshot", "themes", source, "-o", output, "--quiet"]
            first, second = run_python(*command), run_python(*command)
            times = [f"{run.seconds:.1f} s" for run in (second, first)]
            rows.append([f"{n:,}", len(read(output)), *times, f"{first.peak_gib:.2f} GiB"])
    header = [
        "Texts",
        "Themes",
        "With nothing to encode",
        "With the phrases to encode",
        "Peak memory",
    ]
    return markdown(header, rows)


def _encode_into_cache(path: Path) -> None:
    texts = read(path).text
    pool = _open_pool(texts)
    for start in range(0, len(texts), 2000):
        pool.embed_texts(texts[start : start + 2000].tolist())


if __name__ == "__main__":
    import sys

    _encode_into_cache(Path(sys.argv[1]))
