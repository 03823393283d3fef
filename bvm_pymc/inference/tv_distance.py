"""The washout check on an ArviZ result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bvm_pymc.check.result import Washout
from bvm_pymc.check.verdict import DEFAULT_THRESHOLD, require_threshold
from bvm_pymc.errors import InputError
from bvm_pymc.inference import stored
from bvm_pymc.inference.hand_written import check_model
from bvm_pymc.posteriors.one_log import Seed
from bvm_pymc.support.progress import waiting


@waiting("Comparing the posterior with the normal")
def tv_distance(
    idata: xr.DataTree,
    *,
    model: Any = None,
    var_names: Sequence[str] | str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    random_seed: Seed = 0,
) -> Washout:
    """Run the washout check on the result of `fit`, or of `pm.sample` on a model of your own.

    For your own model, the normal is centred at the MLE, with the observed information there. The
    likelihood is that of the observed variables; `Potential`s count as prior. Such a model lies
    outside the paper's theorems (its Appendix F), but the distance means the same.

    Parameters
    ----------
    idata
        A DataTree, which may have been saved and reopened.
    model
        The PyMC or Bambi model that was sampled. Not needed for a result of `fit`, or inside a
        ``with model:`` block.
    var_names
        The parameters to compare, which may be `Deterministic`s that the likelihood uses. Left
        out, they are the variables that the likelihood depends on directly. Everything else is
        integrated out.
    """
    require_threshold(threshold)
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise InputError(
            "Expected a DataTree with a posterior group, from bvm.fit or pm.sample. To check a "
            "log directly, use bvm.washout(log, prior)."
        )
    if model is None and stored.GROUP in idata.children:
        if var_names not in (None, "theta", ["theta"]):
            raise InputError("A result of fit is checked on all of theta. Leave var_names out.")
        return stored.from_tree(idata, threshold)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not (hasattr(model, "observed_RVs") or hasattr(model, "center_predictors")):
        raise InputError(
            "This DataTree is not from bvm.fit. Pass the model that made it as model=."
        )
    names = [var_names] if isinstance(var_names, str) else var_names
    return check_model(idata, model, names, threshold, np.random.default_rng(random_seed))
