"""Pointing to labels that were given to the same rows under another file name."""

from pathlib import Path

from nearshot.labelling.storage.database import LabelNotice
from nearshot.labelling.storage.following import follow
from nearshot.labelling.storage.label_file import peek
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.notices import notify
from nearshot.wording import Option

_MOST_LOOKED_AT = 10


class LabelsNearby(LabelNotice):
    file: str
    option: Option
    says = (
        "{file} has labels that seem to be for these rows, from when the input had another name. "
        "To go on with them, stop and start again with {option}."
    )


def report_nearby_labels(data: Path, ending: str, ledger: LabelStore) -> None:
    """Give notice of a file beside `data`, with this `ending`, that labels more of its rows."""
    files = [path for path in data.parent.glob(f"*{ending}") if path.is_file()]
    files = [path for path in files if not path.samefile(ledger.file.path)]
    files.sort(key=lambda path: -path.stat().st_mtime)
    own = {row: entry.value for row, entry in ledger.given.items()}
    n_saved = sum(entry.stamp > 0 for entry in ledger.entries.values())
    for path in files[:_MOST_LOOKED_AT]:
        stored = peek(path)
        if stored is None:  # Its page is still running, so only its name can tell.
            is_better = not n_saved and Path(path.name.removesuffix(ending)).stem == data.stem
        else:
            labelled = [one for one in stored if one.entry.value is not None]
            found = follow(labelled, ledger.rows, own).rows
            is_better = sum(row not in ledger.entries for row in found) > n_saved
        if is_better:
            notify(LabelsNearby(path.name, Option("labels", (str(path),))))
            return
