"""The parts that every learner is made of: attention, kernels, likelihoods and episodes.

The package also holds the tools for threads, settings and scores that the layers above share.

Shapes are written as in jaxtyping. `dim` is the number of features. `channel` is the width of a
coded label: 1 for a number, and one for each class otherwise. `*batch` is any number of leading
axes, each of whose entries is a separate problem.
"""
