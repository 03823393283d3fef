"""Check what a plot is given, and choose the part of it to show."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bvm_pymc.check.result import Washout
from bvm_pymc.errors import InputError
from bvm_pymc.labels import positions
from bvm_pymc.support.wording import listed

type Coords = Mapping[str, Any] | None


def require_washout(check: object) -> None:
    if not isinstance(check, Washout):
        raise InputError(
            f"Expected the result of bvm.washout or bvm.tv_distance, not a {type(check).__name__}."
        )


def require_variables(runs: object, names: Sequence[str], source: str) -> None:
    if not isinstance(runs, xr.Dataset):
        raise InputError(f"Expected the Dataset from {source}, not a {type(runs).__name__}.")
    if missing := [name for name in names if name not in runs.variables]:
        raise InputError(
            f"The Dataset has no {listed(missing)}; it has {listed(list(runs), 30)}. Pass the "
            f"result of {source}."
        )


def as_list(values: Any) -> list[Any]:
    """Return one label, or several, as a list."""
    if isinstance(values, str) or not np.iterable(values):
        return [values]
    return values.values.tolist() if isinstance(values, xr.DataArray) else list(values)


def chosen_rows(coords: Coords, labels: Sequence[Hashable]) -> list[int] | None:
    """Return the positions of the parameters that `coords` names, or None if it names none."""
    if not coords:
        return None
    if not isinstance(coords, Mapping) or set(coords) - {"parameter", "arm", "contrast"}:
        raise InputError("Choose parameters as coords={'parameter': [label, ...]}.")
    wanted = [label for values in coords.values() for label in as_list(values)]
    if not wanted:
        raise InputError("coords selects nothing. Name at least one label.")
    return positions(wanted, labels, "coords")


def selected(runs: xr.Dataset, coords: Coords) -> xr.Dataset:
    """Return the part of a Dataset that `coords` names, with every dimension kept."""
    for dim, values in (coords or {}).items():
        if dim not in runs.dims:
            raise InputError(
                f"coords names '{dim}', but the data have {listed(list(runs.dims), 12)}."
            )
        if isinstance(values, slice):
            runs = runs.sel({dim: values})
        else:
            runs = runs.isel({dim: positions(as_list(values), runs[dim].values.tolist(), "coords")})
        if not runs.sizes[dim]:
            raise InputError(f"coords selects no {dim}. Name at least one.")
    return runs


def worst_first(check: Washout, most: int) -> list[Hashable]:
    """Return the parameters that hold washout back most. Those with no normal get a third."""
    room = max(most // 3, most - len(check.ranking))
    return [*list(check.no_normal)[:room], *check.ranking.index[:most].tolist()][:most]


def truncation(shown: int, total: int, noun: str, rule: str) -> str:
    """Return the sentence that says what was left out, or "" if nothing was."""
    return f"{shown} of {total:,} {noun}s shown: {rule}" * (shown < total)
