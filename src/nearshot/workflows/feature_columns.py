"""Choosing which of a table's columns a model may use, as the user's options say."""

from collections.abc import Collection, Sequence

from nearshot.data.cells import fold_case
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.ids import drop_id_columns
from nearshot.model.fixed_columns import FixedColumns
from nearshot.notices import Notice, notify
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.added_columns import find_guess_column, find_non_feature_columns
from nearshot.workflows.options import DataOptions


class AddedColumnsIgnored(Notice):
    """Some columns are not used as features, because an earlier run of nearshot added them."""

    source: str
    columns: list[str]
    says = "{source:prefix}left out, as columns that nearshot added: {columns:list}."
    severity = "routine"


class ComputedFromTarget(Notice):
    """Some columns are not used as features, because their formulas read the answers."""

    source: str
    columns: list[str]
    says = (
        "{source:prefix}left out, as computed from the target: {columns:list}. To use one anyway, "
        "pass {option}."
    )
    severity = "note"
    option = Option("keep", "COLUMN")


def parse_column_kinds(
    table: Table, target_columns: Sequence[str], settings: Sequence[str]
) -> dict[str, str]:
    """Parse `settings` of the form NAME=KIND, and return each kind by the table's name for it.

    The result maps a column's name, as `table` spells it, to its KIND in lower case. Raise an
    `InputError` if a setting is malformed, or names the target or an absent column.
    """
    column_kinds = {}
    for setting in settings:
        name, equals_sign, column_kind = setting.rpartition("=")
        if not equals_sign:
            raise InputError(
                Option("column"), f" takes NAME=KIND, as in price=number, not {quote(setting)}."
            )
        column = table.require_column(name)
        if column in target_columns:
            raise InputError(
                f"{quote(name)} is the target, whose kind is set by ", Option("task"), "."
            )
        column_kinds[column] = column_kind.strip().lower()
    return column_kinds


def select_features(
    table: Table,
    target_columns: Sequence[str],
    options: DataOptions,
    columns_with_kinds: Collection[str],
    fixed_columns: FixedColumns | None,
) -> Table:
    """Return the table with only the columns that may be features.

    The target, the group, the guesses and the ignored columns are always dropped. If the user
    named the columns to use, so is every other. Otherwise so are IDs and the columns that nearshot
    added, unless the user keeps them, they are among the `columns_with_kinds` that the user set, or
    a learner's `fixed_columns`. IDs also stay if nothing else would.
    """
    guesses = options.guesses and find_guess_column(table, options.guesses)
    ignored = [*options.ignore, *filter(None, [options.group, guesses])]
    kept = list(list_requested_columns(options, columns_with_kinds))
    needed = None
    if fixed_columns:
        needed = [column.name for column in fixed_columns.featurizer.columns or ()]
        _check_not_ignored(needed, ignored)
        kept += [name for name in needed if table.find_column(name)]
    if not options.use:
        return _drop_non_features(table, target_columns, ignored, kept)

    used = list(dict.fromkeys(map(table.require_column, options.use)))
    _check_used(table, used, target_columns, options, columns_with_kinds)
    if needed:
        _check_used_by_learner(used, needed)
    repeats = [repeat for name in used for repeat in table.find_repeats(name)]
    return table.drop(set(table.columns).difference(used, repeats))


def list_requested_columns(
    options: DataOptions, columns_with_kinds: Collection[str]
) -> tuple[str, ...]:
    """Return the columns that the user asked for by name, which no fit may leave out."""
    return tuple(dict.fromkeys([*options.keep, *options.use, *columns_with_kinds]))


def _check_used(
    table: Table,
    used: Sequence[str],
    target_columns: Sequence[str],
    options: DataOptions,
    columns_with_kinds: Collection[str],
) -> None:
    """Raise an `InputError` if the `used` columns clash with the target or with another option."""
    excluded = {
        "ignore": options.ignore,
        "target": target_columns,
        "group": [options.group] if options.group else [],
        "guesses": [options.guesses] if options.guesses else [],
    }
    for option, names in excluded.items():
        clashes = [name for name in map(table.require_column, names) if name in used]
        if clashes:
            problem = f" both name {format_list(clashes)}. Drop it from one."
            raise InputError(Option("use"), " and ", Option(option), problem)
    for option, requested in (("keep", options.keep), ("column", columns_with_kinds)):
        unused = [name for name in map(table.require_column, requested) if name not in used]
        if unused:
            cause = (f" names {format_list(unused)}, which ", Option("use"), " leaves out. Add ")
            raise InputError(Option(option), *cause, Option("use", tuple(unused)), ".")


def _check_used_by_learner(used: Sequence[str], needed: Sequence[str]) -> None:
    """Raise an `InputError` unless the `used` columns are those `needed` by a trained learner."""
    if set(map(fold_case, used)) != set(map(fold_case, needed)):
        raise InputError(
            f"The learner was trained with {format_list(needed)}, and can use no other columns. "
            "Drop ",
            Option("use"),
            ", or train it again with ",
            Option("use", tuple(used)),
            ".",
        )


def _check_not_ignored(needed: Sequence[str], ignored: Sequence[str]) -> None:
    """Raise an `InputError` if a column that is `needed` by a pretrained learner is `ignored`."""
    folded_ignored = set(map(fold_case, ignored))
    missing = [name for name in needed if fold_case(name) in folded_ignored]
    if missing:
        raise InputError(
            f"The learner was trained with {format_list(missing)}, and cannot do without. "
            "Train it again with ",
            Option("ignore", tuple(missing)),
            ".",
        )


def _drop_non_features(
    table: Table, target_columns: Sequence[str], ignored: Sequence[str], kept: Sequence[str]
) -> Table:
    """Return the table without its target, the `ignored` columns, IDs and nearshot's own columns.

    Those last are the columns that an earlier run added, such as "prediction", or filled for
    another question. Formulas that read them or the target go too. The `kept` columns stay whatever
    they look like, and IDs stay if nothing else would. Raise an `InputError` if no column is left.
    """
    exempt = [*target_columns, *map(table.require_column, kept)]
    added_columns = [name for name in find_non_feature_columns(table.frame) if name not in exempt]
    unexpected = [name for name in added_columns if name not in ignored]
    if unexpected:
        notify(AddedColumnsIgnored(table.source, unexpected))
    added_columns += [name for name in table.origin.questions.other_columns if name not in exempt]
    side_notes = [name for name in table.origin.side_notes if name not in exempt]
    dropped = [*target_columns, *added_columns, *side_notes]
    for name in map(table.require_column, ignored):
        dropped += [name, *table.find_repeats(name)]
    answers = {*target_columns, *added_columns, *table.origin.questions.output_names}
    computed = [
        name
        for name, inputs in table.origin.formula_inputs.items()
        if inputs & answers and name not in (*exempt, *dropped)
    ]
    if computed:
        notify(ComputedFromTarget(table.source, computed))
    features = table.drop([*dropped, *computed])
    if not features.width:
        raise InputError(
            f"{table.message_prefix}no column is left to predict {format_list(target_columns)} "
            "from."
        )
    # A fit looks for IDs too, but row numbers are easier to tell among all the rows than among the
    # labelled ones.
    names = features.frame.columns
    names_without_ids = drop_id_columns(features, names, exempt)
    if not names_without_ids:
        names_without_ids = names
    return features.drop(set(names) - set(names_without_ids))
