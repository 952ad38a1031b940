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
    job.save({r: Entry(job.store.entry(r).stamp, action, v, picked) for r, v in values.items()})


def answer(job, truth, n):
    """Label at most n of the rows that are offered, and return them."""
    offers = job.goal.rank(n)
    job.save(
        {
            o.row: Entry(job.store.entry(o.row).stamp, "label", truth[o.row], o.picked)
            for o in offers
        }
    )
    return [offer.row for offer in offers]


def label_until(job, truth, stage):
    job.catch_up()
    while job.goal.advise().stage not in (stage, "finished"):
        answer(job, truth, 25)
        job.catch_up()
    assert job.goal.advise().stage == stage
