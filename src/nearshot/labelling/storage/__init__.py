"""The file of labels, and how its labels find their rows again after the input has changed."""
