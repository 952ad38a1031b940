"""The notices of an audit: what it promises about accepted rows and shares, or why it cannot."""

from typing import Any

from nearshot.notices import Notice

_ASSUMPTION = (
    "This assumes that those rows were picked at random from rows like the ones answered, and that "
    "their labels are right."
)
_UNFAIR_SAMPLE = (
    "the labelled rows are not a fair sample of the rows to answer, since {why}. {remedy}"
)
DRAW_A_SAMPLE = (
    "For a fair sample, run `nearshot suggest --random 200 --all-rows` on the file to answer, and "
    "label the rows that it marks. In Python, pass random rows as `audit=(X, y)`."
)
"""The usual remedy for a sample that is missing, or is not a random one."""


class AcceptNotice(Notice):
    """The base of notices about whether a sample proves that predictions reach an accuracy."""

    accuracy: str
    """The accuracy that was asked for, as a percentage."""
    rows: int
    """The size of the sample."""


class Promised(AcceptNotice):
    """Predictions from the confidence `threshold` up are proved to reach the accuracy."""

    threshold: float
    says = (
        "Accepting answers from a confidence of {threshold:.3f} up. With 90% certainty, at least "
        "{accuracy} of them are right, judging by {rows:#labelled row}. " + _ASSUMPTION
    )
    severity = "note"


class PromisedInTheLongRun(AcceptNotice):
    """The accuracy is proved for rows like the sample, but the queries are too few to compare."""

    threshold: float
    says = (
        "Accepting answers from a confidence of {threshold:.3f} up. On rows like the "
        "{rows:#labelled row}, such answers are right at least {accuracy} of the time, with 90% "
        "certainty. That is no promise for this batch, which is too small to show that its rows "
        "are like those. For one, answer the whole file at once."
    )
    severity = "note"


class TooFewToPromise(AcceptNotice):
    """The sample is too small to prove the accuracy, and needs about `more` further rows."""

    more: int
    says = (
        "No row is accepted: {rows:#randomly picked label} cannot prove {accuracy} accuracy. "
        "Label about {more:,} more rows, picked at random from rows like the ones answered."
    )


class NotAccurateEnough(AcceptNotice):
    """Even the most confident predictions fall short, so the model needs `more` examples."""

    more: int
    says = (
        "No row is accepted: judging by {rows:#randomly picked label}, even the surest answers "
        "are not {accuracy} right. Ask for less, or improve the model with about {more:,} more."
    )


class UnfairSample(Notice):
    """The base of notices that the sample cannot stand for the queries, from an `Objection`."""

    why: str
    remedy: str


class NothingAccepted(UnfairSample):
    """No prediction is accepted, since the sample cannot stand for the queries."""

    says = "No row is accepted: " + _UNFAIR_SAMPLE


class SharesUnfounded(UnfairSample):
    """The shares are not corrected, since the sample cannot stand for the queries."""

    says = (
        "The shares are only the model's guess, and their intervals say nothing: " + _UNFAIR_SAMPLE
    )


class RareRowsHidden(Notice):
    """Some of the `accepted` rows probably belong to rare classes, and are predicted wrongly."""

    accepted: int
    rows: str
    """A list in words of each rare class's expected number of such rows."""
    says = "Among the {accepted:#accepted row}, expect about {rows}, answered as another class."


class SharesCorrected(Notice):
    """The shares are corrected for the model's mistakes on a sample, whose size is `rows`."""

    rows: int
    says = "The shares are corrected for the mistakes on {rows:#labelled row}. " + _ASSUMPTION
    severity = "note"


class SharesUncorrected(Notice):
    """The shares are not corrected, since too few labelled rows were picked at random."""

    remedy: str = DRAW_A_SAMPLE
    says = (
        "The shares are only the model's guess, and their intervals say nothing: they need at "
        "least ten labelled rows that were picked at random. {remedy}"
    )


class SharesUnknown(Notice):
    """Some classes are in no labelled row, so nothing is known of their shares."""

    labels: list[Any]
    says = (
        "No labelled row has {labels:list}, so the interval of such a class says nothing. If it "
        "does occur, label some of its rows."
    )


class LeftOutOfSample(Notice):
    """Some labelled `rows` are not in the sample, since they were not picked at random."""

    rows: int
    says = (
        "Not counted as picked at random: {rows:#labelled row}. If you did pick a row so, set its "
        "'picked' to 'at random' or, in a filled file, empty its 'prediction' and set its 'source' "
        "to 'given'."
    )
