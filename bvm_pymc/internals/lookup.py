"""Find a library's private classes and functions, so that a rename breaks only what needs them."""

import pkgutil
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NoReturn

#: The name by which this package knows each class that was found.
NAMES: dict[type, str] = {}
#: By its path, a call of the public interface that gives each class or an instance.
EXAMPLES: dict[str, Callable[[], Any]] = {}


def find(path: str) -> Any:
    """Return what is at a path, or None."""
    with suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(path)
    return None


def find_class(path: str, example: Callable[[], Any]) -> Any:
    """Return the class at a path or, if it has moved, the class of an example."""
    EXAMPLES[path] = example
    found = find(path)
    if found is None:
        # A changed interface may refuse the example with any exception.
        with suppress(Exception):
            found = class_of(example())
        # The library may now build the example from another operation, which is no substitute.
        if found is None or found in NAMES:
            return _Missing(path, (), {})
    NAMES[found] = path.rpartition(".")[2]
    return found


def find_function(path: str) -> Callable[..., Any]:
    """Return the function at a path, or one that says that it is missing."""
    return find(path) or (lambda *arguments, **options: _refuse(path))


def class_of(example: Any) -> type:
    """Return the class of the operation that made a tensor, or that of any other object."""
    if isinstance(example, type):
        return example
    return type(example.owner.op if hasattr(example, "owner") else example)


def op_name(op: Any) -> str:
    """Return the name of an operation's class. For one that was renamed, it is the old name."""
    return NAMES.get(type(op), type(op).__name__)


class _Missing(type):
    """Stands for a class that was not found. Any stranger from its module may be its instance."""

    def __instancecheck__(cls, instance: Any) -> bool:
        home = cls.__name__.rpartition(".")[0]
        is_from_there = any(x.__module__.startswith(home) for x in type(instance).__mro__)
        if is_from_there and not isinstance(instance, tuple(NAMES)):
            _refuse(cls.__name__)
        return False


def _refuse(path: str) -> NoReturn:
    library = path.partition(".")[0]
    raise ImportError(
        f"This needs {path}, which {library} {version(library)} does not have. "
        f"Upgrade bvm_pymc, or install an earlier {library}."
    )
