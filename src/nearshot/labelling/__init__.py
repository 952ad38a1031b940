"""Choosing rows to label, keeping the labels, and knowing when to stop."""
