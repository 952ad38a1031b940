"""Running a paper's experiments, then judging its claims and drawing its figures.

The output folder holds `settings.json`, each experiment's measurements under `results/`, each
training run under `runs/`, and then `claims.json`, the figures and `report.html`.
"""

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

from nearshot.errors import InputError
from nearshot.files.atomic import make_folder, write_atomic
from nearshot.files.folders import list_images
from nearshot.notices import Notice, Step, collect_notices, notify
from nearshot.reports.figures import house_style, letter_panels, save_figure
from nearshot.reports.pages import write_page
from nearshot.research.papers.claims import Claim
from nearshot.research.papers.functional_gd.embeddings import read_embeddings
from nearshot.research.papers.paper import Lab, Paper, Results, Scale

_PACKAGE_NAMES = {"multiclass-one-nn": "multiclass"}
"""The papers whose subpackage is not simply their name with underscores."""

_RESULTS_FORMAT = 3
"""The version of the saved results, which rises when experiments change. Format 1 recorded none."""


class EarlierResults(Notice):
    """The output folder holds results in an earlier format, which cannot be judged again."""

    folder: Path
    outcome: str
    """A sentence that says what was done about it."""
    says = "{folder} holds results from a version that ran other experiments. {outcome}"


def load_paper(name: str) -> Paper[Any]:
    """Import and return the paper that the command line calls `name`, such as "one-nn"."""
    package = _PACKAGE_NAMES.get(name, name.replace("-", "_"))
    return import_module(f"nearshot.research.papers.{package}").PAPER


def reproduce(
    name: str,
    folder: Path,
    *,
    scale: str,
    seed: int = 0,
    images: Path | None = None,
    embeddings: Path | None = None,
    language_models: tuple[str, ...] = (),
    redraw: bool = False,
) -> list[dict[str, str]]:
    """Run a paper's experiments, write its verdicts, figures and report, and return the verdicts.

    A verdict says whether one of the paper's claims "holds", "fails" or is "inconclusive", and
    answers a question of our own with "yes" or "no". An experiment whose results the folder already
    holds is not run again, unless they are in an earlier format. Those are archived first, or with
    `redraw` left as they are and their saved verdicts returned.

    Parameters
    ----------
    name
        The paper's name on the command line.
    folder
        Where to write. An earlier reproduction there must have the same settings.
    scale
        How large the experiments are: "quick" or "full".
    seed
        Selects the training seeds and the test prompts.
    images
        A folder with a subfolder of images for each class, in place of scikit-learn's digits.
    embeddings
        A CSV file of class embeddings for the synthetic "bumps" task, in place of a random draw.
    language_models
        The language models to question, in place of the defaults.
    redraw
        Run nothing, and judge and draw the folder's results under its saved settings.

    Returns
    -------
    list of dict
        The rows of `claims.json`, one for each claim, with its "id", "claim", "expected",
        "tolerance", "measured", "controls" and "verdict".
    """
    paper = load_paper(name)
    class_embeddings = read_embeddings(embeddings) if embeddings else None
    settings = {
        "paper": name,
        "scale": scale,
        "seed": seed,
        "images": images.name if images else None,
        "images_digest": _digest_images(images) if images else None,
        "embeddings": list(class_embeddings) if class_embeddings else None,
        "models": list(language_models),
    }

    settings_path = folder / "settings.json"
    if redraw or settings_path.exists():
        saved_settings = _read_json(settings_path)
        if redraw:
            # The saved settings replace the options, but the paper must still be the same.
            settings |= saved_settings | {"paper": name}
        _require_same_settings(settings, saved_settings, folder)
        saved_format = saved_settings.get("format", 1)
        if saved_format != _RESULTS_FORMAT:
            if redraw:
                return _read_earlier_verdicts(folder)
            _archive_results(folder, folder / f"format-{saved_format}")
    make_folder(folder / "results")
    write_atomic(settings_path, json.dumps(settings | {"format": _RESULTS_FORMAT}))

    scale_name = str(settings["scale"])
    chosen_scale = paper.scales[scale_name]
    lab = Lab(chosen_scale.sizes, folder, seed, images, class_embeddings, language_models)
    results = _collect_results(paper, folder, lab, redraw=redraw)

    rows = [to_report_row(check(results), chosen_scale) for check in paper.claims]
    write_atomic(folder / "claims.json", json.dumps(rows, indent=2, ensure_ascii=False))
    write_page(
        folder / "report.html",
        "nearshot.research.reports",
        "reproduction.html",
        title=paper.title,
        source=paper.source,
        shrunk=chosen_scale.differences,
        claims=rows,
        figures=_save_figures(paper, results, folder),
        scale=scale_name,
    )
    return rows


