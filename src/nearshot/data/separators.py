"""Splitting a cell such as "food#staff" into labels, without breaking a name such as "TCP/IP"."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from nearshot.data.cells import fold_case, fold_loosely
from nearshot.data.lists import are_spaced_codes, find_free_options, strip_write_in
from nearshot.wording import Option

LABEL_SEPARATORS = "|;"
"""The characters that separate the labels in a cell, unless the user names another."""

SHAREPOINT_SEPARATOR = ";#"
_SIGNS = ("\n", "\t", "<br>", ",", "，", "、", "；", "#", "+", "^", "~", "•", "·")
_AMBIGUOUS_SIGNS = ("/", "&", " - ", " – ", ">", ":", "\\", ". ", " and ", "_", " ")
"""These are as likely to join the words of one name, or a class and its subclass."""
_OTHER_SEPARATORS = (*_SIGNS, *_AMBIGUOUS_SIGNS)
"""What else is looked for between labels, in this order."""
_SEPARATORS_IN_NAMES = (",", "，", "、", "/", "+", "&", "-", "–", ">", ":", ".", "and", "_", "")
"""Those that an ordinary name may hold, without their spaces. The last is the space itself."""
_NAMES_WITH_SIGNS = ("N/A", "C#", "F#", "C++")
_PUNCTUATION = re.compile(r"[-–—>•·=*+~.:]+")
_QUOTED = re.compile(r'"([^"]+)"')
_MAX_PARTS_IN_NAME = 12


def separator_option(separator: str, python_text: str = "") -> Option:
    """Return the setting that a message can suggest for splitting labels at `separator`."""
    typed = separator.replace("\n", r"\n").replace("\t", r"\t")
    return Option("label_separator", (typed,), python_text)


class LabelSplitter:
    """A splitter of cells at any of some `separators`, which keeps the names in `whole` in one."""

    def __init__(self, separators: Iterable[str], whole: Iterable[str] = ()) -> None:
        longest_first = sorted(separators, key=len, reverse=True)
        patterns = (r"\s+" if text == " " else re.escape(text) for text in longest_first)
        self._pattern = re.compile(f"({'|'.join(patterns)})")
        names = list(filter(self._pattern.search, [*whole, *_NAMES_WITH_SIGNS]))
        self._exact_keys = set(map(fold_case, names))
        self._loose_keys = set(map(fold_loosely, names))
        self._max_parts = max((len(self._pattern.findall(name)) + 1 for name in names), default=1)

    def split(self, cell: str) -> list[str]:
        """Return the labels in a cell, without outer spaces. The longest whole name wins."""
        pieces = self._pattern.split(cell)  # The parts, with a separator between each two.
        labels = []
        start = 0
        while start < len(pieces):
            last_end = min(len(pieces), start + 2 * self._max_parts - 1)
            for end in range(last_end, start, -2):
                label = "".join(pieces[start:end]).strip()
                if end > start + 1 and _QUOTED.fullmatch(label):
                    label = label[1:-1]
                if end == start + 1 or self._is_whole(label, pieces[start], pieces[end - 1]):
                    break
            labels.append(label)
            start = end + 1
        return list(filter(None, labels))

    def _is_whole(self, text: str, first_part: str, last_part: str) -> bool:
        """Return whether `text`, a run of parts from `first_part` to `last_part`, is one name."""
        if first_part.strip() and last_part.strip():
            return fold_loosely(text) in self._loose_keys
        return fold_case(text) in self._exact_keys  # The separator may end a name, as in "C#".


def infer_label_separator(values: Collection[Any], known: Collection[Any] = ()) -> str | None:
    """Return what seems to join several labels in a target's distinct `values`, or else None.

    Most of the values that have several parts must be made of labels that are also found elsewhere.
    The `known` classes are labels, whatever they hold.
    """
    texts = [value for value in values if isinstance(value, str)]
    names = [name for name in known if isinstance(name, str)]
    for separator in (SHAREPOINT_SEPARATOR, *LABEL_SEPARATORS, *_OTHER_SEPARATORS):
        if any(separator in text for text in texts) and _joins_labels(separator, texts, names):
            return separator
    return None


def _joins_labels(separator: str, texts: Sequence[str], known: Sequence[str]) -> bool:
    """Return whether most of the `texts` that hold `separator` are several labels joined by it."""
    if separator == " " and are_spaced_codes(set(texts) - set(known)):
        return True
    if _is_in_every_word(separator, texts):
        return False
    whole = find_compound_labels(texts, separator, known, is_named=False)
    label_lists = [
        [fold_case(strip_write_in(label)) for label in labels]
        for labels in _split_all(texts, separator, [*known, *whole])
    ]
    compounds = [labels for labels in label_lists if len(labels) > 1]
    if any(_PUNCTUATION.fullmatch(label) for labels in compounds for label in labels):
        return False  # The real separator is that sign, with its spaces.
    label_lists += [[fold_case(name)] for name in known]
    counts = Counter(label for labels in label_lists for label in set(labels))
    if separator in LABEL_SEPARATORS:
        n_joined = sum(any(counts[label] > 1 for label in labels) for labels in compounds)
        return 2 * n_joined > len(compounds)
    # In "Strongly agree" and "billing/late", a part recurs but always in the same place.
    free = find_free_options(label_lists)
    if separator in _AMBIGUOUS_SIGNS:
        return 2 * sum(free.issuperset(labels) for labels in compounds) > len(compounds)
    n_joined = sum(
        all(counts[label] > 1 for label in labels) or len(free.intersection(labels)) > 1
        for labels in compounds
    )
    return 2 * n_joined > len(compounds)


def _is_in_every_word(sign: str, texts: Sequence[str]) -> bool:
    """Return whether spaces part names that each hold `sign`, as in "#bus #tram" or "A#B C#D"."""
    words = [word for text in texts for word in text.split()]
    return len(words) > len(texts) and all(sign in word.removesuffix(sign) for word in words)


def _split_all(texts: Iterable[str], separator: str, whole: Iterable[str]) -> list[list[str]]:
    """Return the labels in each of `texts`, split at `separator` but not within a `whole` name."""
    return list(map(LabelSplitter([separator], whole).split, texts))


def find_compound_labels(
    cells: Collection[str], separator: str, known: Collection[str], *, is_named: bool
) -> list[str]:
    """Return the names that hold `separator` in a target's distinct `cells`, but are one label.

    They are the names in quotes, and runs of parts that never occur apart and are not `known`
    classes. If the separator `is_named` by the user, such a run must also read as one name, or
    occur both alone and beside another label.
    """
    quoted = {name for cell in cells for name in _QUOTED.findall(cell) if separator in name}
    if is_named and separator == " ":
        return sorted(quoted)
    if separator.strip(" ") not in _SEPARATORS_IN_NAMES:
        return sorted(quoted)
    splitter = LabelSplitter([separator], [*known, *quoted])
    parts_by_cell = {name: [name] for name in known} | {c: splitter.split(c) for c in cells}
    names = set(quoted)
    for run, run_cells in _find_inseparable_runs(parts_by_cell).items():
        stands_alone = any(len(parts_by_cell[cell]) == len(run) for cell in run_cells)
        if not is_named or _reads_as_one_name(run) or (stands_alone and len(run_cells) > 1):
            pattern = rf"\s*{re.escape(separator)}\s*".join(map(re.escape, run))
            names.update(re.findall(pattern, min(run_cells)))
    return sorted(names)


def _find_inseparable_runs(
    parts_by_cell: Mapping[str, Sequence[str]],
) -> dict[tuple[str, ...], list[str]]:
    """Map each run of parts that only ever occur side by side to the cells that hold it.

    Parts between round brackets count as such a run too. Numbers are never joined.
    """
    after: dict[str, set[str]] = defaultdict(set)
    before: dict[str, set[str]] = defaultdict(set)
    for parts in parts_by_cell.values():
        for first, second in pairwise(["", *parts, ""]):
            after[first].add(second)
            before[second].add(first)

    def continues(run: list[str], part: str, cell: str) -> bool:
        """Return whether `part` belongs to the same name as the `run` before it in `cell`."""
        if len(run) >= _MAX_PARTS_IN_NAME:
            return False
        if _opens_bracket("".join(run)) and not _opens_bracket(cell):
            return True
        if run[-1][0].isupper() and _completes_phrase(part, before, after[run[-1]]):
            return True
        are_words = not (run[-1].isdigit() or part.isdigit())
        return are_words and after[run[-1]] == {part} and before[part] == {run[-1]}

    cells_by_run = defaultdict(list)
    for cell, parts in parts_by_cell.items():
        runs: list[list[str]] = []
        for part in parts:
            if runs and continues(runs[-1], part, cell):
                runs[-1].append(part)
            else:
                runs.append([part])
        for run in runs:
            if len(run) > 1:
                cells_by_run[tuple(run)].append(cell)
    return cells_by_run


def _completes_phrase(part: str, before: Mapping[str, set[str]], alternatives: set[str]) -> bool:
    """Return whether `part` ends a phrase that several names begin, as in "Yes, the food".

    `alternatives` are all that ever follow that beginning, with "" for the end of a cell. `before`
    has what precedes each part. Each alternative is in lower case, and follows nothing else.
    """
    return " " in part and all(
        other[:1].islower() and len(before[other]) == 1 for other in alternatives
    )


def _opens_bracket(text: str) -> bool:
    """Return whether a text leaves a round bracket open."""
    return text.count("(") > text.count(")")


def _reads_as_one_name(parts: Sequence[str]) -> bool:
    """Return whether the parts continue one phrase, as "Food, drink" and "Fee (bus, tram)" do."""
    return _opens_bracket(parts[0]) or (parts[0][0].isupper() and parts[-1][0].islower())


def find_joined_label(labels: Collection[Any], known: Collection[Any]) -> tuple[str, str] | None:
    """Return one of a multilabel target's `labels` that looks like several, and its separator.

    It has a part that is another label. Between words, every part must be. A `known` class is never
    returned, and the result is None if no label looks joined.
    """
    texts = sorted(label for label in labels if isinstance(label, str))
    keys = set(map(fold_case, texts))
    for separator in (*LABEL_SEPARATORS, *_OTHER_SEPARATORS):
        splitter = LabelSplitter([separator])
        is_usual_in_names = " " in separator or separator in ("_", ":", ">")
        quantifier = all if is_usual_in_names else any
        for text in texts:
            parts = splitter.split(text) if separator in text and text not in known else []
            if len(parts) > 1 and quantifier(fold_case(part) in keys for part in parts):
                return text, separator
    return None


def find_possible_separator(labels: Iterable[str]) -> tuple[str, str] | None:
    """Return a label that holds a sign or a space between words, and that sign, or else None."""
    texts = sorted(set(labels) - set(_NAMES_WITH_SIGNS))
    for separator in _OTHER_SEPARATORS:
        for text in texts:
            if separator in text:
                return text, separator
    for text in texts:
        sign = re.search(r"(?<=\w)[^\w\s'’.-]+(?=\w)", text)
        if sign:
            return text, sign[0]
    return None


def spell_joiner(cells: Iterable[str], separator: str) -> str:
    """Return `separator` with the spaces that a target's `cells` most often put around it."""
    if separator in LABEL_SEPARATORS or separator != separator.strip():
        return separator
    pattern = re.compile(f" ?{re.escape(separator)} ?")
    counts = Counter(spelling for cell in cells for spelling in pattern.findall(cell))
    return max(sorted(counts), key=counts.__getitem__, default=separator)
