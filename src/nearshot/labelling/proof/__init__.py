"""Checking frozen predictions on random rows, and what that proves about the finished file."""
