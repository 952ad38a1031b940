"""The default recipe's settings for a search, which ranks rows and labels the likeliest first."""

from nearshot.model.recipes.class_names import NamePrior
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.embeddings import EmbeddingTuner
from nearshot.model.recipes.words import WordTuner


def make_search_recipe(sought: str) -> Default:
    """Return the default recipe, set up to rank rows by their chance of the class `sought`.

    A search's examples are the rows that looked likeliest, so their held-out loss says little of
    the rows that are left. The kernel is therefore fixed, and always has its head on words.
    """
    embeddings = EmbeddingTuner(
        opening_weights=((0.1, 0),), decays=((0.3, 0),), names=NamePrior(rare_class=sought)
    )
    return Default(embeddings=embeddings, words=WordTuner(weights=((1, 0),)))
