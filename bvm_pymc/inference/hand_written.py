"""The washout check for a model that the user wrote and sampled."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors

from bvm_pymc.check.conditions import Theorem
from bvm_pymc.check.result import Subject, Washout
from bvm_pymc.errors import InputError
from bvm_pymc.inference import bambi
from bvm_pymc.inference.diagnostics import with_diagnostics
from bvm_pymc.inference.flat_prior import Ranges, is_integrable
from bvm_pymc.inference.modes import all_peaks
from bvm_pymc.inference.own_likelihood import OwnLikelihood
from bvm_pymc.integration.grid import Unresolved
from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.particles import Target
from bvm_pymc.integration.polynomial import polynomial_copy
from bvm_pymc.likelihood import RowLikelihood
from bvm_pymc.posteriors.classification import MAX_COUPLED
from bvm_pymc.posteriors.density.one_log import JointPosterior
from bvm_pymc.posteriors.estimated import drawn_prior
from bvm_pymc.posteriors.one_log import posterior_density
from bvm_pymc.posteriors.propriety import has_run_away
from bvm_pymc.posteriors.references import NormalReference
from bvm_pymc.posteriors.sampled import SampledComparison
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.latent import LatentPrior, replaced
from bvm_pymc.priors.structure import Structure
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.wording import counted, listed

_OUTSIDE = (
    "A hand-written model lies outside the theorems of Du, Nair and Janson (their Appendix F), so "
    "nothing promises that TV tends to 0. The figure for these data holds all the same."
)
_DRAWS_COMPARED = 50


def check_model(
    idata: xr.DataTree,
    model: Any,
    names: Sequence[str] | None,
    threshold: float,
    rng: np.random.Generator,
) -> Washout:
    model, is_centred = bambi.unwrapped(model, idata)
    likelihood = OwnLikelihood(model, names)
    if likelihood.size > MAX_COUPLED:
        raise InputError(
            f"The likelihood has {likelihood.size:,} parameters; the limit is {MAX_COUPLED}."
        )
    idata = _in_models_order(idata, model)
    _require_own_draws(idata, model, likelihood, is_centred)
    draws = _draws_of(likelihood.variables, idata, model)
    labels = [label for x in likelihood.variables for label in _labels(x, model)]
    flat_draws = draws.reshape(-1, likelihood.size)
    likelihood.merge_rows(flat_draws[:: len(flat_draws) // 4 + 1])
    spread = np.maximum(flat_draws.std(axis=0), 1e-12)
    vector = pt.concatenate([x.ravel() for x in likelihood.variables])
    structure = Structure(LatentPrior(model, vector))
    starts, notes = np.median(flat_draws, axis=0)[None], []
    if centred := bambi.intercepts(labels) if is_centred else []:
        starts = bambi.starts(starts[0], centred, structure.latent.draw_theta(4096, rng))
        labels = [f"{x} (centred)" if i in centred else x for i, x in enumerate(labels)]
        notes.append(bambi.CENTRED)
    start = starts[likelihood(starts).argmax()]
    ranges = Ranges.of(structure)
    nearest = likelihood.maximum(start, spread, labels, preferred=ranges)
    ends = structure.latent.draw_theta(16, rng)
    ends = np.vstack([np.median(draws, axis=1), *([] if ends is None else ends)])
    mle, root, elsewhere, flat_elsewhere = all_peaks(
        likelihood, structure.conditional, ranges, *nearest, ends, rng
    )
    if outside := list(compress(labels, ~ranges.contain(mle))):
        notes.append(
            f"The likelihood peaks outside the range of {listed(outside)}. The normal is centred "
            "there, and its mass outside the range counts in full."
        )

    kept = np.arange(likelihood.compared_size)
    guess = Mixture.normal(*nearest)
    quick, misfit = polynomial_copy(likelihood, guess, likelihood.rows, rng)
    # A conflicting prior can hold the posterior, or leave the MLE, where a copy calls the original.
    is_near = np.linalg.norm(guess.whitened(0, np.array([start, mle]))) < 3
    is_quick = quick is not likelihood and is_near
    rows = RowLikelihood(
        quick, *nearest, min(likelihood.rows, 400) if is_quick else likelihood.rows
    )
    posterior = posterior_density(rows, structure, kept, rng)
    # A log likelihood that is off by ε moves the normalised density's log by at most 2ε.
    posterior.doubt(2 * misfit + elsewhere)
    flat, top = None, mle.clip(*ranges)
    if is_integrable(ranges.cut(likelihood), top, root):
        flat = _flat_posterior(
            Target(ranges.cut(quick), Mixture.normal(top, root)), rows.cost, kept, rng
        )
    if flat:
        flat.doubt(2 * misfit + flat_elsewhere)
    normal = NormalReference(mle[kept], root[kept])
    prior_law = partial(drawn_prior, structure.latent, (-np.inf, np.inf))
    comparison = SampledComparison(posterior, normal, flat, kept, len(kept), rng, prior_law)

    columns = {"mle": mle, "se": np.linalg.norm(root, axis=1), "no_normal": ""}
    if model.potentials:
        notes.append(f"The Potential {listed([x.name for x in model.potentials])} counts as prior.")
    subject = Subject(
        log=f"hand-written model, {counted(likelihood.observations, 'observation')}",
        prior=f"the model's, on {listed([x.name for x in likelihood.compared])}",
        scale="model",
        quantity="",
        noun="parameter",
        parameters=pd.DataFrame(columns, pd.Index(labels, name="parameter")).iloc[kept],
        theorem=Theorem(None, _OUTSIDE, ()),
        notes=tuple(notes),
    )
    subject, _ = with_diagnostics(subject, idata, draws[..., kept], comparison, skipped=centred)
    return Washout(subject, comparison, threshold)


def _flat_posterior(
    target: Target, cost: float, kept: Ints, rng: np.random.Generator
) -> JointPosterior | None:
    with suppress(Unresolved):
        flat = JointPosterior(target, kept, 2 * cost, rng)
        # Draws can follow a curved ridge that no ray does.
        if not has_run_away(flat.integral, target):
            return flat
    return None


def _in_models_order(idata: xr.DataTree, model: Any) -> xr.DataTree:
    """Undo any sorting by label, as draws meet the model's variables by position."""
    for dim, given in idata["posterior"].indexes.items():
        labels = list(model.coords.get(dim) or ())
        if labels != list(given) and len(labels) == len(set(labels)) and set(labels) == set(given):
            idata = idata.sel({dim: labels})
    return idata


