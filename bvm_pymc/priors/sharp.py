"""Densities of very concentrated Betas and Gammas, written so that no large terms cancel.

PyMC's add up terms of about α log α. At α = 10¹² their rounding makes the density rough, and its
mass wrong by 1%. These are the same densities with Stirling's formula taken out by hand.
"""

from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bvm_pymc.internals.pymc import TruncatedRV, with_base_changed, with_density
from bvm_pymc.internals.pytensor import BetaRV, GammaRV, InvGammaRV
from bvm_pymc.priors import graphs

#: Here α log α times the machine's precision nears the tolerance of quadrature, 1e-10.
_LARGE_SHAPE = 1e4


def _gamma_in_log(shape: Any, ratio: Any, excess: Any) -> Any:
    """Return the log density of log X, for a Gamma X at `ratio` = 1 + `excess` times its mean."""
    log_ratio = pt.switch(pt.abs(excess) < 0.5, pt.log1p(excess), pt.log(ratio))
    return shape * (log_ratio - excess) + _log_peak(shape)


def _log_peak(shape: Any) -> Any:
    """Return log((α/e)^α / Γ(α)). From α = 100, the series' next term is below 1e-13."""
    series = pt.log(shape / (2 * np.pi)) / 2 - (1 - 1 / (30 * shape**2)) / (12 * shape)
    return pt.switch(shape < 100, shape * (pt.log(shape) - 1) - pt.gammaln(shape), series)


def _beta(x: Any, alpha: Any, beta: Any) -> Any:
    total = alpha + beta
    mean, rest = alpha / total, beta / total
    # Measured from the nearer end, which is known more exactly.
    offset = pt.switch(mean < 0.5, x - mean, rest - (1 - x))
    logs = _gamma_in_log(alpha, x / mean, offset / mean) - _log_peak(total)
    logs += _gamma_in_log(beta, (1 - x) / rest, -offset / rest)
    return pt.switch((x > 0) & (x < 1), logs - pt.log(x) - pt.log1p(-x), -np.inf)


def _gamma(x: Any, shape: Any, scale: Any) -> Any:
    mean = shape * scale
    return pt.switch(x > 0, _gamma_in_log(shape, x / mean, (x - mean) / mean) - pt.log(x), -np.inf)


def _inverse_gamma(x: Any, shape: Any, scale: Any) -> Any:
    centre = scale / shape
    return pt.switch(x > 0, _gamma_in_log(shape, centre / x, (centre - x) / x) - pt.log(x), -np.inf)


#: Each kind's precise density, and how many of its first parameters are shapes.
_KINDS = {BetaRV: (_beta, 2), GammaRV: (_gamma, 1), InvGammaRV: (_inverse_gamma, 1)}
_stand_in: Any = cache(with_density)


def sharp_version(draw: Any) -> Any:
    """Return the same draw with a precise density, if its fixed parameters call for one."""
    node = draw.owner
    if isinstance(node.op, TruncatedRV):
        return with_base_changed(draw, sharp_version)
    if type(node.op) not in _KINDS or graphs.has_unknowns(node.op.dist_params(node)):
        return draw
    log_density, shapes = _KINDS[type(node.op)]
    values = graphs.evaluated(node.op.dist_params(node))
    is_valid = all(((x > 0) & (x < np.inf)).all() for x in values)
    is_sharp = any((x > _LARGE_SHAPE).any() for x in values[:shapes])
    if not (is_valid and is_sharp):
        return draw
    return _stand_in(type(node.op), log_density).make_node(*node.inputs).outputs[1]
