"""The `bvm` command. Heavy imports wait until a subcommand runs, so that --help is instant."""

import argparse
import sys
from collections.abc import Sequence

from bvm_pymc.cli import check, reproduce
from bvm_pymc.errors import InputError
from bvm_pymc.support.wording import command_line


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="bvm", description="Has the prior washed out of an adaptive experiment?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check.add_to(commands)
    reproduce.add_to(commands)
    arguments = parser.parse_args(argv)
    # A label that the terminal cannot show must not lose the result.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with command_line():
            arguments.run(arguments)
    except InputError as error:
        print(f"bvm: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
