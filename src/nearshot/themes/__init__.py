"""Proposing a codebook for unlabelled texts: grouping them, and naming and describing each group.

Start at `ThemeFinder` in `finder.py`.
"""
