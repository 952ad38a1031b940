"""Synthetic tasks: families of small learning problems, of which each prompt is a new one."""
