"""Nested fields as columns with dotted names, such as "user.login", and back again.

JSON objects, Python's dicts and Polars' structs are taken apart by the same rules. Lists are not:
a list is one cell. An object also stays whole if the user or a model asks for it by its own name.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nearshot.data import limits
from nearshot.data.cells import fold_case, is_empty, replace_surrogates
from nearshot.data.output_columns import is_output_column
from nearshot.data.table import number_repeated_titles

FieldPath = tuple[str, ...]
"""The keys that lead from a record to one of its fields."""

_MAX_FIELDS = 1000
"""An object with more distinct keys than this is a look-up table, and stays whole."""


class Absent(str):
    """The empty cell of a nested field that a record lacks, which remembers what it had instead.

    As text it is "", so only `nest_row` can tell it from any other empty cell.
    """

    path: FieldPath = ()
    """Where the record has something other than an object with fields, or () if it has nothing."""
    value: Any = None
    """What it has there, such as None or {}."""


_NO_KEY = Absent()


@dataclass
class _Field:
    """What the records have at one path."""

    children: dict[str, "_Field"] = field(default_factory=dict)
    has_other_values: bool = False
    """Whether some record has a value here that is neither an object nor empty."""

    def observe(self, record: Mapping[str, Any]) -> None:
        """Add the fields of `record`, an object that lies at this path."""
        for key, value in record.items():
            child = self.children.get(key) or self.children.setdefault(key, _Field())
            if isinstance(value, dict):
                if len(child.children) <= _MAX_FIELDS:
                    child.observe(value)
            elif not child.has_other_values:
                child.has_other_values = not _is_no_object(value)

    def list_paths(self, path: FieldPath, wanted: Mapping[str, str]) -> Iterator[FieldPath]:
        """Yield the path of each column that this field gives, if it lies at `path`.

        `wanted` holds the names of the columns that are asked for, by their folded forms.
        """
        name = fold_case(join_path(path))
        is_plain = self.has_other_values and not self.children
        if is_plain or name in wanted or len(self.children) > _MAX_FIELDS:
            yield path
            return
        wanted_below = {key: text for key, text in wanted.items() if key.startswith(f"{name}.")}
        # An output may add a column of this name, and can move only a whole column out of its way.
        could_clash = is_output_column(name.removeprefix("input_"))
        if not wanted_below and (self.has_other_values or could_clash or not self.children):
            yield path
        elif self.children:
            for key, child in self.children.items():
                yield from child.list_paths((*path, key), wanted_below)
        else:  # An object that is empty in every record still has the fields that are asked for.
            for text in wanted_below.values():
                yield (*path, *text.split(".")[name.count(".") + 1 :])


def _is_no_object(value: object) -> bool:
    """Return whether `value` is what programs write in place of an object that is empty."""
    return value is None or (isinstance(value, str | list | dict) and not value)


def join_path(path: FieldPath) -> str:
    """Return the name of the column for the field at `path`."""
    return ".".join(map(str, path))


def find_paths(
    records: Iterable[Mapping[str, Any]], wanted: Collection[str], source: str
) -> list[FieldPath]:
    """Return the path of each column that the `records` give, in order of first appearance.

    `wanted` are the names of the columns that the user or a model asks for. Raise an `InputError`
    about the file `source` if there are too many columns.
    """
    root = _Field()
    for record in records:
        root.observe(record)
        limits.COLUMNS.check(len(root.children), source)
    # A key that has a dot in its own name is no nested field.
    top_names = {fold_case(str(key)) for key in root.children if "." in str(key)}
    names = {fold_case(name): name for name in wanted if fold_case(name) not in top_names}
    paths = [
        path for key, child in root.children.items() for path in child.list_paths((key,), names)
    ]
    limits.COLUMNS.check(len(paths), source)
    return paths


def read_field(record: Mapping[str, Any], path: FieldPath) -> Any:
    """Return a record's value at `path`. A missing one is None or, if it is nested, `Absent`."""
    if len(path) == 1:
        return record.get(path[0])
    value: Any = record
    for depth, key in enumerate(path):
        if depth and not (isinstance(value, dict) and value):
            absent = Absent()
            absent.path, absent.value = path[:depth], value
            return absent
        if key not in value:
            return _NO_KEY
        value = value[key]
    return value


def find_field(record: Mapping[str, Any], name: str) -> list[Any]:
    """Return a list of the record's one value for the dotted `name`, or [] if it has none.

    A field of an object that is empty or null has the value None.
    """
    if name in record:
        return [record[name]]
    for key, value in record.items():
        if name.startswith(f"{key}."):
            if _is_no_object(value):
                return [None]
            if isinstance(value, dict):
                return find_field(value, name.removeprefix(f"{key}."))
    return []


