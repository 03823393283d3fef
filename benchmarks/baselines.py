"""What a user would run without this package."""

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

DRAWS = 10_000


def monte_carlo(posterior, other, size):
    """Return the paper's estimator of TV, E_p (1 − q/p)₊, for frozen SciPy distributions."""
    rng, gaps = np.random.default_rng(0), []
    # In parts, to bound the memory.
    for part in np.array_split(np.arange(DRAWS), 1 + size // 500):
        draws = posterior.rvs((len(part), size), random_state=rng)
        gaps.append((other.logpdf(draws) - posterior.logpdf(draws)).sum(axis=1))
    return -np.expm1(np.minimum(np.concatenate(gaps), 0)).mean()


def beta_posterior(pulls, rate, alpha, beta):
    return stats.beta(alpha + pulls * rate, beta + pulls * (1 - rate))


def beta_against_normal(pulls, rate, alpha, beta):
    normal = stats.norm(rate, np.sqrt(rate * (1 - rate) / pulls))
    return monte_carlo(beta_posterior(pulls, rate, alpha, beta), normal, len(pulls))


_OBSERVED = {
    "bernoulli": lambda mean, y: pm.Bernoulli("y", mean, observed=y),
    "poisson": lambda mean, y: pm.Poisson("y", mean, observed=y),
    "geometric": lambda mean, y: pm.Geometric("y", 1 / mean, observed=y),
    "exponential": lambda mean, y: pm.Exponential("y", scale=mean, observed=y),
    "gamma": lambda mean, y: pm.Gamma("y", 2, 2 / mean, observed=y),
    "beta": lambda mean, y: pm.Beta("y", 2 * mean / (1 - mean), 2, observed=y),
}


def model_of_rows(log, prior):
    """Return the model as one writes it by hand: an observation for each row."""
    design = log.design
    with pm.Model(coords={"parameter": range(design.size)}) as model:
        if callable(prior):
            theta = prior(("parameter",))
        else:
            spread = pm.distributions.shape_utils.change_dist_size(prior, design.size)
            # PyMC gives a LogitNormal no transform, and NUTS cannot start without one.
            is_rate = log.family.mean_range == (0, 1)
            own = {"default_transform": pm.distributions.transforms.logodds} if is_rate else {}
            theta = model.register_rv(spread, "theta", dims=("parameter",), **own)
        if log.covariates is None:
            mean = theta[log.block]
        elif design.shape[0] == 1:
            mean = log.covariates @ theta
        else:
            mean = (log.covariates * theta.reshape(design.shape)[log.block]).sum(axis=1)
        if not log.family.has_sigma:
            _OBSERVED[log.family.name](mean, log.reward)
        elif design.sigma_is_known:
            pm.Normal("y", mean, 1, observed=log.reward)
        elif design.sigma_is_pooled:
            pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=log.reward)
        else:
            sigma = pm.HalfNormal("sigma", 5, shape=design.shape[0])
            pm.Normal("y", mean, sigma[log.block], observed=log.reward)
    return model


def sample(model):
    return pm.sample(model=model, chains=4, progressbar=False, quiet=True, random_seed=0)


def sensitivity(model):
    """Sample, and measure how the posterior depends on the prior by power-scaling."""
    idata = sample(model)
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    pm.stats.compute_log_prior(idata, model=model, progressbar=False)
    return az.psense_summary(idata)
