"""Saving a model to a file, and loading it again. docs/reference/format.md describes the file.

A file holds the model's solution and every constant that acts at prediction time, so loading fits
nothing. Each `_put_` function below stores one part, and the matching `_get_` function rebuilds it.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from nearshot.calibration.base import Calibration
from nearshot.core.cores import one_thread
from nearshot.data.cells import format_cell
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.table import Table
from nearshot.encoders.embedder import EncoderIdentity, VectorsByEncoder
from nearshot.encoders.presets import parse_encoder_names
from nearshot.features.featurizer import Featurizer
from nearshot.features.layout import Layout
from nearshot.files.container import Contents, open_container, write_container
from nearshot.learners.learner import AdditiveLearner
from nearshot.model.copies import Reach
from nearshot.model.examples import Examples
from nearshot.model.familiarity import Familiarity
from nearshot.model.migration import migrate
from nearshot.model.model import Model
from nearshot.model.options import Options, check_device
from nearshot.model.prediction import Prediction
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.catalogue import PRETRAINED_RECIPES, RECIPES, find_recipe
from nearshot.model.recipes.class_names import Trust
from nearshot.model.recipes.recipe import MemberWeight, Recipe, Solution, Tuning
from nearshot.model.recipes.trained import AlreadyTrained
from nearshot.model.saved_parts import (
    get_numbers,
    get_predictor,
    get_table,
    put_numbers,
    put_predictor,
    put_table,
)
from nearshot.model.trained import from_contents, to_contents
from nearshot.model.training_set import Provenance, TrainingSet
from nearshot.notices import collect_notices
from nearshot.targets.catalogue import find_target
from nearshot.targets.coder import Coder
from nearshot.targets.kind import TargetKind


def save_model(model: Model, path: Path) -> None:
    """Write a model, with its examples and their embeddings, to one file at `path`."""
    saved = Contents({"kind": "model"})
    solution = model.solution
    _put_options(saved, model.options)
    _put_recipe_and_tuning(saved, model.recipe, model.tuning)
    _put_training_set(saved, model.training_set, model.options.kind, model.featurizer.encoders)
    put_predictor(
        saved, model.featurizer, solution.learner, model.examples.coder, solution.calibration
    )
    # Cells that came in several batches may no longer read, all together, as each batch did alone.
    has_added_examples = len(model.examples) > model.tuning.n_examples
    _put_examples(saved, model.examples, with_features=has_added_examples)
    _put_solution(saved, solution)
    _put_familiarity(saved, model.familiarity)
    write_container(path, saved)


@one_thread()
@torch.no_grad()
def load_saved(
    path: Path, encoder: tuple[str, ...] = ("auto",), device: str = "cpu", cache: bool = True
) -> Model | PretrainedLearner:
    """Read the model or the pretrained learner in a file, or raise an `InputError`.

    The other arguments apply only to a model. `encoder` may point at copies of its encoders, where
    those lie elsewhere on this machine. `device` is where it is to compute, and `cache` says
    whether it uses the cache of embeddings on disk.
    """
    check_device(device)
    with open_container(path, "model", "learner") as saved, collect_notices():
        migrate(saved)
        if saved.header["kind"] == "learner":
            return PretrainedLearner.of(saved)
        model = _get_model(saved, encoder, device, cache=cache)
        _check_parts_fit(model)
        return model


def _get_model(
    saved: Contents, encoder_locations: tuple[str, ...], device: str, *, cache: bool
) -> Model:
    """Rebuild a model on `device` from a file's contents, which must be in the newest format.

    `encoder_locations` may name copies of its encoders, and `cache` says whether it is to use the
    cache of embeddings on disk.
    """
    choices = saved.header["choices"]
    saved_featurizer, learner, coder, calibration = get_predictor(
        saved, choices["task"], AdditiveLearner, device
    )
    featurizer = saved_featurizer.with_encoder_locations(encoder_locations)
    encoder_names = choices["encoder"]
    if featurizer.encoders != saved_featurizer.encoders:
        encoder_names = [identity.option_value for identity in featurizer.encoders]

    options = _get_options(saved, parse_encoder_names(encoder_names), device, cache=cache)
    recipe = _get_recipe(saved, options.recipe)
    training_set = _get_training_set(saved, options.kind, featurizer.encoders)
    x = _get_features(saved, training_set, featurizer, recipe, options)
    examples = _get_examples(saved, x, coder, featurizer.layout, device)
    return Model(
        options=options,
        recipe=recipe,
        featurizer=featurizer,
        tuning=_get_tuning(saved, learner),
        training_set=training_set,
        examples=examples,
        solution=_get_solution(saved, learner, calibration, examples, device),
        familiarity=_get_familiarity(saved, examples, device),
    )


def _check_parts_fit(model: Model) -> None:
    """Try a loaded model on one row, so that parts that do not fit together raise an error.

    Raised here, any such error is reported as damage to the file. Later it would be a puzzle.
    """
    assert sorted(model.examples.positions.tolist()) == list(range(len(model.training_set.y)))
    prediction = Prediction(model, model.examples.placeholder_row)
    assert prediction.scores.shape == (1, model.examples.coder.channels)
    prediction.values()
    prediction.familiarity()
    prediction.uncertainty(level=0.5)


def _put_options(saved: Contents, options: Options) -> None:
    """Store the user's choices for the fit in the header of the file's contents, `saved`.

    The device, the use of the cache and any column definitions borrowed from a larger fit are left
    out. A trained learner that the user chose is stored whole, so that the model can be refitted.
    """
    class_weight = options.class_weight
    if isinstance(class_weight, Mapping):
        class_weight = {format_cell(label): float(weight) for label, weight in class_weight.items()}
    saved.header["choices"] = {
        "task": options.kind.task,
        "learner": "pretrained" if options.recipe.pretrained else options.recipe.name,
        "encoder": options.encoder,
        "class_names": options.class_names,
        "keep": options.keep,
        "seed": options.seed,
        "columns": options.columns,
        "dates": options.dates,
        "link": options.link,
        "classes": list(options.classes.items()),
        "class_weight": class_weight,
        "form": asdict(options.form),
        "unlabelled": options.unlabelled,
        "guesses": options.guesses,
    }
    if isinstance(options.recipe, AlreadyTrained):
        saved.add_part("trained", to_contents(options.recipe.learner))


def _get_options(
    saved: Contents, encoder_names: tuple[str, ...], device: str, *, cache: bool
) -> Options:
    """Return the user's saved choices, with `encoder_names`, `device` and `cache` for this machine.

    A choice that an older file lacks takes its default.
    """
    choices = saved.header["choices"] | {"encoder": encoder_names, "device": device, "cache": cache}
    kind = find_target(choices.pop("task"))
    learner_name = choices.pop("learner")
    if learner_name == "pretrained":
        recipe = find_recipe(PretrainedLearner.of(saved.get_part("pretrained")))
    elif learner_name == AlreadyTrained.name:
        recipe = AlreadyTrained(from_contents(saved.get_part("trained")))
    else:
        recipe = RECIPES[learner_name]()
    choices["keep"] = tuple(choices["keep"])
    choices["unlabelled"] = tuple(choices.get("unlabelled", ()))
    choices["columns"] = dict(choices.get("columns", ()))
    choices["classes"] = dict(choices.get("classes", ()))
    choices["form"] = TypeAdapter(LabelSetFormat).validate_python(choices.get("form", {}))
    return Options(kind, recipe, **choices)


def _put_recipe_and_tuning(saved: Contents, recipe: Recipe, tuning: Tuning) -> None:
    """Store the recipe (the fitting strategy), its constants, and what its tuning found.

    Any pretrained learner is stored too. The tuned learner's parameters are not, since they are
    saved with the model's own learner.
    """
    saved.header["recipe"] = {
        "name": recipe.name,
        "settings": recipe.spec.model_dump(),
        "tuned_on": tuning.n_examples,
        "trust": tuning.trust._asdict(),
        "standings": [member_weight._asdict() for member_weight in tuning.member_weights],
    }
    if recipe.pretrained:
        saved.add_part("pretrained", recipe.pretrained.contents())


def _get_recipe(saved: Contents, chosen: Recipe) -> Recipe:
    """Rebuild a saved model's recipe (its fitting strategy), with the constants that it had then.

    `chosen` is the recipe that the user asked for, which holds any learner that it starts from.
    """
    entry = saved.header["recipe"]
    if entry["name"] == AlreadyTrained.name:
        assert isinstance(chosen, AlreadyTrained)
        return AlreadyTrained(chosen.learner, **entry["settings"])
    pretrained = chosen.pretrained
    pretrained_settings = pretrained.settings if pretrained else {}
    settings = pretrained_settings | entry["settings"]
    recipe_class = (RECIPES | PRETRAINED_RECIPES)[entry["name"]]
    return recipe_class(pretrained, **settings)


def _get_tuning(saved: Contents, learner: AdditiveLearner) -> Tuning:
    """Rebuild the results of a saved model's search for settings.

    The tuned parameters are not saved apart, so they are taken from the model's own `learner`,
    converted to float64.
    """
    entry = saved.header["recipe"]
    tuned_learner = learner if learner.dtype == torch.float64 else copy.deepcopy(learner).double()
    trust = TypeAdapter(Trust).validate_python(entry["trust"])
    member_weights = TypeAdapter(tuple[MemberWeight, ...]).validate_python(entry["standings"])
    return Tuning(tuned_learner, int(entry["tuned_on"]), trust, member_weights)


def _put_training_set(
    saved: Contents,
    training_set: TrainingSet,
    kind: TargetKind,
    encoders: Sequence[EncoderIdentity],
) -> None:
    """Store the examples as they were given, with any unlabelled rows and known embeddings.

    They go into a file's contents, `saved`. `kind` says how to write the labels, and only the
    embeddings from `encoders` are kept.
    """
    put_table(saved, "rows", training_set.table)
    saved.header["y"] = kind.notation.to_json(training_set.y)
    if training_set.at_random is not None:
        saved.tensors["at_random"] = torch.tensor(training_set.at_random)
    if training_set.marks_only_corrections:
        saved.header["marks_only_corrections"] = True
    if training_set.unlabelled is not None:
        put_table(saved, "unlabelled", training_set.unlabelled)
    if training_set.provenance:
        saved.header["target"] = training_set.provenance.target_column
        put_table(saved, "provenance", Table(training_set.provenance.display_frame))
    _put_embeddings(saved, training_set.vectors or {}, encoders)


def _get_training_set(
    saved: Contents, kind: TargetKind, encoders: Sequence[EncoderIdentity]
) -> TrainingSet:
    """Return the examples as they were given, with any unlabelled rows and known embeddings.

    They come from a file's contents, `saved`. `kind` says how to read the labels, and `encoders`
    are the model's, in their saved order.
    """
    header = saved.header
    unlabelled = None
    if "unlabelled" in header or "unlabelled" in saved.tensors:
        unlabelled = get_table(saved, "unlabelled")
    provenance = None
    if "provenance" in header:
        provenance = Provenance(header["target"], get_table(saved, "provenance").frame)
    return TrainingSet(
        table=get_table(saved, "rows"),
        y=kind.notation.from_json(header["y"]),
        unlabelled=unlabelled,
        vectors=_get_embeddings(saved, encoders),
        provenance=provenance,
        at_random=saved.tensors["at_random"].numpy() if "at_random" in saved.tensors else None,
        marks_only_corrections=bool(header.get("marks_only_corrections")),
    )


def _put_embeddings(
    saved: Contents, vectors: VectorsByEncoder, encoders: Sequence[EncoderIdentity]
) -> None:
    """Store, for each encoder, its sorted texts or image digests and a matrix of their vectors."""
    saved.header["encoded"] = []
    for index, identity in enumerate(encoders):
        vector_of = vectors.get(identity.key, {})
        contents = sorted(vector_of)
        matrix = np.array([vector_of[content] for content in contents], np.float32)
        saved.header["encoded"].append(contents)
        saved.tensors[f"embeddings/{index}"] = torch.tensor(matrix)


def _get_embeddings(saved: Contents, encoders: Sequence[EncoderIdentity]) -> VectorsByEncoder:
    """Return the saved embeddings as {encoder's key: {text or image digest: vector}}."""
    vectors: VectorsByEncoder = {}
    contents_by_encoder = zip(encoders, saved.header["encoded"], strict=True)
    for index, (identity, contents) in enumerate(contents_by_encoder):
        matrix = saved.tensors[f"embeddings/{index}"].numpy()
        vectors[identity.key] = dict(zip(contents, matrix, strict=True))
    return vectors


def _put_examples(saved: Contents, examples: Examples, *, with_features: bool) -> None:
    """Store the examples' order, groups of copies and encoded labels in a file's contents.

    Their features are stored only if `with_features`. Otherwise they are computed again on loading,
    from the cells and embeddings.
    """
    tensors = {
        "rows": examples.positions,
        "group": examples.group,
        "target": examples.y,
        "x": examples.x if with_features else None,
    }
    put_numbers(saved, "order", tensors)
    put_numbers(saved, "reach", examples.reach._asdict())
    saved.header["precision"] = str(examples.x.dtype).removeprefix("torch.")


def _get_features(
    saved: Contents,
    training_set: TrainingSet,
    featurizer: Featurizer,
    recipe: Recipe,
    options: Options,
) -> Tensor:
    """Return the examples' features in their saved order, as stored or else from their cells.

    If `saved` lacks them, `featurizer` and `recipe` compute them from `training_set`. The shape is
    (examples, features), on the device that `options` name.
    """
    if "order/x" in saved.tensors:
        return saved.tensors["order/x"].to(options.device)
    x = featurizer.transform(training_set.table, options.make_embedder(training_set.vectors))
    positions = saved.tensors["order/rows"].to(options.device)
    x = recipe.prepare_features(x, featurizer.layout)[positions]
    # Float32 rows may have been widened.
    return x.double() if saved.header.get("precision") == "float64" else x


def _get_examples(
    saved: Contents, x: Tensor, coder: Coder, layout: Layout, device: str
) -> Examples:
    """Rebuild the `Examples` from their features `x`, and their saved labels, order and copies."""
    return Examples(
        x=x,
        y=saved.tensors["order/target"].to(device),
        positions=saved.tensors["order/rows"].to(device),
        group=saved.tensors["order/group"].to(device),
        coder=coder,
        layout=layout,
        reach=Reach(**get_numbers(saved, "reach")),
    )


def _put_solution(saved: Contents, solution: Solution) -> None:
    """Store the learner's solved coefficients, and any leave-one-out outputs of the examples."""
    put_numbers(saved, "solution", solution.learner.export_state(solution.state))
    put_numbers(saved, "order", {"held_out": solution.held_out_outputs})


def _get_solution(
    saved: Contents,
    learner: AdditiveLearner,
    calibration: Calibration,
    examples: Examples,
    device: str,
) -> Solution:
    """Rebuild the fitted state of `learner` on `examples` from its saved coefficients.

    Return it with the learner, its calibration and any saved leave-one-out outputs. Nothing is
    solved again.
    """
    solved_tensors = get_numbers(saved, "solution", device)
    state = learner.restore_state(examples.context_for(learner), solved_tensors)
    held_out = saved.tensors.get("order/held_out")
    if held_out is not None:
        held_out = held_out.to(device)
    return Solution(learner, state, calibration, held_out_outputs=held_out)


def _put_familiarity(saved: Contents, familiarity: Familiarity) -> None:
    """Store what is needed to judge how unusual a row is: usual distances, and class centres.

    The usual distances are those from each example to the others.
    """
    values: dict[str, Tensor | float | None] = {
        "held_out": familiarity.held_out,
        "reference": familiarity.reference,
        "centre_share": familiarity.centre_share,
        "centres": familiarity.centres,
    }
    put_numbers(saved, "familiarity", values)


def _get_familiarity(saved: Contents, examples: Examples, device: str) -> Familiarity:
    """Rebuild the saved measure of how far a row lies from the examples.

    The examples' features are not saved with it, and so are taken from `examples`.
    """
    keys = examples.layout.select_distance_features(examples.x)
    return Familiarity(keys, **get_numbers(saved, "familiarity", device))
