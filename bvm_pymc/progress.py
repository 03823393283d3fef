"""Tell the user what a long wait is for. It goes to stderr, and vanishes afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(
    description: str, total: int, shown: bool, done: int = 0
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each piece of the work."""
    console = Console(stderr=True)
    # Elsewhere, rich would leave an empty line behind.
    shown = shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not shown) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total, completed=done))
