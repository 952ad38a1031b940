"""What can be computed about a learner without training it."""

from nearshot.analysis.population import population_loss

__all__ = ["population_loss"]
