"""Attention, kernels, likelihoods and episodes: the parts that every learner is made of."""
