"""Read JSON Lines: one object to a line."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bvm_pymc.errors import LogError
from bvm_pymc.logs.table import Table, from_cells, key, matched
from bvm_pymc.logs.text import TextFile

_ADVICE = "Write one JSON object on each line."


def read_json_lines(file: TextFile, wanted: Sequence[Any]) -> Table:
    # Arrow's reader fails on a field whose type varies, and turns labels into dates.
    keys, rows = set(map(key, wanted)), 0
    is_wanted: dict[str, bool] = {}
    cells: dict[str, dict[int, Any]] = defaultdict(dict)
    with file.lines() as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            for name, value in _record(line, number).items():
                if name not in is_wanted:
                    is_wanted[name] = key(name) in keys
                if is_wanted[name]:
                    if isinstance(value, list | dict):
                        raise LogError(f"'{name}' is nested in line {number}. Use plain values.")
                    cells[name][rows] = value
            rows += 1
    if not rows:
        raise LogError(f"It is empty. {_ADVICE}")
    own = matched(wanted, list(is_wanted))
    return Table([from_cells(map(cells[name].get, range(rows))) for name in own])


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise LogError(f"Line {number} is not JSON ({cause}). {_ADVICE}") from error
    if not isinstance(record, dict):
        raise LogError(f"Line {number} is not an object. {_ADVICE}")
    return record
