"""Sliders for a user's function from hyperparameters to a prior."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from bvm_pymc.errors import PriorError
from bvm_pymc.support.wording import listed, shown
from bvm_pymc.widgets.menu import Choice, Slider
from bvm_pymc.widgets.notches import by_ratio, evenly, is_finite_number

#: A pair of ends, or a list of the values themselves.
type Ranges = Mapping[str, Any]

_BY_RATIO_FROM = 100
_MOST_VALUES = 10_000


def own_choice(function: Any, ranges: Ranges, reach: float) -> Choice | None:
    """Return the function as an entry of the menu, or None if it has no hyperparameters.

    `reach` is how far a location must be able to move, in the data's units.
    """
    parameters = _parameters(function)
    if unknown := [name for name in ranges if name not in parameters or name == "dims"]:
        raise PriorError(
            f"ranges has {listed(unknown)}, which the prior does not take. Pass a function of "
            "those hyperparameters, such as lambda sigma=1: pm.Normal.dist(0, sigma)."
        )
    sliders = {}
    for name, default in parameters.items():
        if name in ranges:
            notches = _notches(name, ranges[name])
            middle = notches[len(notches) // 2]
            sliders[name] = Slider(
                middle if default is inspect.Parameter.empty else default, notches
            )
        elif is_finite_number(default):
            sliders[name] = Slider(default, _around(default, reach))
    left = [x for x in parameters if x not in sliders and parameters[x] is inspect.Parameter.empty]
    # With no sliders, one argument of any name is dims, as it is for washout.
    if not sliders and len(left) < 2:
        return None
    if left := [name for name in left if name != "dims"]:
        raise PriorError(
            f"The prior function has no value for {listed(left)}. Give each a default or a range, "
            f"as in ranges={{'{left[0]}': (0.1, 10)}}."
        )
    name = shown(getattr(function, "__name__", "prior")).replace("<lambda>", "prior")
    return Choice(name, partial(_of_dims, function) if "dims" in parameters else function, sliders)


def _parameters(function: Any) -> dict[str, Any]:
    """Return the default of each argument that can be given by name."""
    is_prior = hasattr(function, "create_variable") or hasattr(function, "to_pymc")
    if is_prior or inspect.isclass(function) or not callable(function):
        return {}
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def _of_dims(function: Callable[..., Any], /, **values: Any) -> Callable[..., Any]:
    def prior(dims: tuple[str, ...]) -> Any:
        return function(dims=dims, **values)

    prior.__name__ = getattr(function, "__name__", "prior")
    return prior


def _around(default: float, reach: float) -> list[float]:
    """A positive default may be a scale, so it stays positive."""
    if default > 0:
        return by_ratio(default / 100, default * 100)
    reach = max(reach, -2 * default)
    return evenly(default - reach, default + reach)


def _notches(name: str, given: Any) -> list[Any]:
    is_listed = hasattr(given, "__len__") and 0 < len(given) <= _MOST_VALUES
    if isinstance(given, tuple):
        if len(given) == 2 and all(map(is_finite_number, given)) and given[0] < given[1]:
            lower, upper = map(float, given)
            spaced = by_ratio if upper >= _BY_RATIO_FROM * lower > 0 else evenly
            return sorted({lower, *spaced(lower, upper), upper})
    elif is_listed and all(map(is_finite_number, given)):
        return sorted(set(given))
    raise PriorError(
        f"The range of '{name}' must be a pair of rising numbers such as (0.1, 10), or a list of "
        f"up to {_MOST_VALUES:,} numbers."
    )
