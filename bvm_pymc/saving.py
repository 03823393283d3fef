"""Write files whole or not at all, and never over an input."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bvm_pymc.errors import InputError


def saved(path: Path, write: Callable[[Path], object]) -> Path:
    """Have `write` fill a file beside `path`, which then takes its place."""
    with _unfinished(path) as unfinished:
        write(unfinished)
        unfinished.replace(path)
    return path


def require_writable(path: Path, suffix: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that `saved` could not or should not write."""
    with _unfinished(path) as unfinished:
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(
                f"'{path}' is an input, and would be overwritten. Choose another name."
            )
        if path.is_dir():
            raise InputError(f"'{path}' is a folder. Name a file, such as '{path}/out{suffix}'.")
        if path.suffix.lower() != suffix:
            raise InputError(f"'{path}' must end in {suffix}. Choose another name.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"'{path}' is read-only. Choose another name.")
        unfinished.touch()


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write '{path}': {error.strerror or error}. Choose another folder.")


@contextmanager
def _unfinished(path: Path) -> Iterator[Path]:
    unfinished = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        yield unfinished
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        with suppress(OSError):
            unfinished.unlink()