def to_report_row(claim: Claim, scale: Scale[Any]) -> dict[str, str]:
    """Return the claim as a row of `claims.json`, with its final verdict.

    That verdict is lowered unless the trained model beats its controls (baselines that have learned
    nothing). A failure becomes inconclusive if `scale`, the size at which the experiments ran, is
    too small to refute the claim. The row's keys are "id", "claim", "expected", "tolerance" (whose
    it is), "measured", "controls" (their scores, as text) and "verdict".
    """
    verdict, controls = claim.judge_against_controls()
    if verdict == "fails" and claim.id in scale.too_small_for:
        verdict = "inconclusive"
    return {
        "id": claim.id,
        "claim": claim.claim,
        "expected": claim.expected,
        "tolerance": claim.tolerance,
        "measured": claim.measured,
        "controls": controls,
        "verdict": claim.verdict_words.get(verdict, verdict),
    }


def _digest_images(folder: Path) -> str:
    """Return a SHA-256 hash of the contents and relative paths of the images in `folder`.

    It tells apart two folders that have the same name but hold different images.
    """
    digest = hashlib.sha256()
    with collect_notices():  # The experiment that reads the images says which files it skips.
        paths = list_images(folder)
    for path in paths:
        digest.update(os.fsencode(path.relative_to(folder).as_posix()))
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _require_same_settings(
    settings: dict[str, Any], saved_settings: dict[str, Any], folder: Path
) -> None:
    """Raise `InputError` if a setting differs from the one that was saved in `folder`.

    `settings` is compared with `saved_settings`, and `folder` is only named in the message. A
    setting that only one side has is no disagreement.
    """
    if any(settings.get(key, saved) != saved for key, saved in saved_settings.items()):
        raise InputError(
            f"{folder} holds a reproduction with other settings. Choose another folder."
        )


def _collect_results(paper: Paper[Any], folder: Path, lab: Lab[Any], *, redraw: bool) -> Results:
    """Return every experiment's results from `folder`, first running any that are missing.

    The results are keyed by experiment, and new ones are saved as `results/<name>.json`. With
    `redraw` nothing is run, so a missing result raises `InputError`.
    """
    results: Results = {}
    for number, (name, run_experiment) in enumerate(paper.experiments.items(), start=1):
        path = folder / "results" / f"{name}.json"
        if not redraw and not path.exists():
            notify(Step("Experiment", number, len(paper.experiments), name.replace("_", " ")))
            write_atomic(path, json.dumps(run_experiment(lab)))
        # Fresh results are read back too, so that claims see the same types as after a resume.
        results[name] = _read_json(path)
    return results


def _save_figures(paper: Paper[Any], results: Results, folder: Path) -> list[tuple[bytes, str]]:
    """Draw the paper's figures into `folder`, and return the PNG and the caption of each.

    Each pair is (PNG bytes, caption). A figure whose drawing function gives None is left out.
    """
    pictures = []
    with house_style():
        for paper_figure in paper.figures:
            figure = paper_figure.draw(results)
            if figure is not None:
                letter_panels(figure)
                png_bytes = save_figure(figure, folder / paper_figure.name)
                pictures.append((png_bytes, paper_figure.caption))
    return pictures


def _read_earlier_verdicts(folder: Path) -> list[dict[str, str]]:
    """Return the verdicts saved in an output folder whose results are in an earlier format.

    They are the rows of `claims.json`, one for each claim. Such results cannot be judged again, so
    the user is told that the verdicts are the saved ones.
    """
    notify(EarlierResults(folder, "These are its own verdicts, and nothing is redrawn."))
    return list(_read_json(folder / "claims.json"))


def _archive_results(folder: Path, archive: Path) -> None:
    """Move the results in `folder` into its subfolder `archive`, and tell the user.

    The training runs, verdicts, report and settings move too, so that the experiments start afresh.
    """
    make_folder(archive)
    for name in ("results", "runs", "claims.json", "report.html", "settings.json"):
        if (folder / name).exists():
            (folder / name).rename(archive / name)
    notify(EarlierResults(folder, f"They are now in {archive}."))


def _read_json(path: Path) -> Any:
    """Return the contents of a JSON file, or raise `InputError` if it is missing or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged. Delete any such file, and run its experiment again."
        ) from error
