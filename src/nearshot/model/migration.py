"""Upgrading saved models and learners of earlier formats, in memory, to the newest format.

The numbers in this file are those that earlier releases had in their code. A saved model must go on
giving the same answers, so they never change, and are not shared with the defaults elsewhere.
docs/reference/format.md says how the formats differ.
"""

from typing import Any

import torch

from nearshot.files.container import Contents

_NEAREST_LEARNER_NAME = "diagonal"
"""The saved name of the learner that the `nearest` recipe uses."""
_RETIRED_SETTINGS = frozenset(
    {
        *("metric_sd", "widest_with_metric", "fewest_with_metric"),
        *("whitening", "most_whitened"),
        *("class_share_power", "class_rows_per_power"),
        "lead",
    }
)
"""Settings of searches that tuning does not have.

What those searches found is in a saved model's tensors and shares, so it answers as it did.
"""


def migrate(saved: Contents) -> Contents:
    """Upgrade a saved model's or learner's contents to the newest format, in place.

    Return the same object.
    """
    has_pretrained = "pretrained" in saved.header
    if saved.version < 2:
        _upgrade_format_1(saved)
        if has_pretrained:
            _upgrade_format_1_pretrained(saved)
    if saved.version < 3 and "recipe" in saved.header:
        saved.header["recipe"]["standings"] = []
    if "recipe" in saved.header:
        _drop_retired_settings(saved.header["recipe"]["settings"])
    if "choices" in saved.header:
        _keep_fast_in_float32(saved)
    _mark_library_readings(saved)
    if has_pretrained:
        _mark_library_readings(saved.get_part("pretrained"))
    return saved


def _drop_retired_settings(settings: object) -> None:
    """Remove the keys of obsolete settings from a saved model's nested `settings`, in place."""
    if isinstance(settings, dict):
        for name in _RETIRED_SETTINGS & settings.keys():
            del settings[name]
        settings = list(settings.values())
    if isinstance(settings, list):
        for nested in settings:
            _drop_retired_settings(nested)


def _keep_fast_in_float32(saved: Contents) -> None:
    """Name MiniLM in place of "fast" among a model's choices, if it was fitted in float32.

    The preset means int8, to which a later fit on more examples would otherwise switch.
    """
    encoders = saved.header["featurizer"]["encoders"]
    if not encoders or encoders[0]["kind"] != "text" or "precision" in encoders[0]["reading"]:
        return
    choices = saved.header["choices"]
    if isinstance(choices["encoder"], list):  # Format 1 had one name, and no presets.
        choices["encoder"] = [
            encoders[0]["name"] if name == "fast" else name for name in choices["encoder"]
        ]


def _mark_library_readings(saved: Contents) -> None:
    """Mark each text encoder that dates from file format 1 to be run by sentence-transformers.

    That is how format 1 ran them. The mark is `uses_library_defaults` in the encoder's *reading*,
    its saved settings for embedding a text, and only readings from format 1 lack a `pipeline`. The
    mark is never saved, and a model keeps its reading when it is saved again in a later format, so
    this step applies to files of every version.
    """
    for encoder in saved.header["featurizer"]["encoders"]:
        if encoder["kind"] == "text" and encoder["reading"].get("pipeline") is None:
            encoder["reading"]["uses_library_defaults"] = True


def _upgrade_format_1(saved: Contents) -> None:
    """Upgrade a saved model or learner from file format 1 to 2, in place.

    This mostly adds constants that format 2 saves, and that were hard-coded when format 1 was
    written.
    """
    is_nearest = saved.header["learner"]["name"] == _NEAREST_LEARNER_NAME
    if saved.tensors_under("scaling"):
        _add_constant(saved, "scaling/farthest", 1e9)
    _add_calibration_constants(saved, is_nearest=is_nearest)
    _upgrade_encoder(saved)

    is_pretrained_learner = "gain" in saved.header
    if is_pretrained_learner:
        saved.header["settings"] = {"embedding_temperature": (4, 4)}
    else:
        _add_constant(saved, "familiarity/centre_share", 2 / 3)
        saved.header["recipe"] = _reconstruct_recipe(saved, is_nearest=is_nearest)


