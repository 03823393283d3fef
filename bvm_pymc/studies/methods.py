"""Choose how to analyse many cases under a prior."""

import numpy as np

from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.normal import normal_prior
from bvm_pymc.priors.structure import independent_marginals, structure_of
from bvm_pymc.priors.support import require_within_range
from bvm_pymc.studies import gaussian, pooled
from bvm_pymc.studies.arms import IndependentArms
from bvm_pymc.studies.cases import Method, Question
from bvm_pymc.studies.general import one_at_a_time
from bvm_pymc.studies.importance import by_importance

ONE_AT_A_TIME = "one replicate at a time"


def method_for(prior: Prior, question: Question, calls: int) -> tuple[Method, str]:
    """Return the fastest method that this prior and design allow, and its name."""
    design = question.design
    require_within_range(prior, question.scale)
    general, name = one_at_a_time(prior), ONE_AT_A_TIME
    known_sigma = design.sigma_is_known
    if known_sigma and (normal := normal_prior(prior)):
        return gaussian.closed_form(gaussian.of_normal(normal), general), "closed form"
    within = design.family.range(question.scale)
    if design.is_bandit and (marginals := independent_marginals(prior, within)):
        return IndependentArms(question, marginals, calls), "quadrature on each arm"
    structure = structure_of(prior)
    conditional = structure.conditional
    if conditional and not conditional.hyper.size and conditional.draw:
        marginals = independent_marginals(prior, within)
        general = by_importance(conditional, marginals, general)
        name = "importance sampling for each replicate"
    form = structure.gaussian if known_sigma else None
    is_smooth = form and form.is_smooth_mixture(
        np.arange(design.size), np.repeat(np.asarray(design.sigma), design.shape[1])
    )
    if form and is_smooth and (mixture := gaussian.of_form(form)):
        return gaussian.closed_form(mixture, general), "closed form on a grid of hyperparameters"
    if design.is_bandit and pooled.suits(conditional):
        return pooled.on_grids(conditional, general), "grids over arms and hyperparameters"
    return general, name
