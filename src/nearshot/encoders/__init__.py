"""Pretrained models that turn a text or an image into vectors."""
