"""The washout check along a log."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bvm_pymc.check.verdict import DEFAULT_THRESHOLD, require_threshold, verdict_of
from bvm_pymc.check.washout import truth_for
from bvm_pymc.families import Scale
from bvm_pymc.labels import storable
from bvm_pymc.posterior.base import Data, Gap
from bvm_pymc.posterior.choose import Seed, compare
from bvm_pymc.priors.forms import Prior, named_priors
from bvm_pymc.trajectory import Trajectory, require_trajectory

FORMAT_VERSION = 1
_NONE = (np.nan, np.nan)


def washout_curve(
    log: Trajectory,
    priors: Any,
    *,
    checkpoints: int | Sequence[int] = 50,
    scale: Scale = "mean",
    threshold: float = DEFAULT_THRESHOLD,
    local: bool = False,
    random_seed: Seed = 0,
) -> xr.Dataset:
    """Run the washout check at several points of a log, under one prior or several.

    Parameters
    ----------
    priors
        One prior in any form that `washout` takes, or a dict of them by name.
    checkpoints
        How many evenly spaced steps to check, or a list of steps. A step is a pull.

    Returns
    -------
    xarray.Dataset
        Over ``(prior, step)``: `tv`, `prior_effect` and `tv_rest`, each with its `_error`, and
        `verdict`. `marginal_tv` and `has_normal` also run over ``parameter``. Where any parameter
        has no normal, `tv` is 1, `prior_effect` is missing, and `tv_rest` covers the others.
    """
    require_trajectory(log)
    require_threshold(threshold)
    named, steps = named_priors(priors, log.design), log.checkpoints(checkpoints)
    points, has_normal = [], []
    for statistics in log.statistics_at(steps):
        data = Data(log.design, statistics, scale, truth_for(log, local))
        has_normal.append(data.normal.exists)
        points.append([_point(data, prior, threshold, random_seed) for prior in named.values()])
    variables = {}
    for name in points[0][0]:
        values = np.array([[point[name] for point in row] for row in points]).swapaxes(0, 1)
        variables[name] = (("prior", "step", "parameter")[: values.ndim], values)
    return xr.Dataset(
        {**variables, "has_normal": (("step", "parameter"), np.array(has_normal))},
        coords={"prior": list(named), "step": steps, "parameter": storable(log.parameters)},
        attrs={"scale": scale, "threshold": threshold, "format_version": FORMAT_VERSION},
    )


def has_history(log: Trajectory) -> bool:
    """Return False for a table of each arm's totals, whose order says nothing about time."""
    rows, count = log.statistics.rows, log.statistics.count
    return bool(rows.max() > 1 or count.max() <= 1)


def _point(data: Data, prior: Prior, threshold: float, random_seed: Seed) -> dict[str, Any]:
    comparison, exists = compare(data, prior, random_seed), data.normal.exists
    rest = comparison.joint(Gap.TV) if exists.any() else None
    tv, prior_effect = (rest, comparison.joint(Gap.PRIOR_EFFECT)) if exists.all() else (None, None)
    figures = {
        "tv": tv or (1.0, 0.0),
        "prior_effect": prior_effect or _NONE,
        "tv_rest": rest or _NONE,
    }
    return {
        **{name: value for name, (value, _) in figures.items()},
        **{f"{name}_error": error for name, (_, error) in figures.items()},
        "verdict": verdict_of(tv, prior_effect, threshold),
        "marginal_tv": np.where(exists, comparison.marginal(Gap.TV).value, 1.0),
    }