def _upgrade_format_1_pretrained(saved: Contents) -> None:
    """Upgrade the pretrained learner that is stored inside a model of format 1."""
    learner = saved.get_part("pretrained")
    _upgrade_format_1(learner)
    # `get_part` copies the dict of tensors, and `add_part` only adds, so the removal has to be
    # repeated.
    saved.tensors.pop("pretrained/calibration/softens", None)
    saved.add_part("pretrained", learner)


def _add_constant(saved: Contents, name: str, value: float | tuple[float, ...]) -> None:
    """Store `value` among the saved tensors, in float64, under `name`."""
    saved.tensors[name] = torch.tensor(value, dtype=torch.float64)


def _add_calibration_constants(saved: Contents, *, is_nearest: bool) -> None:
    """Add to a file of format 1 the calibration constants that were hard-coded in its day.

    They are for probabilities or, if the target is a number, for intervals. `is_nearest` says
    whether the model uses the nearest-neighbour learner.
    """
    if "calibration/temperature" not in saved.tensors:
        _add_constant(saved, "calibration/distance_share", 0.5)
        return
    tie_margin = 1e-4 if is_nearest else 1e-9 / saved.tensors["calibration/temperature"].item()
    _add_constant(saved, "calibration/tie_margin", tie_margin)
    softens = saved.tensors.pop("calibration/softens")
    if softens:
        _add_constant(saved, "calibration/softening", (0.7, 2.3))


def _reconstruct_recipe(saved: Contents, *, is_nearest: bool) -> dict[str, Any]:
    """Return the header's `recipe` entry for a model in file format 1, which did not save one.

    The entry has the fitting strategy's "name" and "settings", the "trust" in class names, and the
    number of examples "tuned_on", all inferred from the file's contents. `is_nearest` says whether
    the model uses the nearest-neighbour learner.
    """
    header = saved.header
    if "pretrained" in header:
        name = f"across-{header['pretrained']['gain']['unit']}"
    elif is_nearest:
        name = "nearest"
    else:
        name = "auto"
    class_name_settings = {"share": (0.5, 0), "centre_rows": 0, "even_rows": 0, "unseen_rows": 0}
    return {
        "name": name,
        "settings": {} if is_nearest else {"embeddings": {"names": class_name_settings}},
        "trust": {"names": _infer_trust_in_class_names(saved)},
        "tuned_on": len(header["y"]),
    }


def _infer_trust_in_class_names(saved: Contents) -> float:
    """Return the weight that a model in file format 1 gave its class names, or 0 if it used none.

    Such a model added each name to its ensemble's first member as an extra example (an anchor),
    whose saved weight is the result. It used the names only if that member's prior mean has a
    linear term.
    """
    prior_mean_weight = saved.tensors.get("learner/member_list.0.start.weight")
    if prior_mean_weight is None or not prior_mean_weight.any():
        return 0
    return saved.tensors["learner/member_list.0.anchor_weight"][0].item()


def _upgrade_encoder(saved: Contents) -> None:
    """Turn the one encoder of a file in format 1, if it has one, into a list of encoders.

    The encoder gains a `reading`: the settings with which format 1 embedded an input, such as a
    text's prefix. The saved texts and their embeddings also become lists, with an entry for each
    encoder.
    """
    header = saved.header
    encoder = header["featurizer"].pop("encoder")
    header["featurizer"]["encoders"] = [encoder] if encoder else []
    if encoder and encoder["kind"] == "text":
        prefix = "query: " if "e5-" in encoder["name"].casefold() else ""
        encoder["reading"] = {"blocks": [("embedding", 1), ("opening", 2)], "prefix": prefix}
        if "choices" in header:
            # `auto` meant this one encoder, and must still do so when examples are added.
            header["choices"]["encoder"] = encoder["name"]
    elif encoder:
        encoder["reading"] = {}
    if "encoded" in header:
        header["encoded"] = [header["encoded"]] if encoder else []
        saved.tensors["embeddings/0"] = saved.tensors.pop("embeddings", torch.zeros(0))
