"""Fitting the models that some queries need: one for all of them, or one for each group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import find_similar_pair
from nearshot.data.table import read_group_names
from nearshot.features.featurizer import choose_table_encoders
from nearshot.features.kinds import SpelledAlike
from nearshot.features.schema import infer_columns
from nearshot.model.model import Model, fit
from nearshot.model.named_images import choose_image_encoder
from nearshot.notices import Notice, notify
from nearshot.progress import progress_bar
from nearshot.workflows.datasets import Dataset, LabelledDataset


class GroupsPooled(Notice):
    """Some groups have too few examples for a model of their own, so they use every group's."""

    groups: list[str]
    says = (
        "With no examples of their own, or only one class, these groups use all the examples: "
        "{groups:list}."
    )


class GroupModel(NamedTuple):
    """A fitted model, with the examples that it was fitted on and the queries that it is for."""

    examples: LabelledDataset
    model: Model
    query_rows: NDArray[np.int64]
    """Positions among all the queries."""


def fit_groups(
    examples: LabelledDataset, queries: Dataset, group_column: str | None, *, adapt: bool = False
) -> Iterator[GroupModel]:
    """Fit and yield a model for each group that occurs in `queries`, on that group's examples.

    A group is the rows that share a value in `group_column`. Groups with too few examples share one
    last model, of all the examples. With no `group_column`, or no examples at all, a single model
    is for all the queries. With `adapt`, each model also learns from its queries' unlabelled
    features. Each item holds the examples used, the model, and the positions of its queries.
    """

    def fit_group(group_examples: LabelledDataset, query_rows: NDArray[np.int64]) -> GroupModel:
        """Fit a model on one group's examples, for the queries at the positions `query_rows`."""
        unlabelled = queries.features.take(query_rows) if adapt else None
        model = fit(group_examples.model_options, group_examples.to_training_set(unlabelled))
        return GroupModel(group_examples, model, query_rows)

    all_rows = np.arange(len(queries.cells))
    if not group_column:
        yield fit_group(examples, all_rows)
        return
    if len(examples.y):
        groups = _split_by_group(_fix_shared_options(examples), queries, group_column)
    else:
        groups = [(examples, all_rows)]
    with progress_bar("Fitting groups", len(groups)) as advance:
        for group_examples, query_rows in groups:
            yield fit_group(group_examples, query_rows)
            advance(1)


def _fix_shared_options(examples: LabelledDataset) -> LabelledDataset:
    """Return the examples with the options settled that the models of all groups must share.

    These are the columns' kinds, the encoders, and how the target is coded: the order of its
    classes, or the scale (such as a logarithm) on which a number is learned. They are inferred once
    from all the examples, since one group's few rows may mislead, and so that the user is told only
    once. Nothing changes for a pretrained learner, or if there are fewer examples than named
    classes.
    """
    options = examples.model_options
    if options.recipe.fixed_columns or len(examples.y) < len(options.classes):
        return examples
    options = choose_image_encoder(options, examples.to_training_set())
    table = examples.example_features
    columns = infer_columns(
        table, options.column_overrides, encode_text="none" not in options.encoder
    )
    labels = options.append_named_classes(examples.y)
    coder = options.kind.coder.from_values(
        labels, examples.to_training_set().target_name, options.coding_options
    )
    group_options = options.with_coding_of(coder)
    choices = options.class_choices(coder)
    encoders = choose_table_encoders(table, columns, options.encoder, choices, options.device)
    return replace(examples, model_options=group_options.with_settled_columns(columns, encoders))


def _split_by_group(
    examples: LabelledDataset, queries: Dataset, group_column: str
) -> list[tuple[LabelledDataset, NDArray[np.int64]]]:
    """Return each queried group's examples, paired with the positions of its queries.

    A group is the rows that share a value in `group_column`. The groups that have too few examples
    come last as one pair, with all the examples.
    """
    example_groups = read_group_names(examples.data.cells.take(examples.example_rows), group_column)
    query_groups = read_group_names(queries.cells, group_column)
    similar_pair = find_similar_pair(sorted({*example_groups.tolist(), *query_groups.tolist()}))
    if similar_pair:
        notify(SpelledAlike(examples.data.cells.source, group_column, similar_pair, "groups"))

    example_rows_by_group = _find_rows_by_group(example_groups)
    no_rows = np.empty(0, dtype=np.int64)
    groups = []
    pooled_names = []
    for name, query_rows in _find_rows_by_group(query_groups).items():
        rows = example_rows_by_group.get(name, no_rows)
        group_examples = replace(
            examples, example_rows=examples.example_rows[rows], y=examples.y[rows]
        )
        if _has_enough_examples(group_examples):
            groups.append((group_examples, query_rows))
        else:
            pooled_names.append(name)
    if pooled_names:
        notify(GroupsPooled(pooled_names))
        groups.append((examples, np.flatnonzero(np.isin(query_groups, pooled_names))))
    return groups


def _has_enough_examples(examples: LabelledDataset) -> bool:
    """Return whether a model can be fitted on these examples alone.

    The kind of target decides: classification needs two classes, for instance. One example is
    enough for a pretrained learner that knows the classes already.
    """
    if examples.model_options.kind.notation.is_enough_to_fit(examples.y):
        return True
    pretrained = examples.model_options.recipe.pretrained
    return bool(len(examples.y) and pretrained and pretrained.coder)


def _find_rows_by_group(group_names: NDArray[np.str_]) -> dict[str, NDArray[np.int64]]:
    """Return the positions at which each name occurs in `group_names`, with the names sorted."""
    order = np.argsort(group_names, kind="stable")
    distinct_names, starts = np.unique(group_names[order], return_index=True)
    return dict(zip(distinct_names.tolist(), np.split(order, starts[1:]), strict=True))
