"""Advice that several findings share."""

from bvm_pymc.support.wording import argument

ROWS_AS_UNITS = "Take the rows as the units: "


def as_units(each: str) -> str:
    return (
        f"give one row for each {each}, holding its average reward, with "
        f"{argument('family', 'gaussian')} and neither {argument('trials')} nor "
        f"{argument('sigma')}."
    )


def model_the_change(column: str) -> str:
    return f"Add {column} to the covariates, or analyse shorter spans of time apart."
