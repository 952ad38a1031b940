"""python -m benchmarks --data DIR [SUITE ...]"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    alarms,
    amounts,
    choosing,
    copies,
    cost,
    encoder_speed,
    encoders,
    fairness,
    finding,
    finishing,
    formats,
    guessing,
    identification,
    images,
    multilabel,
    named_images,
    no_examples,
    papers,
    pretraining,
    promises,
    rare,
    ratings,
    reasons,
    scale,
    segments,
    servers,
    side_columns,
    small_tables,
    speed,
    stopping,
    table_ablation,
    tables,
    text,
    themes,
    updating,
    words,
    wrapped_text,
)

SUITES: dict[str, Callable[[Path], str]] = {
    "text": text.accuracy,
    "text-ablation": text.ablation,
    "text-uncertainty": text.uncertainty,
    "words": words.accuracy_and_time,
    "side-columns": side_columns.accuracy_and_time,
    "wrapped-text": wrapped_text.accuracy,
    "no-examples": no_examples.accuracy,
    "languages": encoders.languages,
    "encoders": encoders.accuracy,
    "encoder-cost": encoders.cost,
    "encoder-speed": encoder_speed.against_release,
    "setfit": text.against_setfit,
    "tables": tables.accuracy,
    "small-tables": small_tables.against_published,
    "tables-ablation": table_ablation.changes,
    "papers": papers.walk,
    "amounts": amounts.errors,
    "ratings": ratings.errors,
    "images": images.accuracy,
    "named-images": named_images.accuracy,
    "multilabel": multilabel.f1,
    "copies": copies.coverage,
    "reasons": reasons.faithfulness,
    "promises": promises.on_text,
    "promises-tables": promises.on_tables,
    "unfair-samples": fairness.unfair_samples,
    "segments": segments.coverage,
    "rare": rare.ranking,
    "warnings": alarms.on_tables,
    "choosing": choosing.on_text,
    "choosing-tables": choosing.on_tables,
    "choosing-rare": choosing.rare_class,
    "finishing": finishing.labels,
    "finishing-sample": finishing.sample,
    "finishing-people": finishing.people,
    "finding": finding.against_asreview,
    "stopping": stopping.coverage,
    "guesses": guessing.labels,
    "themes": themes.against_umap,
    "themes-hidden": themes.hidden_classes,
    "themes-cost": themes.cost,
    "page": servers.page_waits,
    "page-100000": servers.many_rows,
    "page-killed": servers.killed,
    "serve": servers.service,
    "groups": pretraining.across_groups,
    "new-classes": pretraining.across_classes,
    "identify": identification.blind_trial,
    "attention": speed.attention,
    "waiting": speed.waiting,
    "partial-fit": updating.partial_fit,
    "many-examples": scale.many_examples,
    "many-queries": scale.many_queries,
    "cost": cost.growth,
    "formats": formats.growth,
    "hard-shapes": cost.hard_shapes,
    "shared-cores": cost.shared_cores,
}
PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"
RESULTS_HEADING = "\n## Results\n"


def write_page(suite: str, results: str, folder: Path) -> None:
    """Write a suite's page to a folder: the method as the docs give it, and then these results."""
    method, _ = (PAGES / f"{suite}.md").read_text(encoding="utf-8").split(RESULTS_HEADING)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{suite}.md").write_text(f"{method}{RESULTS_HEADING}\n{results}\n", encoding="utf-8")


def main() -> None:
    """Run the suites that the command line names, or else all of them."""
    parser = argparse.ArgumentParser(description="Run each suite, and write its page of results.")
    parser.add_argument(
        "--data", type=Path, required=True, help="laid out as in docs/benchmarks/data.md"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=PAGES,
        help="a folder for the pages, in place of the docs",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    arguments = parser.parse_args()
    unknown = set(arguments.suites) - set(SUITES)
    if unknown:
        parser.error(f"no such suite: {', '.join(unknown)}")

    warnings.simplefilter("ignore")
    for suite in arguments.suites or SUITES:
        results = SUITES[suite](arguments.data)
        print(f"## {suite}\n\n{results}\n", flush=True)
        write_page(suite, results, arguments.output)


if __name__ == "__main__":
    main()
