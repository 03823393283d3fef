"""What every subcommand shares: flags that are given once, and output that may be cut short."""

import argparse
import os
import sys
from typing import Any


class Once(argparse.Action):
    """Stores a value. Left to itself, argparse drops all but the last without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None
    ) -> None:
        if getattr(self, "seen", False):
            raise argparse.ArgumentError(self, "is given twice. Run the command once for each.")
        self.seen = True
        setattr(namespace, self.dest, values)


def count(text: str) -> int:
    """Read a flag's value, which may be written 10000 or 1e4."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if not (number >= 1 and number.is_integer()):
        raise argparse.ArgumentTypeError(f"takes a whole number from 1, not {text!r}")
    return int(number)


def share(text: str) -> float:
    """Read a flag's value, which may be written 0.95 or 95%."""
    try:
        return float(f"{text[:-1]}e-2" if text.endswith("%") else text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"takes a number from 0 to 1, not {text!r}") from error


def show(text: str) -> bool:
    """Print at once, and return False if the reader has gone, as `head` does."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python flushes again on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True
