"""`nearshot identify`."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import OUTPUT, import_plugins
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path, make_folder
from nearshot.wording import escape_control_codes

_PROMPTS, _EXAMPLES = range(30, 10_001), range(2, 257)


def identify(
    folder: Path | None = None,
    /,
    *,
    model: str | None = None,
    examples: Path | None = None,
    target: str | None = None,
    symbols: bool = False,
    n_context: int | None = None,
    prompts: int | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    json: bool = False,
    seed: int | None = None,
    tolerance: float = 0.05,
    plugin: tuple[Path, ...] = (),
    quiet: bool = False,
) -> None:
    """Find which classical algorithm a trained model or a language model runs.

    Parameters
    ----------
    folder
        A run from `nearshot train`.
    model
        In place of a run: a causal language model's name on Hugging Face, or its folder.
    examples
        A file of labelled texts for its prompts. Without one, they hold numbers.
    target
        That file's column of labels.
    symbols
        Hide the labels' names behind letters, so that only the examples can teach them.
    n_context
        Examples in each of its prompts. The default is 12.
    prompts
        How many prompts. The default is as many as make 60,000 tokens, up to 240.
    output
        The folder for identify.html and the figures. For a run, the default is the run's own.
    json
        Print the result as JSON.
    seed
        Which of the run's seeds; by default, its first. With --model, it varies the prompts.
    tolerance
        The share of the answers' variance that a candidate may miss and still be named.
    plugin
        A Python file to run first, which registers your own learners or tasks.
    quiet
        No notices and no progress bars.
    """
    if not 0 < tolerance < 1:
        raise InputError("--tolerance must lie between 0 and 1.")
    if bool(folder) == bool(model):
        raise InputError("Name either the folder of a run, or a language model with --model.")
    if folder and (examples or target or symbols or (n_context, prompts) != (None, None)):
        raise InputError("A run is asked on its own task. Options for prompts go with --model.")
    if bool(examples) != bool(target):
        raise InputError("--examples and --target go together.")
    for flag, value, allowed in (
        ("prompts", prompts, _PROMPTS),
        ("n-context", n_context, _EXAMPLES),
    ):
        if value is not None and value not in allowed:
            raise InputError(f"--{flag} must lie between {allowed[0]} and {allowed[-1]:,}.")
    if (seed or 0) < 0:
        raise InputError("--seed must be 0 or more.")
    if not (output := output or folder):
        raise InputError("--model needs a folder for its report: add -o DIR.")
    import_plugins(plugin)
    with quietly(quiet):
        if folder:
            result, tables, page = _of_run(folder, output, seed, tolerance)
        else:
            texts = (examples, target) if examples and target else None
            settings: dict[str, Any] = {
                "count": prompts,
                "n_context": n_context or 12,
                "symbols": symbols,
            }
            settings |= {"tolerance": tolerance, "seed": seed or 0}
            result, tables, page = _of_language_model(str(model), texts, output, settings)
        _show(result, tables, json)
        remark(f"The figures are in {page}.")


def _of_run(
    folder: Path, output: Path, seed: int | None, tolerance: float
) -> tuple[Any, Any, Path]:
    from nearshot.research.analysis.identification import identify
    from nearshot.research.analysis.saved_run import SavedRun
    from nearshot.research.reports.identification import (
        REPORT_PAGE,
        format_run_tables,
        write_run_report,
    )

    saved = SavedRun.open(folder, seed)
    check_output_path(make_folder(output) / REPORT_PAGE)
    n_context = saved.run.plan.n_context
    result = identify(saved.restore_learner(), saved.task, n_context=n_context, tolerance=tolerance)
    ranked = dict.fromkeys([result.nearest, *result.table["candidate"]])
    shown = list(dict.fromkeys([*list(ranked)[:3], "mean", "constant"]))
    page = write_run_report(
        output, result, saved.track_agreement(shown), saved.compare_with_candidates(shown)
    )
    return result.as_json(), format_run_tables(result), page


def _of_language_model(
    name: str, texts: tuple[Path, str] | None, output: Path, settings: dict[str, Any]
) -> tuple[Any, Any, Path]:
    from nearshot.research.analysis.language_models import identify_language_model
    from nearshot.research.reports.identification import REPORT_PAGE
    from nearshot.research.reports.language_model import (
        format_language_model_tables,
        write_language_model_report,
    )
    from nearshot.workflows.labelled_texts import read_labelled_texts

    labelled = read_labelled_texts(*texts) if texts else None
    check_output_path(make_folder(output) / REPORT_PAGE)
    found = identify_language_model(name, labelled, **settings)
    return (
        found.as_json(),
        format_language_model_tables(found),
        write_language_model_report(output, found),
    )


def _show(result: dict[str, Any], tables: Any, as_json: bool) -> None:
    from nearshot.cli.terminal import print_table

    if as_json:
        print(json_format.dumps(result, indent=2))
        return
    print(escape_control_codes(result["summary"]))
    for header, rows in tables:
        print()
        print_table(header, rows)
