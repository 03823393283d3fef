"""From figures and their errors to a verdict."""

from numbers import Real
from typing import Literal

from bvm_pymc.errors import InputError
from bvm_pymc.support.wording import argument
from bvm_pymc.tv.distance import Distance

type Verdict = Literal[
    "no normal", "prior still matters", "not yet normal", "washed out", "undecided"
]

DEFAULT_THRESHOLD = 0.05


def verdict_of(tv: Distance | None, prior_effect: Distance | None, threshold: float) -> Verdict:
    """Return the first verdict that applies. `tv` is None where no normal exists."""
    if tv is None:
        return "no normal"
    if prior_effect and prior_effect.lower > threshold:
        return "prior still matters"
    if tv.lower > threshold:
        return "not yet normal"
    if prior_effect and max(tv.upper, prior_effect.upper) <= threshold:
        return "washed out"
    return "undecided"


def require_threshold(threshold: float) -> None:
    if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
        raise InputError(
            f"{argument('threshold')} must lie between 0 and 1, such as 0.05; it is {threshold}."
        )
