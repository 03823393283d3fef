"""Tell whether a prior is tame: one smooth hill, which a grid or a fitted normal cannot miss.

A prior that is not may hide mass on an atom or a ridge, deep in a funnel or in a second peak.
"""

from typing import Any

import numpy as np

from bvm_pymc.internals.lookup import op_name
from bvm_pymc.internals.pymc import MixtureRV
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.priors.latent import LatentPrior
from bvm_pymc.priors.standard_forms import SMALL_SHAPE

#: Under any parents, these have one peak given the data. Heavier tails let arms pull two ways.
_LIGHT_TAILED = {
    *("NormalRV", "LogNormalRV", "LogitNormal", "TruncatedNormalRV", "HalfNormalRV", "MvNormalRV"),
    *("ExponentialRV", "GammaRV", "BetaRV", "ZeroSumNormalRV"),
}
#: With fixed parameters, these have no spike, and mass over a few decades at most.
_TAME_ROOTS = _LIGHT_TAILED | {
    *("StudentTRV", "CauchyRV", "LaplaceRV", "LogisticRV", "MvStudentTRV", "UniformRV"),
    *("HalfCauchyRV", "HalfStudentTRV", "InvGammaRV", "_LKJCholeskyCovRV"),
    *("FlatRV", "HalfFlatRV"),
}
#: How many of each kind's first parameters are shapes.
_SHAPES = {"GammaRV": 1, "InvGammaRV": 1, "BetaRV": 2}
#: Operations that are smooth, and one to one in each argument.
_SMOOTH = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Reciprocal", "Exp", "Expm1", "Log", "Log1p"),
    *("Sigmoid", "Softplus", "Sqrt", "Identity", "Cast", "Second"),
}


def is_tame(prior: LatentPrior) -> bool:
    is_smooth = variables.elementwise_operations(prior.vector) <= _SMOOTH
    # A transform such as `ordered` leaves the draws that a search would start from out of bounds.
    is_cut = len(prior.rvs) > 1 and any(
        variables.has_custom_transform(prior.model, rv) for rv in prior.rvs
    )
    return is_smooth and not is_cut and not prior.potentials and has_tame_draws(prior)


def has_tame_draws(prior: LatentPrior) -> bool:
    return all(map(_is_tame_draw, prior.rvs))


def has_hidden_spike(conditional: Conditional) -> bool:
    """Return whether a variable that is not itself a parameter is a mixture, vague or discrete."""
    prior = conditional.prior
    pieces = variables.pieces(variables.unpermuted(prior.vector)[0])
    return conditional.hyper.is_discrete or any(
        isinstance(rv.owner.op, MixtureRV) or _is_vague(rv) for rv in prior.rvs if rv not in pieces
    )


def _is_tame_draw(rv: Any) -> bool:
    if len(variables.sources(rv)) > 1:
        return op_name(rv.owner.op) in _LIGHT_TAILED
    return op_name(rv.owner.op) in _TAME_ROOTS and not _is_vague(rv)


def _is_vague(rv: Any) -> bool:
    op, name = rv.owner.op, op_name(rv.owner.op)
    shapes = op.dist_params(rv.owner)[: _SHAPES[name]] if name in _SHAPES else []
    fixed = [shape for shape in shapes if not graphs.has_unknowns([shape])]
    return any(np.min(shape) < SMALL_SHAPE for shape in graphs.evaluated(fixed))
