"""Choose how to analyse many cases under a prior."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.normal import normal_prior
from bvm_pymc.priors.structure import independent_marginals, structure_of
from bvm_pymc.priors.support import require_within_range
from bvm_pymc.studies import gaussian, pooled, shrinkage
from bvm_pymc.studies.arms import IndependentArms
from bvm_pymc.studies.cases import Method, Question, in_parts
from bvm_pymc.studies.general import one_at_a_time
from bvm_pymc.studies.importance import by_importance
from bvm_pymc.studies.one_sigma import ARMS_AT_ONCE, OneSigma

#: The closed form for a pooled prior costs the cube of the arms, and the grids only their number.
_MOST_COUPLED_ARMS = 40


class Analysis(NamedTuple):
    method: Method
    name: str
    #: Roughly the nanoseconds that a case takes. Only the sizes of runs and tasks depend on it.
    effort: float


def method_for(prior: Prior, question: Question, calls: int) -> Analysis:
    """Return the fastest method that this prior and design allow."""
    design, size = question.design, question.design.size
    require_within_range(prior, question.scale)
    general = Analysis(one_at_a_time(prior), "one replicate at a time", 1e9)
    known_sigma = design.sigma_is_known
    if known_sigma and (normal := normal_prior(prior)):
        method = gaussian.closed_form(gaussian.of_normal(normal), general.method)
        return Analysis(method, "closed form", 500 * size * normal.mean.shape[1])
    within = design.family.range(question.scale)
    marginals = independent_marginals(prior, within) if design.is_bandit else None
    if marginals and design.sigma_is_pooled:
        method = in_parts(OneSigma(question, marginals), ARMS_AT_ONCE // size, general.method)
        return Analysis(method, "quadrature on each arm, reweighted for one sigma", 3e5 * size)
    if marginals:
        # Unknown σ is beyond the table.
        each = 5e4 if design.sigma_is_unknown else 0
        effort = (each + 3e3) * size + (each + 6e3) * np.count_nonzero(question.contrasts)
        return Analysis(
            IndependentArms(question, marginals, calls), "quadrature on each arm", effort
        )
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
