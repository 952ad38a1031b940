"""Pretrained models that turn a text or an image into vectors.

`presets` turns the user's choice into encoder identities, and `embedder` gives the vectors for
those identities. Underneath, `catalogue` finds a model's files through `hub`, and picks the
subclass of `encoder.Encoder` that runs them.
"""
