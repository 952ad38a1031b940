"""What the user is told of accepted rows and of shares: the promise, or why there is none."""

from typing import Any

from nearshot.notices import Notice

_ASSUMPTION = (
    "This assumes that those rows were picked at random from rows like the ones answered, and that "
    "their labels are right."
)
_UNFAIR = "the labelled rows are not a fair sample of the rows to answer, since {why}. {remedy}"
DRAW_A_SAMPLE = (
    "For a fair sample, run `nearshot suggest --random 200 --all-rows` on the file to answer, and "
    "label the rows that it marks. In Python, pass random rows as `audit=(X, y)`."
)


class AcceptNotice(Notice):
    accuracy: str
    rows: int


class Promised(AcceptNotice):
    threshold: float
    says = (
        "Accepting answers from a confidence of {threshold:.3f} up. With 90% certainty, at least "
        "{accuracy} of them are right, judging by {rows:#labelled row}. " + _ASSUMPTION
    )
    severity = "note"


class PromisedInTheLongRun(AcceptNotice):
    threshold: float
    says = (
        "Accepting answers from a confidence of {threshold:.3f} up. On rows like the "
        "{rows:#labelled row}, such answers are right at least {accuracy} of the time, with 90% "
        "certainty. That is no promise for this batch, which is too small to show that its rows "
        "are like those. For one, answer the whole file at once."
    )
    severity = "note"


class TooFewToPromise(AcceptNotice):
    more: int
    says = (
        "No row is accepted: {rows:#randomly picked label} cannot prove {accuracy} accuracy. "
        "Label about {more:,} more rows, picked at random from rows like the ones answered."
    )


class NotAccurateEnough(AcceptNotice):
    more: int
    says = (
        "No row is accepted: judging by {rows:#randomly picked label}, even the surest answers "
        "are not {accuracy} right. Ask for less, or improve the model with about {more:,} more."
    )


class UnfairSample(Notice):
    why: str
    remedy: str


class NothingAccepted(UnfairSample):
    says = "No row is accepted: " + _UNFAIR


class SharesUnfounded(UnfairSample):
    says = "The shares are only the model's guess, and their intervals say nothing: " + _UNFAIR


class RareRowsHidden(Notice):
    accepted: int
    rows: str
    says = "Among the {accepted:#accepted row}, expect about {rows}, answered as another class."


class SharesCorrected(Notice):
    rows: int
    says = "The shares are corrected for the mistakes on {rows:#labelled row}. " + _ASSUMPTION
    severity = "note"


class SharesUncorrected(Notice):
    remedy: str = DRAW_A_SAMPLE
    says = (
        "The shares are only the model's guess, and their intervals say nothing: they need at "
        "least ten labelled rows that were picked at random. {remedy}"
    )


class SharesUnknown(Notice):
    labels: list[Any]
    says = (
        "No labelled row has {labels:list}, so the interval of such a class says nothing. If it "
        "does occur, label some of its rows."
    )


class LeftOutOfSample(Notice):
    rows: int
    says = (
        "Not counted as picked at random: {rows:#labelled row}. If you did pick a row so, set its "
        "'picked' to 'at random' or, in a filled file, empty its 'prediction' and set its 'source' "
        "to 'given'."
    )
