"""Write files whole or not at all."""

import errno
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bvm_pymc.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def write_whole(path: Path, write: Callable[[Path], object]) -> Path:
    """Let `write` fill a file beside `path`, which takes its place once it is on the disk."""
    unfinished = _unfinished(path)
    try:
        write(unfinished)
        with unfinished.open("r+b") as file:
            os.fsync(file)
        return unfinished.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        unfinished.unlink(missing_ok=True)


def write_netcdf(path: Path, root: "xr.Dataset", **groups: "xr.Dataset") -> Path:
    """Write Datasets whole. They are laid out in memory, as HDF5 crashes after a failed write."""
    image = io.BytesIO()
    root.to_netcdf(image, engine="h5netcdf")
    for name, group in groups.items():
        group.to_netcdf(image, "a", group=name, engine="h5netcdf")
    return write_whole(path, lambda file: file.write_bytes(image.getvalue()))


def unwritable(path: Path, error: OSError) -> InputError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "Free some space, or choose" if is_full else "Choose"
    return InputError(f"Cannot write '{path}': {error.strerror or error}. {remedy} another folder.")


def require_writable(path: Path, suffix: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or should not be written."""
    try:
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"'{path}' is an input, and would be lost. Choose another name.")
        if path.is_dir():
            raise InputError(f"'{path}' is a folder. Name a file, such as '{path}/out{suffix}'.")
        if path.suffix.lower() != suffix:
            raise InputError(f"'{path}' does not end in {suffix}. Choose a name that does.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"'{path}' is read-only. Choose another name.")
        _unfinished(path).touch()
        _unfinished(path).unlink()
    except OSError as error:
        raise unwritable(path, error) from error


def _unfinished(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.partial")
