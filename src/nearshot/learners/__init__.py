"""Models that learn from the examples in their context, and the linear algebra that fits them.

`learner` defines the interface. `one_layer`, `functional_gd` and `mlp_attention` are the papers'
three models. The default predictor is kernel ridge regression, written as one step of
`functional_gd`: `newton` solves it exactly, `landmarks` approximates it for many examples, `ard`
tunes it, and `ensemble` averages several.

Shapes are named as in `nearshot.core`.
"""
