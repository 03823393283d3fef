"""Run many replicates of a design, and analyse each under several priors."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bvm_pymc.families import Scale
from bvm_pymc.simulation.environments.base import Environment
from bvm_pymc.studies.cluster import on_cluster, require_client
from bvm_pymc.studies.plan import Plan, Settings
from bvm_pymc.studies.store import Progress, Store
from bvm_pymc.studies.summary import Summary
from bvm_pymc.support.arguments import entropy_of
from bvm_pymc.support.progress import progress_bar
from bvm_pymc.support.stop import threads
from bvm_pymc.support.threads import in_order, one_blas_thread, usable_cores
from bvm_pymc.trajectory import Trajectory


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
    intervals: bool = False,
    mixing: Any = None,
    bounds: tuple[float, float] | None = None,
    draws: int | None = None,
    random_seed: Any = None,
    cores: int | None = None,
    client: Any = None,
    store: str | os.PathLike[str] | None = None,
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
    intervals, mixing, bounds
        Also measure every interval that `bvm.intervals` gives, with its `mixing` and `bounds`:
        `width`, `wald_width`, `valid_coverage` and `valid_width`, and the same for ``batched_``
        and ``weighted_`` if the design has batches or propensities and no `start`.
    draws
        Draws from the normal for each TV, in antithetic pairs. By default 2, or up to 128 for few
        replicates. Their noise is part of `tv_se`.
    cores
        Threads; by default one for each core. The numbers do not depend on it.
    client
        A `dask.distributed.Client`, whose workers then take the place of `cores`. The numbers are
        the same, also if a worker dies.
    store
        A netCDF file in which progress is saved. The same call resumes from it, with its seed if
        `random_seed` is None; other settings are refused. Once finished it holds the result.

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
    cores = usable_cores(cores)
    if client is not None:
        require_client(client)
    saved = None if store is None else Store(store)
    if saved and random_seed is None:
        random_seed = saved.random_seed
    settings = Settings(
        environment=environment,
        policy=policy,
        priors=priors,
        horizon=horizon,
        replicates=replicates,
        checkpoints=checkpoints,
        contrasts=contrasts,
        truth=truth,
        start=start,
        scale=scale,
        ci_prob=ci_prob,
        intervals=bool(intervals),
        mixing=mixing,
        bounds=bounds,
        draws=draws,
        random_seed=entropy_of(random_seed),
    )
    with one_blas_thread(), ExitStack() as stack:
        plan, progress = Plan(settings), Progress()
        if saved and saved.is_finished:
            return saved.result(plan)
        if saved:
            stack.enter_context(saved.running(plan))
            progress = saved.progress
        tasks = range(progress.done, plan.tasks)
        summaries = stack.enter_context(
            _on_threads(plan, tasks, cores) if client is None else on_cluster(plan, tasks, client)
        )
        bar = progress_bar("Replicates", plan.tasks, progressbar, tasks.start)
        advance = stack.enter_context(bar)
        for summary in summaries:
            progress = progress.joined(summary)
            advance()
            if saved:
                saved.advance(plan, progress)
    assert progress.summary
    return plan.dataset(progress.summary)


@contextmanager
def _on_threads(plan: Plan, tasks: range, cores: int) -> Iterator[Iterator[Summary]]:
    # Freeing one large block stops glibc from returning every task's arrays to the system.
    np.empty(31 * 2**20, np.uint8)
    if plan.experiment.compiled_loop is None:
        cores = 1
    with threads(cores, plan.experiment.stop) as submit:
        yield in_order(partial(submit, plan.task), tasks, lambda: 2 * cores, deque())
