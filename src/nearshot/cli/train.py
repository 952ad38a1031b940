"""`nearshot train`."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import OUTPUT, import_plugins
from nearshot.errors import InputError
from nearshot.workflows.options import spread_over


def train(
    run_file: Path,
    /,
    *overrides: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output: Annotated[Path, OUTPUT],
    plugin: tuple[Path, ...] = (),
    cluster: str | None = None,
    quiet: bool = False,
) -> None:
    """Train any learner on any task family, or a sweep of them.

    Parameters
    ----------
    run_file
        TOML, with the sections [learner], [task], [training] and [shifts].
    overrides
        Any setting as a flag, such as --steps 100, --task.dim 8 or --learner.layers "[1, 2]".
    output
        The folder for the runs and results.csv. Finished runs in it are not trained again.
    plugin
        A Python file to run first, which registers your own learners or tasks.
    cluster
        The address of a Dask scheduler to spread a sweep over, or local.
    quiet
        No notices and no progress bars.
    """
    from nearshot.cli.terminal import print_table
    from nearshot.research.runs.run_file import plan_runs, read_run_file, with_setting
    from nearshot.research.runs.sweep import RESULTS_FILE, run_sweep
    from nearshot.training.team import join_team

    if cluster and "WORLD_SIZE" in os.environ:
        raise InputError("Use either torchrun, for one large run, or --cluster, for a sweep.")
    import_plugins(plugin)
    document = read_run_file(run_file)
    for key, value in _settings(overrides):
        document = with_setting(document, key, value)
    try:
        planned = plan_runs(document)
    except InputError as error:
        raise InputError(f"{run_file}: {error}") from error
    with join_team() as team, quietly(quiet or not team.is_leader), spread_over(cluster) as mapper:
        results = run_sweep(planned, output, mapper if cluster else None).drop("run")
        if team.is_leader:
            print_table(results.columns, results.rows())
        remark(f"The results are in {output / RESULTS_FILE}.")


def _settings(flags: Sequence[str]) -> Iterator[tuple[str, Any]]:
    remaining = iter(flags)
    for flag in remaining:
        key, _, text = flag.partition("=")
        if not key.startswith("--") or not (text := text or next(remaining, "")):
            raise InputError(f"{flag!r} is not a setting and its value, such as --steps 100.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        key = key[2:].replace("-", "_")
        if key in ("learner", "task"):
            key += ".name"
        if key in ("seed", "seeds"):
            key, value = "seeds", value if isinstance(value, list) else [value]
        yield key, value
