"""Arms that are independent given a few shared unknowns: hyperparameters, or one σ.

The shared unknowns go on a grid. At each node every arm is a one-dimensional integral, so the
posterior's normaliser comes from quadrature alone, spikes and funnels included.
"""

from abc import abstractmethod
from contextlib import suppress

import numpy as np
from scipy import special

from bvm_pymc.integration.between import Between
from bvm_pymc.integration.grid import Grid, Unresolved, cover, crests, summit
from bvm_pymc.integration.mixture import log_sum
from bvm_pymc.integration.points import resample, uniforms
from bvm_pymc.likelihood import ArmLikelihoods, excess_squares
from bvm_pymc.posterior import arms
from bvm_pymc.posterior.base import Data
from bvm_pymc.posterior.references import at_scores
from bvm_pymc.priors import graphs
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.priors.local import conditional_rows
from bvm_pymc.priors.marginals import Marginals, landmarks
from bvm_pymc.priors.skeleton import Skeleton
from bvm_pymc.priors.survey import Survey, survey
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.threads import mapped
from bvm_pymc.tv.levels import OnLevels
from bvm_pymc.tv.quadrature import integrate
from bvm_pymc.tv.sampled import Density

_SCORES = np.linspace(-4.5, 4.5, 73)
_CORE = np.array([-7.5, -3.5, 0, 3.5, 7.5])
_ROWS_AT_ONCE = 3000
_TOLERANCE = 1e-5
# Deep in a funnel a conditional density is mostly rounding, and not worth resolving.
_ROOM = 100


