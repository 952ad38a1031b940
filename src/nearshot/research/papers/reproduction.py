"""Running a paper's experiments, then judging and drawing what they saved."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from nearshot.errors import InputError
from nearshot.files.atomic import make_folder, write_whole
from nearshot.notices import Notice, Step, notify
from nearshot.reports.figures import house_style, save_figure
from nearshot.reports.pages import write_page
from nearshot.research.papers.claims import Claim
from nearshot.research.papers.functional_gd.embeddings import read_embeddings
from nearshot.research.papers.paper import Lab, Paper, Results, Scale

_PACKAGES = {"multiclass-one-nn": "multiclass"}
_FORMAT = 2
"""Of the results. Format 1, which names no format, holds no controls."""


class WithoutControls(Notice):
    folder: Path
    outcome: str
    says = "{folder} holds results from a version that measured no controls. {outcome}"


def find_paper(name: str) -> Paper:
    package = _PACKAGES.get(name, name.replace("-", "_"))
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
    """Experiments that the folder already holds are not run again."""
    paper, given = find_paper(name), read_embeddings(embeddings) if embeddings else None
    settings = {"paper": name, "scale": scale, "seed": seed, "images": images and images.name}
    settings |= {"embeddings": given and list(given), "models": list(language_models)}
    record = folder / "settings.json"
    saved = _read(record) if redraw or record.exists() else settings | {"format": _FORMAT}
    if redraw:
        settings |= saved | {"paper": name}
    if any(settings.get(key, value) != value for key, value in saved.items()):
        raise InputError(
            f"{folder} holds a reproduction with other settings. Choose another folder."
        )
    if "format" not in saved:
        if redraw:
            notify(WithoutControls(folder, "These are its own verdicts, and nothing is redrawn."))
            return list(_read(folder / "claims.json"))
        notify(WithoutControls(folder, f"They are now in {_set_aside(folder)}."))
    make_folder(folder / "results")
    write_whole(record, json.dumps(settings | {"format": _FORMAT}))

    chosen = paper.scales[str(settings["scale"])]
    lab = Lab(chosen.sizes, folder, seed, images, given, language_models)
    results: Results = {}
    for number, experiment in enumerate(paper.experiments, 1):
        path = folder / "results" / f"{experiment.__name__}.json"
        if not (redraw or path.exists()):
            notify(Step("Experiment", number, len(paper.experiments), path.stem.replace("_", " ")))
            write_whole(path, json.dumps(experiment(lab)))
        results[path.stem] = _read(path)

    claims = [judge(claim(results), chosen) for claim in paper.claims]
    write_whole(folder / "claims.json", json.dumps(claims, indent=2, ensure_ascii=False))
    with house_style():
        figures = [
            (save_figure(figure, folder / draw.__name__), " ".join((draw.__doc__ or "").split()))
            for draw in paper.figures
            if (figure := draw(results))
        ]
    about = {"title": paper.title, "source": paper.source, "shrunk": chosen.shrunk}
    shown = {"claims": claims, "figures": figures, "scale": settings["scale"]}
    write_page(
        folder / "report.html", "nearshot.research.reports", "reproduction.html", **about, **shown
    )
    return claims


def judge(claim: Claim, scale: Scale) -> dict[str, str]:
    """A row of claims.json."""
    verdict, controls = claim.against_controls()
    if verdict == "fails" and claim.id in scale.too_small_for:
        verdict = "inconclusive"
    told = {key: getattr(claim, key) for key in ("id", "claim", "expected", "measured")}
    return told | {"controls": controls, "verdict": verdict}


def _set_aside(folder: Path) -> Path:
    aside = make_folder(folder / "without-controls")
    for name in ("results", "runs", "claims.json", "report.html", "settings.json"):
        if (folder / name).exists():
            (folder / name).rename(aside / name)
    return aside


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged. Delete any such file, and run its experiment again."
        ) from error
