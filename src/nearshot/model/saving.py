"""Fitted models as files. docs/format.md describes them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.files.container import open_container, prefixed, write_container
from nearshot.learners.learner import AdditiveLearner
from nearshot.learners.one_layer import DiagonalAttention
from nearshot.model.examples import Examples
from nearshot.model.familiarity import Familiarity
from nearshot.model.model import Fitted, Given, Provenance
from nearshot.model.options import Options, check_device
from nearshot.model.parts import Parts
from nearshot.model.pretrained import PretrainedLearner


def save_fitted(fitted: Fitted, path: Path) -> None:
    parts, choices, examples, familiarity = (
        Parts(),
        fitted.choices,
        fitted.examples,
        fitted.familiarity,
    )
    parts.header["choices"] = {
        "task": choices.task,
        "learner": "pretrained" if choices.pretrained else choices.learner,
        "encoder": choices.encoder,
        "class_names": choices.class_names,
        "keep": choices.keep,
        "seed": choices.seed,
    }
    if choices.pretrained:
        choices.pretrained._put(nested := Parts())
        parts.put("pretrained", nested)
    _put_given(parts, fitted.given)
    parts.put_labels("classes", fitted.classes)
    parts.put_featurizer(fitted.featurizer)
    parts.put_learner(fitted.learner)
    parts.put_calibration(fitted.calibration)
    parts.tensors |= prefixed("solution", fitted.learner.solution(fitted.state))
    parts.tensors |= prefixed(
        "order", {"rows": examples.rows, "group": examples.group, "target": examples.target}
    )
    distances = {name: getattr(familiarity, name) for name in ("centres", "held_out", "reference")}
    parts.tensors |= prefixed("familiarity", {k: v for k, v in distances.items() if v is not None})
    write_container(path, parts.contents("model"))


def load_saved(
    path: Path, encoder: str = "auto", device: str = "cpu"
) -> Fitted | PretrainedLearner:
    check_device(device)
    with open_container(path, "model", "learner") as contents:
        parts = Parts(contents.header, contents.tensors)
        return (
            PretrainedLearner._get(parts)
            if contents.kind == "learner"
            else _fitted(parts, encoder, device)
        )


def _fitted(parts: Parts, encoder: str, device: str) -> Fitted:
    choices = Options(**parts.header["choices"] | {"device": device})
    choices = replace(
        choices, keep=tuple(choices.keep), encoder=choices.encoder if encoder == "auto" else encoder
    )
    if choices.learner == "pretrained":
        choices = replace(choices, learner=PretrainedLearner._get(parts.get("pretrained")))
    given, classes = _given(parts), parts.labels("classes")
    featurizer, learner = parts.featurizer().through(encoder), parts.learner().to(device)
    assert isinstance(learner, AdditiveLearner)
    order, distances, solution = (
        {name: tensor.to(device) for name, tensor in parts.under(part).items()}
        for part in ("order", "familiarity", "solution")
    )

    x = featurizer.transform(given.rows, Embedder(device, given.vectors))
    x = featurizer.layout.without_openings(x) if isinstance(learner, DiagonalAttention) else x
    points = torch.tensor(x if x.shape[1] else np.zeros((len(x), 1), x.dtype), device=device)[
        order["rows"]
    ]
    examples = Examples(
        points,
        order["target"],
        None if classes is None else len(classes),
        order["rows"],
        order["group"],
    )
    keys = featurizer.layout.without_openings(points)
    familiarity = Familiarity(
        keys, distances.get("centres"), distances["held_out"], distances["reference"]
    )
    state = learner.resume(examples.context_for(learner), solution)
    fitted = Fitted(
        choices,
        given,
        classes,
        featurizer,
        examples,
        learner,
        state,
        familiarity,
        parts.calibration(),
    )
    _try_out(fitted)
    return fitted


def _try_out(fitted: Fitted) -> None:
    """Parts that do not fit together fail here, where it is reported as damage, and not later."""
    x, n = fitted.examples.x[:1], len(fitted.examples)
    assert len(fitted.given.y) == n
    assert sorted(fitted.examples.rows.tolist()) == list(range(n))
    assert fitted.scores(x).shape == (1, fitted.examples.n_classes or 1)
    assert (fitted.choices.task == "regression") == (fitted.classes is None)
    fitted.predictions(fitted.scores(x))
    fitted.familiarity(fitted.familiarity.distances(x))


def _put_given(parts: Parts, given: Given) -> None:
    parts.put_rows("rows", given.rows)
    parts.put_labels("y", given.y)
    if given.unlabelled is not None:
        parts.put_rows("unlabelled", given.unlabelled)
    if given.provenance:
        parts.header["target"] = given.provenance.target
        parts.put_rows("provenance", Table(given.provenance.shown))
    vectors = given.vectors or {}
    if contents := parts.header.setdefault("encoded", sorted(vectors)):
        parts.tensors["embeddings"] = torch.tensor(
            np.stack([vectors[content] for content in contents])
        )


def _given(parts: Parts) -> Given:
    y, provenance = parts.labels("y"), None
    assert y is not None
    if "provenance" in parts.header:
        shown = parts.rows("provenance")
        provenance = Provenance(parts.header["target"], shown.frame)
    has_unlabelled = "unlabelled" in parts.header or "unlabelled" in parts.tensors
    vectors = dict(
        zip(
            parts.header["encoded"],
            parts.tensors.get("embeddings", torch.zeros(0)).numpy(),
            strict=True,
        )
    )
    return Given(
        parts.rows("rows"),
        y,
        parts.rows("unlabelled") if has_unlabelled else None,
        vectors,
        provenance,
    )
