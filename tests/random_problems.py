"""Seeded random priors and logs, each with an answer found by other means."""

from itertools import product

import numpy as np
import pymc as pm
from scipy import special, stats

from tests import reference
from tests.helpers import bandit, linear, noisy_bandit


def design(rng, size):
    """A correlated design whose MLE is sometimes far from 0."""
    correlation = rng.uniform(-1 / size, 0.95)
    scales = np.sqrt(10 ** rng.uniform(0.5, 2.5, size))
    gram = np.outer(scales, scales) * ((1 - correlation) * np.eye(size) + correlation)
    mle = rng.normal(0, rng.choice([0.3, 1]), size)
    return linear(gram, mle), mle, np.linalg.inv(gram)


def on_a_plane(rng, prior, log_prior, marks):
    log, mle, cov = design(rng, 2)
    likelihood = stats.multivariate_normal(mle, cov).logpdf
    return (
        log,
        prior,
        reference.tv_on_a_plane(lambda x: log_prior(x) + likelihood(x), mle, cov, marks),
    )


def heavy_tails_in_conflict(rng):
    nu, centre, scale = rng.choice([1, 3]), rng.normal(0, 0.7), 10 ** rng.uniform(-2.5, 0)
    own = stats.t(nu, centre, scale)
    prior = pm.StudentT.dist(nu, mu=centre, sigma=scale)
    return on_a_plane(rng, prior, lambda x: own.logpdf(x).sum(axis=-1), [centre])


def kinks(rng):
    scale = 10 ** rng.uniform(-1.2, 0.5)
    return on_a_plane(
        rng, pm.Laplace.dist(0, scale), lambda x: -np.abs(x).sum(axis=-1) / scale, [0]
    )


def potential(rng):
    weight = 10 ** rng.uniform(-0.5, 1)

    def prior(dims):
        theta = pm.Normal("theta", 0, 2, dims=dims)
        pm.Potential("ring", -weight * ((theta**2).sum() - 1) ** 2)
        return theta

    def log_prior(x):
        squares = (x**2).sum(axis=-1)
        return -squares / 8 - weight * (squares - 1) ** 2

    return on_a_plane(rng, prior, log_prior, [])


def spikes(rng):
    size, share = rng.integers(2, 6), rng.uniform(0.1, 0.9)
    sds = np.array([10 ** rng.uniform(-5, -1.5), 10 ** rng.uniform(0, 1)])
    log, mle, cov = design(rng, size)
    patterns = np.array(list(product([0, 1], repeat=size)))
    log_weights = np.log([share, 1 - share])[patterns].sum(axis=1)
    covs = [np.diag(sds[pattern] ** 2) for pattern in patterns]
    truth = reference.tv_of_normal_mixture(log_weights, 0 * patterns, covs, mle, cov, 2**17)
    prior = pm.NormalMixture.dist([share, 1 - share], [0, 0], sds)
    # Half the time in a form that is not recognised as a mixture of normals.
    return log, prior if rng.random() < 0.5 else -prior, truth


def several_modes(rng):
    size = rng.integers(2, 5)
    log, mle, cov = design(rng, size)
    means = mle + rng.normal(0, 1.5, (3, size)) * np.sqrt(np.diag(cov))
    covs = [np.eye(size) * np.diag(cov).mean() * 10 ** rng.uniform(-3, 1.5) for _ in means]
    weights = rng.dirichlet([3, 3, 3])
    prior = pm.Mixture.dist(weights, [pm.MvNormal.dist(*x) for x in zip(means, covs, strict=True)])
    return log, prior, reference.tv_of_normal_mixture(np.log(weights), means, covs, mle, cov, 2**17)


def pooled_normal(rng):
    size, width = rng.integers(2, 9), 10 ** rng.uniform(-1, 0.5)
    log, mle, cov = design(rng, size)
    spreads = np.exp(np.arange(-11, 4, 0.1))
    log_weights = stats.halfnorm(scale=width).logpdf(spreads) + np.log(0.1 * spreads)
    covs = [1 + x**2 * np.eye(size) for x in spreads]
    truth = reference.tv_of_normal_mixture(
        log_weights, np.zeros((len(covs), size)), covs, mle, cov, 2**16
    )

    def prior(dims):
        return pm.Normal("theta", pm.Normal("mu"), pm.HalfNormal("tau", width), dims=dims)

    return log, prior, truth


