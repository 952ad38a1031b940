"""Running a paper's experiments, then judging and drawing what they saved."""

import json
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from nearshot.errors import InputError
from nearshot.files.atomic import make_folder, write_whole
from nearshot.notices import Step, notify
from nearshot.papers.claims import Claim
from nearshot.papers.paper import Lab, Paper, Results, Scale
from nearshot.reports.figures import house_style, save_figure
from nearshot.reports.pages import write_page

_PACKAGES = {"multiclass-one-nn": "multiclass"}


def find_paper(name: str) -> Paper:
    package = _PACKAGES.get(name, name.replace("-", "_"))
    return import_module(f"nearshot.papers.{package}").PAPER


def reproduce(
    name: str,
    folder: Path,
    *,
    scale: str,
    seed: int = 0,
    images: Path | None = None,
    redraw: bool = False,
) -> list[Claim]:
    """Experiments that the folder already holds are not run again."""
    paper = find_paper(name)
    settings = {"paper": name, "scale": scale, "seed": seed, "images": images and images.name}
    record = folder / "settings.json"
    if redraw:
        saved = _read(record)
        settings |= {key: saved.get(key) for key in ("scale", "seed", "images")}
    if record.exists() and _read(record) != settings:
        raise InputError(
            f"{folder} holds a reproduction with other settings. Choose another folder."
        )
    make_folder(folder / "results")
    write_whole(record, json.dumps(settings))

    chosen = paper.scales[str(settings["scale"])]
    results: Results = {}
    for number, experiment in enumerate(paper.experiments, 1):
        path = folder / "results" / f"{experiment.__name__}.json"
        if not (redraw or path.exists()):
            notify(Step("Experiment", number, len(paper.experiments), path.stem.replace("_", " ")))
            write_whole(path, json.dumps(experiment(Lab(chosen.sizes, folder, seed, images))))
        results[path.stem] = _read(path)

    claims = judge(paper, chosen, results)
    listed = json.dumps([asdict(claim) for claim in claims], indent=2, ensure_ascii=False)
    write_whole(folder / "claims.json", listed)
    with house_style():
        images_drawn = [
            save_figure(draw(results), folder / draw.__name__) for draw in paper.figures
        ]
    about = {"title": paper.title, "source": paper.source, "shrunk": chosen.shrunk}
    captions = [" ".join((draw.__doc__ or "").split()) for draw in paper.figures]
    shown = {"claims": claims, "figures": list(zip(images_drawn, captions, strict=True))}
    write_page(
        folder / "report.html", "reproduction.html", scale=settings["scale"], **about, **shown
    )
    return claims


def judge(paper: Paper, scale: Scale, results: Results) -> list[Claim]:
    claims = [claim(results) for claim in paper.claims]
    excused = {c.id for c in claims if c.verdict == "fails"} & scale.too_small_for
    return [replace(c, verdict="inconclusive") if c.id in excused else c for c in claims]


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged. Delete any such file, and run its experiment again."
        ) from error
