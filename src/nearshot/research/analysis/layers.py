"""Identification layer by layer: a read-out of each layer, and the algorithm that it matches."""

import polars as pl
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.learners.learner import Learner
from nearshot.progress import collect_with_progress
from nearshot.research.analysis.fitting import Candidate, ImitationTarget
from nearshot.research.analysis.probes import (
    Predictor,
    Probe,
    as_predictor,
    sample_prompts,
    to_label_units,
)
from nearshot.research.analysis.ranking import Ranking
from nearshot.training.scoring import evaluation_mode
from nearshot.training.task import Task

_N_READ_OUT_PROMPTS = 512
_READ_OUT_KEY = 5
"""The key for the random seed of the prompts that read-outs are fitted on. No other set uses it."""


def fit_read_outs(learner: Learner, prompts: Episode) -> list[Predictor]:
    """Return a linear probe for each layer of `learner`, which predicts labels from its state.

    A probe is the affine map from the queries' hidden state that best predicts the true labels of
    `prompts` (Fu et al. 2024). A state that has the labels' shape is instead taken as the
    prediction, and the last probe is the learner's own output. The list is empty if the learner
    exposes no layers.
    """

    def layer_states(episode: Episode) -> list[Tensor]:
        """Return the queries' state after each layer but the last, on the CPU and in float64."""
        episode = episode.to(next(learner.parameters(), episode.query_x))
        with torch.no_grad(), evaluation_mode(learner):
            states = learner.layer_states(episode.context, episode.query_x)
        return [state.cpu().double() for state in states]

    def fit_read_out(layer: int, state: Tensor) -> Predictor:
        """Return a predictor that maps the hidden state at this `layer` to labels.

        `state` is that layer's state for the queries of the training prompts, and the map is fitted
        to their labels by least squares. A state with the labels' shape is taken as that layer's
        prediction, and nothing is fitted.
        """
        if state.shape == prompts.query_y.shape:
            return lambda episode: to_label_units(layer_states(episode)[layer], learner)
        features = state.flatten(0, 1)
        labels = prompts.query_y.flatten(0, 1)
        feature_mean = features.mean(dim=0)
        label_mean = labels.mean(dim=0)
        weights = torch.linalg.pinv(features - feature_mean, rtol=1e-5) @ labels
        return lambda episode: (layer_states(episode)[layer] - feature_mean) @ weights + label_mean

    read_outs = [fit_read_out(layer, state) for layer, state in enumerate(layer_states(prompts))]
    return [*read_outs, as_predictor(learner)] if read_outs else []


def identify_layers(
    learner: Learner,
    task: Task,
    candidates: list[Candidate],
    fitting_prompts: Episode,
    test_prompts: Episode,
    tolerance: float,
) -> pl.DataFrame | None:
    """Return a table of how closely each candidate algorithm imitates each of a learner's layers.

    A layer's predictions are read from its hidden state by a linear map that is trained on `task`.
    Candidates are fitted to those predictions on `fitting_prompts`, and scored by R² on
    `test_prompts`. One that leaves more than the share `tolerance` unexplained is no match. The
    table has a row for each layer and candidate. Returns None if the learner exposes no layers.
    """
    n_context = fitting_prompts.context.x.shape[1]
    read_out_prompts = sample_prompts(task, _N_READ_OUT_PROMPTS, n_context, _READ_OUT_KEY)
    read_outs = fit_read_outs(learner, read_out_prompts)
    if not read_outs:
        return None

    def tabulate_layer(layer: int, read_out: Predictor) -> pl.DataFrame:
        """Return a row for each candidate algorithm, on how well it imitates this `layer`.

        `read_out` gives the predictions that are decoded from the layer's state. A row has the R²,
        any number of steps, and whether the algorithm is the nearest and is named as the match.
        """
        probes = {"predictions": Probe.from_predictions(read_out(test_prompts), test_prompts)}
        target = ImitationTarget(fitting_prompts, read_out(fitting_prompts))
        ranking = Ranking.fit(candidates, target, probes, tolerance)
        table = ranking.agreement_table()
        steps = [ranking.imitations[name].settings.get("steps") for name in table["candidate"]]
        return table.select(pl.lit(layer).alias("layer"), pl.all()).with_columns(
            steps=pl.Series(steps, dtype=pl.Int64),
            nearest=pl.col("candidate") == ranking.nearest,
            named=pl.col("candidate").is_in(ranking.winners[:1]),
        )

    tables = (tabulate_layer(layer, read_out) for layer, read_out in enumerate(read_outs, start=1))
    return pl.concat(collect_with_progress("Reading out layers", tables, len(read_outs)))
