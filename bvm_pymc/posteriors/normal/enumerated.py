"""Normal mixtures on a few correlated coefficients, such as spike and slab: sum every pattern."""

import numpy as np
from scipy import linalg

from bvm_pymc.integration.mixture import Mixture, log_sum
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.normal.least_squares import Update
from bvm_pymc.priors.normal import NormalMixturePrior
from bvm_pymc.support.arrays import Floats
from bvm_pymc.tv.sampled import Density

#: The most combinations of one component for each parameter that are summed.
MAX_PATTERNS = 2**14
_NEGLIGIBLE = 1e-9


class EnumeratedMixture(Density):
    """For Gaussian rewards with σ given, and a normal for every parameter."""

    method = "closed form for every pattern of mixture components, then Sobol points"

    def __init__(self, data: Data, prior: NormalMixturePrior) -> None:
        size, components = prior.weights.shape
        self._prior, self._mle = prior, data.normal.mean
        self._factor = linalg.block_diag(
            *(data.statistics.factor / data.normal.sigma[:, None, None])
        )
        patterns = np.arange(size), np.indices([components] * size).reshape(size, -1).T
        weights, means, sds = (x[patterns] for x in prior)
        offsets = (self._mle - means) @ self._factor.T
        update = Update.of(
            np.concatenate([self._factor * sds[:, None], offsets[..., None]], axis=2)
        )
        with np.errstate(divide="ignore"):
            logs = np.log(weights).sum(axis=1) + update.log_evidence
        self._log_total = log_sum(logs)
        shares = np.exp(logs - self._log_total)
        kept = shares > _NEGLIGIBLE
        posteriors = Update(update.triangle[kept]).posterior(
            means[kept], sds[kept, None] * np.eye(size)
        )
        self.mixture = Mixture(shares[kept], *posteriors)
        self.most_points = 2**14

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        weights, means, sds = (x.T[:, None] for x in self._prior)
        with np.errstate(divide="ignore"):
            heights = np.log(weights / (sds * np.sqrt(2 * np.pi)))
        log_prior = log_sum(heights - 0.5 * ((points - means) / sds) ** 2).sum(axis=1)
        squares = (((points - self._mle) @ self._factor.T) ** 2).sum(axis=1)
        return (log_prior - squares / 2 - self._log_total)[None]

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self.mixture.draw(count, rng)
