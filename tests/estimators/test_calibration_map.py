import math

import numpy as np
import pytest
import torch
from scipy import optimize, special

from nearshot.calibration.base import CalibrationPrior
from nearshot.calibration.temperature import TemperatureScaling


@pytest.mark.parametrize("signal", [-1, 0, 0.3, 5])
@pytest.mark.parametrize(("rows", "sd"), [(0, 0.5), (4, 0.5), (900, 0.5), (900, 3)])
def test_the_fitted_map_is_the_optimum_that_scipy_finds(signal, rows, sd):
    rng, shares = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    labels = rng.choice(3, rows, p=shares)
    outputs = signal * np.eye(3)[labels] + 0.3 * rng.normal(size=(rows, 3))

    def posterior(point):
        logits = 4 * math.exp(point[0]) * (outputs - shares) + (1 + point[1]) * np.log(shares)
        likelihood = special.log_softmax(logits, axis=1)[np.arange(rows), labels].sum()
        return np.square(point / [sd, 0.5]).sum() / 2 - likelihood

    best = optimize.minimize(posterior, [0, 0], method="Powell", tol=1e-10)
    found, least = TemperatureScaling.fit(
        *map(torch.tensor, (outputs, labels, 100 * shares)),
        CalibrationPrior(temperature=4, temperature_sd=sd),
    )
    assert least == pytest.approx(best.fun, abs=1e-7)
    assert found.temperature == pytest.approx(4 * math.exp(best.x[0]), rel=1e-4)
