"""How to read the data and build the model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    target: tuple[str, ...] = ()
    """The column to predict. A folder of images needs none. For several labels a row, it may
    repeat over columns of 0 and 1."""
    classes: str | None = None
    """The classes, as a,b,c or as a file with the columns label and perhaps description. For text,
    they need no examples."""
    task: str | None = None
    """classification, multilabel, ordinal or regression. Inferred from the target, and stated,
    unless given. ordinal is for ratings: numbers, or words in the order of --classes."""
    link: str = "auto"
    """identity, sqrt or log: the scale on which a number is learned. identity allows negative
    answers. auto chooses from the examples."""
    label_separator: str | None = None
    """What stands between a row's labels. The default is | or ;."""
    balanced: bool = False
    """Decide as if the classes were equally common."""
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
    """auto, nearest for the certified 1-NN label, or a file from `nearshot pretrain`."""
    encoder: tuple[str, ...] = ("auto",)
    """auto, fast, thorough, none, or the name or folder of a model. Repeat the flag for more."""
    no_class_names: bool = False
    """Do not read the labels as hints about the text."""
    exact_labels: bool = False
    """Keep labels apart that differ only in case, spaces or a final full stop."""
    sheet: str | None = None
    """The sheet of a workbook to read. The default is the first visible one with data."""
    raw: bool = False
    """Neither add nor remove the ' that stops a CSV cell from running as a formula."""
    no_cache: bool = False
    """Neither read nor write embeddings on disk."""
    device: str = "cpu"
    """A PyTorch device."""
    seed: int = 0
    """Varies folds and subsets."""
    quiet: bool = False
    """No notices and no progress bars."""

    @property
    def files(self) -> list[Path | None]:
        """Inputs that no output may replace."""
        return [Path(self.learner), codebook_file(self.classes)]


def codebook_file(classes: str | None) -> Path | None:
    """`Path.exists` would raise on a long list of names."""
    is_path = classes and os.path.exists(classes) and not Path(classes).is_dir()  # noqa: PTH110
    return Path(str(classes)) if is_path else None


@contextmanager
def spread_over(cluster: str | None) -> Iterator[Any]:
    """A function like `map`: Python's own, unless a cluster was asked for."""
    if cluster is None:
        yield map
        return
    from nearshot.cluster import connect

    with connect(cluster) as workers:
        yield workers.map
