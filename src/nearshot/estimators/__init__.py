"""The public Python classes: the scikit-learn estimators, `load`, and `Labelling`."""
