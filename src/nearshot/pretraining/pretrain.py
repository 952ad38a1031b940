"""Pretraining on related tasks: groups of rows, or old classes where new ones will come."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.data.cells import column_from_cells
from nearshot.data.dates import parse_date_order
from nearshot.data.file_names import check_image_names
from nearshot.data.inputs import as_table, as_vector
from nearshot.data.table import Table, read_group_names
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError, translate_memory_errors
from nearshot.features.featurizer import Featurizer
from nearshot.model.examples import Examples
from nearshot.model.fixed_columns import FixedColumns
from nearshot.model.options import Options, parse_column_kinds, resolve_seed
from nearshot.model.pretrained import Gain, PretrainedLearner
from nearshot.model.recipes.default import Default
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify
from nearshot.pretraining.across_classes import ClassPretrainer
from nearshot.pretraining.across_groups import GroupPretrainer
from nearshot.targets.catalogue import find_target
from nearshot.targets.inference import pretraining_task
from nearshot.targets.notation import Array
from nearshot.wording import Option

_HELD_OUT_FRACTION = 0.2
"""The fraction of the groups or classes that go to validation, and as many again to the test."""
_MIN_UNITS_PER_SPLIT = 2
_MIN_UNITS = 3 * _MIN_UNITS_PER_SPLIT
"""The fewest groups or classes that fill the training, validation and test sets."""
_GROUPS_OPTION = Option("group", python_text="groups=")


class NoGain(Notice):
    """The pretrained learner did not clearly beat the default on held-out groups or classes."""

    gain: Gain
    says = "{gain}"


class TooSmallToPretrain(Notice):
    """Some groups or classes have too few rows to make an episode, and were left out."""

    n_left_out: int
    unit_name: str
    min_rows: int
    says = (
        "Left out of pretraining, with under {min_rows} rows each: {n_left_out} of the {unit_name}."
    )


def pretrain(
    X: Any,
    y: Any,
    groups: Any = None,
    task: str = "auto",
    encoder: str | Sequence[str] = "auto",
    random_state: int | np.random.RandomState | None = 0,
    *,
    keep: Sequence[str] | None = None,
    device: str = "cpu",
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    link: str = "auto",
) -> PretrainedLearner:
    """Train a learner on many small related tasks, so that it does better on a new one.

    With `groups`, each group's rows are one task, and the learner is for new groups. Without them,
    a task is a few of the classes in `y`, and the learner is for new classes. Pass the result to
    an estimator as `learner=`.

    A fifth of the groups or classes decide when training stops, and another fifth measure the gain
    over the default learner. The learner is then trained again on all of them.

    Parameters
    ----------
    X : array-like, data frame, or sequence of texts or images
        The rows, in any form that an estimator's `fit` takes.
    y : array-like of shape (n_rows,)
        Each row's label or number.
    groups : array-like of shape (n_rows,), optional
        The name of each row's group, such as its school or its patient. Any task but
        classification needs it.
    task : {"auto", "classification", "multilabel", "ordinal", "regression"}, default="auto"
        What `y` holds. With "auto", classification or regression is inferred from its values.
        Without `groups`, whole numbers are always classes.
    encoder : str or sequence of str, default="auto"
        The encoders for text and images: "auto", "fast", "thorough", a model's name or folder, or
        a list of these. "none" takes vectors as they are. The encoders are not trained.
    random_state : int, numpy.random.RandomState or None, default=0
        Seeds the split of the groups or classes, the episodes and the initial weights.
    keep : sequence of str, optional
        Columns to use although they look like IDs.
    device : str, default="cpu"
        The PyTorch device on which to encode and to train.
    columns : mapping of str to str, optional
        The kinds to read columns as, such as ``{"zip": "category"}``. The rest are inferred.
    dates : {"day-first", "month-first", "year-first"}, optional
        How to read ambiguous dates. By default the order is inferred.
    link : {"auto", "identity", "sqrt", "log"}, default="auto"
        For regression, the scale on which the number is learned. Here "auto" means the identity.

    Returns
    -------
    PretrainedLearner
        The learner, which has a `save` method. Its `gain` compares it with the default learner on
        the held-out groups or classes, by the fields `before`, `after` and `helps`.

    Raises
    ------
    NearshotError
        If the input cannot be used, as when under six groups or classes have four rows or more.

    Warns
    -----
    NearshotNotice
        If there is no clear gain, or if some groups or classes are too small and are left out.

    Examples
    --------
    >>> import numpy as np
    >>> from nearshot import InContextRegressor, pretrain
    >>> rng = np.random.default_rng(0)
    >>> school = np.repeat(np.arange(21), 20)
    >>> X = rng.normal(size=(420, 3))
    >>> y = X @ [2.0, -1.0, 0.5] + rng.normal(size=21)[school]
    >>> learner = pretrain(X[:400], y[:400], groups=school[:400], task="regression")
    >>> model = InContextRegressor(learner=learner).fit(X[400:403], y[400:403])
    >>> model.predict(X[403:]).shape
    (17,)
    """
    table = replace(as_table(X), date_order=parse_date_order(dates))
    y = as_vector(y, len(table), "y")
    if task == "auto":
        task = pretraining_task(y, has_groups=groups is not None)
    kind = find_target(task)
    seed = resolve_seed(random_state)
    options = Options(
        kind,
        Default(),
        parse_encoder_names(encoder),
        keep=(keep,) if isinstance(keep, str) else tuple(keep or ()),
        device=device,
        seed=seed,
        columns=parse_column_kinds(columns),
        dates=dates,
        link=link,
    )
    check_image_names(table, [*options.keep, *options.columns])
    group_names = None if groups is None else _parse_groups(groups, len(table))
    training_set = TrainingSet(table, kind.notation.validate(y))
    learner = pretrain_learner(options, training_set, group_names, table)
    if not learner.gain.helps:
        notify(NoGain(learner.gain))
    return learner


@translate_memory_errors()
def pretrain_learner(
    options: Options, training_set: TrainingSet, groups: Array | None, allowed_columns: Table
) -> PretrainedLearner:
    """Pretrain a learner on small tasks from `training_set`, and measure its gain on unseen ones.

    `groups` names each row's group, such as its school, and each group is then a task. Without it,
    a task is a few of the classes. The table `allowed_columns` has every column that later examples
    may have, whether or not it is a feature, and its rows are ignored.
    """
    values = options.append_named_classes(training_set.y)
    coder = options.kind.coder.from_values(values, training_set.target_name, options.coding_options)
    y = torch.tensor(coder.encode(training_set.y))
    _, units = np.unique(coder.strata(y) if groups is None else groups, return_inverse=True)
    if groups is None and not options.kind.supports("new_classes"):
        raise InputError(
            f"Pretraining for {options.kind.task} needs groups of rows: pass ", _GROUPS_OPTION, "."
        )
    featurizer, x = Featurizer.fit(
        training_set.table, options.encoder, options.column_overrides, options.make_embedder()
    )
    if not featurizer.layout.owners:
        raise InputError("No column varies, so there is nothing to pretrain on.")
    examples = Examples.arrange(x.cpu().double(), y, coder, featurizer.layout, options.seed)
    units = units[examples.positions.numpy()]

    pretrainer_class = ClassPretrainer if groups is None else GroupPretrainer
    pretrainer = pretrainer_class(examples, torch.tensor(units), options.seed, options.device)
    with torch.no_grad():
        training_rows, validation_rows, test_rows = _split_units(
            units, pretrainer.min_rows_per_unit, pretrainer.unit_name, options.seed
        )
        schedule, candidate = pretrainer.select_schedule(training_rows, validation_rows)
        gain, calibration = pretrainer.evaluate(candidate, test_rows)
        learner = pretrainer.train_final(schedule, training_rows | validation_rows | test_rows)

    return PretrainedLearner(
        gain=gain,
        task=options.kind.task,
        empty_table=FixedColumns.from_table(allowed_columns, featurizer).empty_table,
        settings=options.recipe.spec.model_dump(include={"embedding_temperature"}),
        featurizer=featurizer,
        learner=learner,
        coder=None if groups is None else coder,
        calibration=calibration,
    )


def _parse_groups(groups: Any, n_rows: int) -> Array:
    """Return the name of each row's group, from a Python caller's array-like `groups`.

    Raise `InputError` unless it has `n_rows` entries, none of them blank.
    """
    cells = as_vector(groups, n_rows, "groups").tolist()
    column = column_from_cells("groups", cells)
    return read_group_names(Table(column.to_frame()), "groups")


def _split_units(
    units: NDArray[np.int64], min_rows: int, unit_name: str, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Split whole groups or classes at random, and return masks of each part's rows.

    `units` numbers each row's group or class, and messages call them `unit_name`. The masks are for
    training, for validation and for the test. A unit with under `min_rows` rows is in none of them.
    The last two each get a fifth of the units, and at least two. Raise `InputError` if under six
    units are large enough.
    """
    distinct_units, first_rows, sizes = np.unique(units, return_index=True, return_counts=True)
    # In order of first appearance, so that the split does not depend on the units' names.
    order = np.argsort(first_rows)
    usable = distinct_units[order][sizes[order] >= min_rows]
    if len(usable) < _MIN_UNITS:
        problem = (
            f"Pretraining needs {_MIN_UNITS} {unit_name} of {min_rows} rows or more, so that some "
            f"can be held out, and there are {len(usable)}."
        )
        if unit_name == "classes":
            raise InputError(problem, " For a numeric target, pass ", _GROUPS_OPTION, ".")
        raise InputError(problem)
    n_left_out = len(distinct_units) - len(usable)
    if n_left_out:
        notify(TooSmallToPretrain(n_left_out, unit_name, min_rows))

    shuffled = np.random.default_rng(seed).permutation(usable)
    n_held_out = max(_MIN_UNITS_PER_SPLIT, round(_HELD_OUT_FRACTION * len(shuffled)))
    test, validation, training = np.split(shuffled, [n_held_out, 2 * n_held_out])
    return (
        torch.tensor(np.isin(units, training)),
        torch.tensor(np.isin(units, validation)),
        torch.tensor(np.isin(units, test)),
    )
