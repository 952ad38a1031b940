"""Rows that a model learns quickly, and a person who labels them."""

import numpy as np
import pandas as pd

from nearshot.labelling.storage.label_file import Entry


def vectors(n, noise, seed=0):
    """Return embeddings of two classes, which need no tuning of columns, and their labels."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 16))
    is_up = (x[:, 0] > 0) ^ (rng.random(n) < noise * np.exp(1 - 2 * np.abs(x[:, 0])))
    x[:, 0] *= 4
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return pd.DataFrame(x).add_prefix("v").round(5), np.where(is_up, "up", "down").astype(object)


def save(job, values, action="label", picked="to learn"):
    """Save these values, by row, as if the page had sent them."""
    job.save({row: _entry(job, row, action, value, picked) for row, value in values.items()})


def answer(job, truth, n):
    """Give their true labels to at most n of the rows that are offered, and return those rows."""
    offers = job.offer(n)
    job.save({row: _entry(job, row, "label", truth[row], picked) for row, picked in offers})
    return [offer.row for offer in offers]


def label_until(job, truth, stage):
    """Give the offered rows their true labels until the job reaches this stage."""
    job.catch_up()
    while job.progress().stage not in (stage, "finished"):
        answer(job, truth, 25)
        job.catch_up()
    assert job.progress().stage == stage


def _entry(job, row, action, value, picked):
    """Return a change to a row, from someone who has seen its latest change."""
    return Entry(job.store.entry(row).stamp, action, value, picked)
