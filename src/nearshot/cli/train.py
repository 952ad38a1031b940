"""The command `nearshot train`, which trains the learners that a run file describes."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import OUTPUT_FLAG, run_plugins
from nearshot.errors import InputError
from nearshot.workflows.options import open_mapper

_REPEATED_FILE_FLAGS = ("use", "ignore", "keep", "column", "unlabelled", "encoder")
_SINGLE_FILE_FLAGS = {
    "dates": "dates",
    "sheet": "sheet",
    "task": "kind",
    "classes": "classes",
    "label_separator": "label_separator",
}
"""The flags for reading a file that take one value, each with the task's setting that it gives."""


def train(
    run_file: Path,
    /,
    *overrides: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output: Annotated[Path, OUTPUT_FLAG],
    data: Path | None = None,
    target: tuple[str, ...] = (),
    plugin: tuple[Path, ...] = (),
    cluster: str | None = None,
    quiet: bool = False,
) -> None:
    """Train any learner on a task family or a file of yours, or a sweep of them.

    Parameters
    ----------
    run_file
        TOML, with the sections [learner], [task], [training], [algorithm_one] and [shifts].
    overrides
        Any setting as a flag, such as --steps 100, --task.dim 8 or --learner.layers "[1, 2]".
    output
        The folder for the runs and results.csv. Finished runs in it are not trained again.
    data
        A file of labelled rows, or a folder of images, in place of the run file's [task] and
        [shifts]. It is read as --task, --classes, --label-separator, --unlabelled, --use,
        --ignore, --keep, --column, --dates, --sheet and --encoder say.
    target
        The column of that file to predict.
    plugin
        A Python file to run first, which registers your own learners or tasks.
    cluster
        The address of a Dask scheduler to spread a sweep over, or local.
    quiet
        Hide notes, warnings and progress bars.
    """
    from nearshot.cli.terminal import print_table
    from nearshot.research.runs.run_file import plan_runs, read_run_file, with_setting
    from nearshot.research.runs.sweep import RESULTS_FILE, run_sweep
    from nearshot.training.team import join_team

    is_under_torchrun = "WORLD_SIZE" in os.environ
    if cluster and is_under_torchrun:
        raise InputError("Use either torchrun, for one large run, or --cluster, for a sweep.")
    run_plugins(plugin)
    document = read_run_file(run_file)
    if data:
        document.pop("shifts", None)
        document["task"] = {"file": str(data)}
    if target:
        document = with_setting(document, "task.target", list(target))
    for key, value in _parse_overrides(overrides, reads_file=data is not None):
        document = with_setting(document, key, value)
    try:
        runs = plan_runs(document)
    except InputError as error:
        raise InputError(f"{run_file}: ", *error.args) from error
    # Under torchrun every process trains, but only the leader prints.
    with (
        join_team() as team,
        silence_if(quiet or not team.is_leader),
        open_mapper(cluster) as mapper,
    ):
        results = run_sweep(runs, output, mapper if cluster else None).drop("run")
        release_routine_notices()
        if team.is_leader:
            print_table(results.columns, results.rows())
        remark(f"The results are in {output / RESULTS_FILE}.")


def _parse_overrides(tokens: Sequence[str], *, reads_file: bool) -> Iterator[tuple[str, object]]:
    """Yield a (key, value) setting for each "--key value" or "--key=value" in `tokens`.

    These override the TOML file that describes the training. Hyphens in a key become underscores,
    and a value is parsed as TOML if it can be. `--learner X` gives ("learner.name", "X"), `--task`
    likewise, and `--seed 3` gives ("seeds", [3]). With `reads_file`, the flags by which other
    commands read a file, such as `--ignore`, become settings of the task.
    """
    repeated: defaultdict[str, list[str]] = defaultdict(list)
    remaining = iter(tokens)
    for token in remaining:
        flag, _, text = token.partition("=")
        if not text:
            text = next(remaining, "")
        if not (flag.startswith("--") and text):
            raise InputError(f"{token!r} is not a setting and its value, such as --steps 100.")
        key = flag.removeprefix("--").replace("-", "_")
        value = _parse_toml_value(text)
        if reads_file and key in _REPEATED_FILE_FLAGS:
            repeated[key].append(text)
            yield f"task.{key}", repeated[key]
        elif reads_file and key in _SINGLE_FILE_FLAGS:
            yield f"task.{_SINGLE_FILE_FLAGS[key]}", text
        elif key in ("learner", "task"):
            yield f"{key}.name", value
        elif key in ("seed", "seeds"):
            yield "seeds", value if isinstance(value, list) else [value]
        else:
            yield key, value


def _parse_toml_value(text: str) -> object:
    """Return the number, list or other TOML value that `text` spells, or else `text` itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