def locate_columns(names: Sequence[str], known: Mapping[str, FieldPath]) -> dict[str, FieldPath]:
    """Return where each of an output's columns goes in a nested record.

    `known` has the paths of the input's nested columns. A new column, such as a target that the
    input lacked, joins the object that its name starts with. The fields of an object whose name
    another column has taken keep their dotted names.
    """
    parents = {
        join_path(path[:depth]): path[:depth]
        for path in known.values()
        for depth in range(1, len(path))
    }
    taken = set(names)
    paths = {}
    for name in names:
        parent, _, key = name.rpartition(".")
        path = known.get(name) or ((*parents[parent], key) if parent in parents else (name,))
        is_blocked = any(join_path(path[:depth]) in taken for depth in range(1, len(path)))
        paths[name] = (name,) if is_blocked else path
    return paths


def nest_row(row: Mapping[str, Any], paths: Mapping[str, FieldPath]) -> dict[str, Any]:
    """Return a row of cells as a record in which each lies at its column's path."""
    record: dict[str, Any] = {}
    for name, cell in row.items():
        path = paths[name]
        if not isinstance(cell, Absent):
            _open_object(record, path[:-1])[path[-1]] = cell
        elif cell.path and len(path) > 1:
            value = {} if isinstance(cell.value, dict) else cell.value  # It may be filled later.
            _open_object(record, cell.path[:-1]).setdefault(cell.path[-1], value)
    return record


def _open_object(record: dict[str, Any], path: FieldPath) -> dict[str, Any]:
    """Return the object at `path` in `record`, which is made if there is none."""
    for key in path:
        if not isinstance(record.get(key), dict):
            record[key] = {}
        record = record[key]
    return record


def unnest_dicts(cells_by_name: Mapping[Any, Any], wanted: Collection[str]) -> Mapping[Any, Any]:
    """Return a caller's columns, with those that hold dicts replaced by a column for each field.

    `wanted` is as for `find_paths`.
    """
    columns = {}
    for name, cells in cells_by_name.items():
        is_untyped = isinstance(cells, list) or str(getattr(cells, "dtype", "")) == "Object"
        if not (is_untyped and any(isinstance(cell, dict) for cell in cells)):
            columns[name] = cells
            continue
        records = [{name: None if is_empty(cell) else cell} for cell in cells]
        for path in find_paths(records, wanted, "X"):
            columns[join_path(path)] = [read_field(record, path) for record in records]
    return columns


def unnest_structs(
    frame: pl.DataFrame, wanted: Collection[str], source: str
) -> tuple[pl.DataFrame, dict[str, FieldPath]]:
    """Return `frame` with a column for each field of its structs, and those columns' paths.

    `wanted` and `source` are as for `find_paths`.
    """
    if not any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes):
        return frame, {}
    paths = find_paths([_sketch_record(frame.schema)], wanted, source)
    names = number_repeated_titles(list(map(join_path, paths)))
    top_columns = {column.name: column for column in frame}
    columns = []
    for name, (top_name, *keys) in zip(names, paths, strict=True):
        column = top_columns[top_name]
        for key in keys:
            column = column.struct.unnest()[key]
        columns.append(column.alias(name))
    nested = {name: path for name, path in zip(names, paths, strict=True) if len(path) > 1}
    return pl.DataFrame(columns), nested


def _sketch_record(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record with the fields of a frame's `schema`, and True for each value."""
    return {
        name: (isinstance(dtype, pl.Struct) and _sketch_record(dtype.to_schema())) or True
        for name, dtype in schema.items()
    }


def nest_structs(frame: pl.DataFrame, known: Mapping[str, FieldPath]) -> pl.DataFrame:
    """Return `frame` with its nested columns, whose paths are `known`, gathered into structs."""
    if not known:
        return frame
    columns = {column.name: column for column in frame}
    return _build_frame(nest_row(columns, locate_columns(frame.columns, known)))


def _build_frame(tree: Mapping[str, Any]) -> pl.DataFrame:
    """Return a frame of the columns in `tree`, in which each dict of columns becomes a struct."""
    names = number_repeated_titles(list(map(replace_surrogates, tree)))
    return pl.DataFrame(
        _build_frame(item).to_struct(name) if isinstance(item, dict) else item.alias(name)
        for name, item in zip(names, tree.values(), strict=True)
    )
