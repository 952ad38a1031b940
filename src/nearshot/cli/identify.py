"""`nearshot identify`."""

import json as json_format
from pathlib import Path

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import import_plugins
from nearshot.errors import InputError
from nearshot.files.atomic import check_output


def identify(
    folder: Path,
    /,
    *,
    json: bool = False,
    seed: int | None = None,
    tolerance: float = 0.05,
    plugin: tuple[Path, ...] = (),
    quiet: bool = False,
) -> None:
    """Find which classical algorithm a trained model runs, and draw the evidence.

    Parameters
    ----------
    folder
        A run from `nearshot train`. The figures and identify.html are written there.
    json
        Print the result as JSON.
    seed
        Which of the run's seeds. The default is its first.
    tolerance
        The share of the answers' mean square that a candidate may miss and still be named.
    plugin
        A Python file to run first, which registers your own learners or tasks.
    quiet
        No notices and no progress bars.
    """
    from nearshot.analysis.history import SavedRun
    from nearshot.analysis.identification import compare
    from nearshot.cli.terminal import print_table
    from nearshot.reports.identification import MEASURES, agreement_rows, write_identification

    if not 0 < tolerance < 1:
        raise InputError("--tolerance must lie between 0 and 1.")
    import_plugins(plugin)
    saved = SavedRun.open(folder, seed)
    check_output(folder / "identify.html")
    with quietly(quiet):
        result = compare(saved.model(), saved.task, saved.run.plan.n_context, tolerance, 0)
        leaders = list(dict.fromkeys(filter(None, [result.best, *result.table["candidate"]])))[:3]
        page = write_identification(folder, result, saved.over_training(), saved.beside(leaders))
        if json:
            print(json_format.dumps(vars(result) | {"table": result.table.to_dicts()}, indent=2))
        else:
            print(result.summary, end="\n\n")
            header = ["agreement", "settings", *(m.replace("_", ", ") for m in MEASURES)]
            print_table(header, agreement_rows(result))
        remark(f"The figures are in {page}.")
