"""Reproductions of papers on in-context learning, as run by `nearshot reproduce`.

Each subpackage describes one paper in its `PAPER`, and defines no model of its own:

- Its *sizes* say how large a run is: how many seeds, steps and settings.
- Its *experiments* train and measure, and return plain JSON.
- Its *claims* compare those results with fixed tolerances, and give verdicts.
- Its *figures* draw the same results.

Claims and figures read only the saved JSON, so they can be redone without training. JSON keys are
strings, so a result that an experiment files under `3` is read back under `"3"`.

The words and symbols are the papers' own. A *prompt* is one set of labelled examples with its
queries, and an `Episode` holds a batch of prompts. N is the number of examples in a prompt (its
length), d the dimension of the inputs, and K the number of classes.
"""
