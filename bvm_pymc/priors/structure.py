"""The forms that a prior can be brought to. They decide the method."""

import threading
from functools import cached_property

from cachetools import LRUCache, cached

from bvm_pymc.families import Range
from bvm_pymc.priors.conditional import Conditional, conditional_prior
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.gaussian_form import GaussianForm, gaussian_form
from bvm_pymc.priors.global_local import GlobalLocal, global_local
from bvm_pymc.priors.inputs import Inputs, strata_of
from bvm_pymc.priors.latent import LatentPrior
from bvm_pymc.priors.local import integrated_marginals
from bvm_pymc.priors.marginals import Marginals, marginals_of


class Structure:
    """Each form is worked out when first needed, and is None if the prior does not have it."""

    def __init__(self, latent: LatentPrior) -> None:
        self.latent = latent
        self._marginals: dict[Range, Marginals | None] = {}

    @cached_property
    def conditional(self) -> Conditional | None:
        return conditional_prior(self.latent)

    @cached_property
    def gaussian(self) -> GaussianForm | None:
        return gaussian_form(self.latent)

    @cached_property
    def global_local(self) -> GlobalLocal | None:
        form = None if self.latent.may_be_improper else self.gaussian
        return global_local(form) if form else None

    @cached_property
    def strata(self) -> list[Inputs]:
        return strata_of(self.latent)

    def marginals(self, within: Range) -> Marginals | None:
        if within not in self._marginals:
            self._marginals[within] = (
                integrated_marginals(self.conditional, within) if self.conditional else None
            )
        return self._marginals[within]


@cached(LRUCache(16), key=lambda prior: prior.fingerprint, lock=threading.Lock())
def structure_of(prior: Prior) -> Structure:
    return Structure(LatentPrior.of(prior))


def independent_marginals(prior: Prior, within: Range) -> Marginals | None:
    """Return each parameter's own prior, with any hyperparameter of its own integrated out."""
    if prior.parts is not None:
        return marginals_of(prior, within)
    return structure_of(prior).marginals(within)
