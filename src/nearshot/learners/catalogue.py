"""Every learner by name, for run files and saved files. `research.learners` adds its own."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from nearshot.core.specs import Shape, catalogue_name
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.landmarks import LandmarkDescent
from nearshot.learners.learner import Learner
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.learners.one_layer import DiagonalAttention, OneLayerAttention

LEARNERS: dict[str, type[Learner]] = {
    "one-layer": OneLayerAttention,
    "diagonal": DiagonalAttention,
    "functional-gd": FunctionalGD,
    "landmark-descent": LandmarkDescent,
    "committee": Ensemble,
    "mlp-attention": MlpAttention,
}


def describe_learner(learner: Learner) -> dict[str, Any]:
    """Return the JSON-ready dict from which `rebuild_learner` can build the learner again.

    Its keys are "name", "settings" and "shape" ([dim, channels]). A class that is not in `LEARNERS`
    gets its Python name, and cannot be rebuilt.
    """
    return {
        "name": catalogue_name(learner, LEARNERS),
        "settings": learner.spec.model_dump(mode="json"),
        "shape": list(learner.shape),
    }


def rebuild_learner(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Learner:
    """Rebuild a learner, with gradients off, from its `description` and its saved state dict.

    `description` holds its "name" in the catalogue, "settings" and "shape". `tensors` is the state
    dict, whose tensors are adopted without copying.
    """
    learner_class = LEARNERS[description["name"]]
    # The meta device allocates nothing, so sizes that the saved tensors do not bear out are
    # refused before they cost any memory.
    with torch.device("meta"):
        spec = learner_class.Spec(**description["settings"])
        learner = learner_class(spec, Shape(*description["shape"]))
    learner.load_state_dict(tensors, assign=True)
    return learner.requires_grad_(False)
