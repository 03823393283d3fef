"""Run many replicates of a design, and analyse each under several priors."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import reduce
from threading import Event
from typing import Any

import numpy as np
import xarray as xr
from rich.console import Console
from rich.progress import track

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.errors import InputError
from bvm_pymc.families import Scale
from bvm_pymc.labels import contrast_weights
from bvm_pymc.priors.forms import named_priors
from bvm_pymc.simulation.arguments import entropy_of, number, whole
from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.simulation.experiment import Experiment
from bvm_pymc.simulation.streams import ANALYSIS, TRUTHS, stream
from bvm_pymc.statistics import Statistics
from bvm_pymc.studies.cases import Cases, Question
from bvm_pymc.studies.methods import method_for
from bvm_pymc.studies.parallel import in_order, usable_cores
from bvm_pymc.studies.summary import Summary, as_dataset, summarise
from bvm_pymc.studies.truths import truth_sampler
from bvm_pymc.trajectory import Design, Trajectory

FORMAT_VERSION = 1
#: A task holds about this many numbers in each array, and simulates at most this many rounds.
_NUMBERS_PER_TASK, _ROUNDS_PER_TASK = 2**16, 2**23


def study(
    environment: Environment,
    policy: Any,
    priors: Any,
    *,
    horizon: int,
    replicates: int = 1000,
    checkpoints: int | Sequence[int] = 50,
    contrasts: Any = (),
    truth: Any = None,
    start: Trajectory | None = None,
    scale: Scale = "mean",
    ci_prob: float = 0.95,
    draws: int | None = None,
    random_seed: Any = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Simulate a design many times, and measure washout and coverage along the way.

    A small TV does not make a credible interval a confidence interval: read `coverage` for that.

    Parameters
    ----------
    environment, policy, horizon, start
        As in `simulate`, which returns the same replicates for the same seed.
    priors
        One prior in any form that `washout` takes, or a dict of them by name.
    checkpoints
        How many evenly spaced steps to analyse, or a list of steps. One that falls inside a batch
        moves back to the end of the last.
    contrasts
        Pairs of parameters, ``[("b", "a")]`` for b − a, or a dict from a name to a pair or to a
        dict of weights by parameter.
    truth
        A prior on `scale` from which each replicate draws its parameters, for Bayesian coverage.
        Left out, they are the environment's, and coverage is frequentist.
    draws
        Draws from the normal for each TV, in antithetic pairs. By default 2, or up to 128 for few
        replicates. Their noise is part of `tv_se`.
    cores
        Threads; by default one for each core. The numbers do not depend on it.

    Returns
    -------
    xarray.Dataset
        Averages over replicates, most with a standard error in ``*_se``: `tv` over
        ``(prior, step)``, `coverage` over ``(prior, step, parameter)``, and over steps
        `share_without_normal`, `wald_coverage`, `bias`, `z_mean`, `z_sd`, `z_density`,
        `eigenvalue`, `pulls` and `instability`. Contrasts have their own, as `contrast_coverage`.
        A replicate without a normal has a TV of 1, and an interval that does not exist misses.

    Examples
    --------
    >>> import bvm_pymc as bvm
    >>> runs = bvm.study(
    ...     bvm.Bandit([0, 0.3]), bvm.UCB(), "Normal(0, 1)",
    ...     horizon=100, replicates=200, checkpoints=[10, 100], progressbar=False,
    ... )
    >>> runs.coverage.dims
    ('prior', 'step', 'parameter')
    """
    experiment = Experiment(environment, policy, horizon, replicates, start)
    design, replicates, size = environment.design, experiment.replicates, experiment.chunk_size
    design.family.range(scale)
    if not 0 < number("ci_prob", ci_prob, 0, 1) < 1 - 1e-6:
        raise InputError(f"ci_prob must lie between 0 and 1, not {ci_prob}.")
    steps, entropy = _steps(experiment, checkpoints), entropy_of(random_seed)
    named, weights, cores = (
        named_priors(priors, design),
        _weights(contrasts, design),
        usable_cores(cores),
    )
    draw_truths, truth_name = (
        (None, "fixed") if truth is None else truth_sampler(truth, design, scale)
    )

    # Tasks depend on the problem alone, so that sums are taken in one order on any machine.
    numbers = len(steps) * design.size * design.shape[1]
    per_task = min(_NUMBERS_PER_TASK // numbers, _ROUNDS_PER_TASK // experiment.rounds)
    per_task = size * max(min(per_task // size, -(-replicates // (4 * size))), 1)
    tasks = -(-replicates // per_task)
    if draws is None:
        draws = 2 * int(np.clip(1000 // replicates, 1, 64))
    question = Question(
        design,
        scale,
        tail=(1 - ci_prob) / 2,
        contrasts=np.reshape(list(weights.values()), (-1, design.size)),
        pairs=(whole("draws", draws) + 1) // 2,
        stop=Event(),
    )
    methods, method_names = zip(
        *(method_for(x, question, tasks) for x in named.values()), strict=True
    )
    if experiment.compiled_loop is None:
        cores = 1

    def task(index: int) -> Summary:
        first = index * per_task
        count = min(per_task, replicates - first)
        means = np.tile(environment.truth, (count, 1))
        if draw_truths:
            means = draw_truths(count, stream(entropy, TRUTHS, index))
        outcomes = [
            experiment.run(entropy, (first + offset) // size, means[offset : offset + size], steps)
            for offset in range(0, count, size)
        ]
        arrays = vars(experiment.statistics(outcomes)).values()
        cases = Cases(
            question,
            Statistics(*(x.reshape(-1, *x.shape[2:]) for x in arrays)),
            np.repeat(means if scale == "mean" else design.family.to_natural(means), len(steps), 0),
        )
        # Every prior meets the same draws, which sharpens the differences between them.
        figures = [method(cases, stream(entropy, ANALYSIS, index)) for method in methods]
        return summarise(cases, len(steps), figures, environment.sigma)

    with closing(in_order(task, tasks, cores, question.stop)) as results:  # type: ignore[type-var]
        shown = results
        if progressbar:
            console = Console(stderr=True)
            shown = track(results, "Replicates", tasks, console=console, transient=True)  # type: ignore[assignment]
        summary = reduce(Summary.joined, shown)
    coords = {
        "prior": list(named),
        "method": list(method_names),
        "step": steps,
        "parameter": list(design.parameters),
        "contrast": list(weights),
        "arm": list(design.arms),
    }
    attrs = {
        "environment": f"{type(environment).__name__}: {design}",
        "policy": str(experiment.policy),
        "truth": truth_name if draw_truths else environment.truth,
        "horizon": experiment.horizon,
        "replicates": replicates,
        "scale": scale,
        "ci_prob": float(ci_prob),
        # As text, since netCDF has no integers beyond 64 bits.
        "random_seed": str(entropy),
        "format_version": FORMAT_VERSION,
    }
    return as_dataset(summary, coords, attrs)


def _steps(experiment: Experiment, wanted: int | Sequence[int]) -> Ints:
    """Return the checkpoints, by the rules for a log with a row for each round."""
    first, ends = experiment.first, experiment.batch_ends
    nothing = np.broadcast_to(0, experiment.rounds)
    trials = np.diff(ends, prepend=first).astype(float) if len(ends) else None
    log = Trajectory(experiment.environment.design, nothing, nothing, trials)
    given = np.asarray(wanted)
    if given.ndim == 1 and given.dtype.kind in "iuf":
        if not ((given > first) & (given <= experiment.horizon)).all():
            raise InputError(
                f"Checkpoints must lie from {first + 1:,} to the horizon, {experiment.horizon:,}."
            )
        given = given - first
    return first + log.checkpoints(given)


def _weights(contrasts: Any, design: Design) -> dict[str, Floats]:
    if not isinstance(contrasts, Mapping):
        is_list = isinstance(contrasts, list | tuple)
        if not (is_list and all(isinstance(pair, list | tuple) for pair in contrasts)):
            raise InputError(
                "contrasts must be a list of pairs, such as [('b', 'a')] for b - a, or a dict from "
                "a name to a pair or to a dict of weights by parameter."
            )
        contrasts = {" - ".join(map(str, pair)): pair for pair in contrasts}
    return {str(name): contrast_weights(x, design.parameters) for name, x in contrasts.items()}
