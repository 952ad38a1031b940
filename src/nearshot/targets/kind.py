"""The record that ties a kind of target to its three parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from nearshot.targets.coder import Coder
from nearshot.targets.notation import Notation
from nearshot.targets.scorer import Scorer

Capability = Literal[
    "classes",
    "balanced",
    "link",
    "label_separator",
    "tolerance",
    "find",
    "promises",
    "new_classes",
    "guessed_classes",
    "themes",
]
"""Something that only some kinds can go with.

The first six are options. "promises" are `--accept` and `--shares`, and "new_classes" is
pretraining with no groups, for classes that the learner has not seen. "guessed_classes" is taking
a job's first classes from its guesses, and "themes" is taking them from the themes of its texts.
"""


@dataclass(frozen=True, kw_only=True)
class TargetKind:
    """One kind of target, with all that the rest of the product needs to work with it."""

    task: str
    """Its name, as `--task` takes it and as saved files hold it."""
    notation: Notation
    coder: type[Coder]
    scorer: type[Scorer]
    capabilities: frozenset[Capability]
    estimator: Literal["classifier", "regressor"] = "classifier"
    """The estimator that `nearshot.load` opens a model of this kind as."""
    estimator_params: Mapping[str, object] = field(default_factory=dict, hash=False)
    """The parameters that make that estimator fit this kind."""
    selection_rule: Literal["herding", "variance-reduction"] = "herding"
    """How to choose embedded rows for labelling."""
    output_weight: float = 2.0
    """How much a model's outputs count beside embeddings, in judging which rows are alike.

    Embeddings know topics. The outputs add what matters for this target, such as tone.
    """

    def supports(self, capability: Capability) -> bool:
        """Return whether this kind of target, such as classes or numbers, offers a capability.

        An example of a `capability` is "balanced", for the option that weighs classes equally.
        """
        return capability in self.capabilities
