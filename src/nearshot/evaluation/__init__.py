"""Cross-validation, and what its out-of-fold predictions show."""
