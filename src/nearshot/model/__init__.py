"""Tuning, conditioning, predicting and saving: the one path that every caller takes."""
