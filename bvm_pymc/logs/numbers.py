"""Read a column of numbers, however they are typed."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.arrays import Bools, Floats
from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.logs.table import point_is_decimal
from bvm_pymc.wording import shown

_SPACE = "[ '\u00a0\u2009\u202f\u2019]"
_CURRENCY = r"(?P<sign>\p{Sc})"
_RESPELLINGS = {
    "\u2212": "-",
    "^(true|yes|y|t)$": "1",
    "^(false|no|n|f)$": "0",
    rf"^([(+-]?)\p{{Sc}}{_SPACE}?": r"\1",
    rf"{_SPACE}?\p{{Sc}}(\)?)$": r"\1",
    r"^\(([^+-]+)\)$": r"-\1",
}
_MISSING = r"(?i)^(#?n/?a|<na>|nan|null|none|\\n|[-.?–—])$"


def read_numbers(column: Column, decimal: str | None = None) -> Floats:
    """Return finite numbers. `decimal` is the decimal mark, for text in which it is ambiguous."""
    column.require_values()
    if column.is_text:
        numbers = _parsed(column, decimal)
    elif pa.types.is_temporal(kind := column.values.type) or "binary" in str(kind):
        raise LogError(f"Column '{shown(column.name)}' holds {kind}. Convert it to numbers.")
    else:
        numbers = np.asarray(column.values.cast(pa.float64(), safe=False))
    if not -1e150 < numbers.min(initial=0) <= numbers.max(initial=0) < 1e150:
        column.refuse(
            ~(np.abs(numbers) < 1e150), ", which is not a usable number. Correct or remove it."
        )
    return numbers


def is_missing(column: Column) -> Bools:
    """Return which rows are blank, or hold a mark such as NA in place of a number."""
    if not column.is_text:
        return column.is_blank
    text, position = column.distinct
    return np.asarray(pc.match_substring_regex(text, _MISSING).fill_null(True))[position]


def _parsed(column: Column, decimal: str | None) -> Floats:
    if point_is_decimal(column.origin.delimiter, decimal):
        with suppress(pa.ArrowInvalid):
            return np.asarray(column.cast(pa.float64()))
    text, position = column.distinct
    signs = pc.struct_field(pc.extract_regex(text, _CURRENCY), "sign")
    if len(currencies := pc.unique(signs.drop_null())) > 1:
        column.refuse(
            np.asarray(pc.not_equal(signs, currencies[0]).fill_null(False))[position],
            f", though others are in {currencies[0]}. Convert all to one currency.",
        )
    text = pc.utf8_lower(text)
    for pattern, replacement in _RESPELLINGS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    fits = {mark: _is_number(text, mark) for mark in decimal or ".,"}
    readings = [_with_mark(text, mark) for mark, fit in fits.items() if fit.all()]
    if not readings:
        best = max((fit[position] for fit in fits.values()), key=np.count_nonzero)
        column.refuse(~best, ", which is not a number like the others. Correct or remove it.")
    column.refuse(
        (readings[0] != readings[-1])[position],
        ", where the mark may be a decimal mark or a thousands separator. Say which is the "
        "decimal mark, with decimal='.' or decimal=',' (--decimal).",
    )
    return readings[0][position]


def _thousands(mark: str) -> str:
    return f"([{',' if mark == '.' else '.'}]|{_SPACE})"


def _is_number(text: Any, mark: str) -> Bools:
    # The last form groups by lakh and crore: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}({_thousands(mark)}\d{{3}})+"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    plain = rf"(\d+([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    pattern = rf"^[+-]?({plain}|({grouped}{lakhs})([{mark}]\d*)?)$"
    return np.asarray(pc.match_substring_regex(text, pattern))


def _with_mark(text: Any, mark: str) -> Floats:
    plain = pc.replace_substring_regex(text, _thousands(mark), "")
    return np.asarray(pc.replace_substring(plain, mark, ".").cast(pa.float64()))
