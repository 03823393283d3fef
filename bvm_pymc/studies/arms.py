"""Independent priors on a bandit's arms: one-dimensional posteriors, from a table or one by one."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import special

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.integration.points import normals
from bvm_pymc.jit import kernel
from bvm_pymc.likelihood import ArmLikelihoods
from bvm_pymc.posterior import arms
from bvm_pymc.posterior.references import at_scores
from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.priors.survey import Survey
from bvm_pymc.studies.cases import Cases, Figures, Question, across
from bvm_pymc.studies.table import Table
from bvm_pymc.tv.quadrature import WEIGHTS, Mesh, integrate

_CORE = np.array([-7.5, -4.5, -2.2, 0, 2.2, 4.5, 7.5])
_ROWS_AT_ONCE = 1024
_SCORES = np.linspace(-5, 5, 201)
_CONTRAST_POINTS = 512


class IndependentArms:
    """A `Method`. The study will call it about `calls` times, which decides what to tabulate."""

    def __init__(self, question: Question, marginals: Marginals, calls: int) -> None:
        self._question, self._survey, self._prior_row = question, marginals.survey, marginals.row
        self._table = Table(question, self._tabulated, calls)

    def __call__(self, cases: Cases, rng: np.random.Generator) -> Figures:
        question, shape = self._question, cases.truth.shape
        likelihoods = ArmLikelihoods.of(question.design, cases.statistics, question.scale)
        prior_row, truth = np.tile(self._prior_row, len(cases)), cases.truth.ravel()
        mle, sd = cases.normal.mean.ravel(), cases.normal.sd.ravel()
        with np.errstate(all="ignore"):
            log_scaled, covered = self._table.look_up(likelihoods, prior_row, (truth - mle) / sd)
            below = covered / 2
            rest = np.flatnonzero(np.isnan(log_scaled) | (question.measures_misses & ~covered))
            log_total, below[rest] = self._one_by_one(
                likelihoods.take(rest), prior_row[rest], truth[rest]
            )
            log_scaled[rest] = log_total - np.log(sd[rest])
        rows, (lower, upper) = np.arange(len(truth)), likelihoods.range
        offset = 0.5 * np.log(2 * np.pi) - log_scaled

        def log_ratio(scores: Floats) -> Floats:
            scores = scores.ravel()
            theta = mle + sd * scores
            logs = _log_posterior(likelihoods, self._survey, prior_row, theta[:, None], rows)[:, 0]
            logs += offset + 0.5 * scores**2
            # The normal's mass outside the range counts in full.
            logs[~((theta > lower) & (theta < upper) & (logs < np.inf))] = -np.inf
            return across(np.add, logs.reshape(shape))

        found = np.full((2, len(cases), shape[1] + len(question.contrasts)), np.nan)
        found[0, :, : shape[1]] = below.reshape(shape)
        if question.measures_widths:
            found[1, :, : shape[1]] = self._widths(likelihoods, prior_row).reshape(shape)
        if len(question.contrasts):
            found[:, :, shape[1] :] = self._contrasts(cases, likelihoods, rng)
        return Figures(cases.tv(log_ratio, rng), np.zeros(len(cases)), *found)

    def _mesh(self, likelihoods: ArmLikelihoods, prior_row: Ints, *cuts: Floats) -> Mesh:
        survey = self._survey
        breaks = arms.breaks(likelihoods, survey, prior_row, _CORE, -28.0)
        ends = np.nanmin(breaks, axis=1), np.nanmax(breaks, axis=1)
        mesh = integrate(
            lambda points, row: _log_posterior(likelihoods, survey, prior_row, points, row)[None],
            np.column_stack([breaks, *(cut.clip(*ends) for cut in cuts)]),
            1e-7,
        )
        arms.require_proper(mesh, 0, survey, prior_row)
        if (arms.unseen_mass(mesh, 0, likelihoods, survey, prior_row) > 1e-3).any():
            warnings.warn(
                f"A share of {survey.missing.max():.1g} of the prior's mass could not be located, "
                "so TV and coverage may be off by more than their standard errors.",
                stacklevel=2,
            )
        return mesh

    def _meshes(
        self, likelihoods: ArmLikelihoods, prior_row: Ints, *cuts: Floats
    ) -> Iterator[tuple[Ints, Mesh]]:
        """Yield posteriors a few at a time. A perfect fit with unknown σ has none."""
        proper = np.flatnonzero(likelihoods.is_bounded)
        for first in range(0, len(proper), _ROWS_AT_ONCE):
            if self._question.stop.is_set():
                return
            own = proper[first : first + _ROWS_AT_ONCE]
            yield own, self._mesh(likelihoods.take(own), prior_row[own], *(x[own] for x in cuts))

    def _tabulated(self, likelihoods: ArmLikelihoods, prior_row: int) -> Floats:
        """Return log(normaliser / se) and the interval's ends, in standard errors from the MLE."""
        mesh = self._mesh(likelihoods, np.full(len(likelihoods.weight), prior_row))
        ends = mesh.quantiles(0, special.ndtri(self._question.levels))
        mle, sd = likelihoods.bulk
        return np.vstack([mesh.log_total[0] - np.log(sd), (ends.T - mle) / sd])

    def _one_by_one(
        self, likelihoods: ArmLikelihoods, prior_row: Ints, truth: Floats
    ) -> tuple[Floats, Floats]:
        """Return each log normaliser, and the posterior probability below the truth."""
        distinct, back = _distinct(likelihoods, prior_row, truth)
        (log_total, below), truth = np.full((2, len(distinct)), np.nan), truth[distinct]
        for own, mesh in self._meshes(likelihoods.take(distinct), prior_row[distinct], truth):
            log_total[own] = mesh.log_total[0]
            is_below = mesh.upper <= truth[own][mesh.row]
            below[own] = mesh.per_row(mesh.values[0] @ WEIGHTS * is_below)
        return log_total[back], below[back]

    def _widths(self, likelihoods: ArmLikelihoods, prior_row: Ints) -> Floats:
        distinct, back = _distinct(likelihoods, prior_row)
        ends = np.full((len(distinct), 2), np.nan)
        for own, mesh in self._meshes(likelihoods.take(distinct), prior_row[distinct]):
            ends[own] = mesh.quantiles(0, special.ndtri(self._question.levels))
        return np.diff(ends)[back]

    def _contrasts(
        self, cases: Cases, likelihoods: ArmLikelihoods, rng: np.random.Generator
    ) -> Floats:
        """Return the contrasts' `below` and `width`."""
        contrasts = self._question.contrasts
        involved = np.flatnonzero(contrasts.any(axis=0))
        found = np.full((2, len(cases), len(contrasts)), np.nan)
        pieces = len(cases) * len(involved) // (8 * _ROWS_AT_ONCE) + 1
        for part in np.array_split(np.arange(len(cases)), min(pieces, len(cases))):
            own = likelihoods.take((part[:, None] * contrasts.shape[1] + involved).ravel())
            prior_row = np.tile(self._prior_row[involved], len(part))
            distinct, back = _distinct(own, prior_row)
            quantiles = np.full((len(distinct), len(_SCORES)), np.nan)
            for rows, mesh in self._meshes(own.take(distinct), prior_row[distinct]):
                quantiles[rows] = mesh.quantiles(0, _SCORES)
            errors = quantiles[back.reshape(len(part), -1)] - cases.truth[part][:, involved, None]
            for index, weights in enumerate(contrasts[:, involved]):
                terms = np.sort(errors[:, weights != 0] * weights[weights != 0, None])
                found[0, part, index] = _below_zero(terms, rng)
                if self._question.measures_widths:
                    scores = normals(4 * _CONTRAST_POINTS, terms.shape[1], rng)
                    sums = _sums(terms, scores)
                    ends = np.quantile(sums, self._question.levels, axis=1, method="hazen")
                    found[1, part, index] = ends[1] - ends[0]
        return found


