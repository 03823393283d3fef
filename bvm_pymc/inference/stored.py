"""The check as a group of a DataTree, in plain arrays and JSON, so that netCDF can hold it."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bvm_pymc.check.conditions import Condition, Theorem
from bvm_pymc.check.result import Subject, Washout
from bvm_pymc.errors import InputError
from bvm_pymc.integration.points import GROUPS
from bvm_pymc.labels import storable
from bvm_pymc.misfit.finding import as_records, from_records
from bvm_pymc.normal import Obstacle, standard_error_of_sum
from bvm_pymc.posteriors.base import Comparison, Distances, Gap
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.estimated import FromDraws
from bvm_pymc.posteriors.laws import Laws, Normals
from bvm_pymc.priors.forms import THETA
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.matrices import lengths_of
from bvm_pymc.tv.distance import Distance
from bvm_pymc.tv.sampled import marginal_distance

GROUP = "washout"
FORMAT_VERSION = 1


def to_dataset(check: Washout, data: Data) -> xr.Dataset:
    subject, comparison = check.subject, check.comparison
    columns = {name: np.array(column.tolist()) for name, column in subject.parameters.items()}
    for gap in Gap:
        columns[gap.value], columns[f"{gap.value}_error"] = comparison.marginal(gap)
    record = {
        **{name: getattr(subject, name) for name in ("log", "prior", "scale", "quantity", "noun")},
        "notes": check.notes,
        "diagnostics": subject.diagnostics,
        "misfit": as_records(subject.misfit),
        "unchecked": subject.unchecked,
        "theorem": asdict(subject.theorem),
        "columns": list(subject.parameters),
        "method": check.method,
        "joint": {gap.value: distance for gap, distance in check.measured.items()},
        "leading_contrast": _leading_contrast(check),
        "whole_prior_effect": comparison.whole_prior_effect() if check.no_normal else None,
    }
    columns["position"] = np.arange(data.design.size)
    by_block = {"normal_root": data.normal.root}
    if (data.normal.obstacle == Obstacle.DEPENDENT).any():
        columns["normal_mean"], by_block["normal_null"] = (
            data.normal.mean,
            data.normal.directions.null,
        )
    return xr.Dataset(
        {
            **{name: ("parameter", values) for name, values in columns.items()},
            **{name: (("block", "within_block", "direction"), x) for name, x in by_block.items()},
        },
        coords={"parameter": storable(data.design.parameters)},
        attrs={"format_version": FORMAT_VERSION, "record": json.dumps(record)},
    )


def _leading_contrast(check: Washout) -> dict | None:
    if not check.leading_contrast:
        return None
    *labels, distance = check.leading_contrast
    return {"between": sorted(map(check.subject.parameters.index.get_loc, labels)), "tv": distance}


def from_tree(idata: xr.DataTree, threshold: float) -> Washout:
    stored = idata[GROUP].to_dataset()
    if (version := stored.attrs.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"This result has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade bvm_pymc."
        )
    record = json.loads(stored.attrs["record"])
    by_block = stored[[name for name, x in stored.data_vars.items() if "block" in x.dims]]
    stored = _along_parameters(stored.drop_dims("block")).assign(by_block.reset_coords(drop=True))
    theorem = record["theorem"]
    conditions = tuple(Condition(**condition) for condition in theorem["conditions"])
    subject = Subject(
        **{name: record[name] for name in ("log", "prior", "scale", "quantity", "noun")},
        parameters=pd.DataFrame(
            {name: stored[name].values.tolist() for name in record["columns"]},
            index=pd.Index(stored["parameter"].values.tolist(), name="parameter"),
        ),
        theorem=Theorem(theorem["number"], theorem["setting"], conditions),
        notes=tuple(record["notes"]),
        diagnostics=record["diagnostics"],
        misfit=from_records(record.get("misfit", ())),
        unchecked=tuple(record.get("unchecked", Subject.unchecked)),
    )
    return Washout(subject, _Stored(idata, stored, record), threshold)


def _draws(idata: xr.DataTree, group: str, stored: xr.Dataset) -> Floats | None:
    """Return a group's draws of the stored parameters, in their order, if it has them all."""
    theta = idata[group].dataset.get(THETA) if group in idata.children else None
    if theta is None or "parameter" not in theta.coords:
        return None
    theta, labels = _along_parameters(theta), stored.get_index("parameter")
    if not labels.equals(own := theta.get_index("parameter")):
        if not (own.is_unique and labels.isin(own).all()):
            return None
        theta = theta.sel(parameter=labels)
    # The chains stay in turn, however the user has arranged the axes.
    theta = theta.transpose("chain", ..., "parameter", missing_dims="ignore")
    return theta.values.reshape(-1, len(labels))


def _along_parameters[T: (xr.Dataset, xr.DataArray)](values: T) -> T:
    """Restore the axis that selecting a single label takes away."""
    return values if "parameter" in values.dims else values.expand_dims("parameter")


