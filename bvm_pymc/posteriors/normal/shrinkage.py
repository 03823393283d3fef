"""Gaussian arms with known σ under a horseshoe, or another prior with a global and local scales.

The logs of the scales go on grids with one step, so that their products take only a few hundred
values. Given the global scale, each arm's prior is then a mixture of the same few normals, and
all its integrals are entries of one matrix product.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bvm_pymc.integration.points import resample
from bvm_pymc.posteriors.cases import Cases, Figures, Method, draw_by_draw, in_parts
from bvm_pymc.posteriors.normal.replicates import mixture_widths
from bvm_pymc.priors.gaussian_form import GaussianForm
from bvm_pymc.support.arrays import Bools, Floats

_STEP, _MOST_NODES, _MOST_NORMALS = 1 / 8, 600, 1200
_TOLERANCE = 1e-3
#: A share of the mean. A thinner normal's sd is lost in the subtraction that finds it.
_THINNEST = 1e-7
_CONTRAST_NODES, _DRAWS_PER_NODE = 128, 32


class Scales(NamedTuple):
    mean: float
    #: ``(normals,)``
    variance: Floats
    #: ``(global nodes, normals)``: an arm's weights, and those that come from its grid's ends.
    weights: Floats
    at_ends: Floats
    #: ``(global nodes,)``
    log_weight: Floats


def scales_of(form: GaussianForm, arms: int) -> Scales | None:
    """Return the prior on grids, if it has one shared scale and a like one for each arm."""
    sizes = list(form.hyper.sizes)
    if arms < 2 or sorted(sizes) != [1, arms] or form.width != arms:
        return None
    if form.hyper.is_discrete or not form.draw:
        return None
    rng, is_local = np.random.default_rng(0), np.repeat(np.equal(sizes, arms), sizes)
    drawn = form.draw(max(2**14 // arms, 2**11), rng)
    shared, local = _nodes(drawn[:, ~is_local]), _nodes(drawn[:, is_local])
    if max(len(shared), len(local)) > _MOST_NODES:
        return None

    def alike(shared: Floats, local: Floats) -> Floats:
        """Return an arm's mean, sd and share of the log density, where all arms are alike."""
        found = []
        pairs = np.column_stack([x.ravel() for x in np.broadcast_arrays(shared, local)])
        for part in np.array_split(pairs, len(pairs) * arms // 2**20 + 1):
            hyper = part[:, is_local.astype(int)]
            mean, moved = form.theta(np.tile([[0.0], [1.0]], arms), hyper)[..., 0].T
            found.append([mean, moved - mean, form.log_hyper(hyper) / arms])
        return np.hstack(found).reshape(3, *np.broadcast_shapes(shared.shape, local.shape))

    # The prior has this form if arms that differ are the sum of their parts.
    hyper, noise = drawn[:8], rng.standard_normal((1, arms))
    mean, sd, logs = alike(hyper[:, ~is_local], hyper[:, is_local])
    if not (
        np.allclose(form.theta(noise, hyper)[:, 0], mean + sd * noise, 1e-9, 0)
        and np.allclose(form.log_hyper(hyper), logs.sum(axis=1), 1e-9)
    ):
        return None
    mean, sd, logs = alike(shared[:, None], local)
    sd = np.abs(sd).clip(_THINNEST * abs(mean[0, 0]) + 1e-100)
    _, first, normal = np.unique(np.log(sd).round(5), return_index=True, return_inverse=True)
    weights = special.softmax(logs, axis=1)
    is_resolved = np.abs(weights @ (-1.0) ** np.arange(len(local))).max() < 1e-6
    is_resolved &= np.abs(np.diff(np.log(sd))).max() < 4 * _STEP
    if not (is_resolved and len(first) <= _MOST_NORMALS and (mean == mean[0, 0]).all()):
        return None
    tables, rows = np.zeros((2, len(shared), len(first))), np.arange(len(shared))[:, None]
    np.add.at(tables[0], (rows, normal), weights)
    np.add.at(tables[1], (rows, normal[:, [0, -1]]), weights[:, [0, -1]])
    log_weight = arms * special.logsumexp(logs, axis=1)
    return Scales(mean[0, 0], sd.flat[first] ** 2, tables[0], tables[1], log_weight)


def _nodes(drawn: Floats) -> Floats:
    lower, upper = np.quantile(drawn, [1e-3, 1 - 1e-3])
    reach = min((upper - lower) * 1.3 / _STEP, _MOST_NODES)
    return _STEP * (round((lower + upper) / 2 / _STEP) + np.arange(-int(reach), int(reach) + 1))


def on_scales(prior: Scales, arms: int, fallback: Method) -> Method:
    """Return the method. Cases that the grids cannot resolve go to `fallback`."""

    def figures(cases: Cases, rng: np.random.Generator) -> tuple[Figures, Bools]:
        with np.errstate(all="ignore"):
            return _figures(prior, cases, rng)

    return in_parts(figures, 2**17 // (arms * len(prior.variance)), fallback)


def _figures(prior: Scales, cases: Cases, rng: np.random.Generator) -> tuple[Figures, Bools]:
    question, variance = cases.question, prior.variance
    precision = (cases.statistics.count / cases.normal.sigma**2)[..., None]
    mle = cases.statistics.estimate - prior.mean
    # ``(cases, arms, normals)``: each normal's posterior, and the log of its evidence.
    kept = 1 / (1 + precision * variance)
    centre, sd = mle * (1 - kept) + prior.mean - cases.truth[..., None], np.sqrt(variance * kept)
    heights, integrals, by_node = _mixed(prior, (np.log(kept) - precision * kept * mle**2) / 2)
    log_total = special.logsumexp(by_node, axis=1)
    posterior = np.exp(by_node - log_total[:, None])
    ratios = posterior[:, None] / integrals
    shares = (ratios @ prior.weights) * heights
    # The trapezoid rule has converged if the ends are empty and alternate nodes agree.
    doubt = np.abs(posterior @ (-1.0) ** np.arange(posterior.shape[1]))
    doubt += 10 * posterior[:, [0, -1]].sum(axis=1)
    doubt += 10 * ((ratios @ prior.at_ends) * heights).sum(axis=(1, 2))
    # Only a likelihood that is nearly as thin tells the thinnest normals from what they stand for.
    doubt += (precision * (_THINNEST * prior.mean) ** 2).sum(axis=(1, 2))

    arms = cases.truth.shape[1]
    below, width = np.full((2, len(cases), arms + len(question.contrasts)), np.nan)
    below[:, :arms] = (special.ndtr(-centre / sd) * shares).sum(axis=-1)
    if question.measures_widths:
        width[:, :arms] = mixture_widths(question, centre.mT, sd.mT, shares.mT)
    for case in np.flatnonzero(doubt < _TOLERANCE) if len(question.contrasts) else ():
        nodes = resample(posterior[case], _CONTRAST_NODES, rng)
        errors = np.zeros((_CONTRAST_NODES * _DRAWS_PER_NODE, len(question.contrasts)))
        for arm in np.flatnonzero(question.contrasts.any(axis=0)):
            odds = prior.weights[nodes] * heights[case, arm] / integrals[case, arm, nodes, None]
            chosen = resample(odds.ravel(), len(errors), rng) % len(variance)
            chosen = rng.permuted(chosen.reshape(len(nodes), -1), axis=1).ravel()
            drawn = rng.normal(centre[case, arm, chosen], sd[case, arm, chosen])
            errors += np.outer(drawn, question.contrasts[:, arm])
        below[case, arms:], width[case, arms:] = (errors <= 0).mean(axis=0), question.widths(errors)

    # The likelihood is proportional to q, so p/q is the prior over its average under q.
    offset = log_total + np.log(precision).sum(axis=(1, 2)) / 2

    @draw_by_draw
    def log_ratio(scores: Floats) -> Floats:
        theta = mle + scores[..., None] / np.sqrt(precision)
        by_node = _mixed(prior, -(np.log(variance) + theta**2 / variance) / 2)[2]
        return special.logsumexp(by_node, axis=1) - offset

    tv = cases.tv(log_ratio, rng)
    return Figures(tv, np.zeros(len(cases)), below, width), doubt < _TOLERANCE


def _mixed(prior: Scales, logs: Floats) -> tuple[Floats, Floats, Floats]:
    """Return exp(logs), scaled; its mean at each node; and the weighted log product over arms."""
    peak = logs.max(axis=-1, keepdims=True)
    # Subnormal numbers slow matrix products many times over.
    heights = np.exp(np.maximum(logs - peak, -300))
    integrals = heights @ prior.weights.T
    return heights, integrals, prior.log_weight + (np.log(integrals) + peak).sum(axis=1)
