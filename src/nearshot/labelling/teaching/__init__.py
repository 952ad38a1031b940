"""The live model, its predictions for all the rows, and the rows that would teach it most.

A `pool` holds the rows that may be labelled. The `teacher` keeps a `live_model` of the labels so
far, that model's `pool_predictions`, and a `shortlist` from which it picks the next rows to label.
`suggestions` picks a batch of rows in the same way, for callers that have no labelling job.
docs/how-it-works/labelling.md explains the method.
"""