class _MixtureOfProducts(Density):
    grid: Grid
    _between: Between | None = None

    def __init__(self, data: Data, kept: Ints) -> None:
        self._data, self._kept = data, kept
        self._others = np.setdiff1d(np.arange(data.design.size), kept)
        #: By node: the log integral of the arms that are not kept, every arm's quantiles, and
        #: the error.
        self._at_node: dict[bytes, tuple[float, Floats, float]] = {}

    @abstractmethod
    def _rows(self, nodes: Floats) -> tuple[Floats, ArmLikelihoods, Survey, Ints]:
        """Return each node's log weight, and a likelihood and a prior for each node and arm."""

    def _cover(self, starts: Floats, rivals: Floats, tolerance: float) -> None:
        most = int(np.clip(250_000 / self._data.design.size, 400, 20_000))
        self._adopt(cover(self._log_evidence, starts, rivals, tolerance, most))

    def _adopt(self, grid: Grid) -> None:
        self.grid = grid
        self._nodes = np.vstack(grid.nodes)
        self._weights = np.exp(np.concatenate(grid.log_masses) - grid.log_total) / 2
        rest, tables, errors = zip(*(self._at_node[x.tobytes()] for x in self._nodes), strict=True)
        self._log_rest = np.array(rest) + np.log(grid.step).sum() - grid.log_total
        self._tables = np.vstack(tables)
        self.error = grid.error + float(self._weights @ errors)

    def _log_evidence(self, nodes: Floats) -> Floats:
        chunks = min(len(nodes) * self._data.design.size // _ROWS_AT_ONCE + 1, len(nodes))
        return np.concatenate(list(mapped(self._integrated, np.array_split(nodes, chunks))))

    def _integrated(self, nodes: Floats) -> Floats:
        log_weight, likelihoods, priors, prior_row = self._rows(nodes)
        mesh = integrate(
            lambda x, row: (
                likelihoods.log_density(x, row) + priors.log_density(x, prior_row[row])
            )[None],
            arms.breaks(likelihoods, priors, prior_row, _CORE, -18.0),
            _TOLERANCE,
            _ROOM,
        )
        arms.require_proper(mesh, 0, priors, prior_row)
        by_arm = mesh.log_total.reshape(len(nodes), -1)
        tables = mesh.quantiles(0, _SCORES).reshape(*by_arm.shape, -1)
        # The roughness of a panel overstates the error of its integral by orders of magnitude.
        errors = mesh.error[0] / 10 + arms.unseen_mass(mesh, 0, likelihoods, priors, prior_row)
        rest = log_weight + by_arm[:, self._others].sum(axis=1)
        figures = zip(rest, tables, errors.reshape(by_arm.shape).sum(axis=1), strict=True)
        self._at_node.update(zip((node.tobytes() for node in nodes), figures, strict=True))
        return log_weight + by_arm.sum(axis=1)

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(self._kept, count, None, rng)

    def draw_for_marginals(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self.draw_of(self._kept, group, count, rng)

    def draw_of(self, parameters: Ints, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(parameters, count, self._between, rng)

    def _drawn(
        self, parameters: Ints, count: int, between: Between | None, rng: np.random.Generator
    ) -> Floats:
        levels = uniforms(count, len(parameters) + 1, rng)
        scores = special.ndtri(levels[:, 1:])

        def at(node: Ints) -> Floats:
            row = node[:, None] * self._data.design.size + parameters
            return at_scores(self._tables, _SCORES, row, scores)

        if between:
            nodes, shares = between.at(levels[:, 0])
            around = np.stack([at(node) for node in nodes.T])
            # Unclipped, a draw could pass a bound of the prior.
            return np.einsum("dn,ndp->dp", shares, around).clip(around.min(0), around.max(0))
        node = np.empty(count, dtype=np.intp)
        node[np.argsort(levels[:, 0])] = resample(self._weights, count, rng)
        return at(node)


class SharedSigma(_MixtureOfProducts):
    """Independent priors and one unknown σ."""

    method = "quadrature over sigma and each arm, then Sobol points"

    def __init__(self, data: Data, marginals: Marginals, kept: Ints) -> None:
        super().__init__(data, kept)
        self._marginals = marginals
        self.most_points = int(np.clip(2**20 // len(kept), 2**10, 2**15))
        self.target = Density.target if len(kept) > 4 else 5e-5
        width = (2 * data.statistics.rows.sum()) ** -0.5
        starts = np.log(data.normal.sigma[0]) + width * np.arange(-2.0, 3)[:, None]
        self._cover(starts, crests(self._log_evidence, starts[2], np.eye(1)), 1e-6)

    def _rows(self, nodes: Floats) -> tuple[Floats, ArmLikelihoods, Survey, Ints]:
        data, precision = self._data, np.exp(-2 * nodes[:, 0].clip(-300, 300))
        statistics = data.statistics
        weight = np.outer(precision, statistics.count).ravel()
        average = np.tile(statistics.estimate.ravel(), len(nodes))
        log_weight = -statistics.rows.sum() * nodes[:, 0] - statistics.rss.sum() * precision / 2
        likelihoods = ArmLikelihoods(data.design.family, data.scale, weight, average)
        return (
            log_weight,
            likelihoods,
            self._marginals.survey,
            np.tile(self._marginals.row, len(nodes)),
        )

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        # With a pooled σ only an arm that was never pulled is left out, and it has no likelihood.
        statistics, marginals = self._data.statistics, self._marginals
        theta = np.zeros((len(points), self._data.design.size))
        theta[:, self._kept] = points
        half_rows = statistics.rows.sum() / 2
        squares = statistics.rss.sum() + excess_squares(statistics, theta).sum(axis=1)
        logs = special.gammaln(half_rows) - np.log(2) - half_rows * np.log(squares / 2)
        prior = marginals.survey.log_density(points.T, marginals.row[self._kept])
        log_rest = self._log_rest[0] - self._rows(self._nodes[:1])[0][0] - np.log(self.grid.step[0])
        return (logs + np.where(prior < np.inf, prior, -np.inf).sum(axis=0) + log_rest)[None]


class SharedHyperparameters(_MixtureOfProducts):
    """A hierarchical prior on a bandit."""

    method = "grid over the hyperparameters, quadrature on each arm, then stratified sampling"
    target = 3.5e-3

    def __init__(
        self, data: Data, conditional: Conditional, kept: Ints, rng: np.random.Generator
    ) -> None:
        super().__init__(data, kept)
        self._conditional = conditional
        self._likelihoods = ArmLikelihoods.of(data.design, data.statistics, data.scale)
        self._numbers = graphs.numbers_in(conditional.prior.vector)
        self.most_points = 2**12
        hyper = conditional.plausible_hyper(
            *self._likelihoods.bulk, 12 * conditional.hyper.size, rng
        )
        self._cover(hyper, self._suiting_the_data(hyper, rng), 1e-3)
        if not conditional.is_exchangeable or len(kept) == 1:
            self._require_overlapping_nodes()

    def _adopt(self, grid: Grid) -> None:
        super()._adopt(grid)
        quantiles = self._tables[:, np.isin(_SCORES, [-1.5, -0.5, 0.5, 1.5])]
        by_node = (len(self._nodes), -1)
        centres = (quantiles[:, 1:] + quantiles[:, :-1]).reshape(by_node) / 2
        self._between = Between.if_needed(grid, centres, np.diff(quantiles).reshape(by_node))
        self.draw_error = self._between.error if self._between else 0.0
        width, (centre, spread) = len(self._kept), self._likelihoods.bulk
        rng, count = np.random.default_rng(0), -(-64 // width)
        around = rng.normal(centre[self._kept], 2 * spread[self._kept], (count, width))
        probes = np.vstack([self.draw(0, count, rng), around])
        table = self._log_prior(probes, self._nodes).reshape(-1, len(self._nodes))
        self._skeleton = Skeleton.of(table[:: len(table) // 256 + 1])
        budget = 8192 if self._skeleton else 1024
        self.levels = int(np.clip(2 ** round(np.log2(budget / width)), 48, 512))

    def _suiting_the_data(self, starts: Floats, rng: np.random.Generator) -> Floats:
        """Return the hyperparameters that the data alone favour, where a second peak may lie."""
        theta = rng.normal(*self._likelihoods.bulk)[None]
        theta = np.where(self._is_inside(theta), theta, self._likelihoods.bulk[0])

        def fit(nodes: Floats) -> Floats:
            logs = self._log_prior(theta[:, self._kept], nodes).sum(axis=(0, 1))
            return np.where(self._conditional.log_hyper(nodes) > -np.inf, logs, -np.inf)

        return summit(fit, starts)

    def _require_overlapping_nodes(self) -> None:
        """Refuse an arm tied so tightly to a hyperparameter that the grid makes a comb of it.

        Among exchangeable arms a tight tie is real: it holds them all on a line.
        """
        tables = self._tables.reshape(len(self._nodes), -1, len(_SCORES))[:, self._kept]
        low, middle, high = (tables[..., np.abs(_SCORES - x).argmin()] for x in (-1, 0, 1))
        between = np.sqrt(self._weights @ (middle - self._weights @ middle) ** 2)
        if self._weights @ (high - low < 0.5 * between).any(axis=1) > 0.02:
            raise Unresolved

    def _rows(self, nodes: Floats) -> tuple[Floats, ArmLikelihoods, Survey, Ints]:
        conditional, size = self._conditional, self._data.design.size
        each = 1 if conditional.is_exchangeable else size
        marks = np.hstack(
            [
                np.tile(landmarks(self._numbers, each, self._likelihoods.range), (len(nodes), 1)),
                np.repeat(conditional.constrained(nodes), each, axis=0),
            ]
        )
        priors = survey(conditional_rows(conditional, nodes), marks, None, _TOLERANCE / 10, _ROOM)
        likelihoods = self._likelihoods.take(np.tile(np.arange(size), len(nodes)))
        prior_row = np.arange(len(nodes) * size) // (size // each)
        return conditional.log_hyper(nodes), likelihoods, priors, prior_row

    def refine(self) -> bool:
        with suppress(Unresolved):
            if len(self._nodes) * self._data.design.size < 30_000 and len(self._nodes) < 3000:
                self._adopt(self.grid.refined(self._log_evidence))
                return True
        return False

    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        return self.log_on_levels(OnLevels.of(points), rng)

    def log_on_levels(self, draws: OnLevels, rng: np.random.Generator) -> Floats:
        own = self._likelihoods.log_density(draws.values.T, self._kept)
        own[~self._is_inside(draws.values).T] = -np.inf
        sums, coefficients = self._summed_prior(draws, rng)
        found = []
        for part in np.array_split(sums, len(sums) * len(self._nodes) // 2**16 + 1):
            logs = (part if coefficients is None else part @ coefficients) + self._log_rest
            halves = np.split(logs, [len(self.grid.nodes[0])], axis=1)
            found.append([log_sum(half, axis=1) for half in halves])
        return np.hstack(found) + draws.summed(own[..., None]).T

    def _summed_prior(
        self, draws: OnLevels, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        """Return each point's log prior at every node; or at a few, and how they give the rest."""
        if skeleton := self._skeleton:
            # Two more nodes confirm the skeleton at these very values.
            others, terms = resample(self._weights, 2, rng), len(skeleton.columns)
            table = self._log_prior(draws.values, self._nodes[np.r_[skeleton.columns, others]])
            rows = table.reshape(-1, terms + 2)
            if skeleton.gives(rows[:, :terms], others, rows[:, terms:]):
                return draws.summed(table[..., :terms]), skeleton.coefficients
        return draws.summed(self._log_prior(draws.values, self._nodes)), None

    def _log_prior(self, values: Floats, nodes: Floats) -> Floats:
        """Return log π(θₖ | h) as ``(kept, values, nodes)``. It is arbitrary outside the range."""
        theta = np.tile(self._likelihoods.bulk[0], (len(values), 1))
        theta[:, self._kept] = np.where(self._is_inside(values), values, theta[:, self._kept])
        table = self._conditional.log_each(
            np.broadcast_to(theta, (len(nodes), *theta.shape)), nodes
        )
        return table.T[self._kept]

    def _is_inside(self, values: Floats) -> Bools:
        lower, upper = self._likelihoods.range
        return (lower < values) & (values < upper)
