"""Priors written as text, such as ``StudentT(nu=3, mu=0, sigma=1)``."""

import difflib
import inspect
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm

from bvm_pymc.errors import PriorError
from bvm_pymc.support.literals import parse_call
from bvm_pymc.support.wording import shown

_EXAMPLE = "Write a PyMC distribution with numbers for arguments, such as 'Beta(1, 1)'."
# These take functions.
_NOT_FOR_TEXT = {"CustomDist", "DensityDist", "Simulator", "EulerMaruyama"}
NAMES = sorted(
    name
    for name in pm.distributions.__all__
    if hasattr(getattr(pm.distributions, name), "dist")
    if name not in _NOT_FOR_TEXT | {"Distribution", "Continuous", "Discrete"}
)


@lru_cache(64)
def parse_prior(text: str) -> Any:
    """Return the distribution that the text names. Nothing in it is evaluated."""
    try:
        return parse_call(text, _build)
    except SyntaxError as error:
        raise PriorError(
            f"Cannot read the prior '{shown(text, 80)}': {error.msg}. {_EXAMPLE}"
        ) from error


def _build(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name not in NAMES:
        by_lower = {known.lower(): known for known in NAMES}
        close = difflib.get_close_matches(name.lower(), by_lower, n=1)
        advice = f"Did you mean {by_lower[close[0]]}?" if close else _EXAMPLE
        raise PriorError(f"'{shown(name)}' is not a PyMC distribution that text can name. {advice}")
    constructor = getattr(pm.distributions, name).dist
    accepted = [
        parameter.name
        for parameter in inspect.signature(constructor).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]
    takes = f"{name} takes {', '.join(accepted) or 'no arguments'}."
    if unknown := [key for key in kwargs if key not in accepted]:
        raise PriorError(f"The prior has no argument '{shown(unknown[0])}'. {takes}")
    if len(args) > len(accepted):
        raise PriorError(f"The prior has too many arguments. {takes}")
    try:
        return constructor(*map(_array, args), **{k: _array(v) for k, v in kwargs.items()})
    # PyMC reports bad arguments with many exception types, assertions among them.
    except Exception as error:
        raise PriorError(
            f"PyMC cannot build this {name} prior: {str(error).rstrip('.')}. {takes}"
        ) from error


def _array(argument: Any) -> Any:
    if isinstance(argument, list) and not any(hasattr(item, "owner") for item in argument):
        return np.array(argument, dtype=float)
    return argument
