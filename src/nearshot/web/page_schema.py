"""What the labelling page sends and is told. The types of its scripts are generated from this."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_camel

from nearshot.labelling.picks import Pick
from nearshot.labelling.review import Filter

Picked = Pick | None
Action = Literal["label", "check", "skip", "clear"]
Value = str | FiniteFloat | list[str]
"""One class, a number, or several labels."""
Name = Annotated[str, Field(max_length=200)]
Description = Annotated[str, Field(max_length=2000)]
PAGE_ROWS = 50

# Requests


class Change(BaseModel):
    row: int
    stamp: int
    action: Action
    value: Value | None = None
    picked: Picked = None


class Changes(BaseModel):
    changes: list[Change]
    next: bool = False
    """Whether the reply is to hold the next row."""


class AddClass(BaseModel):
    action: Literal["add"]
    name: Name
    description: Description = ""
    after: str | None = None


class EditClass(BaseModel):
    action: Literal["edit"]
    old: str
    seen: str
    name: Name
    description: Description


class MoveClass(BaseModel):
    action: Literal["move"]
    name: str
    after: str


class RemoveClass(BaseModel):
    action: Literal["remove"]
    name: str
    into: str | None = None


class RestoreClass(BaseModel):
    action: Literal["restore"]
    name: str


ClassChange = AddClass | EditClass | MoveClass | RemoveClass | RestoreClass


class Goal(BaseModel):
    goal: FiniteFloat = Field(gt=0, lt=1)


class Tolerance(BaseModel):
    tolerance: FiniteFloat | None = Field(ge=0)


class Kind(BaseModel):
    task: str


class Search(Filter):
    """Pages are named by their rows, since labelling some would shift any count of places."""

    seen: list[int] = Field(default_factory=list)
    """The rows of the earlier pages, which are left out."""
    rows: list[int] | None = Field(None, max_length=PAGE_ROWS)
    """The rows of a page that was shown before, which need not match any more."""


# Replies


class Reply(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class ClassInfo(Reply):
    name: str
    description: str
    count: int


class Removed(Reply):
    name: str
    into: str | None


class Standing(Reply):
    stage: Literal["teaching", "checking", "finished"]
    advice: str
    promise: str
    warnings: list[str]
    is_proved: bool
    labels_left: int | None
    estimate: float | None
    predicted_estimate: float | None


class Status(Reply):
    serial: int
    """It rises with each status, so that one which arrives late can be told."""
    version: int
    """It rises with each change of the labels, the classes or the settings."""
    file: str
    label_file: str
    format: str
    target: str
    task: str
    can_change_task: bool
    entry: Literal["one", "several", "number"]
    classes: list[ClassInfo]
    order: Literal["none", "numbers", "chosen"]
    """What puts the classes in order, if they are the levels of a rating."""
    fixed_classes: bool
    last_removed: Removed | None
    rows: int
    labelled: int
    unmatched: int
    settled: bool
    encoded: float
    current: bool
    has_model: bool
    has_answers: bool
    predicted: int
    """The rows that say something and have no label."""
    goal: float
    tolerance: float | None
    """The one by which the accuracy is judged."""
    chosen_tolerance: float | None
    standing: Standing
    problem: str
    notices: list[str]
    warnings: list[str]


class Saved(Reply):
    """What was last done to a row."""

    row: int
    stamp: int
    action: Action
    value: Value | None
    picked: Picked


class Cell(Reply):
    name: str
    text: str
    kind: str | None
    """None if the model does not use the column."""


class Row(Saved):
    fields: list[Cell]
    image: bool


class Guess(Reply):
    """A number is rounded here, so that what is confirmed is exactly what was shown."""

    value: Value
    confidence: float | None = None
    lower: float | None = None
    upper: float | None = None


class CardGuess(Guess):
    chances: list[tuple[str, float]]
    learned_from: int


class Card(Row):
    state: Literal["row"] = "row"
    guess: CardGuess | None
    copies: int


class NoCard(Reply):
    state: Literal["waiting", "finished"]


class LabelsSaved(Reply):
    saved: list[Saved]
    card: Card | NoCard | None
    status: Status


class ClassesSaved(Reply):
    added: str | None
    """A new class's name, as it is stored."""
    status: Status


class Refusal(Reply):
    detail: str
    changed: list[Saved] = []
    """The rows that were changed elsewhere, as they are now."""


class Reason(Reply):
    name: str
    weight: float


class Why(Reply):
    reasons: list[Reason]
    examples: list[Row]


class Share(Reply):
    name: str
    estimate: float
    interval: tuple[float, float] | None


class Shares(Reply):
    shares: list[Share]
    varied: list[Row]


class ListedRow(Row):
    guess: Guess | None
    accepted: bool
    suggestion: Value | None


class ReviewPage(Reply):
    rows: list[ListedRow]
    remaining: int
    """How many matching rows are neither on this page nor on an earlier one."""
    version: int
    current: bool
    judged: int
    suspects: int


class Unmatched(Reply):
    value: Value
    text: str


class CurvePoint(Reply):
    labels: int
    estimate: float


class GoalCost(Reply):
    goal: float
    labels: int | None


class Progress(Reply):
    curve: list[CurvePoint]
    costs: list[GoalCost]
    unmatched: list[Unmatched]
    skipped: int
    blank: int
