"""How much comes from the features that attention is given, or learns?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.learners.mlp_attention import MlpAttention
from nearshot.reports.figures import COLOURS, band, panels, shared_legend
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import Claim, Estimate, by_key, estimates, gain, trained
from nearshot.research.papers.controls import ACCURACY, run_scores
from nearshot.research.papers.functional_gd.images import (
    SHOTS,
    WAYS,
    image_features,
    linear_probe,
    split_classes,
    voter,
)
from nearshot.research.papers.low_dimensional.experiments import train_jointly
from nearshot.research.papers.paper import Lab, Results
from nearshot.research.papers.plotting import control_levels, trained_bars
from nearshot.research.tasks.single_index import SingleIndex


def encoder_depth(lab: Lab) -> dict[str, Any]:
    found: dict[str, Any] = {"attention": {}, "linear probe": {}}
    features, labels = image_features(lab)
    for name, x in features.items():
        seen, unseen = split_classes(x, labels, lab.seed)
        tests = lab.tests(unseen, 20, WAYS * SHOTS, 25)
        plan: dict[str, Any] = {"n_context": WAYS * SHOTS, "n_query": 25, "batch": 4}
        plan |= {"loss": "cross-entropy", "learning_rate": 0.2}
        run = fit(lab, f"encoder-{name.replace(' ', '-')}", voter(seen, 2), seen, 100, **plan)
        found["attention"][name] = run_scores(ACCURACY, run, tests)
        found["linear probe"][name] = list(map(linear_probe, tests))
    return found | {"source": lab.images.name if lab.images else "digits"}


def encoder_answer(results: Results) -> Claim:
    found = results["encoder_depth"]
    ours, deepest = found["attention"], list(found["attention"])[-1]
    lead = gain(ours[deepest]["trained"], ours["pixels"]["trained"])
    return Claim(
        "encoder-does-the-work",
        "The image result is mostly the frozen encoder's.",
        "The last layer beats pixels by over 0.2, with the same two layers of attention on each",
        f"On {found['source']}, {by_key(trained(ours))}. A linear probe, "
        f"{by_key(estimates(found['linear probe']))}",
        "inconclusive" if deepest == "pixels" else lead.within(0.2),
        {deepest.capitalize(): ours[deepest]},
        credits_training=False,
    )


def pixels_to_features(results: Results) -> Figure:
    """Two layers of attention on five unseen classes of ten examples.

    The features are pixels, or from two depths of dinov2-small.
    """
    figure, (axes,) = panels(1)
    found = results["encoder_depth"]
    trained_bars(axes, found["attention"], "accuracy")
    probes = np.mean(list(found["linear probe"].values()), axis=1)
    axes.plot(probes, np.arange(len(probes)) + 0.2, "s", color=COLOURS[1], label="linear probe")
    axes.set_ylabel("features")
    shared_legend(figure)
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
        {"Softmax": runs["softmax"]["squared"]},
    )


def softmax_and_linear(results: Results) -> Figure:
    """The same MLP, trained jointly under each kind of attention."""
    figure, axes = panels(2)
    for panel, (metric, label) in zip(
        axes, {"alignment": "share in the subspace", "error": "squared error"}.items(), strict=True
    ):
        for name, run in results["softmax_subspace"].items():
            band(panel, run["steps"], run[metric], name)
        panel.set(xlabel="training step", ylabel=label, ylim=(0, 1.3))
    control_levels(axes[1], results["softmax_subspace"]["softmax"]["squared"])
    shared_legend(figure)
    return figure


QUESTIONS = (
    Question(encoder_depth, encoder_answer, pixels_to_features),
    Question(softmax_subspace, softmax_answer, softmax_and_linear),
)
