"""A block of the Hessian, from all the rows, is inverted in whichever precision it needs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.solvers.newton.blocks import class_blocks


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("apart", [1.0, 1e-3], ids=["float32", "float64"])
def test_the_block_of_all_the_rows_gives_newtons_step(form, apart):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(600, 40)) * (rng.random((600, 40)) < 0.3)
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    y, design = rng.integers(2, size=600), Design(form(X))
    objective = LinearObjective(design, LogisticLoss(y, np.ones(600)))
    point, Z = objective.at(rng.normal(size=41) / 10), design.block(slice(None))
    p = expit(Z @ point.theta)
    newton = np.linalg.solve(Z.T * (p * (1 - p)) @ Z, Z.T @ (p - y))
    solve, total_curvature = class_blocks(objective, point, whole=True)
    assert_allclose(Z @ solve(point.gradient), Z @ newton, atol=2e-3)
    assert total_curvature == pytest.approx(p @ (1 - p))
