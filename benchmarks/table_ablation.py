"""What each part of the default learner for tables earns, measured by taking it out."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import small_tables, tables
from benchmarks.common import OURS, markdown, on_each_core, wide
from nearshot import InContextClassifier, InContextRegressor
from nearshot.model.recipes.default import Default

Variants = dict[str, dict[str, Any]]
"""The name of each part that is taken out, with the recipe's settings that do so."""
N_EXAMPLES = 200


def _variants(field: str) -> Variants:
    """Return the variants of the ensemble whose members are in this field of the recipe's spec."""
    members = getattr(Default.Spec(), field)

    def with_members(**settings: Any) -> dict[str, Any]:
        return {field: [member.model_copy(update=settings) for member in members]}

    def with_search(**settings: Any) -> dict[str, Any]:
        return {
            field: [
                member.model_copy(update={"search": member.search.model_copy(update=settings)})
                for member in members
            ]
        }

    variants: Variants = {OURS: {}}
    for member in members:
        others = [other for other in members if other is not member]
        variants[f"the {member.kernels[0]} learner"] = {field: others}
    return variants | {
        "screening": with_members(screening=0.0),
        "the rank warp": with_members(warp=False),
        "the sparse prior": with_search(sparse=False),
        "the search for column scales": with_search(column_sd=0.0),
    }


def _score_fold(variants: Variants, split: tables.Split) -> list[dict[str, Any]]:
    """Return each variant's average precision on one fold of a small table."""
    return [
        small_tables.record_fold(split, name, InContextClassifier(Default(**settings)))
        for name, settings in variants.items()
    ]


def _score_split(variants: Variants, split: tables.Split) -> list[dict[str, Any]]:
    """Return each variant's AUC or R² on one draw of a table."""
    estimator = InContextClassifier if split.classifies else InContextRegressor
    return [
        split.record(name, estimator(Default(**settings))) for name, settings in variants.items()
    ]


def _changes_by_set(records: pd.DataFrame) -> pd.DataFrame:
    """Return how far each variant's mean score lies above the default's, in a row for each set."""
    means = wide(records, "score").groupby(level="set", sort=False).mean()
    return means.sub(means[OURS], axis=0).drop(columns=OURS)


def changes(data: Path) -> str:
    """Return a table of the change in score without each part, ± two standard errors over sets."""
    for_classes = _variants("members")
    for_numbers = _variants("number_members") | {"shares from held-out error": {"share_power": 0}}
    splits = list(tables.splits(data, N_EXAMPLES))
    class_splits = [split for split in splits if split.classifies]
    number_splits = [split for split in splits if not split.classifies]

    small = _changes_by_set(
        on_each_core(partial(_score_fold, for_classes), small_tables.folds(data))
    )
    columns = {
        "Small tables, tuning half": small.iloc[::2],
        "Small tables, other half": small.iloc[1::2],
        "15 tables, AUC": _changes_by_set(
            on_each_core(partial(_score_split, for_classes), class_splits)
        ),
        "6 tables, R²": _changes_by_set(
            on_each_core(partial(_score_split, for_numbers), number_splits)
        ),
    }
    rows = []
    for part in list(for_numbers)[1:]:
        cells = [
            f"{by_set[part].mean():+.4f} ± {2 * by_set[part].sem():.4f}" if part in by_set else ""
            for by_set in columns.values()
        ]
        rows.append([part, *cells])
    return markdown(["Without", *columns], rows)
