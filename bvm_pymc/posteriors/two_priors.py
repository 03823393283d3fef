"""Total variation between the posteriors of two priors."""

import numpy as np

from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.independent import quadrature
from bvm_pymc.posteriors.one_log import posterior_density
from bvm_pymc.posteriors.sampled import distance_between
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.priors.structure import independent_marginals
from bvm_pymc.priors.support import require_within_range
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.product import Pair
from bvm_pymc.tv.quadrature import WEIGHTS, integrate


def distance_between_posteriors(
    data: Data, first: Prior, second: Prior, rng: np.random.Generator
) -> Distance:
    design, everything = data.design, np.arange(data.design.size)
    for prior in (first, second):
        require_within_range(prior, data.scale)
    if design.factors_by_arm:
        found = [independent_marginals(x, design.family.range(data.scale)) for x in (first, second)]
        if all(found):
            return _of_independent_arms(data, [x for x in found if x]).joint(everything)
    p, q = (posterior_density(data, prior, everything, rng) for prior in (first, second))
    # Draws come from the second, so it should be the one that is known more exactly.
    if (q.without_density, q.levels or 0, q.target) > (p.without_density, p.levels or 0, p.target):
        p, q = q, p
    return distance_between(p, q, rng)


def _of_independent_arms(data: Data, priors: list[Marginals]) -> Pair:
    likelihoods = ArmLikelihoods.of(data.design, data.statistics, data.scale)

    def log_densities(points: Floats, row: Ints) -> Floats:
        logs = np.stack([prior.prior_mesh.log_density(points, prior.row[row]) for prior in priors])
        return logs + likelihoods.log_density(points, row)

    mesh = integrate(
        log_densities,
        np.hstack([quadrature.breaks(likelihoods, x.prior_mesh, x.row) for x in priors]),
    )
    unseen = np.zeros(data.design.size)
    unresolved = []
    for density, prior in enumerate(priors):
        quadrature.require_proper(mesh, density, prior.prior_mesh, prior.row)
        unseen += quadrature.unseen_mass(mesh, density, likelihoods, prior.prior_mesh, prior.row)
        unresolved.append(quadrature.beside_poles(mesh, prior.prior_mesh, prior.row).any(axis=1))
    # Where both have a pole, the sliver beside it is one cell, inside which they may differ.
    p, q = mesh.values
    shared = np.minimum(p, q) @ WEIGHTS * unresolved[0] * unresolved[1] * (p != q).any(axis=1)
    return Pair(mesh, p, q, unseen + mesh.per_row(shared))
