"""Models and learners of earlier formats, rewritten as today's. Its numbers must never change."""

import torch

from nearshot.files.container import Contents


def migrated(saved: Contents) -> Contents:
    if saved.version < 2:
        _add_constants(saved)
        if "pretrained" in saved.header:
            _add_constants(learner := saved.get("pretrained"))
            saved.tensors.pop("pretrained/calibration/softens", None)
            saved.put("pretrained", learner)
    if saved.version < 3 and "recipe" in saved.header:
        saved.header["recipe"]["standings"] = []
    _mark_library_readings(saved)
    if "pretrained" in saved.header:
        _mark_library_readings(saved.get("pretrained"))
    return saved


def _mark_library_readings(saved: Contents) -> None:
    """Set `uses_library_defaults` in the reading of each text encoder that format 1 recorded.

    Format 1 ran text models through sentence-transformers, and its readings alone have no pipeline.
    The field is never saved, and a model keeps its reading when it is saved again in a later
    format, so this step applies to files of every version.
    """
    for encoder in saved.header["featurizer"]["encoders"]:
        if encoder["kind"] == "text" and encoder["reading"].get("pipeline") is None:
            encoder["reading"]["uses_library_defaults"] = True


def _add_constants(saved: Contents) -> None:
    """Format 1 left these in the code."""
    header, tensors = saved.header, saved.tensors
    constants: dict[str, object] = {"scaling/farthest": 1e9} if saved.under("scaling") else {}
    is_nearest = header["learner"]["name"] == "diagonal"
    if "calibration/temperature" in tensors:
        margin = 1e-4 if is_nearest else 1e-9 / tensors["calibration/temperature"].item()
        constants["calibration/tie_margin"] = margin
        if tensors.pop("calibration/softens"):
            constants["calibration/softening"] = (0.7, 2.3)
    else:
        constants["calibration/distance_share"] = 0.5

    _list_encoders(saved)

    if "gain" in header:
        header["settings"] = {"embedding_temperature": (4, 4)}
    else:
        constants["familiarity/centre_share"] = 2 / 3
        name = "nearest" if is_nearest else "auto"
        if "pretrained" in header:
            name = f"across-{header['pretrained']['gain']['unit']}"
        # Trusted class names are the first member's first anchors, and alone tilt its prior mean.
        tilt = tensors.get("learner/member_list.0.start.weight", torch.zeros(1))
        trust = tensors["learner/member_list.0.anchor_weight"][0].item() if tilt.any() else 0
        names = {"share": (0.5, 0), "centre_rows": 0, "even_rows": 0, "unseen_rows": 0}
        settings = {} if is_nearest else {"embeddings": {"names": names}}
        tuning = {"trust": {"names": trust}, "tuned_on": len(header["y"])}
        header["recipe"] = {"name": name, "settings": settings, **tuning}
    tensors |= {k: torch.tensor(v, dtype=torch.float64) for k, v in constants.items()}


def _list_encoders(saved: Contents) -> None:
    """Format 1 had at most one. `auto` meant that one, and so it does when examples are added."""
    header, encoder = saved.header, saved.header["featurizer"].pop("encoder")
    header["featurizer"]["encoders"] = [encoder] if encoder else []
    if encoder and encoder["kind"] == "text":
        prefix = "query: " if "e5-" in encoder["name"].casefold() else ""
        encoder["reading"] = {"blocks": [("embedding", 1), ("opening", 2)], "prefix": prefix}
        if "choices" in header:
            header["choices"]["encoder"] = encoder["name"]
    elif encoder:
        encoder["reading"] = {}
    if "encoded" in header:
        header["encoded"] = [header["encoded"]] if encoder else []
        saved.tensors["embeddings/0"] = saved.tensors.pop("embeddings", torch.zeros(0))
