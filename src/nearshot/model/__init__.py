"""Fitting a model, predicting with it, explaining its predictions, and saving it.

Every command and estimator goes through this package. Start reading at `fit` in `model.py`, and
then at `Prediction` in `prediction.py`.
"""
