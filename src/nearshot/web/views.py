"""What the labelling page is told, as JSON."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nearshot.data.cells import spelled
from nearshot.data.targets.numbers import LEVEL
from nearshot.labelling.advice import FEWEST_TO_SHOW
from nearshot.labelling.background import Background
from nearshot.labelling.database import LabelNotice, NotSavedError
from nearshot.labelling.job import USUAL_GOAL, Job
from nearshot.labelling.picks import AT_RANDOM
from nearshot.labelling.review import Filter, Review
from nearshot.workflows.answers import Asked, answer
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.export import usual_suffix

Json = dict[str, Any]
_PAGE, _EXCERPT, _MOST_FIELDS, _MOST_UNMATCHED = 50, 300, 12, 20
_SECONDS_OF_PATIENCE = 8
"""After so long without a model, the page starts with random rows."""


@dataclass
class Views:
    data: Path
    labelled: Labelled
    job: Job
    background: Background
    spell: Callable[[Iterable[object]], str]
    """A notice's words, with options as the caller names them."""
    _started: float = field(default_factory=time.monotonic)

    def status(self) -> Json:
        job, ledger, background = self.job, self.job.ledger, self.background
        with job.lock:
            counts, n_labelled = ledger.counts(), len(ledger.lesson().rows)
            classes, (estimate, advice) = list(ledger.classes.items()), job.standing
            is_shown = estimate and estimate.sample >= FEWEST_TO_SHOW and job.open_rows().any()
        return {
            "file": self.data.resolve().name,
            "target": self.labelled.target,
            "entry": ledger.kind.entry,
            "classes": [{"name": c, "description": d, "count": counts[c]} for c, d in classes],
            "fixedClasses": bool(self.labelled.targets[1:]),
            "rows": len(job.pool),
            "labelled": n_labelled,
            "settled": job.is_settled,
            "encoded": job.encoded / job.distinct,
            "current": background.is_current,
            "hasModel": job.current_guesses() is not None,
            "interval": estimate.interval if estimate and is_shown else None,
            "advice": advice._asdict(),
            "problem": background.problem,
            "notices": list(dict.fromkeys(self.spell(one.words()) for one in background.notices)),
            "warnings": self._warnings(),
            "unmatched": len(ledger.unmatched),
            "labelFile": str(ledger.file.path),
            "format": usual_suffix(self.data, self.labelled),
        }

    def next_card(self, at_random: bool) -> Json:
        job, background = self.job, self.background
        is_early = time.monotonic() - self._started < _SECONDS_OF_PATIENCE
        if is_early and not (job.has_surveyed or background.problem):
            return {"state": "waiting"}
        with job.lock:
            offer = background.or_else(lambda: job.offer(at_random), job.draw)
        return self.card(*offer) if offer else {"state": "finished"}

    def card(self, row: int, picked: str | None) -> Json:
        with self.job.lock:
            entry = self.job.ledger.entry(row)
            picked = entry.picked or picked
            is_hidden = picked == AT_RANDOM or entry.value is not None
            guess = None if is_hidden else self.background.or_else(lambda: self._guess(row), dict)
        (about,) = self._rows([row], whole=True)
        copies = int((self.job.pool.original == self.job.pool.original[row]).sum()) - 1
        return about | {"state": "row", "picked": picked, "guess": guess or None, "copies": copies}

    @torch.no_grad()
    def why(self, row: int) -> Json:
        with self.job.lock:
            taught = self.job.taught()
        if not taught:
            return {"reasons": [], "examples": []}
        table = self.job.pool.table.take(np.array([row]))
        model = self.job.pool.knowing(taught.model, table)
        (said,) = answer(model, Asked(explain=3, reasons=5), table).frame.to_dicts()

        def ranked(pattern: str) -> list[str]:
            return list(takewhile(said.get, map(pattern.format, count(1))))

        reasons = [{"name": said[r], "weight": said[f"{r}_weight"]} for r in ranked("reason_{}")]
        rows = [taught.lesson.rows[said[name] - 1] for name in ranked("evidence_{}_row")]
        return {"reasons": reasons, "examples": self._rows(rows)}

    def classes(self) -> Json:
        with self.job.lock:
            estimate, is_empty = self.job.standing.estimate, len(self.job.ledger.classes) < 2
            varied = self.job.varied(6) if is_empty else []
        shares = estimate.shares if estimate and estimate.sample >= FEWEST_TO_SHOW else {}
        return {"shares": list(shares.items()), "varied": self._rows(varied)}

    def review(self, wanted: Filter, start: int) -> Json:
        found = self._review.find(wanted)
        start = min(start, max(0, len(found.rows) - 1) // _PAGE * _PAGE)
        rows, guesses = self._rows(found.rows[start : start + _PAGE].tolist()), found.guesses
        for about in rows:
            row, about["guess"] = about["row"], None
            about["suggestion"] = found.suspects.get(row)
            if guesses and guesses.is_known[row] and about["value"] is None:
                (value,) = self.job.ledger.kind.to_json(guesses.values[row : row + 1])
                sure = {name: float(column[row]) for name, column in guesses.uncertainty.items()}
                about["guess"] = sure | {"value": value, "accepted": bool(found.accepted[row])}
        return {"rows": rows, "total": len(found.rows), "start": start, "size": _PAGE}

    def progress(self) -> Json:
        with self.job.lock:
            ledger, estimate = self.job.ledger, self.job.standing.estimate
            curve = ledger.file.curve
        lost = [
            {"value": one.entry.value, "text": " · ".join(one.seen.cells.values())[:_EXCERPT]}
            for one in ledger.unmatched[:_MOST_UNMATCHED]
        ]
        found = {"goal": ledger.settings.get("goal", USUAL_GOAL), "curve": curve, "unmatched": lost}
        return found | {
            "sample": estimate.sample if estimate else 0,
            "skipped": estimate.skipped if estimate else 0,
            "open": int(estimate.is_open.sum()) if estimate else None,
            "accepted": int(estimate.accepted.sum()) if estimate else 0,
            "tolerance": estimate.tolerance if estimate else ledger.settings.get("tolerance"),
        }

    def _warnings(self) -> list[str]:
        """Return what became of saved labels, which the person must not have to look for."""
        database = self.job.ledger.file.database
        with self.job.lock, suppress(NotSavedError):  # The next label will say so.
            database.reclaim()
        notices = [*self.background.notices, *database.notices]
        return [self.spell(one.words()) for one in notices if isinstance(one, LabelNotice)]

    @cached_property
    def _review(self) -> Review:
        return Review(self.job)

    @torch.no_grad()
    def _guess(self, row: int) -> Json:
        if not (taught := self.job.taught()):
            return {}
        said = self.job.pool.predict(taught.model, np.array([row]))
        sure = {name: float(column[0]) for name, column in said.uncertainty(LEVEL).items()}
        chances = [(c, float(p[0])) for c, p in said.target.probabilities(said.scores).items()]
        found = {"value": said.target.to_json(said.values())[0], "chances": chances}
        return sure | found | {"from": len(taught.lesson.rows)}

    def _rows(self, rows: list[int], whole: bool = False) -> list[Json]:
        job, places = self.job, np.array(rows, dtype=np.int64)
        kinds = {column.name: column.kind for column in job.pool.columns or ()}
        shown, is_image = job.shown.take(places), job.pool.table.form == "images"
        names = [name for name in shown.columns if whole or name in kinds] or list(shown.columns)
        names = sorted(names, key=lambda name: kinds.get(name) != "text")
        cells = {
            name: spelled(shown.columns[name]) for name in names[: None if whole else _MOST_FIELDS]
        }
        most, found = None if whole else _EXCERPT, []
        for place, row in enumerate(rows):
            fields = [
                {"name": name, "text": column[place][:most], "kind": kinds.get(name)}
                for name, column in cells.items()
            ]
            entry = job.ledger.entry(row)._asdict()
            found.append(entry | {"row": row, "fields": fields, "image": is_image})
        return found
