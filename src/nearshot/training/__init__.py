"""Training a learner on many small problems, so that it learns to predict from their examples.

A *prompt* is one such problem: some labelled examples, and queries to predict from them. An
`Episode` is a batch of prompts, and a `Task` samples episodes. `loop.train` follows a `Plan`, and
returns a `Run` with the weights and the history of every seed.
"""