def _log_posterior(
    likelihoods: ArmLikelihoods, survey: Survey, prior_row: Ints, points: Floats, row: Ints
) -> Floats:
    return likelihoods.log_density(points, row) + survey.log_density(points, prior_row[row])


def _distinct(likelihoods: ArmLikelihoods, *others: np.ndarray) -> tuple[Ints, Ints]:
    """Return one row of each kind, and every row's kind. Counts repeat a great deal."""
    columns = [likelihoods.weight, likelihoods.average, *(likelihoods.residuals or ()), *others]
    _, first, back = np.unique(columns, axis=1, return_index=True, return_inverse=True)
    return first, back.ravel()


def _below_zero(terms: Floats, rng: np.random.Generator) -> Floats:
    """Return P(sum ≤ 0), given quantiles ``(cases, terms, scores)`` of independent terms.

    The widest term's CDF is averaged over Sobol points of the others.
    """
    widths = terms[..., len(_SCORES) * 2 // 3] - terms[..., len(_SCORES) // 3]
    terms = np.take_along_axis(terms, np.argsort(-widths, axis=1)[..., None], axis=1)
    rest = -_sums(terms[:, 1:], normals(_CONTRAST_POINTS, terms.shape[1] - 1, rng))
    below = _mean_level(np.ascontiguousarray(terms[:, 0]), special.ndtr(_SCORES), np.sort(rest))
    return np.where(np.isnan(widths).any(axis=1), np.nan, below)


def _sums(terms: Floats, scores: Floats) -> Floats:
    """Return ``(cases, points)``: the sum of the terms, each at its own column of normal scores."""
    sums, cases = np.zeros((len(terms), len(scores))), np.arange(len(terms))[:, None]
    for index, own in enumerate(scores.T):
        sums += at_scores(terms[:, index], _SCORES, cases, own)
    return sums


@kernel
def _mean_level(quantiles: Floats, levels: Floats, points: Floats) -> Floats:
    """Average each row's CDF over its sorted points."""
    means = np.zeros(len(points))
    for row in range(len(points)):
        above = 0
        for point in points[row]:
            while above < len(levels) and quantiles[row, above] <= point:
                above += 1
            if above == len(levels):
                means[row] += 1
            elif above:
                low, high = quantiles[row, above - 1], quantiles[row, above]
                share = (point - low) / (high - low)
                means[row] += levels[above - 1] + share * (levels[above] - levels[above - 1])
        means[row] /= points.shape[1]
    return means
