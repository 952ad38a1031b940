"""Models as files. docs/reference/format.md describes them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from nearshot.core.cores import one_thread
from nearshot.data.cells import format_cell
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity
from nearshot.encoders.presets import parse_encoder_names
from nearshot.files.container import Contents, open_container, write_container
from nearshot.model import saved_parts
from nearshot.model.copies import Reach
from nearshot.model.examples import Examples
from nearshot.model.familiarity import Familiarity
from nearshot.model.migration import migrate
from nearshot.model.model import Model
from nearshot.model.options import Options, check_device
from nearshot.model.prediction import Prediction
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.catalogue import PRETRAINED, RECIPES, find_recipe
from nearshot.model.recipes.names import Trust
from nearshot.model.recipes.recipe import MemberWeight, Solution, Tuning
from nearshot.model.training_set import Provenance, TrainingSet
from nearshot.notices import collected
from nearshot.targets.catalogue import find_target
from nearshot.targets.kind import TargetKind


def save_model(model: Model, path: Path) -> None:
    saved, options, examples = Contents({"kind": "model"}), model.options, model.examples
    recipe, solution = model.recipe, model.solution
    saved.header["choices"] = {
        "task": options.kind.task,
        "learner": "pretrained" if recipe.pretrained else options.recipe.name,
        **{
            name: getattr(options, name)
            for name in ("encoder", "class_names", "keep", "seed", "columns", "dates", "link")
        },
    }
    weights = options.class_weight
    if isinstance(weights, Mapping):
        weights = {format_cell(label): float(weight) for label, weight in weights.items()}
    saved.header["choices"] |= {
        "classes": list(options.classes.items()),
        "class_weight": weights,
        "form": asdict(options.form),
    }
    saved.header["recipe"] = {
        "name": recipe.name,
        "settings": recipe.spec.model_dump(),
        "tuned_on": model.tuning.n_examples,
        "trust": model.tuning.trust._asdict(),
        "standings": [standing._asdict() for standing in model.tuning.standings],
    }
    if recipe.pretrained:
        saved.add_part("pretrained", recipe.pretrained.contents())
    _put_given(saved, model.training_set, options.kind, model.featurizer.encoders)
    saved_parts.put_core(
        saved, model.featurizer, solution.learner, examples.coder, solution.calibration
    )
    saved_parts.put_numbers(saved, "solution", solution.learner.export_state(solution.state))
    order = {"rows": examples.positions, "group": examples.group, "target": examples.y}
    saved_parts.put_numbers(saved, "order", order | {"held_out": solution.held_out})
    saved_parts.put_numbers(saved, "reach", examples.reach._asdict())
    distances = vars(model.familiarity) | {"keys": None, "nearest": None}
    saved_parts.put_numbers(saved, "familiarity", distances)
    saved.header["precision"] = str(examples.x.dtype).removeprefix("torch.")
    if len(examples) > model.tuning.n_examples:
        # Cells of several batches may no longer read as each did alone.
        saved.tensors["order/x"] = examples.x
    write_container(path, saved)


@one_thread()
@torch.no_grad()
def load_saved(
    path: Path, encoder: tuple[str, ...] = ("auto",), device: str = "cpu", cache: bool = True
) -> Model | PretrainedLearner:
    check_device(device)
    with open_container(path, "model", "learner") as saved, collected():
        if migrate(saved).header["kind"] == "learner":
            return PretrainedLearner.of(saved)
        _try_out(model := _model(saved, encoder, {"device": device, "cache": cache}))
        return model


def _model(saved: Contents, encoder: tuple[str, ...], machine: dict[str, Any]) -> Model:
    choices, about = saved.header["choices"] | machine, saved.header["recipe"]
    device = choices["device"]
    task = choices.pop("task")
    featurizer, learner, target, calibration = saved_parts.get_core(saved, task, device)
    name, choices["keep"] = choices.pop("learner"), tuple(choices["keep"])
    choices["classes"] = dict(choices.get("classes", ()))
    choices["form"] = TypeAdapter(LabelSetFormat).validate_python(choices.get("form", {}))
    featurizer, before = featurizer.with_encoder_locations(encoder), featurizer
    names = (
        choices["encoder"]
        if featurizer.encoders == before.encoders
        else [one.name for one in featurizer.encoders]
    )
    choices["encoder"] = parse_encoder_names(names)
    pretrained = (
        PretrainedLearner.of(saved.get_part("pretrained")) if name == "pretrained" else None
    )
    options = Options(find_target(task), find_recipe(pretrained or RECIPES[name]()), **choices)
    settings = (pretrained.settings if pretrained else {}) | about["settings"]
    recipe = (RECIPES | PRETRAINED)[about["name"]](pretrained, **settings)
    given, layout = _given(saved, options.kind, featurizer.encoders), featurizer.layout

    names = ("order", "solution", "familiarity")
    order, solved, distances = (saved_parts.get_numbers(saved, name, device) for name in names)
    if (x := order.get("x")) is None:
        x = featurizer.transform(given.table, options.embedder(given.vectors))
        x = recipe.view(x, layout)[order["rows"]]
        if saved.header.get("precision") == "float64":  # Float32 rows may have been widened.
            x = x.double()
    reach = Reach(**saved_parts.get_numbers(saved, "reach"))
    examples = Examples(x, order["target"], order["rows"], order["group"], target, layout, reach)
    state = learner.restore_state(examples.context_for(learner), solved)
    tuned = learner if learner.dtype == torch.float64 else copy.deepcopy(learner).double()
    trust = TypeAdapter(Trust).validate_python(about["trust"])
    standings = TypeAdapter(tuple[MemberWeight, ...]).validate_python(about["standings"])
    tuning = Tuning(tuned, int(about["tuned_on"]), trust, standings)
    familiarity = Familiarity(layout.select_distance_features(x), **distances)
    solution = Solution(learner, state, calibration, held_out=order.get("held_out"))
    return Model(options, recipe, featurizer, tuning, given, examples, solution, familiarity)


def _try_out(model: Model) -> None:
    """Parts that do not fit together fail here, where it is reported as damage, and not later."""
    assert sorted(model.examples.positions.tolist()) == list(range(len(model.training_set.y)))
    prediction = Prediction(model, model.examples.any_row)
    assert prediction.scores.shape == (1, model.examples.coder.channels)
    prediction.values(), prediction.familiarity(), prediction.uncertainty(0.5)


def _put_given(
    saved: Contents, given: TrainingSet, kind: TargetKind, encoders: Sequence[EncoderIdentity]
) -> None:
    saved_parts.put_table(saved, "rows", given.table)
    saved.header["y"] = kind.notation.to_json(given.y)
    if given.at_random is not None:
        saved.tensors["at_random"] = torch.tensor(given.at_random)
    if given.marks_only_corrections:
        saved.header["marks_only_corrections"] = True
    if given.unlabelled is not None:
        saved_parts.put_table(saved, "unlabelled", given.unlabelled)
    if given.provenance:
        saved.header["target"] = given.provenance.column
        saved_parts.put_table(saved, "provenance", Table(given.provenance.shown))
    each = [(given.vectors or {}).get(identity.key, {}) for identity in encoders]
    saved.header["encoded"] = [sorted(vectors) for vectors in each]
    for place, vectors in enumerate(each):
        rows = np.array([vectors[content] for content in sorted(vectors)], np.float32)
        saved.tensors[f"embeddings/{place}"] = torch.tensor(rows)


def _given(saved: Contents, kind: TargetKind, encoders: Sequence[EncoderIdentity]) -> TrainingSet:
    header, unlabelled, provenance = saved.header, None, None
    if "unlabelled" in header or "unlabelled" in saved.tensors:
        unlabelled = saved_parts.get_table(saved, "unlabelled")
    if "provenance" in header:
        provenance = Provenance(header["target"], saved_parts.get_table(saved, "provenance").frame)
    vectors = {
        identity.key: dict(zip(contents, saved.tensors[f"embeddings/{i}"].numpy(), strict=True))
        for i, (identity, contents) in enumerate(zip(encoders, header["encoded"], strict=True))
    }
    table, y = saved_parts.get_table(saved, "rows"), kind.notation.from_json(header["y"])
    at_random = saved.tensors["at_random"].numpy() if "at_random" in saved.tensors else None
    given = TrainingSet(table, y, unlabelled, vectors, provenance, at_random=at_random)
    return replace(given, marks_only_corrections=bool(header.get("marks_only_corrections")))
