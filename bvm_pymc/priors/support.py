"""Check that a prior keeps to the parameter's range."""

from functools import lru_cache

import numpy as np

from bvm_pymc.errors import PriorError
from bvm_pymc.families import Scale
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.structure import Structure, independent_marginals, structure_of
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import argument, shown

#: A prior may have this much mass outside the range, which is cut off.
MAX_OUTSIDE = 0.01
_DRAWS = 8192


def require_within_range(prior: Prior, scale: Scale) -> None:
    """Refuse a prior with more than `MAX_OUTSIDE` of any parameter's mass outside its range."""
    family = prior.design.family
    lower, upper = family.range(scale)
    if np.isinf([lower, upper]).all():
        return
    outside = _share_outside(prior, lower, upper)
    worst = int(outside.argmax())
    if outside[worst] <= MAX_OUTSIDE:
        return
    whose = f" for '{shown(prior.design.parameters[worst])}'" if np.ptp(outside) > 0.05 else ""
    if scale == "mean":
        name = f"a {family.name} mean"
        remedy = (
            f"If the prior is meant for {family.natural_name}, use the natural scale: "
            f"{argument('scale', 'natural')}."
        )
    else:
        name = f"the {family.name} family's natural parameter ({family.natural_name})"
        remedy = f"If the prior is meant for the mean, use {argument('scale', 'mean')}."
    raise PriorError(
        f"The prior{whose} has {outside[worst]:.1%} of its mass outside ({lower:g}, {upper:g}), "
        f"the range of {name}. {remedy} Otherwise choose a prior on that range, or truncate it."
    )


def _share_outside(prior: Prior, lower: float, upper: float) -> Floats:
    if marginals := independent_marginals(prior, (lower, upper)):
        return marginals.survey.share_outside(lower, upper)[marginals.row]
    return _share_of_draws(structure_of(prior), lower, upper)


@lru_cache(16)
def _share_of_draws(structure: Structure, lower: float, upper: float) -> Floats:
    latent, rng = structure.latent, np.random.default_rng(0)
    # With a Potential or a flat variable there are no draws to count, and the range cuts the prior.
    draws = None if latent.potentials else latent.draw_theta(_DRAWS, rng)
    if draws is None:
        return np.zeros(1)
    outside = ((draws < lower) | (draws > upper)).mean(axis=0)
    # Among many parameters, some share would pass the limit by chance alone.
    return np.where(outside > MAX_OUTSIDE + 3 * np.sqrt(MAX_OUTSIDE / _DRAWS), outside, 0.0)
