"""Run the experiments, and save their Datasets and figures."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import xarray as xr

from bvm_pymc.errors import InputError
from bvm_pymc.files import unwritable, write_whole
from bvm_pymc.paper.experiments import EXPERIMENTS, Settings
from bvm_pymc.paper.figures import FIGURES, draw
from bvm_pymc.wording import listed


def reproduce(out: Path, figures: Sequence[str], settings: Settings) -> Iterator[Path]:
    """Write these figures, or all, into a folder. Yield each file once it is complete."""
    names = [f"figure{name}" if name.isdigit() else name for name in figures] or list(FIGURES)
    if unknown := [name for name in names if name not in FIGURES]:
        raise InputError(f"There is no {listed(unknown)}. Choose from {', '.join(FIGURES)}.")
    if settings.random_seed < 0:
        raise InputError("The random seed must be a whole number from 0.")
    if settings.open_bandit and not settings.open_bandit.is_file():
        raise InputError(f"There is no file at '{settings.open_bandit}'. Check the path.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(out, error) from error
    results: dict[str, xr.Dataset] = {}
    for name in dict.fromkeys(names):
        for experiment in (panel.experiment for panel in FIGURES[name]):
            if experiment not in results:
                results[experiment] = runs = EXPERIMENTS[experiment](settings)
                yield write_whole(
                    out / f"{experiment}.nc", partial(runs.to_netcdf, engine="h5netcdf")
                )
        figure = draw(FIGURES[name], results)
        yield write_whole(out / f"{name}.png", partial(figure.savefig, format="png", dpi=150))
