"""What the labelling page sends and is told. The types of its scripts are generated from this.

A `row` is a position in the input, from 0. A "guess" is the page's word for a prediction.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_camel

from nearshot.labelling.picks import Pick
from nearshot.labelling.progress import Stage
from nearshot.labelling.review import RowFilter

Picked = Pick | None
"""How a row came to be labelled, or None if the person chose it."""
Action = Literal["label", "check", "skip", "clear"]
"""What is done to a row. "check" keeps a label that was looked at again, and "clear" undoes."""
Value = str | FiniteFloat | list[str]
"""One class, a number, or several labels."""
Name = Annotated[str, Field(max_length=200)]
Description = Annotated[str, Field(max_length=2000)]
PAGE_ROWS = 50
"""The most rows on one page of the review."""

# Requests


class Change(BaseModel):
    """A label, a skip or an undo for one row."""

    row: int
    stamp: int
    """The stamp that the page last saw on the row. With any other, the change is refused."""
    action: Action
    value: Value | None = None
    picked: Picked = None


class Changes(BaseModel):
    """Changes to some rows, which are saved all together or not at all."""

    changes: list[Change]
    next: bool = False
    """Whether the reply is to hold the next row."""


class AddClass(BaseModel):
    """A request for a new class."""

    action: Literal["add"]
    name: Name
    description: Description = ""
    after: str | None = None
    """For a level in words, the level just below it, or "" if it is the lowest."""


class EditClass(BaseModel):
    """A request to rename a class, or to change its description."""

    action: Literal["edit"]
    old: str
    """The class's present name."""
    seen: str
    """The description that the page last saw. If the class has another, the change is refused."""
    name: Name
    description: Description


class MoveClass(BaseModel):
    """A request to move a level of a rating to another place on its scale."""

    action: Literal["move"]
    name: str
    after: str
    """The level that is to be just below it, or "" if it is to be the lowest."""


class RemoveClass(BaseModel):
    """A request to remove a class, or to merge it into another."""

    action: Literal["remove"]
    name: str
    into: str | None = None
    """The class that takes over its labels. With None, those labels are dropped."""


class RestoreClass(BaseModel):
    """A request to undo the latest removal or merge, which must be of this class."""

    action: Literal["restore"]
    name: str


ClassChange = AddClass | EditClass | MoveClass | RemoveClass | RestoreClass


class GoalChange(BaseModel):
    """A new goal: the share that the job must reach."""

    goal: FiniteFloat = Field(gt=0, lt=1)


class Tolerance(BaseModel):
    """How far off a predicted number may be and still be right. None means the default."""

    tolerance: FiniteFloat | None = Field(ge=0)


class Kind(BaseModel):
    """A new kind of target, by the name of its task."""

    task: str


class Search(RowFilter):
    """A filter for the review, and which page of its rows to return.

    Pages are named by their rows, since labelling some would shift any offset.
    """

    seen: list[int] = Field(default_factory=list)
    """The rows of the earlier pages, which are left out."""
    rows: list[int] | None = Field(None, max_length=PAGE_ROWS)
    """The rows of a page that was shown before, which need not match any more."""


# Replies


class Reply(BaseModel):
    """The base of every reply. Its fields have camelCase names in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class ClassInfo(Reply):
    """A class, with the number of labels that have it."""

    name: str
    description: str
    count: int


class Removed(Reply):
    """A class that was removed or merged, and can be brought back."""

    name: str
    into: str | None
    """The class that it was merged into, if any."""


class Standing(Reply):
    """How the job stands against its goal. The fields are those of the public `Progress`."""

    stage: Stage
    advice: str
    promise: str
    warnings: list[str]
    is_proved: bool
    labels_left: int | None
    estimate: float | None
    predicted_estimate: float | None


class Status(Reply):
    """The state of the job that every view of the page draws on."""

    serial: int
    """It rises with each status, so that the page can ignore one that arrives late."""
    version: int
    """It rises with each change of the labels, the classes or the settings."""
    file: str
    """The input's name."""
    label_file: str
    format: str
    """The suffix of the format to export in by default, such as ".csv"."""
    target: str
    task: str
    can_change_task: bool
    entry: Literal["one", "several", "number"]
    """How a label is entered: as one class, as several, or as a number."""
    classes: list[ClassInfo]
    order: Literal["none", "numbers", "chosen"]
    """What puts the classes in order, if they are the levels of a rating."""
    fixed_classes: bool
    """Whether the classes are the target's columns, so that only their descriptions can change."""
    last_removed: Removed | None
    can_propose_themes: bool
    """Whether the rows are texts whose themes could become classes."""
    has_codebook: bool
    """Whether the command gave the classes, or guesses that name them."""
    column_prefix: str
    """What the names of the export's added columns start with, if the file has other questions."""
    rows: int
    """The number of rows in the input, blank ones included."""
    has_images: bool
    """Whether the rows are images, from a folder or from a column of paths."""
    labelled: int
    unmatched: int
    """The number of saved labels whose rows are not found in the input."""
    settled: bool
    """Whether the encoders have been chosen and, if need be, downloaded."""
    download: int
    """The megabytes of any large encoder that is downloaded before the job is `settled`, or 0."""
    encoded: float
    """The share of the distinct rows that has been encoded."""
    current: bool
    """Whether the predictions follow from the latest labels."""
    has_model: bool
    has_answers: bool
    """Whether there are predictions for a finished file. A check's need no live model."""
    predicted: int
    """The number of rows that are not blank and have no label."""
    goal: float
    sought: str | None
    """The class to find, if the job is a search. The goal is then a recall."""
    guess_column: str | None
    """The column of another model's answers, if there is one."""
    tolerance: float | None
    """How far off a number may be and still be right, as the accuracy is judged now."""
    chosen_tolerance: float | None
    """The tolerance that the person set, or None for the default."""
    standing: Standing
    problem: str
    """The model's latest failure, or "" if it works."""
    notices: list[str]
    """What was noticed about the input."""
    warnings: list[str]
    """What became of saved labels, which the person must not have to look for."""


