"""The layout of each command's `--help`: its few common options first, and the rest in groups.

The parser puts all of a command's options in one panel, in the order of its signature. A group
there would have to be the same for every command that shares `DataOptions`, so the panel is split
here instead, as it is drawn. None of this affects parsing.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions

Layout = Mapping[str, str]
"""Each group's title and its flags, with spaces between them, in the order of the page.

A flag goes into the first group that names it. One that the command does not have is skipped.
"""

_COMMON = "Common options"
_UNLISTED = "Other options"
"""The title for any flags that a command's layout does not name."""

_DATA_GROUPS: Layout = {
    "What to predict": "--task --classes --link --label-separator --unlabelled --exact-labels",
    "Reading the data": (
        "--sheet --query-sheet --test-sheet --use --ignore --keep --column --dates --group --raw"
    ),
    "The model": "--guesses --learner --encoder --balanced --no-class-names --adapt --seed",
    "Running": "--device --cluster --no-cache --quiet",
}
"""The last groups of every command that takes `DataOptions`."""

LAYOUTS: dict[str, Layout] = {
    "label": {
        _COMMON: "--target --classes --accuracy --find --recall",
        "The page and its labels": "--labels --port --no-browser",
        **_DATA_GROUPS,
    },
    "themes": {
        _COMMON: "--output --number --classes --use",
        "Reading the data": "--sheet --ignore --column --raw",
        "Running": "--encoder --seed --device --no-cache --quiet",
    },
    "suggest": {
        _COMMON: "--target --classes --output --number --random --all-rows",
        **_DATA_GROUPS,
    },
    "predict": {
        _COMMON: "--target --classes --output --fill --accept",
        "More in the output": "--probabilities --explain --reasons --level --copy-to",
        "Each class's share": "--shares --by --report",
        **_DATA_GROUPS,
    },
    "evaluate": {_COMMON: "--target --test --folds --report --json", **_DATA_GROUPS},
    "fit": {_COMMON: "--target --classes --output --add", **_DATA_GROUPS},
    "serve": {_COMMON: "--host --port --token", **_DATA_GROUPS},
    "pretrain": {_COMMON: "--target --group --output", **_DATA_GROUPS},
    "train": {_COMMON: "--output --data --target --plugin", "Running": "--cluster --quiet"},
    "identify": {
        _COMMON: "--output --json --tolerance",
        "A language model": "--model --examples --target --symbols --n-context --prompts",
        "Running": "--seed --plugin --quiet",
    },
    "reproduce": {
        _COMMON: "--output --scale --redraw",
        "Inputs to the experiments": "--images --embeddings --model",
        "Running": "--seed --quiet",
    },
}
"""The layout of each command's options, by the command's name."""


class GroupedHelpFormatter(DefaultFormatter):
    """A formatter of one command's help, which draws its options in the groups of `layout`.

    `layout` maps each group's title, in the order of the page, to its flags with spaces between
    them.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: HelpPanel) -> None:
        """Draw one `panel` (a titled box) of a command's --help on `console`.

        A panel of flags is split into a box for each group in this formatter's layout. A panel of
        positional arguments stays whole. Descriptions are wrapped to the terminal's width.
        `options` are Rich's, for rendering.
        """
        entries = [_join_description_lines(entry) for entry in panel.entries]
        has_flags = any(name.startswith("--") for entry in entries for name in entry.names)
        groups = _group_entries(entries, self._layout) if has_flags else {panel.title: entries}
        for title, group in groups.items():
            super().__call__(console, options, HelpPanel(panel.format, title, entries=group))


def _join_description_lines(entry: HelpEntry) -> HelpEntry:
    """Return a copy of a help entry without the line breaks of the docstring that it came from."""
    text = entry.description.primary_renderable.plain
    return entry.copy(description=" ".join(text.split()))


def _group_entries(entries: list[HelpEntry], layout: Layout) -> dict[str, list[HelpEntry]]:
    """Sort the --help entries of a command's flags into sections, and return them by title.

    `layout` maps each title, in order, to its flags with spaces between them. Flags that it does
    not name come last. Empty sections, and the flags that the command refuses, are left out.
    """
    ungrouped = {entry.names[0]: entry for entry in entries}
    groups = {}
    for title, flags in layout.items():
        groups[title] = [ungrouped.pop(flag) for flag in flags.split() if flag in ungrouped]
    groups[_UNLISTED] = list(ungrouped.values())
    return {title: group for title, group in groups.items() if group}


def format_default(default: object) -> str | None:
    """Return an option's default value as a user would type it, or None to show no default.

    A switch that is off, and a flag that is simply absent, have no default worth showing.
    """
    if default is None or default is False or default == ():
        return None
    if isinstance(default, tuple):
        return " ".join(map(str, default))
    return str(default)
