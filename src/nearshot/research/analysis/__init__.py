"""Finding out which algorithm a model has learned, and what training would lead to."""
