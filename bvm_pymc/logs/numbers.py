"""Read a column of numbers, however they are typed."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.arrays import Bools, Floats
from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.wording import shown

_YES, _NO = "^(true|yes|y|t)$", "^(false|no|n|f)$"
_SPACE = "[ '\u00a0\u202f\u2019]"


def read_numbers(column: Column, decimal: str | None = None) -> Floats:
    """Return finite numbers. `decimal` is the decimal mark, for text in which it is ambiguous."""
    column.require_values()
    if column.is_text:
        numbers = np.asarray(_parsed(column, decimal))
    else:
        kind = column.values.type
        if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
            raise LogError(f"Column '{shown(column.name)}' holds {kind}. Convert it to numbers.")
        numbers = np.asarray(pc.cast(column.values, pa.float64(), safe=False))
    column.refuse(
        ~(np.abs(numbers) < 1e150), ", which is not a usable number. Correct or remove it."
    )
    return numbers


def _parsed(column: Column, decimal: str | None) -> Any:
    text = column.values
    if decimal is None and column.delimiter in (None, ","):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    text = pc.replace_substring(pc.utf8_lower(text), "\u2212", "-")
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, _YES, "1"), _NO, "0")
    fits = {mark: _is_number(text, mark) for mark in decimal or ".,"}
    readings = [_with_mark(text, mark) for mark, fit in fits.items() if fit.all()]
    if not readings:
        best = max(fits.values(), key=np.count_nonzero)
        column.refuse(~best, ", which is not a number like the others. Correct or remove it.")
    column.refuse(
        np.asarray(pc.not_equal(readings[0], readings[-1])),
        ", where the mark may be a decimal mark or a thousands separator. Say which is the "
        "decimal mark, with decimal='.' or decimal=','.",
    )
    return readings[0]


def _thousands(mark: str) -> str:
    return f"([{',' if mark == '.' else '.'}]|{_SPACE})"


def _is_number(text: Any, mark: str) -> Bools:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_thousands(mark)}\d{{3}})+)"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
    return np.asarray(pc.match_substring_regex(text, pattern))


def _with_mark(text: Any, mark: str) -> Any:
    plain = pc.replace_substring_regex(text, _thousands(mark), "")
    return pc.replace_substring(plain, mark, ".").cast(pa.float64())
