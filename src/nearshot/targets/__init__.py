"""The kinds of thing that a model can predict: a class, a set of labels, a rating or a number.

Each kind is one file. It defines a `TargetKind` from three parts: a `Notation` for how its values
are written, a `Coder` for how they are learned, and a `Scorer` for how predictions are judged.
Code outside this package calls those parts, and never asks which kind it has.
"""
