"""Tell whether a prior is tame: one smooth hill, which a grid or a fitted normal cannot miss.

A prior that is not may hide mass on an atom or a ridge, deep in a funnel or in a second peak.
"""

from typing import Any

import numpy as np

from bvm_pymc.families import Range
from bvm_pymc.internals.lookup import op_name
from bvm_pymc.internals.pymc import MixtureRV
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.priors.latent import LatentPrior
from bvm_pymc.priors.standard_forms import SMALL_SHAPE

#: These have no spike, and mass over a few decades at most.
_TAME = {
    *("NormalRV", "LogNormalRV", "LogitNormal", "TruncatedNormalRV", "HalfNormalRV", "MvNormalRV"),
    *("ZeroSumNormalRV", "ExponentialRV", "GammaRV", "InvGammaRV", "BetaRV", "UniformRV"),
    *("StudentTRV", "CauchyRV", "LaplaceRV", "LogisticRV", "MvStudentTRV", "HalfCauchyRV"),
    *("HalfStudentTRV", "_LKJCholeskyCovRV", "LKJCorrRV", "FlatRV", "HalfFlatRV"),
}
#: How many of each kind's first parameters are shapes.
_SHAPES = {"GammaRV": 1, "InvGammaRV": 1, "BetaRV": 2}
#: Operations that are smooth, and one to one in each argument.
_SMOOTH = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Reciprocal", "Exp", "Expm1", "Log", "Log1p"),
    *("Sigmoid", "Softplus", "Sqrt", "Identity", "Cast", "Second"),
}
#: Draws this close, relative to their size, are past what a density of them can resolve.
_TIED = 1e-6


def is_tame(prior: LatentPrior) -> bool:
    is_smooth = variables.elementwise_operations(prior.vector) <= _SMOOTH
    # An order among tied variables is an edge that no grid follows.
    is_cut = len(prior.rvs) > 1 and any(
        variables.has_custom_transform(prior.model, rv) for rv in prior.rvs
    )
    is_cut |= any(_has_moving_edge(rv, prior) for rv in prior.rvs)
    return is_smooth and not is_cut and not prior.potentials and has_tame_draws(prior)


def has_tame_draws(prior: LatentPrior) -> bool:
    return all(op_name(rv.owner.op) in _TAME and not _is_vague(rv) for rv in prior.rvs)


def has_heavy_tails(prior: LatentPrior) -> bool:
    return any(op_name(rv.owner.op) in ("StudentTRV", "CauchyRV") for rv in prior.rvs)


def spiked_variables(prior: LatentPrior) -> list[Any]:
    return [rv for rv in prior.rvs if isinstance(rv.owner.op, MixtureRV) or _is_vague(rv)]


def has_hidden_spike(conditional: Conditional) -> bool:
    """Return whether a spike may lie where no move of one parameter finds it."""
    prior = conditional.prior
    pieces = variables.pieces(variables.unpermuted(prior.vector)[0])
    spiked = spiked_variables(prior)
    if conditional.is_elementwise:
        return conditional.hyper.is_discrete or any(rv not in pieces for rv in spiked)
    # The parameters depend on each other, and a narrow core with heavy tails is a spike too.
    return (
        conditional.hyper.is_discrete or bool(spiked or prior.potentials) or has_heavy_tails(prior)
    )


def has_mixture_hyperprior(conditional: Conditional) -> bool:
    return any(isinstance(rv.owner.op, MixtureRV) for rv in conditional.hyper.rvs)


def can_tie_parameters(conditional: Conditional, within: Range) -> bool:
    """Return whether a hyperparameter is so vague that it can make them all equal.

    Gamma(0.001, 0.001) ties them as a prior for a spread, but not as one for a precision.
    """
    if not any(map(_is_vague, conditional.hyper.rvs)):
        return False
    if (draws := conditional.prior.draw_theta(64, np.random.default_rng(0))) is None:
        return True
    draws = np.sort(np.where((draws > within[0]) & (draws < within[1]), draws, np.nan))
    return bool((np.diff(draws) <= _TIED * np.abs(draws[:, 1:])).all(axis=1).any())


def _has_moving_edge(rv: Any, prior: LatentPrior) -> bool:
    """Return whether its density may jump at a bound that moves with another variable."""
    op, name = rv.owner.op, op_name(rv.owner.op)
    if name not in ("UniformRV", "TruncatedNormalRV"):
        return False
    is_shifted = name == "UniformRV" and rv.ndim > 0 and len(prior.rvs) > 1
    return is_shifted or graphs.has_unknowns(op.dist_params(rv.owner)[-2:])


def _is_vague(rv: Any) -> bool:
    op, name = rv.owner.op, op_name(rv.owner.op)
    shapes = op.dist_params(rv.owner)[: _SHAPES[name]] if name in _SHAPES else []
    fixed = [shape for shape in shapes if not graphs.has_unknowns([shape])]
    return any(np.min(shape) < SMALL_SHAPE for shape in graphs.evaluated(fixed))
