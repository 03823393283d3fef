"""Continue an experiment, and see when the prior washes out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bvm_pymc.check.verdict import DEFAULT_THRESHOLD, require_threshold, verdict_of
from bvm_pymc.errors import InputError
from bvm_pymc.families import Scale
from bvm_pymc.integration.points import uniforms
from bvm_pymc.misfit.check import model_check
from bvm_pymc.posteriors.base import Gap
from bvm_pymc.posteriors.cases import Cases, LogRatio, Method, NormalDraws, Question
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.many_logs import method_for
from bvm_pymc.posteriors.one_log import compare
from bvm_pymc.priors.forms import Prior, as_prior
from bvm_pymc.simulation.experiment import Experiment
from bvm_pymc.simulation.streams import ANALYSIS, TRUTHS, stream
from bvm_pymc.statistics import Statistics
from bvm_pymc.support.arguments import entropy_of, whole
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.stop import Stop
from bvm_pymc.support.threads import usable_cores
from bvm_pymc.trajectory import Trajectory
from bvm_pymc.trust.allocations import topped_up, uniform
from bvm_pymc.trust.forecast_result import Forecast
from bvm_pymc.trust.replay import Replay, workers

#: The defaults spend about this many nanoseconds of effort on simulation, and again on analysis.
_BUDGET = 1.5e10
_FEWEST, _MOST = 16, 128
_PER_TASK = 32
#: Checkpoints to each doubling of the further steps. Only the last is analysed at first.
_PER_DOUBLING = 8
#: Antithetic pairs of points for a TV that is far from the threshold, and for one near it.
_ROUGH, _FINE = 8, 128


def forecast(
    log: Trajectory,
    policy: Any,
    prior: Any,
    *,
    max_steps: int | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    scale: Scale = "mean",
    batch_size: int | None = None,
    replicates: int | None = None,
    random_seed: Any = 0,
    cores: int | None = None,
    progressbar: bool = True,
) -> Forecast:
    """Say how many more steps the prior needs to wash out and stay so.

    The experiment is continued under truths drawn from the likelihood. The prior has no say in
    them, as one that conflicts with the data would forecast its own quick washout. The same truths
    are also continued under uniform allocation, and by topping up the arms with fewest pulls.

    Parameters
    ----------
    policy
        The one that will go on collecting data, in any form that `simulate` takes.
    prior, threshold, scale
        As in `washout`.
    max_steps
        How many more steps to look ahead. By default a million, or 200 times the log if that is
        more, and fewer where the policy is too slow to simulate so many in some seconds.
    batch_size
        The pulls between the policy's updates. By default, the log's median batch.
    replicates
        Continuations of each kind; by default 128, or as few as 16 for slow priors.

    Examples
    --------
    >>> import bvm_pymc as bvm
    >>> log = bvm.simulate(bvm.Bandit([0, 1]), bvm.UCB(), horizon=200, random_seed=1)
    >>> ahead = bvm.forecast(log, bvm.UCB(), "Normal(2, 0.5)", max_steps=50_000, progressbar=False)
    >>> ahead.summary()["steps"].lt(50_000).to_dict()
    {'policy': False, 'uniform': True, 'top up': True}
    """
    replay, seed, cores = (
        Replay(log, policy, batch_size, is_continued=True),
        entropy_of(random_seed),
        usable_cores(cores),
    )
    require_threshold(threshold)
    design, matched, stop = log.design, as_prior(prior, log.design), Stop()
    sizes = replay.batch_sizes
    size = None if sizes is None else whole("batch_size", np.ceil(np.median(sizes)))
    environment = replay.environment(size)
    first = environment.steps_in(log)
    question = Question(design, scale, 0.025, np.zeros((0, design.size)), _ROUGH, stop)
    analysis = method_for(matched, question, calls=16)
    if replicates is None:
        effort = analysis.effort + 200 * _FINE * design.size
        replicates = int(np.clip(_BUDGET / 64 / effort // 16 * 16, _FEWEST, _MOST))
    if whole("replicates", replicates, 2) * design.size > 2_000_000:
        raise InputError(f"A forecast has room for {2_000_000 // design.size:,} replicates here.")
    has_rivals = replay.has_rivals
    in_batches = design.is_bandit and design.family.summable
    if max_steps is None:
        effort = Experiment(environment, replay.policy, first + 10**6, _MOST, log).effort
        # Unless they can be drawn as totals, the two other allocations cost about as much.
        max_steps = _affordable(effort * (3 if has_rivals and not in_batches else 1), first)
    more = _further_steps(first, whole("max_steps", max_steps), size or 1)

    plans = {"policy": (environment, replay.policy, more)}
    if has_rivals:
        more = _further_steps(first, max_steps, 1)
        other = replay.environment(np.diff(more, prepend=0) if in_batches else None)
        for name, allocation in {"uniform": uniform, "top up": topped_up}.items():
            plans[name] = other, allocation(log.statistics.count, more), more
    truths = replay.plausible.draws(replicates, stream(seed, TRUTHS, 0))
    parts = np.split(truths, range(_PER_TASK, replicates, _PER_TASK))
    verdict = _verdict(Data(design, log.statistics, scale), matched, threshold)

    experiments = {
        name: Experiment(own, rule, first + int(more[-1]), replicates, log, stop=stop)
        for name, (own, rule, more) in plans.items()
    }
    # Compiling here keeps threads from doing it twice.
    loops = {name: experiment.compiled_loop for name, experiment in experiments.items()}
    if loops["policy"] is None:
        cores = 1

    def task(name: str, index: int) -> Floats:
        theta, more = parts[index], plans[name][2]
        statistics = replay.statistics(
            experiments[name], seed, index, theta, first + more, name == "policy"
        )
        theta = theta if scale == "mean" else design.family.to_natural(theta)
        gaps = _Gaps(analysis.method, question, statistics, theta, stream(seed, ANALYSIS, index))
        return _steps_needed(gaps, more, threshold, verdict == "washed out")

    jobs = [(name, index) for name in plans for index in range(len(parts))]
    with workers(cores, stop, len(jobs), "Forecast", progressbar) as mapped:
        needed = np.concatenate(mapped(task, *zip(*jobs, strict=True))).reshape(len(plans), -1)
    checked = model_check(log)
    return Forecast(
        pd.DataFrame(needed.T, columns=list(plans)),
        int(max_steps),
        threshold,
        verdict,
        f"{experiments['policy'].policy}" + (f", in batches of {size:,}" if size else ""),
        matched.description,
        replay.notes,
        checked.findings,
        checked.unchecked,
    )


def _affordable(effort: float, first: int) -> int:
    """Return the default `max_steps`, given the effort of one continuation by a million steps."""
    affordable = 10**6 * _BUDGET / _MOST / effort
    return int(float(f"{max(min(max(10**6, 200 * first), affordable), 1000):.1g}"))


def _further_steps(first: int, most: int, batch: int) -> Ints:
    """Return checkpoints that grow geometrically, each a whole number of batches but the last."""
    doublings = np.log2(most / min(max(first / 64, batch), most))
    steps = most / 2 ** (np.arange(doublings * _PER_DOUBLING + 1) / _PER_DOUBLING)
    return np.unique(np.minimum(np.ceil(steps / batch) * batch, most)).astype(np.int64)


def _verdict(data: Data, prior: Prior, threshold: float) -> str:
    if not data.normal.exists.all():
        return verdict_of(None, None, threshold)
    comparison = compare(data, prior)
    return verdict_of(comparison.joint(Gap.TV), comparison.joint(Gap.PRIOR_EFFECT), threshold)


class _Judged(Cases):
    """Cases that must each be right, and whose `tv` is the larger of TV and the prior's effect."""

    def tv(self, log_ratio: LogRatio, rng: np.random.Generator) -> Floats:
        design, (count, size) = self.question.design, self.truth.shape
        points, shift = uniforms(self.question.pairs, size, rng), rng.random((count, size))
        has_shape = design.is_bandit and not design.sigma_is_known
        ratios, flat = [], []
        with np.errstate(all="ignore"):
            for batch in self.batches:
                shifted = points[batch, None] + shift
                scores = special.ndtri((shifted - (shifted >= 1)).clip(1e-12))
                draws = NormalDraws(self, scores, rounding=1e-6)
                ratios.append(np.exp(np.minimum(log_ratio(draws), 30)))
                if has_shape:
                    # It counts only where TV is small, so near 1.
                    flat.append(np.exp(draws.log_shape))
            gap = np.maximum(1 - np.vstack(ratios), 0).mean(axis=0)
            if has_shape:
                posterior, other = (x / x.sum(axis=0) for x in map(np.vstack, (ratios, flat)))
                gap = np.fmax(gap, np.abs(posterior - other).sum(axis=0) / 2)
        return np.where(self.has_normal, gap, 1.0)


