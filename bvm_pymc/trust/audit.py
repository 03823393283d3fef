"""Replay a design across the truths that its log cannot rule out, and measure coverage."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from bvm_pymc.confidence.targets import (
    estimates_of,
    measured_targets,
    require_level,
    spreads_of,
)
from bvm_pymc.errors import InputError
from bvm_pymc.families import Scale
from bvm_pymc.labels import named_contrasts, storable
from bvm_pymc.misfit.check import model_check
from bvm_pymc.posteriors.cases import Cases, Question
from bvm_pymc.posteriors.many_logs import method_for
from bvm_pymc.priors.forms import as_prior
from bvm_pymc.simulation.experiment import Experiment
from bvm_pymc.simulation.streams import ANALYSIS, TRUTHS, stream
from bvm_pymc.support.arguments import entropy_of, whole
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.matrices import values_of
from bvm_pymc.support.threads import usable_cores
from bvm_pymc.support.wording import argument, counted, listed
from bvm_pymc.trajectory import Trajectory
from bvm_pymc.trust.audit_result import Audit, standard_error
from bvm_pymc.trust.replay import Replay, workers

#: The default replicates spend about this many nanoseconds of effort on the search.
_BUDGET = 4e9
_FEWEST, _MOST = 200, 50_000
#: With no `replicates` given, an audit that needs more effort than this is refused.
_MOST_EFFORT = 2e12
_MOST_NUMBERS = 2 * 10**8


class _Replicates(NamedTuple):
    """``(replicates, targets)``, but for `pulls`."""

    #: The least credible level at which the interval holds the truth; 1 if there is none.
    needed: Floats
    wald_covers: Floats
    #: The inverse of the standard error that a noise of 1 would give.
    information: Floats
    has_no_interval: Bools
    pulls: Floats


def audit(
    log: Trajectory,
    policy: Any,
    prior: Any,
    *,
    contrasts: Any = None,
    ci_prob: float = 0.95,
    scale: Scale = "mean",
    batch_size: int | Sequence[int] | None = None,
    replicates: int | None = None,
    random_seed: Any = 0,
    cores: int | None = None,
    progressbar: bool = True,
) -> Audit:
    """Measure how often this prior's credible intervals cover the truth under this design.

    The experiment is simulated again at the MLE and at other truths that the log cannot rule out,
    ties above all. Each parameter's worst truth is then run afresh, so that its coverage is not
    the luckless one of many.

    Parameters
    ----------
    policy
        The one that collected the log, in any form that `simulate` takes.
    prior
        In any form that `washout` takes. It shapes the intervals, and never the truths.
    contrasts
        As in `intervals`. For a bandit, by default, the highest estimate minus the next.
    batch_size
        The pulls between the policy's updates: one number, or a list. By default, the log's own.
    replicates
        For each truth. By default as many as take some seconds, from 200 to 50,000.

    Examples
    --------
    >>> import bvm_pymc as bvm
    >>> design = bvm.BatchedBandit([0, 0], batch_size=10_000), bvm.Thompson()
    >>> log = bvm.simulate(*design, horizon=20_000, random_seed=1)
    >>> found = bvm.audit(log, bvm.Thompson(), "Normal(0, 1)", progressbar=False)
    >>> found.undercovers, found.stable
    (True, False)
    """
    replay, seed, cores = (
        Replay(log, policy, batch_size),
        entropy_of(random_seed),
        usable_cores(cores),
    )
    require_level(ci_prob)
    design, environment = log.design, replay.environment(replay.batch_sizes)
    design.family.range(scale)
    if contrasts is None:
        has_pair = design.is_bandit and design.size > 1
        contrasts = [[design.arms[arm] for arm in replay.plausible.leaders]] if has_pair else []
    named = named_contrasts(contrasts, design.parameters)
    scenarios = replay.plausible.scenarios(named, replay.has_rivals, stream(seed, TRUTHS, 0))
    truths = np.array(list(scenarios.values()))

    horizon = environment.steps_in(log)
    experiment = Experiment(environment, replay.policy, horizon, _MOST)
    weights = np.reshape(list(named.values()), (-1, design.size))
    question = Question(design, scale, (1 - ci_prob) / 2, weights, 1, experiment.stop, True)
    matched = as_prior(prior, design)
    analysis = method_for(matched, question, calls=4 * len(truths))
    effort = experiment.effort + analysis.effort
    replicates = _replicates(replicates, effort, len(truths), sum(weights.shape))
    per_task = int(np.clip(_BUDGET / 32 / effort, 4, 2**17 // design.size // design.shape[1] + 4))

    def task(index: int, chosen: Ints) -> _Replicates:
        theta = truths[chosen]
        statistics = replay.statistics(experiment, seed, index, theta, np.array([horizon]), True)
        theta = theta if scale == "mean" else design.family.to_natural(theta)
        cases = Cases(question, statistics[:, 0], theta)
        below = analysis.method(cases, stream(seed, ANALYSIS, index)).below
        estimate, se = estimates_of(cases.normal, weights)
        directions = cases.normal.directions
        missing = np.where(measured_targets(directions, weights), 0, np.nan)
        return _Replicates(
            np.nan_to_num(np.abs(2 * below - 1), nan=1.0),
            np.abs(estimate - values_of(theta, weights)) <= -special.ndtri(question.tail) * se,
            np.nan_to_num(1 / (spreads_of(directions.root, weights) + missing)),
            np.isnan(below),
            statistics.count[:, 0],
        )

    total = len(truths) * replicates
    if experiment.compiled_loop is None:
        cores = 1
    with workers(
        cores, experiment.stop, 3 * total // 2 // per_task, "Audit", progressbar
    ) as mapped:
        run = _runner(task, mapped, per_task)
        search = run(np.arange(len(truths)), replicates)
        worst = np.argmin([(x.needed <= ci_prob).mean(axis=0) for x in search], axis=0)
        finalists = np.unique(worst)
        again = run(finalists, total // 2 // len(finalists))
    fresh = dict(zip(finalists.tolist(), again, strict=True))

    coords = {"truth": list(scenarios), "target": storable([*design.parameters, *named])}
    by_truth = _by_truth(search, fresh, ci_prob).assign_coords(coords)
    by_truth["theta"] = ("truth", "parameter"), truths
    by_truth = by_truth.assign_coords(parameter=storable(design.parameters))
    covered = [fresh[truth].needed[:, target] <= ci_prob for target, truth in enumerate(worst)]
    by_truth["worst"] = "target", worst
    by_truth["fresh_coverage"] = "target", np.mean(covered, axis=1)
    by_truth.attrs = {"ci_prob": ci_prob, "scale": scale, "fresh_replicates": len(covered[0])}
    checked = model_check(log)
    return Audit(
        by_truth,
        [*design.parameters, *named],
        list(named),
        f"{experiment.policy} for {counted(horizon, 'step')}, {replay.schedule}",
        matched.description,
        [
            *replay.plausible.edge_notes,
            *replay.notes,
            *_mismatch(log, np.vstack([x.pulls for x in search])),
        ],
        checked.findings,
        checked.unchecked,
    )


def _replicates(given: int | None, effort: float, truths: int, targets: int) -> int:
    if given is not None:
        if whole("replicates", given, 2) * truths * targets > _MOST_NUMBERS:
            most = _MOST_NUMBERS // truths // targets
            raise InputError(f"This audit has room for {most:,} replicates. Use fewer.")
        return int(given)
    if effort * truths * _FEWEST > _MOST_EFFORT:
        raise InputError(
            f"This audit would take half an hour or more. Give {argument('batch_size')} if the "
            f"policy learnt in batches, which is much faster, or give {argument('replicates')} to "
            "run it all the same."
        )
    return int(np.clip(_BUDGET / effort / truths // 100 * 100, _FEWEST, _MOST))


def _runner(
    task: Callable[[int, Ints], _Replicates], mapped: Callable[..., list[Any]], per_task: int
) -> Callable[[Ints, int], list[_Replicates]]:
    """Return a function that runs some truths equally often, each time on new random streams."""
    indices = count()

    def run(chosen: Ints, each: int) -> list[_Replicates]:
        own = np.repeat(chosen, each)
        parts = np.split(own, range(per_task, len(own), per_task))
        results = mapped(task, [next(indices) for _ in parts], parts)
        columns = (np.split(np.vstack(x), len(chosen)) for x in zip(*results, strict=True))
        return list(map(_Replicates._make, zip(*columns, strict=True)))

    return run


def _by_truth(search: list[_Replicates], fresh: dict[int, _Replicates], level: float) -> xr.Dataset:
    figures, sizes = [], []
    for truth, own in enumerate(search):
        if truth in fresh:
            own = _Replicates._make(map(np.vstack, zip(own, fresh[truth], strict=True)))
        with np.errstate(invalid="ignore"):
            spread = own.information.std(axis=0) / own.information.mean(axis=0)
        restoring = np.maximum(np.quantile(own.needed, level, axis=0, method="higher"), level)
        figures.append([(own.needed <= level).mean(axis=0), own.wald_covers.mean(axis=0)])
        figures[-1] += [spread, restoring, own.has_no_interval.mean(axis=0)]
        sizes.append(len(own.needed))
    names = "coverage", "wald_coverage", "instability", "corrected_level", "no_interval"
    columns = zip(names, np.swapaxes(figures, 0, 1), strict=True)
    found = xr.Dataset({name: (("truth", "target"), values) for name, values in columns})
    found["replicates"] = "truth", sizes
    for name in names[:2]:
        found[f"{name}_se"] = standard_error(found[name], found["replicates"])
    return found


def _mismatch(log: Trajectory, pulls: Floats) -> list[str]:
    """Say so if no replay allocates its pulls anything like the log."""
    least, most = pulls.min(axis=0), pulls.max(axis=0)
    margin = (most - least) / 4 + 2
    is_odd = (log.statistics.count < least - margin) | (log.statistics.count > most + margin)
    if not is_odd.any():
        return []
    return [
        f"No replay pulls {'arm' if is_odd.sum() == 1 else 'arms'} "
        f"{listed([log.arms[arm] for arm in np.flatnonzero(is_odd)])} anything like as often, or "
        "as seldom, as the log does. Check the policy and its batches, as the figures describe "
        "the design given here."
    ]
