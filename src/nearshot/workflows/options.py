"""The options that the commands on a user's data share, and what some of them stand for."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ESCAPES: dict[str | None, str] = {r"\n": "\n", r"\t": "\t"}
"""How a label separator that is hard to type is written on the command line."""


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How to read a user's data and build a model of it, as given on the command line.

    Each field is a flag, and its docstring is that flag's `--help`. The values are not checked yet.
    """

    target: tuple[str, ...] = ()
    """The column to predict. A folder of images needs none. For several labels a row, it may
    repeat over columns of 0 and 1."""
    classes: str | None = None
    """The classes, as a,b,c or as a file with the columns label and perhaps description. For text
    and images, they need no examples."""
    task: str | None = None
    """classification, multilabel, ordinal or regression. Inferred from the target, and stated,
    unless given. ordinal is for ratings: numbers, or words in the order of --classes."""
    link: str = "auto"
    """identity, sqrt or log: the scale on which a number is learned. identity allows negative
    answers. auto chooses from the examples."""
    label_separator: str | None = None
    """What stands between a row's labels, such as , or a space, or \\n for a line break. The
    default is | or ;."""
    unlabelled: tuple[str, ...] = ()
    """A value of the target, such as -1, that means no label yet. Repeat the flag for more."""
    guesses: str | None = None
    """A column of another model's or a rule's answers. They are hints, and never labels."""
    balanced: bool = False
    """Decide as if the classes were equally common."""
    use: tuple[str, ...] = ()
    """A column to learn from, so that all others are left out. Repeat the flag for more."""
    ignore: tuple[str, ...] = ()
    """A column that is not a feature. Repeat the flag for more."""
    keep: tuple[str, ...] = ()
    """A column to use although it looks like an ID. Repeat the flag for more."""
    column: tuple[str, ...] = ()
    """NAME=KIND reads a column as number, date, time, category, choices or text. May repeat."""
    dates: str | None = None
    """day-first, month-first or year-first, for dates such as 01/02/03."""
    group: str | None = None
    """The column that names each row's group. Each group is then a task of its own."""
    learner: str = "auto"
    """auto; nearest for the certified 1-NN label; one-layer, functional-gd or mlp-attention for a
    paper's model; a folder from `nearshot train`; or a file from `nearshot pretrain`."""
    encoder: tuple[str, ...] = ("auto",)
    """auto, fast, thorough, none, or the name or folder of a model. Repeat the flag for more."""
    no_class_names: bool = False
    """Do not read the labels as hints about the text or the images."""
    exact_labels: bool = False
    """Keep labels apart that differ only in case, spaces or a final full stop."""
    sheet: str | None = None
    """The sheet of a workbook to read. The default is the first visible one with data."""
    raw: bool = False
    """Neither add nor remove the ' that stops a CSV cell from running as a formula."""
    no_cache: bool = False
    """Neither read nor write embeddings on disk."""
    device: str = "cpu"
    """The PyTorch device to compute on, such as cuda."""
    seed: int = 0
    """Varies which examples fall into each fold and subset."""
    quiet: bool = False
    """Hide notes, warnings and progress bars."""

    @property
    def separator(self) -> str | None:
        """Return the text between a row's labels, with a typed escape for a line break undone."""
        return _ESCAPES.get(self.label_separator, self.label_separator)

    @property
    def columns_with_kinds(self) -> list[str]:
        """Return the name in each NAME=KIND of `column`."""
        return [setting.rpartition("=")[0] for setting in self.column]

    @property
    def named_columns(self) -> list[str]:
        """Return the name of every column that these options mention."""
        others = filter(None, [self.group, self.guesses])
        return [
            *self.target,
            *self.use,
            *self.ignore,
            *self.keep,
            *self.columns_with_kinds,
            *others,
        ]

    @property
    def input_files(self) -> list[Path | None]:
        """Return the files that these options may name as inputs, which no output may replace.

        They are the pretrained learner and the file of classes. Either may not exist, or be None.
        """
        return [Path(self.learner), find_codebook_file(self.classes)]


def find_codebook_file(classes: str | None) -> Path | None:
    """Return the file that the value of `--classes` names, or None if it names no file."""
    # `Path.exists` would raise on a list of classes that is too long to be a file's name.
    if not (classes and os.path.exists(classes)):  # noqa: PTH110
        return None
    path = Path(classes)
    return None if path.is_dir() else path


@contextmanager
def open_mapper(cluster: str | None) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a function like `map` that computes on the Dask cluster at the address `cluster`.

    The connection lasts for the `with` block. With no address, the function is Python's own `map`.
    """
    if cluster is None:
        yield map
        return
    from nearshot.cluster import connect

    with connect(cluster) as connection:
        yield connection.map
