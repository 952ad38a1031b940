"""Pointing the user to labels that they gave to the same rows when the input had another name."""

from pathlib import Path

from nearshot.labelling.storage.database import LabelNotice
from nearshot.labelling.storage.label_file import peek_stored_rows
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.storage.row_matching import match_stored_rows
from nearshot.notices import notify
from nearshot.wording import Option

_MAX_FILES_CHECKED = 10


class LabelsNearby(LabelNotice):
    """Another file of labels in the input's folder seems to be for the same rows."""

    file_name: str
    option: Option
    says = (
        "{file_name} has labels that seem to be for these rows, from when the input had another "
        "name. To go on with them, stop and start again with {option}."
    )


def report_nearby_labels(input_path: Path, suffix: str, store: LabelStore) -> None:
    """Give a notice if another file of labels beside the input covers more of its rows.

    That happens when the input was renamed after some labelling. The other file must have labels
    for more rows that `store`, the labels in use, lacks than `store` has saved in all. A file that
    is in use cannot be read, and qualifies if `store` has saved nothing and the inputs' names have
    the same stem. Only the ten most recent files whose names end in `suffix` are checked, and only
    the first that qualifies is named.
    """
    input_labels = {row: entry.value for row, entry in store.input_entries.items()}
    n_saved = sum(entry.stamp > 0 for entry in store.entries.values())
    for path in _list_recent_label_files(input_path.parent, suffix, excluded=store.file.path):
        stored_rows = peek_stored_rows(path)
        if stored_rows is None:  # Its page is still running, so only its name can tell.
            other_input = Path(path.name.removesuffix(suffix))
            is_better = not n_saved and other_input.stem == input_path.stem
        else:
            labelled_rows = [stored for stored in stored_rows if stored.entry.value is not None]
            matched_rows = match_stored_rows(labelled_rows, store.input_rows, input_labels).rows
            n_new = sum(row not in store.entries for row in matched_rows)
            is_better = n_new > n_saved
        if is_better:
            notify(LabelsNearby(path.name, Option("labels", (str(path),))))
            return


def _list_recent_label_files(folder: Path, suffix: str, excluded: Path) -> list[Path]:
    """Return up to ten files in `folder` that end in `suffix`, newest first, except `excluded`."""
    paths = [
        path for path in folder.glob(f"*{suffix}") if path.is_file() and not path.samefile(excluded)
    ]
    paths.sort(key=lambda path: -path.stat().st_mtime)
    return paths[:_MAX_FILES_CHECKED]
