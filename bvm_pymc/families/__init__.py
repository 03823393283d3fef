"""Reward families, a file each. A family that is imported here can be named in text."""

import inspect
from typing import Any

from bvm_pymc.errors import LogError
from bvm_pymc.families.base import Family, Range, Scale
from bvm_pymc.families.bernoulli import Bernoulli
from bvm_pymc.families.beta import Beta
from bvm_pymc.families.exponential import Exponential
from bvm_pymc.families.gamma import Gamma
from bvm_pymc.families.gaussian import Gaussian
from bvm_pymc.families.geometric import Geometric
from bvm_pymc.families.poisson import Poisson
from bvm_pymc.support.literals import parse_call
from bvm_pymc.support.wording import argument, by_interface

__all__ = [
    "Bernoulli",
    "Beta",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Geometric",
    "Poisson",
    "Range",
    "Scale",
]

BY_NAME: dict[str, type[Family]] = {
    export.name: export
    for export in list(globals().values())
    if inspect.isclass(export) and issubclass(export, Family) and export is not Family
}


def as_family(family: str | Family) -> Family:
    """Return the family itself, or the one that text such as ``gamma(shape=2)`` names."""
    if isinstance(family, Family):
        return family
    custom = by_interface(", or an instance of a Family subclass", "")
    advice = f"Use one of {', '.join(BY_NAME)}{custom}."

    def build(name: str, args: list[Any], kwargs: dict[str, Any]) -> Family:
        if (chosen := BY_NAME.get(name.lower())) is None:
            binomial = f"Use bernoulli, with {argument('trials')} if rows are totals."
            remedy = binomial if name.lower() == "binomial" else advice
            raise LogError(f"There is no reward family {name!r}. {remedy}")
        try:
            return chosen(*args, **kwargs)
        except TypeError as error:
            shapes = ", ".join(f"{shape}=2" for shape in inspect.signature(chosen).parameters)
            example = f"{chosen.name}({shapes})" if shapes else chosen.name
            raise LogError(f"Write the {chosen.name} family as {example!r}.") from error

    try:
        return parse_call(str(family), build)
    except SyntaxError as error:
        raise LogError(f"Cannot read the family {family!r}. {advice}") from error
