"""The scikit-learn face of a model."""
