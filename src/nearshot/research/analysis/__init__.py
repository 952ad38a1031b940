"""Tools that find out which algorithm a model has learned, and what training would lead to.

Identification has four steps. `probes` puts prompts to the model, `candidates` lists the classical
algorithms to compare it with, `fitting` tunes each of those to imitate the model, and `ranking`
names the simplest that imitates it well. `identification`, `layers` and `language_models` apply
these steps to a function, to each layer of a learner, and to a language model.

A prompt is one set of labelled examples with its queries. An `Episode` holds a batch of prompts.
"""
