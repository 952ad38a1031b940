"""What can be computed about a learner without training it."""
