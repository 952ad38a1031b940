"""The public names for what can be computed about a learner without training it."""

from nearshot.research.analysis.population import population_loss

__all__ = ["population_loss"]
