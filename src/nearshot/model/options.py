"""The user's choices for a fit, and the checks on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import torch

from nearshot.calibration.links import LINK_POWERS
from nearshot.data.codebook import Codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT, LabelSetFormat
from nearshot.encoders.embedder import Embedder, EncoderIdentity, VectorsByEncoder
from nearshot.errors import InputError
from nearshot.features.columns import Column
from nearshot.features.schema import ColumnOverrides
from nearshot.model.recipes.recipe import Recipe
from nearshot.targets.coder import LINK_OPTION, ClassWeight, Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_list

_MAX_REASON_LENGTH = 100
"""How many characters of PyTorch's own error are quoted when a device cannot be used."""


@dataclass(frozen=True)
class Options:
    """Everything that the user chose for a fit. Choices that are invalid, or clash, are refused."""

    kind: TargetKind
    """The kind of target: one class, several labels, a rating or a number."""
    recipe: Recipe
    """The strategy for tuning and conditioning, which users know as the `learner`."""
    encoder: tuple[str, ...] = ("auto",)
    """The names of the encoders, or of presets, for text and images."""
    class_names: bool = True
    """Whether the model may learn from the words in the classes' names and descriptions."""
    keep: tuple[str, ...] = ()
    """The columns to use even if they are constant or look like IDs."""
    device: str = "cpu"
    seed: int = 0
    cache: bool = True
    """Whether to use the cache of embeddings on disk."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The kinds that the user gave to columns, such as {"zip": "category"}."""
    dates: str | None = None
    """What comes first in a date such as 01/02/03, if the user said."""
    settled: Mapping[str, Column] | None = None
    """The columns, by name, as fitted to a larger set of examples of which these are some."""
    only_settled: bool = False
    """Whether exactly the `settled` columns are used, as they are, whatever these examples show."""
    classes: Codebook = field(default_factory=dict)
    """The classes that the user named beforehand, in order, each with its description."""
    class_weight: ClassWeight = None
    form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    """How a row's set of labels is written, if a row can have several."""
    unlabelled: tuple[str, ...] = ()
    """The values of a file's target, such as "-1", that mean that a row has no label yet."""
    link: str = "auto"
    """The scale on which a number is learned, such as "log". With "auto", the recipe chooses."""
    guesses: str | None = None
    """The name of the column that holds another model's answers, if there is one."""

    def __post_init__(self) -> None:
        """Raise an `InputError` if a choice is invalid, or does not suit the recipe or target."""
        check_device(self.device)
        parse_date_order(self.dates)
        _check_class_weight(self.class_weight)
        self._check_class_options()
        self._check_link()
        self._check_guesses()

    def _check_class_options(self) -> None:
        """Raise an `InputError` if `classes` or `class_weight` clashes with another choice.

        Not every kind of target can take them, and the nearest-neighbour learner cannot be
        balanced.
        """
        if self.class_weight == "balanced" and self.recipe.can_certify:
            raise InputError(
                Option("balanced", "", "class_weight='balanced'"),
                " cannot go with the nearest learner, whose confidence is the same in all rows.",
            )
        if self.classes and not self.kind.supports("classes"):
            raise InputError(Option("classes"), f" cannot go with {self.kind.task}.")
        if self.class_weight and not self.kind.supports("balanced"):
            raise InputError(Option("balanced"), f" cannot go with {self.kind.task}.")

    def _check_guesses(self) -> None:
        """Raise an `InputError` if there are guesses, which the target or learner cannot use."""
        if self.guesses is None:
            return
        if not isinstance(self.guesses, str):
            raise InputError("guesses must be the name of a column of X.")
        if not self.kind.supports("classes"):
            raise InputError(
                Option("guesses", python_text="guesses"),
                f" cannot go with {self.kind.task}. Leave it out, and a column of guessed numbers "
                "is used like any other.",
            )
        if not self.recipe.reads_guesses:
            raise InputError(
                Option("guesses", python_text="guesses"), " needs the default learner."
            )

    def _check_link(self) -> None:
        """Raise an `InputError` if `link` is unknown, or the kind of target cannot have one.

        The link is the transform, such as a logarithm, on whose scale a number is learned.
        """
        links = ["auto", *LINK_POWERS]
        if self.link not in links:
            raise InputError(
                LINK_OPTION, f" must be one of {format_list(links)}, not {self.link!r}."
            )
        if self.link != "auto" and not self.kind.supports("link"):
            raise InputError(LINK_OPTION, f" cannot go with {self.kind.task}.")

    @property
    def coding_options(self) -> CodingOptions:
        """Return the choices that say how labels become a learner's targets.

        Those are the order of the classes that the user named, and the link: the transform, such as
        a logarithm, on whose scale a number is learned.
        """
        return CodingOptions(tuple(self.classes), self.link)

    @property
    def column_overrides(self) -> ColumnOverrides:
        """Return the choices that tell a featurizer which columns to use, and how to read them."""
        return ColumnOverrides(self.keep, self.columns, self.settled, self.only_settled)

    def with_settled_columns(
        self, columns: tuple[Column, ...] | None, encoders: Sequence[EncoderIdentity]
    ) -> "Options":
        """Return options that fix the `columns` and `encoders` found for a larger set of rows.

        A fit on some of those rows then reads them as all of them are read. If `encoders` is empty,
        the choice of encoders stays as it is.
        """
        encoder_names = tuple(identity.option_value for identity in encoders) or self.encoder
        settled = {column.name: column for column in columns or ()}
        return replace(self, encoder=encoder_names, settled=settled)

    def with_coding_of(self, full_coder: Coder) -> "Options":
        """Return options under which a fit on some examples treats labels as the fit on all did.

        `full_coder` is that full fit's mapping of labels to targets. It supplies the transform of a
        number, such as a logarithm, or the order of a rating's levels.
        """
        order, link = full_coder.options_for_subset(self.coding_options)
        classes = {label: self.classes.get(label, "") for label in order}
        return replace(self, link=link, classes=classes)

    def append_named_classes(self, y: Array) -> Array:
        """Return the target's values `y`, followed by each class that the user declared.

        A class is declared by naming it in `classes` or, if rows can have several labels, by having
        a target column of its own.
        """
        named_classes = [*self.classes, *self.form.columns]
        extra_values = np.array(named_classes, dtype=object) if named_classes else None
        return self.kind.notation.concatenate(y, extra_values)

    def class_phrases(self, coder: Coder) -> list[str]:
        """Return a phrase to embed for each class of `coder`, made from its name or description.

        The list is empty if the user turned class names off, the learner cannot use them, or no
        more than half the classes have a description or a name in words.
        """
        if not (self.class_names and self.recipe.reads_class_names):
            return []
        return coder.class_phrases(self.classes)

    def class_choices(self, coder: Coder) -> tuple[str, ...]:
        """Return a brief phrase for each class, for a language model that is asked to choose one.

        The classes' descriptions are used only if their names are not words. The result is empty if
        the model is not to use class names.
        """
        phrases = self.class_phrases(coder)
        if not phrases:
            return ()
        names_alone = coder.class_phrases({})
        return tuple(names_alone or phrases)

    def make_embedder(self, known_vectors: VectorsByEncoder | None = None) -> Embedder:
        """Return a new embedder on the chosen device, which will not recompute `known_vectors`."""
        return Embedder(self.device, known_vectors, cache=self.cache)