def _positions(stored: xr.Dataset, root: Floats) -> Ints:
    """Return where each parameter stood in the fit, as the user may have selected by label."""
    se, fitted = stored["se"].values, lengths_of(root).ravel()
    if "position" in stored:
        return stored["position"].values
    # A file without positions still shows them, as each row of the root has its se as its length.
    has_normal = ~np.isnan(se)
    if len(se) == len(fitted) and np.allclose(se[has_normal], fitted[has_normal], 1e-12, 0):
        return np.arange(len(se))
    order = np.argsort(fitted)
    first, last = (np.searchsorted(fitted[order], se * x) for x in (1 - 1e-12, 1 + 1e-12))
    if (last - first != 1)[has_normal].any():
        raise _mismatch()
    return np.where(has_normal, order[first.clip(0, len(order) - 1)], -1)


def _mismatch() -> InputError:
    return InputError(
        "The posterior group no longer matches the check. Pass all of fit's result, and select "
        "parameters from the check's summary()."
    )


class _Stored(Comparison):
    """Figures as `fit` computed them. Further contrasts come from the draws."""

    def __init__(self, idata: xr.DataTree, stored: xr.Dataset, record: dict) -> None:
        self._stored, self._record, self.method = stored, record, record["method"]
        theta, self._prior = (_draws(idata, group, stored) for group in ("posterior", "prior"))
        self._root = np.nan_to_num(stored["normal_root"].values)
        self._place, self._size = _positions(stored, self._root), self._root[..., 0].size
        places = self._place[self._place >= 0]
        if theta is None or not len(self._place) or len(set(places)) < len(places):
            raise _mismatch()
        self._theta, self._is_whole = theta, len(self._place) == self._size
        if not self._is_whole:
            self.notes = (
                f"This is {len(self._place):,} of the fit's {self._size:,} parameters. Their joint "
                "figures lie between their largest marginal one and that of the whole fit.",
            )

    def joint(self, gap: Gap) -> Distance | None:
        has_normal = self._stored["no_normal"].values == ""
        return self._of_selection(self._record["joint"][gap.value], gap, has_normal)

    def whole_prior_effect(self) -> Distance | None:
        everything = np.ones(len(self._place), bool)
        return self._of_selection(self._record["whole_prior_effect"], Gap.PRIOR_EFFECT, everything)

    def _of_selection(self, whole: list[float] | None, gap: Gap, kept: Bools) -> Distance | None:
        if not whole or self._is_whole:
            return Distance(*whole) if whole else None
        value, error = (x[kept] for x in self.marginal(gap))
        if len(value) == 1 and np.isfinite(value[0]):
            return Distance(float(value[0]), float(error[0]))
        upper = Distance(*whole).upper
        return Distance.between(min(np.nanmax(value - error, initial=0), upper), upper)

    def marginal(self, gap: Gap) -> Distances:
        return Distances(self._stored[gap.value].values, self._stored[f"{gap.value}_error"].values)

    def contrast(self, weights: Floats) -> Distance:
        leading, used, mle = (
            self._record["leading_contrast"],
            weights != 0,
            self._stored["mle"].values,
        )
        if leading and leading["between"] == sorted(self._place[used]) and weights.sum() == 0:
            # Positions that had to be inferred can be those of an arm with the same se.
            others = mle[~used & (self._stored["no_normal"].values == "")]
            if (others <= mle[used].min()).all():
                return Distance(*leading["tv"])
        bound = self.joint(Gap.TV)
        assert bound is not None
        return self._from_draws(weights, mle, np.zeros_like(self._root), bound.upper).at_most(bound)

    def dependent_contrast(self, weights: Floats) -> Distance:
        if "normal_null" not in self._stored:
            return Distance.between(0, 1)
        mean, null = (self._stored[name].values for name in ("normal_mean", "normal_null"))
        return self._from_draws(weights, mean, null, 1.0)

    def _from_draws(self, weights: Floats, mean: Floats, null: Floats, most: float) -> Distance:
        used = weights != 0
        se = standard_error_of_sum(self._as_fitted(weights, used), self._root, null)
        if np.isinf(se):
            return Distance(1.0, 0.0)
        if len(self._theta) < 4 * GROUPS or self._record["diagnostics"]["trouble"]:
            return Distance.between(0, most)
        scores = (self._theta[:, used] - mean[used]) @ weights[used] / se
        # Consecutive draws form a group, so that groups are nearly independent.
        levels = special.ndtr(scores[: len(scores) // GROUPS * GROUPS]).reshape(GROUPS, -1)
        return marginal_distance(levels)

    def _as_fitted(self, values: Floats, used: Bools | Ints) -> Floats:
        found = np.zeros(self._size)
        found[self._place[used]] = values[used]
        return found

    def laws(self, kept: Ints) -> Laws:
        stored, normal = self._stored, None
        if (stored["no_normal"].values[kept] == "").all():
            mean = self._as_fitted(stored["mle"].values, kept)
            normal = Normals.of_blocks(mean, self._root, self._place[kept])
        prior = None if self._prior is None else FromDraws.of(self._prior[:, kept])
        effective = np.fmax(self._record["diagnostics"]["min_ess"] or 0, 20)
        return Laws(FromDraws.of(self._theta[:, kept], effective), prior, normal)

    def cdf(self, weights: Floats, point: float) -> float:
        return float(np.mean(self._theta @ weights <= point))
