"""Maps from a learner's raw outputs to probabilities and intervals that can be trusted.

Each map is fitted on held-out outputs: what the learner gives an example when that example is left
out of its context. There may be very few of those, so each map has only a few parameters, and takes
their most probable values under a prior.
"""
