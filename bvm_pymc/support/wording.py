"""Short phrases shared by error messages and printouts."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsFloat

_as_flags = ContextVar("as_flags", default=False)


@contextmanager
def command_line() -> Iterator[None]:
    """Have messages name arguments as the command's flags."""
    token = _as_flags.set(True)
    try:
        yield
    finally:
        _as_flags.reset(token)


def by_interface(python: str, command: str) -> str:
    """Return the phrase for the interface in use."""
    return command if _as_flags.get() else python


def argument(name: str, value: str | bool | None = None) -> str:
    """Return an argument as the user would type it: missing='drop', or --missing drop."""
    flag = name.replace("_", "-")
    if value is None:
        return by_interface(name, f"--{flag}")
    if isinstance(value, bool):
        return by_interface(f"{name}={value}", f"--{flag}" if value else f"--no-{flag}")
    return by_interface(f"{name}={value!r}", f"--{flag} {shlex.quote(value)}")


def shown(label: object, width: int = 40) -> str:
    """Return a user's label on one line, with control characters spelled out."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(label))
    if len(text) <= width:
        return text
    # Long labels often differ only at one end, so both ends stay.
    return f"{text[: width // 2 - 1]}...{text[-(width // 2 - 2) :]}"


def listed(labels: Sequence[object], most: int = 6) -> str:
    """Return the first few labels, quoted if they are text, and a count of the rest."""
    first = [f"'{shown(x)}'" if isinstance(x, str) else shown(x) for x in labels[:most]]
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(first) + rest


def counted(count: SupportsFloat, noun: str, plural: str = "") -> str:
    """Return '1 arm' or '1,200 arms'."""
    return f"{float(count):,.0f} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Return '95%' or '97.5%'."""
    return f"{100 * share:.10g}%"
