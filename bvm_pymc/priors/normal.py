"""Priors that are normal distributions, or mixtures of them."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.errors import PriorError
from bvm_pymc.internals.pymc import MixtureRV
from bvm_pymc.internals.pytensor import MvNormalRV, NormalRV
from bvm_pymc.priors import graphs
from bvm_pymc.priors.forms import Prior
from bvm_pymc.support.arrays import Floats


class NormalPrior(NamedTuple):
    """A normal prior in independent groups: the design's blocks, or one group for everything."""

    #: ``(groups, width)``
    mean: Floats
    #: ``(groups, width, width)``: C, where the covariance is CCᵀ.
    root: Floats


def normal_prior(prior: Prior) -> NormalPrior | None:
    """Return the prior's mean and covariance if it is made of `Normal` and `MvNormal` alone."""
    parts = prior.parts
    if parts is None or not all(
        isinstance(part.variable.owner.op, NormalRV | MvNormalRV) for part in parts
    ):
        return None
    groups, width = prior.design.shape
    if any(
        isinstance(part.variable.owner.op, MvNormalRV) and len(part.indices) > width
        for part in parts
    ):
        groups, width = 1, groups * width
    mean, root = np.empty(groups * width), np.zeros((groups, width, width))
    for part in parts:
        node, (group, place) = part.variable.owner, np.divmod(part.indices, width)
        mean[part.indices], spread = graphs.evaluated(node.op.dist_params(node))
        if isinstance(node.op, NormalRV):
            root[group, place, place] = spread
        elif len(set(group)) > 1:
            return None
        else:
            root[group[0]][np.ix_(place, place)] = _cholesky(spread)
    if not (np.isfinite(mean).all() and np.isfinite(root).all()):
        raise PriorError("The normal prior has a hyperparameter that is not finite. Correct it.")
    if not (np.diagonal(root, axis1=1, axis2=2) > 0).all():
        raise PriorError("The normal prior has an invalid hyperparameter. PyMC needs sigma > 0.")
    return NormalPrior(mean.reshape(groups, width), root)


def _cholesky(covariance: Floats) -> Floats:
    message = "The prior's covariance must be symmetric and positive definite. Correct it."
    scale = np.sqrt(np.abs(np.diag(covariance)))
    if (np.abs(covariance - covariance.T) > 1e-6 * np.outer(scale, scale)).any():
        raise PriorError(message)
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError as error:
        raise PriorError(message) from error


class NormalMixturePrior(NamedTuple):
    """Independent mixtures of normals. Each array is ``(parameters, components)``."""

    weights: Floats
    means: Floats
    sds: Floats


def normal_mixture_prior(prior: Prior) -> NormalMixturePrior | None:
    """Return the prior's components if it is one mixture of `Normal`s."""
    if not prior.parts or len(prior.parts) > 1:
        return None
    node = prior.parts[0].variable.owner
    if not isinstance(node.op, MixtureRV):
        return None
    _, weights, *components = node.inputs
    if not all(isinstance(x.owner.op, NormalRV) for x in components):
        return None
    [weights] = graphs.evaluated([weights])
    size, count = prior.design.size, weights.shape[-1]
    moments = [graphs.evaluated(x.owner.op.dist_params(x.owner)) for x in components]
    # One component holds them all along its last axis; several each hold their own.
    means, sds = (
        moments[0]
        if len(moments) == 1
        else (
            np.column_stack([np.broadcast_to(x, size) for x in values])
            for values in zip(*moments, strict=True)
        )
    )
    return NormalMixturePrior(*(np.broadcast_to(x, (size, count)) for x in (weights, means, sds)))