class Saved(Reply):
    """What was last done to a row: a label, a skip, or nothing that still stands."""

    row: int
    stamp: int
    """It rises with each change. The page sends it back with its next change to the row."""
    action: Action
    value: Value | None
    picked: Picked


class Cell(Reply):
    """One cell of a row as text, with its column's name."""

    name: str
    text: str
    kind: str | None
    """How the model reads the column, such as "text", or None if it does not use it."""
    original: str | None = None
    """The cell as it was, in a row that is given in full, if `text` is only its readable text."""


class Row(Saved):
    """A row's cells, and what was last done to it."""

    fields: list[Cell]
    image: bool
    """Whether the row is an image, which the page then fetches."""


class Guess(Reply):
    """The model's prediction for a row: a class with its confidence, or a number with its interval.

    A number is rounded here, so that what is confirmed is exactly what was shown.
    """

    value: Value
    confidence: float | None = None
    lower: float | None = None
    upper: float | None = None


class CardGuess(Guess):
    """The prediction for the row that is being labelled, with more detail."""

    chances: list[tuple[str, float]]
    """Each class with its probability."""
    learned_from: int
    """The number of labels behind the prediction."""


class Card(Row):
    """A row in full, as it is shown for labelling."""

    state: Literal["row"] = "row"
    guess: CardGuess | None
    copies: int
    """The number of other rows that have the same features."""


class NoCard(Reply):
    """The reply when there is no row to label: the model is starting, or the job has ended."""

    state: Literal["waiting", "finished"]


class LabelsSaved(Reply):
    """The reply to some changes, with their rows as they are now."""

    saved: list[Saved]
    card: Card | NoCard | None
    """The row to label next, if it was asked for."""
    status: Status


class ClassesSaved(Reply):
    """The reply to a change of the classes."""

    added: str | None
    """A new class's name, as it is stored."""
    status: Status


class Refusal(Reply):
    """Why a request was refused, in words for the person."""

    detail: str
    changed: list[Saved] = []
    """The rows that were changed elsewhere, as they are now."""


class ShownReason(Reply):
    """A column, a word or a region of an image, with its weight in a prediction."""

    name: str
    weight: float


class Why(Reply):
    """The explanation of a prediction: its reasons, and the labelled rows that support it."""

    reasons: list[ShownReason]
    examples: list[Row]


class Share(Reply):
    """The estimated share of the rows that has one class."""

    name: str
    estimate: float
    interval: tuple[float, float] | None
    """None until random rows have corrected the estimate, and for a class that no label has."""


class ShareOverview(Reply):
    """The estimated shares of all the classes."""

    shares: list[Share]
    varied: list[Row]
    """Until there are two classes, some rows that are unlike one another, to suggest classes."""


class ProposedTheme(Reply):
    """A group of rows that could become a class."""

    name: str
    description: str
    rows: int
    typical: list[str]
    """A few of its texts."""


class Themes(Reply):
    """The themes that were asked for, or word that they are still being worked out."""

    is_ready: bool
    themes: list[ProposedTheme]
    count: int
    """How many groups the rows were sorted into, leaving aside those that say nothing."""
    max_count: int


class ListedRow(Row):
    """A row as the review lists it."""

    guess: Guess | None
    accepted: bool
    """Whether the goal is proved with this row's prediction unchecked."""
    suggestion: Value | None
    """If the row's label looks wrong, the value that the other labels point to."""


class ReviewPage(Reply):
    """One page of the rows that match a search."""

    rows: list[ListedRow]
    remaining: int
    """How many matching rows are neither on this page nor on an earlier one."""
    version: int
    """The status's version when the search began."""
    current: bool
    """Whether the predictions followed from the latest labels at that time."""
    judged: int
    """The number of labels that have been checked against the others."""
    suspects: int
    """The number of those that look wrong, whatever the filter."""


class Unmatched(Reply):
    """A saved label whose row is not found in the input, with the start of that row's cells."""

    value: Value
    text: str


class CurvePoint(Reply):
    """The estimate of the goal's share, or a search's finds, after some number of labels."""

    labels: int
    estimate: float


class GoalCost(Reply):
    """A possible goal, with a forecast of the labels that it would still take, if there is one."""

    goal: float
    labels: int | None


class GuessMistake(Reply):
    """A kind of mistake in the column of another model's answers."""

    guess: str
    label: str
    rows: int


class GuessQuality(Reply):
    """How good the column of another model's answers is."""

    summary: str
    confusions: list[GuessMistake]


class ProgressReport(Reply):
    """What the page's Progress view shows besides the status."""

    curve: list[CurvePoint]
    costs: list[GoalCost]
    unmatched: list[Unmatched]
    skipped: int
    """The number of rows that were skipped and have no label."""
    blank: int
    """The number of blank rows, which count towards no goal."""
    guesses: GuessQuality | None
