"""The researcher's half: the papers, their tasks and runs, and the analysis of trained models.

Nothing that fits a model or makes a prediction imports this package.
"""
