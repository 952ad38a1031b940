"""Recipes: the strategies by which a model is tuned and conditioned, each with all its constants.

recipe.py defines the interface, and default.py is the place to start reading. The other recipes are
in nearest.py and pretrained.py, and the remaining modules are parts of the default.
"""
