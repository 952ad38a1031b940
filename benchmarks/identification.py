"""A blind trial of `identify`, on algorithms written here in NumPy and scikit-learn."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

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


def mean(x: Array, y: Array, q: Array, scale: float) -> Array:
    return scale * y.mean(axis=1, keepdims=True) + 0 * q[..., :1]


def recency(x: Array, y: Array, q: Array, decay: float) -> Array:
    total, weight = 0 * y[:, :1], 0.0
    for place in range(y.shape[1]):
        total, weight = decay * total + y[:, place, None], decay * weight + 1
    return total / weight + 0 * q[..., :1]


def functional_descent(
    x: Array, y: Array, q: Array, steps: int, learning_rate: float, bandwidth: float
) -> Array:
    n = x.shape[1]
    kernel = np.exp(-squares(np.concatenate([x, q], axis=1), x) / (2 * bandwidth**2))
    f = 0 * kernel @ y
    for _ in range(steps):
        f = f + learning_rate / n * kernel @ (y - f[:, :n])
    return f[:, n:]


def preconditioned(x: Array, y: Array, q: Array, steps: int, condition: float) -> Array:
    axes = np.linalg.qr(np.random.default_rng(steps).normal(size=(5, 5))).Q
    matrix, w = axes * np.geomspace(0.6, 0.6 / condition, 5) @ axes.T, 0 * x.mT @ y
    for _ in range(steps):
        w = w + matrix @ x.mT @ (y - x @ w) / x.shape[1]
    return q @ w


def newton(x: Array, y: Array, q: Array, steps: int, scale: float) -> Array:
    s = x.mT @ x
    m = scale * s / np.linalg.norm(s @ s.mT, 2, axis=(1, 2), keepdims=True)
    for _ in range(steps):
        m = 2 * m - m @ s @ m
    return q @ m @ x.mT @ y


def memoriser(x: Array, y: Array, q: Array, tasks: int, noise: float) -> Array:
    """Its tasks are its own, and `identify` is not told them."""
    pool = np.random.default_rng(tasks).normal(size=(5, tasks)) / 5**0.5
    errors = ((x @ pool - y) ** 2).sum(axis=1, keepdims=True)
    return q @ (softmax(-errors / (2 * noise**2), axis=-1) @ pool.T).mT


# Each setting is drawn between its two ends: evenly for whole numbers, and otherwise in its
# logarithm.
PLANTED = {
    "knn": (knn, {"k": (1, 10)}),
    "kernel-smoother": (smoother, {"bandwidth": (0.4, 3.0)}),
    "ridge": (ridge, {"alpha": (0.1, 30.0)}),
    "lasso": (lasso, {"alpha": (0.02, 0.4)}),
    "gradient-descent": (descent, {"steps": (1, 8), "learning_rate": (0.05, 0.6)}),
    "kernel-ridge": (kernel_ridge, {"bandwidth": (1.0, 4.0), "alpha": (0.02, 2.0)}),
    "mean": (mean, {"scale": (0.5, 1.5)}),
    "recency": (recency, {"decay": (0.3, 0.9)}),
    "functional-gd": (
        functional_descent,
        {"steps": (1, 6), "learning_rate": (1.0, 3.0), "bandwidth": (1.0, 2.5)},
    ),
    "preconditioned-gd": (preconditioned, {"steps": (1, 5), "condition": (2.0, 10.0)}),
    "newton": (newton, {"steps": (1, 5), "scale": (1.0, 1.9)}),
}
# These learn nothing new from the prompt. Each may be called what it is, and nothing else.
IDLE: dict[str, tuple[Callable[[Array, Array, Array], Array], str]] = {
    "zero": (lambda x, y, q: 0 * q[..., :1], "constant"),
    "always 0.7": (lambda x, y, q: 0 * q[..., :1] + 0.7, "constant"),
    "a memoriser of 1 task": (partial(memoriser, tasks=1, noise=1), "memoriser"),
    "a memoriser of 4 tasks": (partial(memoriser, tasks=4, noise=0.1), "memoriser"),
    "a memoriser of 8 tasks": (partial(memoriser, tasks=8, noise=0.5), "memoriser"),
    "a memoriser of 32 tasks": (partial(memoriser, tasks=32, noise=0.5), "memoriser"),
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
VOTES: dict[str, Callable[[Array, Array, Array], Array]] = {
    "a majority vote": lambda x, y, q: np.eye(2)[mean(x, y, q, 1).round(5).argmax(axis=-1)],
    "a soft vote": lambda x, y, q: softmax(mean(x, y, q, 8), axis=-1),
}


def noisy(function: Callable[..., Array], rng: np.random.Generator) -> Callable[..., Array]:
    def predict(*tensors: object) -> Array:
        answers = function(*(np.asarray(part, dtype=float) for part in tensors))
        return answers + 0.01 * answers.std() * rng.normal(size=answers.shape)

    return predict


def draw(ranges: dict[str, Any], rng: np.random.Generator) -> dict[str, float]:
    return {
        key: int(rng.integers(low, high + 1))
        if isinstance(low, int)
        else float(np.exp(rng.uniform(*np.log([low, high]))))
        for key, (low, high) in ranges.items()
    }


def blind_trial(data: Path, seed: int = 0) -> str:
    rng, seconds, mistakes = np.random.default_rng(seed), [], []
    outcomes: dict[str, list[tuple[bool, bool, bool]]] = {name: [] for name in PLANTED}
    for name in islice(cycle(PLANTED), 100):
        function, ranges = PLANTED[name]
        settings = draw(ranges, rng)
        predict = noisy(partial(function, **settings), rng)
        result, took = timed(partial(identify, random_state=seed), predict)
        named = result.best == name
        close = named and all(abs(result.parameters[k] / v - 1) <= 0.2 for k, v in settings.items())
        outcomes[name].append((named, close, named and bool(result.caveats)))
        seconds.append(took)
        mistakes += [f"{name} {settings} as {result.best}"] * (not named)
    rows = [[name, len(found), *np.sum(found, axis=0)] for name, found in outcomes.items()]
    rows.append(["all", *np.sum([row[1:] for row in rows], axis=0)])

    impostors = {name: (function, None) for name, function in OUTSIDERS.items()} | IDLE
    found = {
        name: identify(noisy(function, rng), random_state=seed).best
        for name, (function, _) in impostors.items()
    }
    for name, vote in VOTES.items():
        impostors[name] = (vote, "mean")
        found[name] = identify(noisy(vote, rng), "linear-classification", random_state=seed).best
    passed = [
        f"{n} (as {best})" for n, best in found.items() if best not in (None, impostors[n][1])
    ]
    header = ["Planted", "Trials", "Named", "And settings within 20%", "With a needless caveat"]
    return (
        f"{markdown(header, rows)}\n\nMistakes: {'; '.join(mistakes) or 'none'}.\n\n"
        f"Of {len(impostors)} impostors, these passed for an algorithm: "
        f"{', '.join(passed) or 'none'}. Those that learn nothing were called: "
        f"{'; '.join(f'{name}, {found[name]}' for name in IDLE | VOTES)}. A call took "
        f"{np.mean(seconds):.1f} s, and at most {max(seconds):.1f} s."
    )
