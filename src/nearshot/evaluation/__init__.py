"""Judging a model by rows that it has not seen.

One half of this package makes out-of-fold predictions, scores them, says in words whether the model
is of use, and looks for reasons why the scores may be too good. It starts in `cross_validation`.

The other half turns a random sample of labelled rows into promises about unlabelled ones, after
testing that the sample is like them. It starts in `audit`.
"""
