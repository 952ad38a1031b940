"""Every recipe by name, for the `learner` option and saved files."""

from os import PathLike
from pathlib import Path
from typing import Any

from nearshot.errors import InputError
from nearshot.model.pretrained import PretrainedLearner, load_learner
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.nearest import Nearest
from nearshot.model.recipes.pretrained import AcrossClasses, AcrossGroups
from nearshot.model.recipes.recipe import Recipe
from nearshot.wording import format_list

RECIPES: dict[str, type[Recipe]] = {kind.name: kind for kind in (Default, Nearest)}
PRETRAINED: dict[str, type[Recipe]] = {kind.name: kind for kind in (AcrossClasses, AcrossGroups)}


def find_recipe(learner: Any) -> Recipe:
    """From a name, a pretrained learner or its file; or a recipe with a spec of its own."""
    if isinstance(learner, Recipe):
        return learner
    if isinstance(learner, PretrainedLearner):
        return PRETRAINED[f"across-{learner.gain.unit}"](learner, **learner.settings)
    if isinstance(learner, str) and learner in RECIPES:
        return RECIPES[learner]()
    if isinstance(learner, str | PathLike) and Path(learner).is_file():
        return find_recipe(load_learner(Path(learner)))
    raise InputError(f"The learner must be {format_list(RECIPES)} or a file, not {learner!r}.")
