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
from bvm_pymc.posterior.base import Comparison, Data, Distances, Gap
from bvm_pymc.posterior.estimated import FromDraws
from bvm_pymc.posterior.laws import Laws, Normals
from bvm_pymc.priors.forms import THETA
from bvm_pymc.support.arrays import Floats, Ints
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
    return xr.Dataset(
        {
            **{name: ("parameter", values) for name, values in columns.items()},
            "normal_root": (("block", "within_block", "direction"), data.normal.root),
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
    theta = idata["posterior"].dataset[THETA].values
    prior = idata["prior"].dataset.get(THETA) if "prior" in idata.children else None
    return Washout(subject, _Stored(stored, record, theta, prior), threshold)


class _Stored(Comparison):
    """Figures as `fit` computed them. Further contrasts come from the draws."""

    def __init__(
        self, stored: xr.Dataset, record: dict, theta: Floats, prior: xr.DataArray | None
    ) -> None:
        self._stored, self._record, self.method = stored, record, record["method"]
        if theta.ndim != 3 or theta.shape[2] != stored.sizes["parameter"]:
            raise InputError(
                "The posterior group no longer matches the check. Pass all of fit's result."
            )
        self._theta = theta.reshape(-1, theta.shape[2])
        self._prior = None if prior is None else prior.values.reshape(-1, prior.shape[-1])

    def joint(self, gap: Gap) -> Distance | None:
        return (found := self._record["joint"][gap.value]) and Distance(*found)

    def whole_prior_effect(self) -> Distance | None:
        return (found := self._record["whole_prior_effect"]) and Distance(*found)

    def marginal(self, gap: Gap) -> Distances:
        return Distances(self._stored[gap.value].values, self._stored[f"{gap.value}_error"].values)

    def contrast(self, weights: Floats) -> Distance:
        leading, used = self._record["leading_contrast"], weights != 0
        if leading and leading["between"] == np.flatnonzero(used).tolist() and weights.sum() == 0:
            return Distance(*leading["tv"])
        bound = self.joint(Gap.TV)
        assert bound is not None
        if len(self._theta) < 4 * GROUPS or self._record["diagnostics"]["trouble"]:
            return Distance.between(0, bound.upper)
        root = self._stored["normal_root"].values
        sd = np.linalg.norm(weights.reshape(len(root), 1, -1) @ np.nan_to_num(root))
        scores = (self._theta[:, used] - self._stored["mle"].values[used]) @ weights[used] / sd
        # Consecutive draws form a group, so that groups are nearly independent.
        levels = special.ndtr(scores[: len(scores) // GROUPS * GROUPS]).reshape(GROUPS, -1)
        return marginal_distance(levels).at_most(bound)

    def laws(self, kept: Ints) -> Laws:
        stored, normal = self._stored, None
        if (stored["no_normal"].values[kept] == "").all():
            normal = Normals.of_blocks(stored["mle"].values, stored["normal_root"].values, kept)
        prior = None if self._prior is None else FromDraws.of(self._prior[:, kept])
        effective = np.fmax(self._record["diagnostics"]["min_ess"] or 0, 20)
        return Laws(FromDraws.of(self._theta[:, kept], effective), prior, normal)

    def cdf(self, weights: Floats, point: float) -> float:
        return float(np.mean(self._theta @ weights <= point))