def _labels(variable: Any, model: Any) -> list[str]:
    shape = variables.shape_of(variable)
    dims = model.named_vars_to_dims.get(variable.name) or [None] * len(shape)
    axes = [model.coords.get(dim) or range(length) for dim, length in zip(dims, shape, strict=True)]
    return [variable.name + (f"[{', '.join(map(str, at))}]" if at else "") for at in product(*axes)]


def _draws_of(outputs: list[Any], idata: xr.DataTree, model: Any) -> Floats:
    """Return ``(chains, draws, values)`` of expressions, from the draws of the free variables."""
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    values = {rv: pt.tensor(shape=variables.shape_of(rv)) for rv in model.free_RVs}
    arrays = [posterior[rv.name].values.reshape(-1, *x.type.shape) for rv, x in values.items()]
    typed = {rv: x.astype(rv.dtype) for rv, x in values.items()}
    vector = pt.concatenate([replaced(x, typed).ravel() for x in outputs])
    [found] = graphs.numeric(list(values.values()), [vector], batched=True)(*arrays)
    return found.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)


def _require_own_draws(
    idata: xr.DataTree, model: Any, likelihood: OwnLikelihood, is_rewritten: bool
) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(
            f"This DataTree does not belong to the model: {reason}. Pass the model that was "
            "sampled, with the data that it had then, or sample again."
        )

    posterior = idata["posterior"].to_dataset()
    for rv in model.free_RVs:
        if rv.name not in posterior:
            hint = " (Bambi keeps them with omit_offsets=False)" * rv.name.endswith("_offset")
            raise refuse(f"it has no draws of '{rv.name}'{hint}")
        if posterior[rv.name].transpose("chain", "draw", ...).shape[2:] != variables.shape_of(rv):
            raise refuse(f"'{rv.name}' has another shape")
    for rv in model.observed_RVs:
        if _differs(model.rvs_to_values[rv], rv.name, idata, "observed_data"):
            raise refuse(f"the observations of '{rv.name}' differ")
    # Data that serve only predictions may change.
    used = set(ancestors([*model.basic_RVs, *model.potentials]))
    for data in model.data_vars:
        if data in used and _differs(data, data.name, idata, "constant_data"):
            raise refuse(f"the data '{data.name}' have changed, as by pm.set_data")
    first = xr.DataTree.from_dict({"posterior": posterior.isel(chain=[0], draw=[0])})
    try:
        likelihood.value_at(_draws_of(likelihood.variables, first, model)[0, 0])
    except (AssertionError, IndexError, ValueError) as error:
        raise refuse("the model's data do not fit one another in shape") from error
    if not is_rewritten and _log_density_differs(idata, model):
        raise refuse("its draws came from another prior or likelihood")


def _differs(values: Any, name: str, idata: xr.DataTree, group: str) -> bool:
    if group not in idata.children or name not in idata[group]:
        return False
    current, recorded = (
        np.ravel(graphs.evaluated([values])[0]),
        idata[group].dataset[name].values.ravel(),
    )
    return not np.array_equal(current, recorded, equal_nan=True)


def _log_density_differs(idata: xr.DataTree, model: Any) -> bool:
    """Compare the log density that the sampler recorded with the model's, up to a constant."""
    statistics: Any = idata["sample_stats"] if "sample_stats" in idata.children else {}
    name = next((name for name in ("lp", "logp") if name in statistics), None)
    # A compound step records each block's own density.
    if name is None or model.discrete_value_vars or statistics[name].ndim != 2:
        return False
    few = xr.DataTree.from_dict(
        {"posterior": idata["posterior"].to_dataset().isel(chain=[0], draw=slice(_DRAWS_COMPARED))}
    )
    recorded = (
        statistics[name]
        .sel(chain=few["posterior"]["chain"], draw=few["posterior"]["draw"])
        .values.ravel()
    )
    free = []
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        free.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
    points = _draws_of(free, few, model)[0]
    vector = pt.tensor(shape=(points.shape[1],))
    by_variable = variables.unstacked(vector, free)
    values = {
        model.rvs_to_values[rv]: by_variable[x] for rv, x in zip(model.free_RVs, free, strict=True)
    }
    with graphs.interpreted():
        function = graphs.numeric([vector], [replaced(model.logp(), values)])
    current = np.array([function(point)[0] for point in points])
    # Samplers differ on the sign.
    spread = (
        min(np.ptp(current - recorded), np.ptp(current + recorded))
        if np.isfinite(current).all()
        else np.inf
    )
    return bool(spread > 1e-4 + 1e-9 * np.abs(recorded).max())
