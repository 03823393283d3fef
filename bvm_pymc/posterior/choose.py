"""Choose the method of comparison from the structure of the prior and the design."""

from bvm_pymc.errors import PriorError
from bvm_pymc.posterior.base import Comparison, Data
from bvm_pymc.posterior.conjugate import TwoNormals
from bvm_pymc.posterior.independent import IndependentArms
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.marginals import marginals_of
from bvm_pymc.priors.normal import normal_prior
from bvm_pymc.priors.support import require_within_range


def compare(data: Data, prior: Prior) -> Comparison:
    """Return the most accurate comparison that this prior and design allow."""
    design = data.design
    require_within_range(prior, data.scale)
    marginals = marginals_of(prior, design.family.range(data.scale))
    if marginals and design.is_bandit and not design.sigma_is_pooled:
        return IndependentArms(data, marginals)
    if design.family.has_sigma and not design.sigma_is_unknown and (normal := normal_prior(prior)):
        return TwoNormals(data, normal)
    raise PriorError("This prior is not supported for this design.")
