"""How much comes from the features that attention is given, or learns?"""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor

from nearshot.data.images import open_image
from nearshot.encoders.catalogue import find_encoder
from nearshot.errors import NearshotError, import_extra
from nearshot.learners.heads import HeadSpec
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.notices import Skipped, notify
from nearshot.papers.beyond.sizes import Question, fit
from nearshot.papers.claims import Claim, Estimate, by_key, estimates, gain
from nearshot.papers.functional_gd.experiments import constrained
from nearshot.papers.functional_gd.images import (
    SHOTS,
    WAYS,
    class_folder,
    linear_probe,
    split_classes,
)
from nearshot.papers.low_dimensional.experiments import train_jointly
from nearshot.papers.paper import Lab, Results
from nearshot.progress import progress
from nearshot.reports.figures import band, bars, panels
from nearshot.tasks.single_index import SingleIndex
from nearshot.training.scoring import accuracy

_EACH = SHOTS + 5


def encoder_depth(lab: Lab) -> dict[str, Any]:
    found: dict[str, Any] = {"attention": {}, "linear probe": {}}
    features, labels = _features(lab)
    for name, x in features.items():
        seen, unseen = split_classes(x, labels, lab.seed)
        tests = [
            lab.episodes(unseen, 20, WAYS * SHOTS, 25, key=key) for key in range(lab.sizes.seeds)
        ]
        build = constrained(
            seen, 2, latent=None, step_size=5, heads=[HeadSpec(kernel="exponential", scale=5)]
        )
        plan: dict[str, Any] = {"n_context": WAYS * SHOTS, "n_query": 25, "batch": 4}
        plan |= {"loss": "cross-entropy", "learning_rate": 0.2}
        run = fit(lab, f"encoder-{name.replace(' ', '-')}", build, seen, 100, **plan)
        found["attention"][name] = [
            accuracy(*pair) for pair in zip(run.learners, tests, strict=True)
        ]
        found["linear probe"][name] = list(map(linear_probe, tests))
    return found | {"source": lab.images.name if lab.images else "digits"}


def _features(lab: Lab) -> tuple[dict[str, Tensor], Tensor]:
    sources: Any
    if lab.images:
        sources, labels = class_folder(lab.images)
    else:
        digits = load_digits()
        sources, labels = (digits.images * 15).astype(np.uint8), torch.tensor(digits.target)
    classes = labels.unique()[: lab.sizes.image_classes]
    rows = torch.cat([(labels == label).nonzero()[:_EACH, 0] for label in classes])
    try:
        encoder = find_encoder("image")
    except NearshotError as error:
        if lab.images:
            raise
        notify(Skipped("the image encoder", str(error)))
        return {"pixels": torch.tensor(sources[rows]).flatten(1).float()}, labels[rows]
    pil, vectors = import_extra("PIL.Image", extra="images", purpose="Reading images"), []
    with progress("Encoding", len(rows)) as advance:
        for row in rows.tolist():
            image = open_image(sources[row] if lab.images else pil.fromarray(sources[row]))
            pixels = torch.tensor(np.array(image.resize((16, 16)))).flatten().float()
            vectors.append([pixels, *encoder.middle_and_last(image)])
            advance(1)
    stacks = map(torch.stack, zip(*vectors, strict=True))
    return dict(zip(("pixels", "middle layer", "last layer"), stacks, strict=True)), labels[rows]


def encoder_answer(results: Results) -> Claim:
    found = results["encoder_depth"]
    ours = found["attention"]
    return Claim(
        "encoder-does-the-work",
        "The image result is mostly the frozen encoder's.",
        "The last layer beats pixels by over 0.2, with the same two layers of attention on each",
        f"On {found['source']}, {by_key(estimates(ours))}. A linear probe, "
        f"{by_key(estimates(found['linear probe']))}",
        gain(ours["last layer"], ours["pixels"]).within(0.2)
        if "last layer" in ours
        else "inconclusive",
    )


def pixels_to_features(results: Results) -> Figure:
    """Five unseen classes of ten examples, on pixels and on two depths of dinov2-small."""
    figure, (axes,) = panels(1)
    found = results["encoder_depth"]
    both = {
        f"{name}, {method}": found[method][name]
        for name in found["attention"]
        for method in ("attention", "linear probe")
    }
    bars(axes, both, "accuracy")
    return figure


def softmax_subspace(lab: Lab) -> dict[str, Any]:
    found = {}
    for attention in ("linear", "softmax"):
        spec = MlpAttention.Spec.model_validate({"width": 64, "gamma": 0.1, "attention": attention})
        plan = {"learning_rate": 0.02, "weight_decay": 0.1, "schedule": "cosine", "reports": 12}
        task, steps = SingleIndex(dim=32), max(1, round(700 * lab.sizes.effort))
        found[attention] = train_jointly(
            lab, f"subspace-{attention}", task, spec, steps=steps, **plan
        )
    return found


def softmax_answer(results: Results) -> Claim:
    runs = results["softmax_subspace"]
    shares, errors = (
        {name: Estimate.of(np.array(run[metric])[:, -1]) for name, run in runs.items()}
        for metric in ("alignment", "error")
    )
    return Claim(
        "softmax-subspace",
        "Softmax attention finds the low-dimensional subspace, as linear attention does.",
        "Over half of the MLP's weight energy in the subspace, from 0.06, at d = 32 and r = 2",
        f"Share, {by_key(shares)}. Squared error, {by_key(errors)}",
        shares["softmax"].within(0.5),
    )


def softmax_and_linear(results: Results) -> Figure:
    """The same MLP, trained jointly under each kind of attention."""
    figure, axes = panels(2)
    for panel, (metric, label) in zip(
        axes, {"alignment": "share in the subspace", "error": "squared error"}.items(), strict=True
    ):
        for name, run in results["softmax_subspace"].items():
            band(panel, run["steps"], run[metric], name)
        panel.set(xlabel="step", ylabel=label, ylim=(0, 1.2))
    axes[1].legend()
    return figure


QUESTIONS = (
    Question(encoder_depth, encoder_answer, pixels_to_features),
    Question(softmax_subspace, softmax_answer, softmax_and_linear),
)
