"""Read a column of times as numbers that sort the same way."""

import re
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column, distinct_in
from bvm_pymc.logs.numbers import read_numbers
from bvm_pymc.logs.order import in_time_order
from bvm_pymc.logs.parts import Parts, Shelf
from bvm_pymc.logs.table import EXACT_TYPES
from bvm_pymc.support.arrays import Bools, Ints
from bvm_pymc.support.wording import argument, shown

_NUMBER = r"[+-]?(\d*[.,]?\d+([eE][+-]?\d+)?|\d{1,3}([., ]\d{3})+([.,]\d+)?)"
_YEAR_LAST = r"^(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<year>\d{4}|\d\d)\b(?P<rest>.*)"
_HAS_YEAR = r"\d{4}|\d+\D+\d+\D+\d|\d\W?[A-Za-z]{3,}\W+\d|[A-Za-z]{3,}\W+\d+\W+\d"
_HAS_ZONE = r":\d\d(?:[.,]\d+)?\s*(?:[AaPp][Mm]\s*)?(?:Z|UTC|GMT|[+-]\d\d)"
# EST or IST names several zones, and pandas reads such a name by the computer's own setting.
_NAMED_ZONE = r":\d\d(?:[.,]\d+)?\s*(?:[AaPp]\.?[Mm]\.?\s*)?(?:[A-Z]{2,4}T|MSK|MES?Z)\b"
_AS_ISO = "Write them as 2024-01-31 13:00:00+01:00."
_NOT_A_TIME = np.iinfo(np.int64).min


def read_times(column: Column, dayfirst: bool | None, decimal: str | None) -> Parts[Any]:
    column.require_values()
    if pa.types.is_temporal(column.kind):
        whole = pa.int32() if column.kind.bit_width == 32 else pa.int64()
        return column.values.map(lambda part: np.asarray(part.cast(whole)))
    if pa.types.is_integer(column.kind):
        return column.values.map(np.asarray)
    if not column.is_text:
        return read_numbers(column)
    for exact in EXACT_TYPES:
        with suppress(pa.ArrowInvalid):
            return column.cast(exact).map(lambda part: np.asarray(part.cast(pa.int64())))
    if re.fullmatch(_NUMBER, column.values[0][0].as_py()):
        return read_numbers(column, decimal)
    return _read_dates(column, dayfirst)


class _Dates(NamedTuple):
    """The distinct spellings in one part of a column of dates."""

    text: Any
    position: Ints

    @classmethod
    def of(cls, part: Any) -> "_Dates":
        distinct, position = distinct_in(part)
        return cls(pd.Series(distinct.to_pylist()), position)

    def contain(self, pattern: str) -> Bools:
        return np.asarray(self.text.str.contains(pattern))[self.position]

    def readings(self, orders: list[bool], name: str) -> Ints:
        """Return ``(orders, rows)``: microseconds, with the day first or not."""
        fields = self.text.str.extract(_YEAR_LAST)
        differing = orders if fields["year"].count() else orders[:1]
        readings = np.stack([self._instants(fields, order, name) for order in differing])
        return np.broadcast_to(readings, (len(orders), len(self.text)))[:, self.position]

    def _instants(self, fields: Any, dayfirst: bool, name: str) -> Ints:
        month, day = (fields["second"], fields["first"])[:: 1 if dayfirst else -1]
        year = fields["year"].str.replace(r"^([0-6]\d)$", r"20\1", regex=True)
        year = year.str.replace(r"^(\d\d)$", r"19\1", regex=True)
        iso = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + fields["rest"]
        # pandas would quietly swap an impossible month with the day.
        text = iso.fillna(self.text).mask(month.astype(float) > 12)
        instants = _microseconds(text, "ISO8601")
        if (rest := (instants == _NOT_A_TIME) & np.asarray(text.notna())).any():
            try:
                instants[rest] = _microseconds(text[rest], "mixed")
            except ValueError as error:
                raise LogError(
                    f"Cannot read the times in '{shown(name)}': {error} {_AS_ISO}"
                ) from error
        return instants


def _microseconds(text: Any, form: str) -> Ints:
    instants = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    return instants.dt.tz_localize(None).to_numpy().astype("datetime64[us]").view(np.int64)


def _read_dates(column: Column, dayfirst: bool | None) -> Parts[Ints]:
    dates = column.shelf.stored(column.parts.map(_Dates.of))
    column.refuse(
        dates.map(lambda part: ~(part.contain(_HAS_YEAR) & part.contain(r"\d"))),
        ", which is not a number or a date with a year. Write dates as 2024-01-31.",
    )
    column.refuse(
        dates.map(lambda part: part.contain(_NAMED_ZONE) & ~part.contain(_HAS_ZONE)),
        f", but times with the name of a zone are ambiguous. {_AS_ISO}",
    )
    zoned = dates.map(lambda part: part.contain(_HAS_ZONE))
    if any(zoned.map(np.any)):
        advice = ", with no time zone, though others have one. Give all a zone."
        column.refuse(zoned.map(np.logical_not), advice)
    orders = [dayfirst] if dayfirst is not None else [False, True]
    readings = column.shelf.stored(part.readings(orders, column.name) for part in dates)
    misfits = np.sum([(part == _NOT_A_TIME).sum(axis=1) for part in readings], axis=0)
    best, other = (readings.map(itemgetter(k)) for k in (misfits.argmin(), -1))
    if misfits.all():
        advice = ", which is not a date like the others. Correct it."
        column.refuse((part == _NOT_A_TIME for part in best), advice)
    # Only the order matters, so an ambiguity that leaves it alone needs no answer.
    differs = best.map(np.not_equal, other)
    if (
        not misfits.any()
        and any(differs.map(np.any))
        and not _sort_alike(best, other, column.shelf)
    ):
        column.refuse(
            differs,
            ", where the day or the month may come first. Say which, with "
            f"{argument('dayfirst', True)} or {argument('dayfirst', False)}.",
        )
    return best


def _sort_alike(first: Parts[Ints], second: Parts[Ints], shelf: Shelf) -> bool:
    last = np.empty((2, 0), np.int64)
    for block in in_time_order(first, [second], shelf):
        both = np.hstack([last, block])
        if not np.array_equal(*np.sign(np.diff(both))):
            return False
        last = both[:, -1:]
    return True
