"""Total variation by brute force, with SciPy alone. It shares no code with the package."""

import numpy as np
from scipy import special, stats


class Mixture:
    def __init__(self, weights, components):
        self.weights, self.components = weights, components

    def cdf(self, x):
        return sum(w * c.cdf(x) for w, c in zip(self.weights, self.components, strict=True))

    def sf(self, x):
        return sum(w * c.sf(x) for w, c in zip(self.weights, self.components, strict=True))

    def ppf(self, u):
        return np.concatenate([component.ppf(u) for component in self.components])


def arm_cells(prior, log_likelihood, mle, se, lower=-np.inf, upper=np.inf, points=20001):
    """Return cell edges and the cells' posterior and normal masses. The last cell is off range."""
    reach = np.geomspace(12, 1e9, points // 2)
    steps = np.r_[-reach, np.linspace(-12, 12, points), reach]
    with np.errstate(all="ignore"):
        quantiles = prior.ppf(special.expit(np.linspace(-30, 30, points)))
    edges = np.unique(
        np.clip(np.r_[mle + se * steps, quantiles[np.isfinite(quantiles)]], lower, upper)
    )
    with np.errstate(all="ignore"):
        below, above = prior.cdf(edges), prior.sf(edges)
        prior_mass = np.maximum(np.where(below[1:] < 0.5, np.diff(below), -np.diff(above)), 0)
        logs = np.log(prior_mass) + log_likelihood((edges[1:] + edges[:-1]) / 2)
    posterior = special.softmax(np.where(logs < np.inf, logs, -np.inf))
    normal = np.maximum(np.diff(stats.norm.cdf(edges, mle, se)), 0)
    return edges, np.r_[posterior, 0], np.r_[normal, max(1 - normal.sum(), 0)]


def tv_of_one(p, q):
    return np.maximum(p - q, 0).sum()


def tv_of_two(first, second):
    """Sum (p1 p2 - q1 q2)+ over every pair of cells, by sorting one arm's cells by their ratio."""
    (p1, q1), (p2, q2) = first, second
    ratio1, ratio2 = (np.log(p + 1e-300) - np.log(q + 1e-300) for p, q in (first, second))
    order = np.argsort(-ratio2)
    accepted = np.searchsorted(-ratio2[order], ratio1)
    p_above, q_above = (np.r_[0, np.cumsum(x[order])][accepted] for x in (p2, q2))
    return p1 @ p_above - q1 @ q_above


def tv_of_normals(mean_p, cov_p, mean_q, cov_q, draws=2**18):
    """E_q (1 - p/q)+ by Sobol points; right to about 1e-4."""
    points = stats.qmc.MultivariateNormalQMC(mean_q, cov_q, rng=0).random(draws)
    log_p = stats.multivariate_normal(mean_p, cov_p).logpdf(points)
    log_q = stats.multivariate_normal(mean_q, cov_q).logpdf(points)
    return -np.expm1(np.minimum(log_p - log_q, 0)).mean()


def tv_on_a_plane(log_posterior, mle, cov, marks=(), points=700):
    """Two parameters, by the midpoint rule on a grid that closes in on each of the `marks`."""
    near = np.r_[np.geomspace(1e-9, 1e-4, 50), np.geomspace(1e-4, 0.3, 120)]
    edges = []
    for mean, sd in zip(mle, np.sqrt(np.diag(cov)), strict=True):
        own = mean + sd * 5 * np.sinh(np.linspace(-3, 3, points))
        edges.append(np.unique(np.r_[own, *(m + np.r_[-near, 0, near] for m in marks)]))
    area = np.outer(*map(np.diff, edges))
    grid = np.stack(np.meshgrid(*[(x[1:] + x[:-1]) / 2 for x in edges], indexing="ij"), axis=-1)
    posterior = special.softmax(log_posterior(grid) + np.log(area))
    return 1 - np.minimum(posterior, stats.multivariate_normal(mle, cov).pdf(grid) * area).sum()


def tv_of_normal_mixture(log_weights, means, covs, mle, cov, draws=2**14):
    """A prior that is a mixture of normals, and a normal likelihood, by Sobol points."""
    evidence = [
        stats.multivariate_normal(m, c + cov).logpdf(mle) for m, c in zip(means, covs, strict=True)
    ]
    log_total = special.logsumexp(np.add(log_weights, evidence))
    points = stats.qmc.MultivariateNormalQMC(mle, cov, rng=0).random(draws)
    log_prior = np.full(draws, -np.inf)
    for weight, mean, own, fit in zip(log_weights, means, covs, evidence, strict=True):
        if weight + fit > log_total - 16:
            logs = stats.multivariate_normal(
                mean, stats.Covariance.from_cholesky(np.linalg.cholesky(own))
            ).logpdf(points)
            log_prior = np.logaddexp(log_prior, weight + logs)
    return -np.expm1(np.minimum(log_prior - log_total, 0)).mean()
