"""Training a learner on episodes that are cut from the user's own related tasks.

`pretrain` is the entry point. It runs the steps of a `pretrainer`, of which there are two kinds:
`across_groups` and `across_classes`.
"""
