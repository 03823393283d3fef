"""Choose how to analyse many cases under a prior."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.errors import InputError
from bvm_pymc.posteriors.cases import Method, Question, in_parts
from bvm_pymc.posteriors.density.replicates import by_importance
from bvm_pymc.posteriors.hierarchical import replicates as pooled
from bvm_pymc.posteriors.independent.replicates import TabulatedArms
from bvm_pymc.posteriors.normal import replicates as gaussian
from bvm_pymc.posteriors.normal import shrinkage
from bvm_pymc.posteriors.one_at_a_time import one_at_a_time
from bvm_pymc.posteriors.one_sigma.replicates import ARMS_AT_ONCE, OneSigma
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.normal import normal_prior
from bvm_pymc.priors.structure import independent_marginals, structure_of
from bvm_pymc.priors.support import require_within_range
from bvm_pymc.support.wording import argument, shown

#: The closed form for a pooled prior costs the cube of the arms, and the grids only their number.
_MOST_COUPLED_ARMS = 40
#: At this level one of 2,000 draws falls in each tail.
_HIGHEST_SAMPLED_LEVEL = 0.999


class Analysis(NamedTuple):
    method: Method
    name: str
    #: Roughly the nanoseconds that a case takes. Only the sizes of runs and tasks depend on it.
    effort: float
    #: Whether its intervals owe nothing to draws, and so hold at any level.
    resolves_tails: bool = False


def method_for(prior: Prior, question: Question, calls: int) -> Analysis:
    """Return the fastest method that this prior and design allow."""
    require_within_range(prior, question.scale)
    analysis = _fastest(prior, question, calls)
    if 1 - 2 * question.tail > _HIGHEST_SAMPLED_LEVEL and not analysis.resolves_tails:
        raise InputError(
            f"Under the prior {shown(prior.description, 60)}, each replicate's intervals come from "
            "about 2,000 draws, too few to find tails so thin. Lower "
            f"{argument('ci_prob')} to {_HIGHEST_SAMPLED_LEVEL} or less."
        )
    return analysis


def _fastest(prior: Prior, question: Question, calls: int) -> Analysis:
    design, size = question.design, question.design.size
    general = Analysis(one_at_a_time(prior), "one replicate at a time", 1e9)
    known_sigma = design.sigma_is_known
    if known_sigma and (normal := normal_prior(prior)):
        method = gaussian.closed_form(gaussian.of_normal(normal), general.method)
        return Analysis(
            method, "closed form", 500 * size * normal.mean.shape[1], resolves_tails=True
        )
    within = design.family.range(question.scale)
    marginals = independent_marginals(prior, within) if design.is_bandit else None
    if marginals and design.sigma_is_pooled:
        method = in_parts(OneSigma(question, marginals), ARMS_AT_ONCE // size, general.method)
        return Analysis(method, "quadrature on each arm, reweighted for one sigma", 3e5 * size)
    if marginals:
        # Unknown σ is beyond the table.
        each = 5e4 if design.sigma_is_unknown else 0
        effort = (each + 3e3) * size + (each + 6e3) * np.count_nonzero(question.contrasts)
        method = TabulatedArms(question, marginals, calls)
        draws_sums = question.measures_widths and len(question.contrasts) > 0
        return Analysis(method, "quadrature on each arm", effort, resolves_tails=not draws_sums)
    structure = structure_of(prior)
    conditional = structure.conditional
    if conditional and not conditional.hyper.size and conditional.draw:
        method = by_importance(conditional, independent_marginals(prior, within), general.method)
        general = Analysis(method, "importance sampling for each replicate", 3e6 + 5e5 * size)
    form = structure.gaussian if known_sigma else None
    if form and design.is_bandit and (scales := shrinkage.scales_of(form, size)):
        method = shrinkage.on_scales(scales, size, general.method)
        return Analysis(method, "closed form on grids of scales", 2e5 * size)
    on_grids = None
    if design.factors_by_arm and pooled.suits(conditional):
        method = pooled.on_grids(conditional, general.method)
        on_grids = Analysis(method, "grids over arms and hyperparameters", 3e5 * size)
        if size > _MOST_COUPLED_ARMS:
            return on_grids
    is_smooth = form and form.is_smooth_mixture(
        np.arange(size), np.repeat(np.asarray(design.sigma), design.shape[1])
    )
    if form and is_smooth and (mixture := gaussian.of_form(form)):
        method = gaussian.closed_form(mixture, general.method)
        return Analysis(method, "closed form on a grid of hyperparameters", 100 * mixture.root.size)
    return on_grids or general
