"""Tell the user what a long wait is for. It goes to stderr, unless BVM_QUIET is set."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

#: Seconds of silence after which a wait is explained.
PATIENCE = 2.0
#: The main thread's waits, outermost first. None is one that shows its own progress.
_waits: list[str | None] = []


@contextmanager
def waiting(description: str | None) -> Iterator[None]:
    """Print a line such as ``bvm: Compiling the model...`` if the block takes long.

    It also serves as a decorator. Nested waits share the outermost one's clock, and the innermost
    is named, once. With None, the block shows its own progress, and nothing is printed during it.
    Worker threads stay silent: the thread that waits for them speaks.
    """
    if threading.current_thread() is not threading.main_thread() or os.environ.get("BVM_QUIET"):
        yield
        return
    depth, over = len(_waits), threading.Event()
    try:
        _waits.append(description)
        if not depth:
            threading.Thread(target=_explain, args=(over,), daemon=True).start()
        yield
    finally:
        over.set()
        del _waits[depth:]


def _explain(over: threading.Event) -> None:
    said = set()
    while not over.wait(PATIENCE):
        waits = _waits.copy()
        # Without a stderr, print would fall back on stdout.
        if waits and None not in waits and waits[-1] not in said and sys.stderr:
            said.add(waits[-1])
            print(f"bvm: {waits[-1]}...\n", end="", file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    description: str, total: int, shown: bool, done: int = 0
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each piece of the work. A pipe gets one line instead."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # Elsewhere, rich would leave an empty line behind.
    drawn = shown and (console.is_terminal or console.is_jupyter)
    if not drawn:
        with waiting(description) if shown else nullcontext():
            yield lambda: None
        return
    with waiting(None), Progress(console=console, transient=True) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total, completed=done))
