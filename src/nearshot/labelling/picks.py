"""How a row came to be labelled. Files hold these words."""

AT_RANDOM, TO_LEARN = "at random", "to learn"
CONFIRMED, CORRECTED = "confirmed", "corrected"
"""In review, with the model's guess in sight."""
SKIPPED = "skipped at random"
"""Drawn and skipped, and labelled only in review. It stays in the sample as a miss."""
ONE_IN = 5
"""Rows that are drawn at random, since the chosen ones are too hard to measure accuracy on."""
