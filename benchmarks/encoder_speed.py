"""Answering 10,000 short texts, beside an earlier release and the bare matrix products."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from onnx import TensorProto

from benchmarks.common import markdown, run_python, timed
from benchmarks.text import read
from nearshot.core.cores import usable_cores
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.onnx_graph import Graph
from nearshot.encoders.presets import E5_NAME, choose_encoders

RELEASE = "156cb6a"
_PACKAGES_OF_RELEASE = ("pycld2", "charset-normalizer")
"""What that release needs besides today's dependencies."""
SETS = ("banking77", "clinc150")
_ROUNDS = 3
_TOKENS_PER_BATCH = 512
_WIDTH = 384
_LAYER_SHAPES = [(_WIDTH, 3 * _WIDTH), (_WIDTH, _WIDTH), (_WIDTH, 4 * _WIDTH), (4 * _WIDTH, _WIDTH)]

_SCRIPT = """
import json, sys, time, warnings
import pandas as pd
from nearshot import InContextClassifier
warnings.simplefilter("ignore")
examples, queries = map(pd.read_csv, sys.argv[1:3])
model = InContextClassifier(encoder=sys.argv[3]).fit(examples.text, examples.label)
start = time.perf_counter()
accuracy = 100 * (model.predict(queries.text) == queries.label).mean()
print(json.dumps({"seconds": time.perf_counter() - start, "accuracy": accuracy}))
"""


def _unpack_release(folder: Path) -> str:
    """Return the value of PYTHONPATH under which nearshot is that release."""
    root = Path(__file__).parents[1]
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=root)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    install = ["install", "-q", "--no-deps", "--target", folder / "src", *_PACKAGES_OF_RELEASE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return str(folder / "src")


def _build_products(precision: str) -> object:
    """The four products with weights of each of six layers, and nothing else."""
    graph, rng = Graph(), np.random.default_rng(0)
    inputs = {width: graph.add_input(f"x{width}", ["rows", width]) for width in (384, 1536)}
    if precision == "int8":  # The inputs are converted once for all the layers.
        inputs = {
            width: graph.apply("Cast", name, to=TensorProto.UINT8) for width, name in inputs.items()
        }
    corners = []
    for shape in _LAYER_SHAPES * 6:
        weight = rng.integers(-63, 64, shape).astype(precision)
        operator = "MatMulInteger" if precision == "int8" else "MatMul"
        product = graph.apply(operator, inputs[shape[0]], weight)
        corners.append(graph.apply("Slice", product, [0, 0], [1, 1]))
    # The output takes a corner of every product, so that the runtime can skip none.
    output = graph.apply("Concat", *corners, axis=0)
    return graph.compile(graph.apply("Cast", output, to=TensorProto.FLOAT))


def _time_products(texts: list[str], preset: str) -> float:
    """The seconds that all the cores take over the products for these texts' tokens."""
    identities = choose_encoders("text", [preset], texts[:100], {}, (), "cpu")
    n_passes = sum(
        Embedder("cpu").load_encoder(identity).count_tokens(texts, identity.reading)
        * (2 if identity.name == E5_NAME else 1)  # It has twelve layers.
        for identity in identities
    )
    session = _build_products(identities[0].reading.precision)
    feed = {f"x{width}": np.ones((_TOKENS_PER_BATCH, width), "float32") for width in (384, 1536)}
    n_timed = 100
    with ThreadPoolExecutor(usable_cores()) as pool:
        _, seconds = timed(lambda: list(pool.map(session.run, [None] * n_timed, [feed] * n_timed)))
    return seconds / n_timed * n_passes / _TOKENS_PER_BATCH


def against_release(data: Path) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {"release": _unpack_release(folder), "now": ""}
        files = folder / "examples.csv", folder / "queries.csv"
        for set_name in SETS:
            examples = read(data / "text" / set_name / "test.csv").groupby("label").head(5)
            queries = read(data / "text" / set_name / "train.csv")[:10_000]
            examples.to_csv(files[0], index=False)
            queries.to_csv(files[1], index=False)
            for preset in ("auto", "fast"):
                runs, products = [], []
                for _ in range(_ROUNDS):
                    for version, path in paths.items():
                        with mock.patch.dict(os.environ, PYTHONPATH=path, NEARSHOT_CACHE="off"):
                            printed = run_python("-c", _SCRIPT, *files, preset).output
                        runs.append({"version": version} | json.loads(printed))
                    products.append(_time_products(list(queries.text), preset))
                medians = pd.DataFrame(runs).groupby("version").median()
                old, new, bare = medians.loc["release"], medians.loc["now"], np.median(products)
                rows.append(
                    [
                        f"{set_name}, `{preset}`",
                        f"{new.seconds:.1f} s, {new.accuracy:.1f}",
                        f"{old.seconds:.1f} s, {old.accuracy:.1f}",
                        f"{old.seconds / new.seconds:.2f}",
                        f"{bare:.1f} s ({bare / new.seconds:.0%})",
                    ]
                )
    header = ["", "Time and accuracy", f"The same for {RELEASE}", "Speed-up", "Bare products"]
    return markdown(header, rows)
