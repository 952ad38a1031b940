"""A labelling job: choosing rows to label, keeping the labels, and knowing when to stop.

job.py joins the parts. storage/ keeps the labels, teaching/ holds the model that learns from them,
and goals/ says what the job aims at, with the help of proof/.
"""
