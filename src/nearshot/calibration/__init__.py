"""Maps from a learner's raw outputs to probabilities and intervals that can be trusted."""
