"""The posterior under any proper prior, by importance sampling on the prior's own inputs.

Two kinds of proposal share each point by the balance heuristic (Veach and Guibas, 1995). One draws
the inputs, where a ridge, an atom or a funnel's neck is ordinary. The other draws the parameters
and solves for the inputs, which suits data that outweigh the prior. A point needs only one of them
to reach it. The normaliser therefore owes nothing to a density of θ, and that density is needed
only at the normal's draws, which never land on a ridge or an atom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bvm_pymc.families.ranges import unbounded
from bvm_pymc.integration.grid import Unresolved
from bvm_pymc.integration.inversion import Inversion, Solution, grouped
from bvm_pymc.integration.newton import SAME
from bvm_pymc.integration.mixture import Mixture, best_mixture, log_sum
from bvm_pymc.integration.particles import Particles, Target
from bvm_pymc.integration.points import GROUPS, resample, sampling_error
from bvm_pymc.likelihood import Likelihood
from bvm_pymc.priors.inputs import Inputs
from bvm_pymc.priors.latent import finite
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.tv.sampled import Density

#: How many inputs the evaluations of one integral may work through.
_BUDGET = 1.2e7
_PARTICLES, _TRIAL_POINTS, _FIT_POINTS, _ROUNDS = 2048, 2**13, 2048, 2
#: The share of a proposal that keeps to the prior, which bounds the weights of what it has missed.
_DEFENSIVE = 1 / 8
_CHUNK, _FEWEST_POINTS = 2**13, 256
#: Between these shares, the proposal on the inputs draws as many points as it accounts for.
_LEAST_SHARE = 1 / 8


class _Points(NamedTuple):
    inputs: Floats
    theta: Floats
    #: The posterior, unnormalised, over the mixture of both proposals.
    log_weight: Floats
    #: The share of that mixture which comes from solving.
    solved_share: Floats
    #: This point's own estimate of the unnormalised density of its θ; ∞ if solving cannot reach it.
    log_estimate: Floats


class _Proposals(NamedTuple):
    of_inputs: Mixture
    #: Of the outputs, and then the inputs that are not always solved for.
    of_outputs: Mixture
    #: Outcomes of the live branches, and their chances.
    outcomes: Bools
    chances: Floats
    #: The share of the points that `of_inputs` draws.
    share: float


class GeneralPosterior(Density):
    """`guess` says where the likelihood lies. All parameters but those kept are integrated out."""

    method = "importance sampling on the prior's own inputs, with Sobol points"
    takes_turns = draws_share_noise = True

    @np.errstate(all="ignore")
    def __init__(
        self,
        prior: Inputs,
        likelihood: Likelihood,
        guess: Mixture,
        kept: Ints,
        rng: np.random.Generator,
    ) -> None:
        within, cost = likelihood.traits.within, likelihood.cost
        self._prior, self._likelihood, self._within, self._kept = prior, likelihood, within, kept
        normal = self._standardise(guess.reordered(kept))
        base = Mixture.normal(prior.centre, np.diag(1.25 * prior.scale))
        particles = Particles(Target(lambda x: self._evaluate(x)[1], base), base, _PARTICLES, rng)
        if not particles.arrived:
            raise Unresolved
        particles.mix(1)
        typical = np.vstack([particles.points, base.draw(256, rng)])
        rounding = np.spacing(np.abs(self._origin).max() + 1e-300) / self._unit.min() + 1e-14
        self._inversion = Inversion(self._outputs, typical, prior.branches, rounding)
        others = self._inversion.others
        self._is_exact = not len(others) and not self._inversion.live.any()
        self.target, self._copies = (5e-4, 1) if self._is_exact else (2.5e-3, 4)
        root = linalg.block_diag(normal.roots[0], base.roots[0][np.ix_(others, others)])
        self._defences = (
            base.widened(),
            Mixture.normal(np.r_[normal.means[0], prior.centre[others]], root).widened(),
        )
        self._seen = self._inversion.outcomes(typical)[:, self._inversion.live]

        even = np.ones(_PARTICLES)
        self._proposals = self._fitted(particles.points, even, even, 0.5, 0.5, rng)
        for _ in range(_ROUNDS):
            points = self._weighted(_TRIAL_POINTS, rng)
            weights = _capped(points.log_weight)
            by_solving, by_inputs = (
                weights * np.sqrt(x) for x in (points.solved_share, 1 - points.solved_share)
            )
            share = min(
                max(1 - float(weights @ points.solved_share), _LEAST_SHARE), 1 - _LEAST_SHARE
            )
            self._proposals = self._fitted(
                points.inputs, by_inputs, by_solving, share, _DEFENSIVE, rng
            )
        steps = self._inversion.evaluations / (_ROUNDS * _TRIAL_POINTS)
        self._most = int(np.clip(_BUDGET / (cost + (steps + 4) * prior.size), 2**15, 2**20))
        self._integrate(rng)

    @property
    def most_points(self) -> int:  # type: ignore[override]
        affordable = np.clip(self._most / GROUPS / self._copies, _FEWEST_POINTS, 2**15)
        return 2 ** int(np.log2(affordable))

    def refine(self) -> bool:
        if self._is_exact or 2 * _FEWEST_POINTS * GROUPS * self._copies > self._most:
            return False
        self._copies *= 4
        return True

    def draw(self, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(group, count, rng).theta[:, self._kept]

    def draw_of(self, parameters: Ints, group: int, count: int, rng: np.random.Generator) -> Floats:
        return self._drawn(group, count, rng).theta[:, parameters]

    def at_own_draws(
        self, group: int, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A draw's own inputs count as one of the copies, as fresh ones may miss its ridge."""
        own, copies = self._drawn(group, count, rng), 1 if self._is_exact else 2 * self._copies
        points, logs = own.theta[:, self._kept], own.log_estimate - self._log_total
        if copies > 1:
            fresh = log_sum(self.log_density(points, rng)) + np.log((copies - 1) / 2)
            logs = np.logaddexp(logs, fresh) - np.log(copies)
        return points, logs[None]

    @np.errstate(all="ignore")
    def log_density(self, points: Floats, rng: np.random.Generator) -> Floats:
        outputs, log_slope = self._linked(points)
        halves = 1 if self._is_exact else 2
        found = np.full((halves, len(points)), -np.inf)
        inside = np.flatnonzero(np.isfinite(log_slope) & bool(self._inversion.carriers))
        for rows in np.array_split(inside, len(inside) * self._copies // _CHUNK + 1):
            for half in range(halves * bool(len(rows))):
                found[half, rows] = self._log_mean(outputs[rows], rng) + log_slope[rows]
        return finite(found) - self._log_total

    def _log_mean(self, outputs: Floats, rng: np.random.Generator) -> Floats:
        """Estimate the outputs' unnormalised density, with the other inputs integrated out."""
        drawn, log_margin = self._proposals.of_outputs.complete(outputs, self._copies, rng)
        drawn = drawn.reshape(-1, drawn.shape[2])
        solution, outcomes = self._solved(drawn, rng)
        logs, rows = np.full(len(drawn), -np.inf), np.flatnonzero(solution.log_volume > -np.inf)
        if len(rows):
            solution = Solution._make(x[rows] for x in solution)
            proposal = self._log_solving(drawn[rows, : outputs.shape[1]], solution, outcomes[rows])
            logs[rows] = finite(self._evaluate(solution.inputs)[1] - proposal)
        return log_sum(logs.reshape(len(outputs), -1), 1) + log_margin - np.log(self._copies)

    def _integrate(self, rng: np.random.Generator) -> None:
        """Draw points until the normaliser is precise enough, or the budget is spent."""
        count = 2048
        self._groups = [self._weighted(count, rng) for _ in range(GROUPS)]
        while True:
            logs = np.array([x.log_weight for x in self._groups])
            if logs.max() == -np.inf:
                raise Unresolved
            weights = np.exp(logs - logs.max())
            weights /= weights.sum()
            # Where one point holds much, others like it may be yet to come: three, at this level.
            self.error = float(GROUPS * sampling_error(weights.sum(axis=1)) + 3 * weights.max())
            if self.error < 2 * self.target or 2 * GROUPS * count > self._most:
                break
            more = (self._weighted(count, rng) for _ in range(GROUPS))
            self._groups = [_joined(x) for x in zip(self._groups, more, strict=True)]
            count *= 2
        self._log_total = float(log_sum(logs.ravel()) - np.log(logs.size))
        self.draw_error = 3 * float(weights.max())
        self._groups = [_Points._make(y[x.theta[:, 0].argsort()] for y in x) for x in self._groups]
        draws = _joined([self._drawn(group, 256, rng) for group in range(GROUPS)])
        is_unsolved = draws.log_estimate == np.inf
        self.without_density = float(is_unsolved.mean())
        if is_unsolved.any():
            self.unseen = float(
                self._inversion.has_density(draws.inputs[is_unsolved]).sum() / len(is_unsolved)
            )

    def _drawn(self, group: int, count: int, rng: np.random.Generator) -> _Points:
        own = self._groups[group]
        chosen = resample(np.exp(own.log_weight - own.log_weight.max()), count, rng)
        return _Points._make(x[chosen] for x in own)

    def _weighted(self, count: int, rng: np.random.Generator) -> _Points:
        """Draw from both proposals, and weight each point by the chance that either gives it."""
        proposals, inversion, size = self._proposals, self._inversion, len(self._kept)
        own = int(count * proposals.share) if inversion.carriers else count
        inputs = proposals.of_inputs.draw(own, rng)
        outputs, outcomes = self._unforced(inputs), inversion.outcomes(inputs)
        solution = inversion.solve(outputs, inputs, outcomes)
        is_same = (np.abs(solution.inputs - inputs) < SAME * (1 + np.abs(inputs))).all(axis=1)
        solution = Solution(
            inputs, np.where(is_same, solution.log_volume, -np.inf), solution.carried_by
        )
        if own < count:
            drawn = proposals.of_outputs.draw(count - own, rng)
            solved, forced = self._solved(drawn, rng)
            solution = Solution._make(map(np.concatenate, zip(solution, solved, strict=True)))
            outputs, outcomes = np.vstack([outputs, drawn[:, :size]]), np.vstack([outcomes, forced])
        theta, logs = self._evaluate(solution.inputs)
        solving = self._log_solving(outputs, solution, outcomes)
        logs[own:][solving[own:] == -np.inf] = -np.inf
        by_inputs = np.log(own / count) + proposals.of_inputs.log_density(solution.inputs)
        by_solving = np.log1p(-own / count) + solving
        both = np.logaddexp(by_inputs, by_solving)
        log_estimate = (
            logs
            - solving
            + proposals.of_outputs.margin(tuple(range(size))).log_density(outputs)
            + self._linked(theta[:, self._kept])[1]
        )
        log_estimate[solving == -np.inf] = np.inf
        shares = np.nan_to_num(np.exp(by_solving - both))
        return _Points(solution.inputs, theta, finite(logs - both), shares, log_estimate)

    def _solved(self, drawn: Floats, rng: np.random.Generator) -> tuple[Solution, Bools]:
        """Solve for rows of outputs and other inputs, each with drawn outcomes of the branches."""
        proposals, inversion, size = self._proposals, self._inversion, len(self._kept)
        inputs = np.zeros((len(drawn), self._prior.size))
        inputs[:, inversion.others] = drawn[:, size:]
        # Steps of the golden ratio spread any run of consecutive rows evenly over the outcomes.
        levels = (rng.random() + np.arange(len(drawn)) * (np.sqrt(5) - 1) / 2) % 1
        chosen = np.searchsorted(proposals.chances.cumsum()[:-1], levels)
        outcomes = inversion.outcomes(inputs, proposals.outcomes[chosen])
        return inversion.solve(drawn[:, :size], inputs, outcomes), outcomes

    def _log_solving(self, outputs: Floats, solution: Solution, outcomes: Bools) -> Floats:
        """Return the log density with which solving proposes these inputs."""
        proposals, inversion, size = self._proposals, self._inversion, len(self._kept)
        logs = np.full(len(outputs), -np.inf)
        for index, rows in grouped(
            np.where(solution.log_volume > -np.inf, solution.carried_by, -1)
        ):
            given = np.flatnonzero(~np.isin(inversion.others, inversion.carriers[index]))
            margin = proposals.of_outputs.margin(tuple(np.r_[:size, size + given]))
            points = np.hstack(
                [outputs[rows], solution.inputs[np.ix_(rows, inversion.others[given])]]
            )
            logs[rows] = finite(margin.log_density(points) + solution.log_volume[rows])
        if len(proposals.chances) > 1 or inversion.live.any():
            known, own = (_codes(x) for x in (proposals.outcomes, outcomes[:, inversion.live]))
            place = np.searchsorted(known, own).clip(max=len(known) - 1)
            logs += np.where(known[place] == own, np.log(proposals.chances[place]), -np.inf)
        return logs

    def _fitted(
        self,
        inputs: Floats,
        by_inputs: Floats,
        by_solving: Floats,
        share: float,
        defence: float,
        rng: np.random.Generator,
    ) -> _Proposals:
        inversion, fits = self._inversion, []
        outputs = self._unforced(inputs)
        by_solving = by_solving * (np.abs(outputs) < 1e100).all(axis=1)
        pairs = (inputs, by_inputs), (np.hstack([outputs, inputs[:, inversion.others]]), by_solving)
        for (points, weights), fallback in zip(pairs, self._defences, strict=True):
            # A covariance needs several points for each dimension.
            if weights.sum() ** 2 > 4 * points.shape[1] * (weights @ weights) > 0:
                own = best_mixture(points[resample(weights, _FIT_POINTS, rng)], rng)
                used = np.flatnonzero(weights > 1e-6 * weights.max())
                fallback = (
                    own.refit(points[used], weights[used], 2).widened().beside(fallback, defence)
                )
            fits.append(fallback)
        outcomes = inversion.outcomes(inputs)[:, inversion.live]
        every = np.vstack([self._seen, outcomes[by_inputs + by_solving > 0]])
        _, first, back = np.unique(_codes(every), True, True)
        weights = np.r_[np.zeros(len(self._seen)), by_solving[by_inputs + by_solving > 0]]
        self._seen = every[first]
        chances = np.bincount(back, weights) + (weights.sum() or 1) * defence / len(first)
        return _Proposals(fits[0], fits[1], self._seen, chances / chances.sum(), share)

    def _evaluate(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return θ, and the log of the prior times the likelihood."""
        theta, logs = self._prior.evaluate(inputs)
        # A value that has rounded to the end of its range lies just inside.
        for end, other in (self._within, self._within[::-1]):
            if np.isfinite(end):
                theta = np.where(
                    theta == end, end + np.sign(other - end) * max(np.spacing(end), 1e-300), theta
                )
        return theta, finite(logs + self._likelihood(theta))

    def _standardise(self, guess: Mixture) -> Mixture:
        """Choose the outputs' origin and units, and return the guess in them."""
        (lower, upper), mean, root = self._within, guess.means[0], guess.roots[0]
        sd = np.linalg.norm(root, axis=1)
        room = np.minimum(sd, upper - lower) / 4
        mean = mean.clip(lower + room, upper - room)
        self._origin, self._unit = unbounded(mean, self._within), sd * self._slopes(mean)
        return Mixture.normal(np.zeros(len(mean)), root / sd[:, None])

    def _slopes(self, theta: Floats) -> Floats:
        gaps = [np.abs(theta - end) for end in self._within if np.isfinite(end)]
        return sum((1 / gap for gap in gaps), np.zeros(theta.shape)) + (not gaps)

    def _linked(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the outputs, and log |∂outputs/∂θ|, which is NaN outside the range.

        They are log-odds or logs, in which most priors are linear.
        """
        outputs = (unbounded(theta, self._within) - self._origin) / self._unit
        return outputs, np.log(self._slopes(theta) / self._unit).sum(axis=1) + 0 * outputs.sum(
            axis=1
        )

    def _outputs(self, inputs: Floats, settings: Floats) -> tuple[Floats, Floats]:
        theta, gaps = self._prior.theta(inputs, settings)
        return (unbounded(theta[:, self._kept], self._within) - self._origin) / self._unit, gaps

    def _unforced(self, inputs: Floats) -> Floats:
        return self._outputs(inputs, np.full((len(inputs), self._prior.branches), -1.0))[0]


def _capped(logs: Floats) -> Floats:
    """Return weights that add up to 1, with the largest few levelled so as not to rule a fit."""
    cap = np.sort(logs)[-int(np.sqrt(len(logs)))]
    if logs.max() == -np.inf:
        raise Unresolved
    weights = np.exp(np.minimum(logs - max(cap, logs.max() - 700), 0))
    return weights / weights.sum()


def _codes(outcomes: Bools) -> np.ndarray:
    return outcomes @ np.random.default_rng(0).integers(
        2**63, size=outcomes.shape[1], dtype=np.uint64
    )


def _joined(parts: Sequence[_Points]) -> _Points:
    return _Points._make(map(np.concatenate, zip(*parts, strict=True)))