@dataclass(frozen=True)
class _Gaps:
    """The distance from washout of any replicate at any checkpoint."""

    method: Method
    question: Question
    statistics: Statistics
    truth: Floats
    rng: np.random.Generator

    def __call__(self, replicate: Ints, checkpoint: Ints, pairs: int) -> Floats:
        if not len(replicate):
            return np.zeros(0)
        question = replace(self.question, pairs=pairs)
        cases = _Judged(question, self.statistics[replicate, checkpoint], self.truth[replicate])
        gaps, chosen = np.ones(len(cases)), np.flatnonzero(cases.has_normal)
        if len(chosen):
            gaps[chosen] = self.method(cases.take(chosen), self.rng).tv
        return gaps


def _steps_needed(gaps: _Gaps, more: Ints, threshold: float, is_washed_out: bool) -> Floats:
    """Return when each replicate last passes below the threshold; ∞ if it ends above."""
    count, order = len(gaps.truth), np.arange(len(more))
    found = np.full((count, len(more)), np.nan)

    def measure(wanted: Bools, pairs: int) -> None:
        replicate, checkpoint = np.nonzero(wanted)
        found[wanted] = gaps(replicate, checkpoint, pairs)

    def last_above(limit: float) -> Ints:
        return np.where(found > limit, order, -1).max(axis=1)[:, None]

    is_coarse = np.broadcast_to((len(more) - 1 - order) % _PER_DOUBLING == 0, found.shape)
    measure(is_coarse & (order == order[-1]), _FINE)
    is_open = found[:, -1:] <= threshold
    measure(is_coarse & is_open & np.isnan(found), _ROUGH)
    is_near = (found > threshold / 3) & (order > last_above(3 * threshold)) & (order < order[-1])
    measure(is_near, _FINE)
    after = order - last_above(threshold)
    measure(is_open & (after > 0) & (after < _PER_DOUBLING) & ~is_coarse, _FINE)

    last, rows = last_above(threshold)[:, 0], np.arange(count)
    following = np.minimum(last + 1, len(more) - 1)
    with np.errstate(all="ignore"):
        above, below = np.log(found[rows, last]), np.log(found[rows, following])
        share = np.nan_to_num((above - np.log(threshold)) / (above - below), nan=1.0)
    steps = np.ceil(more[last] + share * (more[following] - more[last]))
    steps[last < 0] = 0 if is_washed_out else more[0]
    return np.where(is_open[:, 0], steps, np.inf)
