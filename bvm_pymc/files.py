"""Write files whole or not at all."""

import os
from collections.abc import Callable
from pathlib import Path

from bvm_pymc.errors import InputError


def write_whole(path: Path, write: Callable[[Path], object]) -> Path:
    """Let `write` fill a file beside `path`, which takes its place once it is on the disk."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        write(unfinished)
        with unfinished.open("r+b") as file:
            os.fsync(file)
        return unfinished.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        unfinished.unlink(missing_ok=True)


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write '{path}': {error.strerror or error}. Choose another folder.")
