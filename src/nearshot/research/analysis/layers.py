"""A read-out at each layer of a model, and the algorithm that each one answers like."""

import polars as pl
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.learners.learner import Learner
from nearshot.progress import counted
from nearshot.research.analysis.fitting import Answered, Candidate
from nearshot.research.analysis.probes import Model, Probe, as_codes, as_model, prompts
from nearshot.research.analysis.ranking import Ranking
from nearshot.training.scoring import evaluating
from nearshot.training.task import Task


def read_outs(learner: Learner, training: Episode) -> list[Model]:
    """Each is the linear map from a layer's state that best predicts the true labels.

    So the model itself is never changed (Fu et al. 2024). The last is the model's own answer.
    """

    def states(episode: Episode) -> list[Tensor]:
        episode = episode.to(next(learner.parameters(), episode.query_x))
        with torch.no_grad(), evaluating(learner):
            found = learner.layer_states(episode.context, episode.query_x)
        return [state.cpu().double() for state in found]

    def read_out(layer: int, state: Tensor) -> Model:
        if state.shape == training.query_y.shape:
            return lambda episode: as_codes(states(episode)[layer], learner)
        rows, labels = state.flatten(0, 1), training.query_y.flatten(0, 1)
        centre, bias = rows.mean(dim=0), labels.mean(dim=0)
        weights = torch.linalg.pinv(rows - centre, rtol=1e-5) @ labels
        return lambda episode: (states(episode)[layer] - centre) @ weights + bias

    found = [read_out(layer, state) for layer, state in enumerate(states(training))]
    return [*found, as_model(learner)] if found else []


def by_layer(
    learner: Learner,
    task: Task,
    candidates: list[Candidate],
    fitting: Episode,
    fresh: Episode,
    tolerance: float,
) -> pl.DataFrame | None:
    """A row for each layer and candidate. None if the learner shows no layers."""
    if not (models := read_outs(learner, prompts(task, 512, fitting.context.x.shape[1], 5))):
        return None

    def rows(layer: int, model: Model) -> pl.DataFrame:
        probes = {"predictions": Probe.of_answers(model(fresh), fresh)}
        ranking = Ranking.of(candidates, Answered(fitting, model(fitting)), probes, tolerance)
        table, name = ranking.table(), pl.col("candidate")
        steps = [ranking.imitations[one].settings.get("steps") for one in table["candidate"]]
        return table.select(pl.lit(layer).alias("layer"), pl.all()).with_columns(
            steps=pl.Series(steps, dtype=pl.Int64),
            nearest=name == ranking.nearest,
            named=name.is_in(ranking.named[:1]),
        )

    each = (rows(layer, model) for layer, model in enumerate(models, 1))
    return pl.concat(counted("Reading out layers", each, len(models)))