def parse_column_kinds(columns: object) -> dict[str, str]:
    """Return an estimator's `columns` parameter as a dict from each column's name to its kind.

    Raise an `InputError` unless it is a mapping or None. The kinds themselves are checked later.
    """
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError(f"columns must be like {{'zip': 'category'}}, not {columns!r}.")
    return {str(name): kind for name, kind in columns.items()}


def resolve_seed(random_state: object) -> int:
    """Return an integer seed for a `random_state` in scikit-learn's style, or raise `InputError`.

    A whole number is reduced to 32 bits. A `RandomState` is drawn from, and None draws from NumPy's
    global generator.
    """
    if isinstance(random_state, int | np.integer):
        return int(random_state) % 2**32
    if random_state is None:
        return int(np.random.randint(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    raise InputError(f"random_state must be a whole number, not {random_state!r}.")


def check_device(device: str) -> None:
    """Raise an `InputError` unless PyTorch can hold float64 tensors on `device`."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        first_line = str(error).partition("\n")[0]
        reason = first_line[:_MAX_REASON_LENGTH]
        raise InputError(f"The device {device!r} cannot be used ({reason}). Use 'cpu'.") from error


def _check_class_weight(class_weight: object) -> None:
    """Raise an `InputError` unless `class_weight` is None, "balanced" or a dict of weights.

    The dict must not be empty, and its weights must be finite and not negative.
    """
    if isinstance(class_weight, Mapping):
        is_valid = len(class_weight) > 0 and all(
            isinstance(weight, Real) and 0 <= float(weight) < np.inf
            for weight in class_weight.values()
        )
    elif isinstance(class_weight, str):
        is_valid = class_weight == "balanced"
    else:
        is_valid = class_weight is None
    if not is_valid:
        raise InputError(
            "class_weight must be 'balanced', or a dict of a weight for each class, not "
            f"{class_weight!r}."
        )
