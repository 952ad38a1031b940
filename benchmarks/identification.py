"""A blind trial of `identify`, on algorithms written here in NumPy and scikit-learn."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import lasso_path

from benchmarks.common import markdown, timed
from nearshot import identify

Array = np.ndarray


def squares(a: Array, b: Array) -> Array:
    return ((a[:, :, None] - b[:, None]) ** 2).sum(axis=-1)


def knn(x: Array, y: Array, q: Array, k: int, pool: Callable[..., Array] = np.mean) -> Array:
    return pool(
        np.take_along_axis(y.mT, squares(q, x).argsort()[..., :k], axis=-1), axis=-1, keepdims=True
    )


def smoother(x: Array, y: Array, q: Array, bandwidth: float) -> Array:
    return softmax(-squares(q, x) / (2 * bandwidth**2), axis=-1) @ y


def ridge(x: Array, y: Array, q: Array, alpha: float) -> Array:
    return q @ np.linalg.solve(x.mT @ x + alpha * np.eye(x.shape[-1]), x.mT @ y)


def lasso(x: Array, y: Array, q: Array, alpha: float) -> Array:
    return q @ np.stack(
        [lasso_path(a, b[:, 0], alphas=[alpha])[1] for a, b in zip(x, y, strict=True)]
    )


def descent(x: Array, y: Array, q: Array, steps: int, learning_rate: float) -> Array:
    w = 0 * x.mT @ y
    for _ in range(steps):
        w = w + learning_rate * x.mT @ (y - x @ w) / x.shape[1]
    return q @ w


def kernel_ridge(x: Array, y: Array, q: Array, bandwidth: float, alpha: float) -> Array:
    within, across = (np.exp(-squares(a, x) / (2 * bandwidth**2)) for a in (x, q))
    return across @ np.linalg.solve(within + alpha * np.eye(x.shape[1]), y)


# Each setting is drawn between its two ends: evenly for whole numbers, and otherwise in its
# logarithm.
PLANTED = {
    "knn": (knn, {"k": (1, 10)}),
    "kernel-smoother": (smoother, {"bandwidth": (0.4, 3.0)}),
    "ridge": (ridge, {"alpha": (0.1, 30.0)}),
    "lasso": (lasso, {"alpha": (0.02, 0.4)}),
    "gradient-descent": (descent, {"steps": (1, 8), "learning_rate": (0.05, 0.6)}),
    "kernel-ridge": (kernel_ridge, {"bandwidth": (1.0, 4.0), "alpha": (0.02, 2.0)}),
}
OUTSIDERS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "the first label": lambda x, y, q: y[:, :1] + 0 * q[..., :1],
    "the largest label": lambda x, y, q: y.max(axis=1, keepdims=True) + 0 * q[..., :1],
    "the median label": lambda x, y, q: np.median(y, axis=1, keepdims=True) + 0 * q[..., :1],
    "the farthest label": lambda x, y, q: knn(x, y, -10 * q, 1),
    "the second-nearest label": lambda x, y, q: 2 * knn(x, y, q, 2) - knn(x, y, q, 1),
    "the largest of 3 neighbours": partial(knn, k=3, pool=np.max),
    "the median of 3 neighbours": partial(knn, k=3, pool=np.median),
    "1-NN on two coordinates": lambda x, y, q: knn(x[..., :2], y, q[..., :2], 1),
    "ridge on three coordinates": lambda x, y, q: ridge(x[..., :3], y, q[..., :3], 1),
    "ridge on squares": lambda x, y, q: ridge(x**2, y, q**2, 1),
    "ridge on signs": lambda x, y, q: ridge(np.sign(x), y, np.sign(q), 1),
    "ridge on six examples": lambda x, y, q: ridge(x[:, :6], y[:, :6], q, 1),
    "minus ridge": lambda x, y, q: -ridge(x, y, q, 1),
    "the sign of ridge": lambda x, y, q: np.sign(ridge(x, y, q, 1)),
    "the cube of ridge": lambda x, y, q: ridge(x, y, q, 1) ** 3,
    "ridge, rectified": lambda x, y, q: ridge(x, y, q, 1).clip(0),
    "ridge plus one": lambda x, y, q: ridge(x, y, q, 1) + 1,
    "half ridge, half 1-NN": lambda x, y, q: (ridge(x, y, q, 1) + knn(x, y, q, 1)) / 2,
    "ridge or 1-NN, by the query": lambda x, y, q: np.where(
        q[..., :1] > 0, ridge(x, y, q, 1), knn(x, y, q, 1)
    ),
    "a fixed function": lambda x, y, q: np.sin(q.sum(axis=-1, keepdims=True)),
}


def noisy(function: Callable[..., Array], rng: np.random.Generator) -> Callable[..., Array]:
    def predict(*tensors: object) -> Array:
        answers = function(*(np.asarray(part, dtype=float) for part in tensors))
        return answers + 0.01 * answers.std() * rng.normal(size=answers.shape)

    return predict


def blind_trial(data: Path) -> str:
    rng, seconds = np.random.default_rng(0), []
    outcomes: dict[str, list[tuple[bool, bool]]] = {name: [] for name in PLANTED}
    for number in range(100):
        name = list(PLANTED)[number % len(PLANTED)]
        function, ranges = PLANTED[name]
        settings = {
            key: int(rng.integers(low, high + 1))
            if isinstance(low, int)
            else float(np.exp(rng.uniform(*np.log([low, high]))))
            for key, (low, high) in ranges.items()
        }
        result, took = timed(
            identify, noisy(partial(function, **settings), rng), "linear-regression", 5, 20
        )
        named = result.best == name
        outcomes[name].append(
            (
                named,
                named
                and all(abs(result.parameters[k] / v - 1) <= 0.2 for k, v in settings.items()),
            )
        )
        seconds.append(took)
    rows = [[name, len(found), *np.sum(found, axis=0)] for name, found in outcomes.items()]
    verdicts = {name: identify(noisy(function, rng)).best for name, function in OUTSIDERS.items()}
    accepted = [f"{name} (as {best})" for name, best in verdicts.items() if best]
    return (
        f"{markdown(['Planted', 'Trials', 'Named', 'And settings within 20%'], rows)}\n\n"
        f"Of {len(verdicts)} functions from outside the candidates, "
        f"{len(verdicts) - len(accepted)} were rejected. "
        f"Accepted: {', '.join(accepted) or 'none'}. A call took {np.mean(seconds):.1f} s, and at "
        f"most {max(seconds):.1f} s."
    )
