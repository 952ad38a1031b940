"""The command `nearshot identify`, which finds the algorithm that a model predicts like."""

import json as json_format
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import OUTPUT_FLAG, run_plugins
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path, make_folder
from nearshot.wording import escape_control_codes

if TYPE_CHECKING:
    from nearshot.research.reports.identification import PrintableTable

_ALLOWED_N_PROMPTS = range(30, 10_001)
_ALLOWED_N_CONTEXT = range(2, 257)
_DEFAULT_N_CONTEXT = 12
_N_BEST_CANDIDATES_PLOTTED = 3
_BASELINE_CANDIDATES = ("mean", "constant")
"""The trivial predictors that a run's figures always show, beside the best candidates."""


class _IdentifyOutput(NamedTuple):
    """What the command has to show, for either a run or a language model."""

    result: dict[str, Any]
    """The findings as JSON. Their key "summary" states them in words."""
    tables: "list[PrintableTable]"
    page: Path
    """The HTML report, which has been written."""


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
    output: Annotated[Path | None, OUTPUT_FLAG] = None,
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
        A file of labelled texts for the prompts. Without one, the prompts hold numbers.
    target
        The column of labels in the file of --examples.
    symbols
        Hide the labels' names behind letters, so that only the examples can teach them.
    n_context
        The number of examples in each prompt. The default is 12.
    prompts
        The number of prompts. The default is as many as make 60,000 tokens, up to 240.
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
        Hide notes, warnings and progress bars.
    """
    if not 0 < tolerance < 1:
        raise InputError("--tolerance must lie between 0 and 1.")
    if bool(folder) == bool(model):
        raise InputError("Name either the folder of a run, or a language model with --model.")
    has_prompt_sizes = n_context is not None or prompts is not None
    if folder and (examples or target or symbols or has_prompt_sizes):
        raise InputError("A run is asked on its own task. Options for prompts go with --model.")
    if bool(examples) != bool(target):
        raise InputError("--examples and --target go together.")
    _check_range("--prompts", prompts, _ALLOWED_N_PROMPTS)
    _check_range("--n-context", n_context, _ALLOWED_N_CONTEXT)
    if seed is not None and seed < 0:
        raise InputError("--seed must be 0 or more.")
    report_folder = output or folder
    if report_folder is None:
        raise InputError("--model needs a folder for its report: add -o DIR.")

    run_plugins(plugin)
    with silence_if(quiet):
        if folder:
            identified = _identify_run(folder, report_folder, seed=seed, tolerance=tolerance)
        else:
            identified = _identify_language_model(
                str(model),
                report_folder,
                examples=examples,
                target=target,
                n_prompts=prompts,
                n_context=n_context or _DEFAULT_N_CONTEXT,
                symbols=symbols,
                seed=seed or 0,
                tolerance=tolerance,
            )
        release_routine_notices()
        if json:
            print(json_format.dumps(identified.result, indent=2))
        else:
            _print_summary_and_tables(identified)
        remark(f"The figures are in {identified.page}.")


def _check_range(flag: str, value: int | None, allowed: range) -> None:
    """Raise an `InputError` if a flag was given a value outside the `allowed` range."""
    if value is not None and value not in allowed:
        raise InputError(f"{flag} must lie between {allowed[0]} and {allowed[-1]:,}.")


def _identify_run(
    run_folder: Path, report_folder: Path, *, seed: int | None, tolerance: float
) -> _IdentifyOutput:
    """Find the classical algorithm whose predictions best match a trained model's.

    `run_folder` is a run of `nearshot train`, and `seed` picks one of its seeds, or None its first.
    `tolerance` is the share of the predictions' variance that a candidate algorithm may leave
    unexplained and still count as a match. Write an HTML report in `report_folder`, and return the
    findings, their tables and the report's path.
    """
    from nearshot.research.analysis.identification import identify
    from nearshot.research.analysis.saved_run import SavedRun
    from nearshot.research.reports.identification import (
        REPORT_PAGE,
        format_run_tables,
        write_run_report,
    )

    saved = SavedRun.open(run_folder, seed)
    check_output_path(make_folder(report_folder) / REPORT_PAGE)
    n_context = saved.run.plan.n_context
    result = identify(saved.restore_learner(), saved.task, n_context=n_context, tolerance=tolerance)

    # `dict.fromkeys` drops repeats, and keeps the order.
    ranked = list(dict.fromkeys([result.nearest, *result.table["candidate"]]))
    plotted = list(dict.fromkeys([*ranked[:_N_BEST_CANDIDATES_PLOTTED], *_BASELINE_CANDIDATES]))
    history = saved.track_agreement(plotted)
    comparison = saved.compare_with_candidates(plotted)
    page = write_run_report(report_folder, result, history, comparison)
    return _IdentifyOutput(result.as_json(), format_run_tables(result), page)


def _identify_language_model(
    model_name: str,
    report_folder: Path,
    *,
    examples: Path | None,
    target: str | None,
    n_prompts: int | None,
    n_context: int,
    symbols: bool,
    seed: int,
    tolerance: float,
) -> _IdentifyOutput:
    """Prompt a language model, and find the classical algorithm that best matches its answers.

    `model_name` is its name on the Hugging Face Hub, or its folder. There are `n_prompts` prompts
    (None for the default), which `seed` varies, of `n_context` examples each. They hold texts from
    the file `examples`, labelled by its column `target`, or else numbers. `symbols` hides the
    labels' names behind letters. `tolerance` is the share of the answers' variance that a match may
    leave unexplained. Write an HTML report in `report_folder`, and return the findings, their
    tables and the report's path.
    """
    from nearshot.research.analysis.language_models import identify_language_model
    from nearshot.research.reports.identification import REPORT_PAGE
    from nearshot.research.reports.language_model import (
        format_language_model_tables,
        write_language_model_report,
    )
    from nearshot.workflows.labelled_texts import read_labelled_texts

    label_by_text = read_labelled_texts(examples, target) if examples and target else None
    check_output_path(make_folder(report_folder) / REPORT_PAGE)
    findings = identify_language_model(
        model_name,
        label_by_text,
        count=n_prompts,
        n_context=n_context,
        symbols=symbols,
        tolerance=tolerance,
        seed=seed,
    )
    return _IdentifyOutput(
        result=findings.as_json(),
        tables=format_language_model_tables(findings),
        page=write_language_model_report(report_folder, findings),
    )


def _print_summary_and_tables(identified: _IdentifyOutput) -> None:
    """Print the findings for a person to read: the summary in words, and then each table."""
    from nearshot.cli.terminal import print_table

    print(escape_control_codes(identified.result["summary"]))
    for header, rows in identified.tables:
        print()
        print_table(header, rows)
