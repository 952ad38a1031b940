"""The main job, on data that scikit-learn ships and on made-up support messages."""

import csv
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes, load_wine

ROOT = Path(__file__).parent.parent
OUT = ROOT / "out" / "demo"


def save(name, data, targets, n_labelled):
    """Shuffle a data set and write it with all but its first targets blank."""
    with (OUT / name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*data.feature_names, "target"])
        for place, row in enumerate(np.random.default_rng(0).permutation(len(targets))):
            writer.writerow([*data.data[row], targets[row] if place < n_labelled else ""])


def nearshot(command):
    print(f"\n$ nearshot {command}", flush=True)
    subprocess.run([sys.executable, "-m", "nearshot", *shlex.split(command)], cwd=ROOT, check=True)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    wine, diabetes = load_wine(), load_diabetes(scaled=False)
    save("wine.csv", wine, wine.target_names[wine.target], 40)
    save("diabetes.csv", diabetes, diabetes.target, 200)

    nearshot("evaluate out/demo/wine.csv --target target")
    nearshot("predict out/demo/wine.csv --target target -o out/demo/wine_filled.csv")
    nearshot("evaluate out/demo/diabetes.csv --target target")
    nearshot(
        "predict examples/support_messages.csv examples/new_messages.csv --target label --explain 1"
    )
