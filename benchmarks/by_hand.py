"""Bandit simulations and studies as a user would write them in NumPy, SciPy or MABWiser."""

import numpy as np
from scipy import linalg, special, stats


def ucb(count, total, step, rng):
    with np.errstate(all="ignore"):
        return np.where(count, total / count + np.sqrt(2 * np.log(step + 1) / count), np.inf)


def thompson(count, total, step, rng):
    return rng.beta(1 + total, 1 + count - total)


def clicks(rates, score, horizon):
    """One run on Bernoulli arms, which plays the highest score."""
    rng, (count, total), rows = np.random.default_rng(1), np.zeros((2, len(rates))), []
    for step in range(horizon):
        arm = score(count, total, step, rng).argmax()
        reward = rng.random() < rates[arm]
        count[arm], total[arm] = count[arm] + 1, total[arm] + reward
        rows.append((arm, reward))
    return np.array(rows)


def batched_clicks(rates, size, batches):
    """Thompson sampling with shares from 1,000 draws, far rougher than the package's."""
    rng, (count, total) = np.random.default_rng(1), np.zeros((2, len(rates)))
    for _ in range(batches):
        best = rng.beta(1 + total, 1 + count - total, (1000, len(rates))).argmax(axis=1)
        pulls = rng.multinomial(size, np.bincount(best, minlength=len(rates)) / 1000)
        count, total = count + pulls, total + rng.binomial(pulls, rates)
    return count, total


def linucb(theta, horizon, replicates=1):
    """Side by side over replicates, with Sherman and Morrison's update. Return A⁻¹ and Xᵀy."""
    rng, (arms, width), each = np.random.default_rng(1), theta.shape, np.arange(replicates)
    inverse = np.tile(np.eye(width), (replicates, arms, 1, 1))
    moment = np.zeros((replicates, arms, width))
    for _ in range(horizon):
        x = rng.standard_normal((replicates, width))
        solved = (inverse @ x[:, None, :, None])[..., 0]
        spread = (solved * x[:, None]).sum(axis=-1)
        arm = ((solved * moment).sum(axis=-1) + 0.1 * np.sqrt(spread)).argmax(axis=1)
        own = solved[each, arm] / np.sqrt(1 + spread[each, arm, None])
        inverse[each, arm] -= own[:, :, None] * own[:, None]
        moment[each, arm] += x * rng.normal((x * theta[arm]).sum(axis=1))[:, None]
    return inverse, moment


def ncec(a, b, horizon):
    rng, (states, controls) = np.random.default_rng(1), b.shape
    x, gain = np.zeros(states), np.zeros((controls, states))
    gram, moment = np.zeros((states + controls,) * 2), np.zeros((states + controls, states))
    for t in range(1, horizon + 1):
        if t > 3 * (states + controls):
            own_a, own_b = np.split(np.linalg.solve(gram, moment).T, [states], axis=1)
            r = np.eye(controls) / 2
            cost = linalg.solve_discrete_are(own_a, own_b, np.eye(states), r)
            gain = -np.linalg.solve(r + own_b.T @ cost @ own_b, own_b.T @ cost @ own_a)
        row = np.r_[x, rng.normal(gain @ x, t**-0.25)]
        x = rng.normal(np.hstack([a, b]) @ row)
        gram, moment = gram + np.outer(row, row), moment + np.outer(row, x)
    return x


def mabwiser(name, truth, horizon):
    """One run on Bernoulli arms or, given a matrix, on a contextual bandit."""
    from mabwiser.mab import MAB, LearningPolicy

    rng, arms = np.random.default_rng(1), list(range(len(truth)))
    model = MAB(arms, getattr(LearningPolicy, name)())
    for step in range(horizon):
        context = rng.standard_normal((1, truth.shape[1])) if truth.ndim > 1 else None
        arm = model.predict(context) if step >= len(arms) else step
        reward = (
            rng.random() < truth[arm] if context is None else rng.normal(context[0] @ truth[arm])
        )
        model.partial_fit([arm], [1 * reward], context)
    return model


def bandit_study(means, family, horizon, replicates, checkpoints):
    """UCB side by side over replicates, with TV from one posterior draw, and coverage."""
    rng, each, found = np.random.default_rng(1), np.arange(replicates), []
    draw, analyse = {
        "gaussian": (rng.normal, _under_a_normal),
        "bernoulli": (lambda rate: 1.0 * (rng.random(rate.shape) < rate), _under_a_beta),
    }[family]
    count = np.ones((len(means), replicates))
    total = draw(count * means[:, None])
    for step in range(len(means) + 1, horizon + 1):
        arm = (total / count + np.sqrt(2 * np.log(step) / count)).argmax(axis=0)
        count[arm, each] += 1
        total[arm, each] += draw(means[arm])
        if step % (horizon // checkpoints) == 0:
            log_ratio, below = analyse(means[:, None], count, total, rng)
            found.append(_figures(log_ratio.sum(axis=0), below.T))
    return found


def _under_a_normal(truth, count, total, rng):
    scores, precision = rng.standard_normal(count.shape), count + 1
    theta = total / precision + scores / np.sqrt(precision)
    logs = np.log(count / precision) + scores**2 - count * (theta - total / count) ** 2
    return logs / 2, special.ndtr((truth - total / precision) * np.sqrt(precision))


def _under_a_beta(truth, count, total, rng):
    posterior, rate = stats.beta(1 + total, 1 + count - total), total / count
    theta = posterior.rvs(random_state=rng)
    with np.errstate(all="ignore"):
        normal = stats.norm.logpdf(theta, rate, np.sqrt(rate * (1 - rate) / count))
    return np.nan_to_num(normal, nan=-np.inf) - posterior.logpdf(theta), posterior.cdf(truth)


def contextual_study(theta, horizon, replicates):
    """LinUCB, whose ridge of 1 makes its own state the posterior under N(0, 1)."""
    covariance, moment = linucb(theta, horizon, replicates)
    mean, root = covariance @ moment[..., None], np.linalg.cholesky(covariance)
    gram = np.linalg.inv(covariance) - np.eye(theta.shape[1])
    scores = np.random.default_rng(1).standard_normal(mean.shape)
    error = mean + root @ scores - np.linalg.pinv(gram, hermitian=True) @ moment[..., None]
    logs = np.linalg.slogdet(gram @ covariance)[1] + (scores**2 - error * (gram @ error)).sum(
        (2, 3)
    )
    below = special.ndtr((theta - mean[..., 0]) / np.linalg.norm(root, axis=-1))
    return _figures(logs.sum(axis=1) / 2, below)


def _figures(log_ratio, below):
    tv = -np.expm1(np.minimum(log_ratio, 0))
    return tv.mean(), stats.sem(tv), np.mean(np.abs(below - 0.5) < 0.475, axis=0)
