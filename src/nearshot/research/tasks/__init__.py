"""Families of small learning problems, sampled as episodes."""