def shared_scale(rng):
    """Laplace effects with an unknown scale, on a bandit or on a correlated design."""
    log, mle, cov = design(rng, 2)
    if rng.random() < 0.5:
        pulls = rng.integers(5, 200, 2)
        log, cov = bandit(pulls, pulls * mle, "gaussian", sigma=1), np.diag(1 / pulls)
    shape, rate = rng.uniform(1, 3), 10 ** rng.uniform(-1.5, 0.3)

    def prior(dims):
        return pm.Laplace("theta", 0, pm.InverseGamma("b", shape, rate), dims=dims)

    def log_posterior(x):
        marginal = -(shape + 2) * np.log(rate + np.abs(x).sum(axis=-1))
        return marginal + stats.multivariate_normal(mle, cov).logpdf(x)

    return log, prior, reference.tv_on_a_plane(log_posterior, mle, cov, [0])


def correlated_rates(rng):
    pulls = rng.integers(15, 400, 2)
    clicks = np.clip(rng.binomial(pulls, rng.uniform(0.05, 0.6, 2)), 1, None)
    mean, prior_cov = rng.normal(-1, 1, 2), 10 ** rng.uniform(-1, 0.7) * (0.2 * np.eye(2) + 0.8)

    def prior(dims):
        return pm.math.sigmoid(pm.MvNormal("odds", mean, prior_cov, dims=dims))

    def log_posterior(x):
        inside = ((x > 0) & (x < 1)).all(axis=-1)
        x = np.where(inside[..., None], x, 0.5)
        logs = stats.multivariate_normal(mean, prior_cov).logpdf(special.logit(x))
        logs += (stats.binom.logpmf(clicks, pulls, x) - np.log(x * (1 - x))).sum(axis=-1)
        return np.where(inside, logs, -np.inf)

    rate = clicks / pulls
    truth = reference.tv_on_a_plane(log_posterior, rate, np.diag(rate * (1 - rate) / pulls), [0])
    return bandit(pulls, clicks), prior, truth


def pooled_sigma(rng):
    pulls, means = rng.integers(4, 40, 2), rng.normal(0, 0.7, 2)
    rss, scale = rng.chisquare(pulls - 1), 10 ** rng.uniform(-2, 0.3)

    def log_posterior(x):
        likelihood = -pulls.sum() / 2 * np.log(rss.sum() + (x - means) ** 2 @ pulls)
        return likelihood + stats.cauchy(0, scale).logpdf(x).sum(axis=-1)

    cov = np.diag(rss.sum() / (pulls.sum() - 2) / pulls)
    log = noisy_bandit(pulls, means, rss, sigma="pooled")
    return log, pm.Cauchy.dist(0, scale), reference.tv_on_a_plane(log_posterior, means, cov, [0])


def local_scales(rng):
    """Normals with a scale for each, which are Student-t priors in disguise."""
    nu, scale = rng.uniform(1, 5), 10 ** rng.uniform(-1.3, 0)

    def prior(dims):
        variance = pm.InverseGamma("v", nu / 2, nu / 2, dims=dims)
        return scale * pm.math.sqrt(variance) * pm.Normal("z", dims=dims)

    return on_a_plane(rng, prior, lambda x: stats.t(nu, 0, scale).logpdf(x).sum(axis=-1), [0])


KINDS = (
    heavy_tails_in_conflict,
    kinks,
    potential,
    spikes,
    several_modes,
    pooled_normal,
    shared_scale,
    correlated_rates,
    pooled_sigma,
    local_scales,
)
#: The error of the answers themselves.
RIGHT_TO = 1.5e-4


def problem(seed):
    """Return a kind's name, a log, a prior and the true TV."""
    kind = KINDS[seed % len(KINDS)]
    return kind.__name__, *kind(np.random.default_rng(seed))
