"""Statistics against exact rational arithmetic on the same floating-point rows."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import bvm_pymc as bvm
from bvm_pymc import trajectory
from bvm_pymc.normal import representative_normal

ROWS = 20_000


def exact_fit(x, y):
    """Return the estimates, the diagonal of (XᵀX)⁻¹ and the residual sum of squares."""
    whole = np.vectorize(lambda value: int(value * 2.0**200), otypes=[object])
    columns = whole(np.column_stack([x, y]))
    table = (columns.T @ columns) * Fraction(1, 2**400)
    # Sweeping out each covariate leaves −(XᵀX)⁻¹, with the fit in the last column.
    for k in range(x.shape[1]):
        pivot, row = table[k, k], table[k].copy()
        table = table - np.outer(row, row) / pivot
        table[k], table[:, k], table[k, k] = row / pivot, row / pivot, -1 / pivot
    table = table.astype(float)
    return table[:-1, -1], -np.diag(table)[:-1], table[-1, -1]


def designs():
    u, v = np.random.default_rng(0).normal(size=(2, ROWS))
    one = np.ones(ROWS)
    return {
        "bandit": (one[:, None], 1),
        "nearly equal columns": (np.column_stack([one, u, u + 1.9e-6 * v]), 1e12),
        "far from the origin": (np.column_stack([one, 1.1e3 + u]), 1e12),
        "unequal units": (np.column_stack([one, 1.1e6 * u, 1e-6 * v]), 1e24),
    }


@pytest.mark.parametrize("name", designs())
def test_rewards_near_1e9_and_ill_conditioned_designs(monkeypatch, name):
    monkeypatch.setattr(trajectory, "_CHUNK_ROWS", 100)
    x, condition = designs()[name]
    assert np.linalg.cond(x) ** 2 >= condition
    y = 1e9 + np.random.default_rng(1).normal(size=ROWS)
    frame = pd.DataFrame(x).add_prefix("x")
    covariates = None if name == "bandit" else list(frame)
    log = bvm.read_log(frame.assign(y=y, arm=0), reward="y", arm="arm", covariates=covariates)
    normal = representative_normal(log.design, log.statistics, "mean")

    estimate, inverse, rss = exact_fit(x, y)
    se = np.sqrt(inverse * rss / (ROWS - len(estimate)))
    assert normal.exists.all()
    np.testing.assert_allclose((normal.mean - estimate) / se, 0, atol=1e-4)
    np.testing.assert_allclose(normal.sd, se, rtol=1e-7)
    assert log.statistics.rss.item() == pytest.approx(rss, rel=1e-7)
