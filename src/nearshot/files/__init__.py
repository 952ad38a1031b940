"""Reading and writing files: tables, folders of images, and the container for saved models.

Tables go in and out through `catalogue`, which picks the module for a format. Every output is
written through `atomic`, so that it appears whole or not at all.
"""
