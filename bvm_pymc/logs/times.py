"""Read a column of times as numbers that sort the same way."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column, distinct_in
from bvm_pymc.logs.numbers import read_numbers
from bvm_pymc.logs.order import in_time_order
from bvm_pymc.logs.parts import Parts, Shelf
from bvm_pymc.logs.table import exact_types, is_too_precise, offset_in
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.dates import Calendar
from bvm_pymc.support.wording import argument, shown

_NUMBER = r"[+-]?(\d*[.,]?\d+([eE][+-]?\d+)?|\d{1,3}([., ]\d{3})+([.,]\d+)?)"
_CLOCK = (
    r"^(?P<head>(?:[^:]*[ T,_])?\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
    r"(?P<tail>(?:[^:\d].*)?)$"
)
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d)+([.,]\d+)?|\b\d\d? ?[AaPp]\.?[Mm]|(?<!\S)[+-]\d+")
_YEAR_LAST = re.compile(
    r"(?<![\d:./-])(\d\d?)(?:[-/.] ?| )(\d\d?)(?:[-/.] ?| )(\d{4}|\d\d(?!:))(?!\d)"
)
_HAS_YEAR = re.compile(
    r"(?<!\d)(\d{4}(?!\d)|(19|20)\d{6})|\d+\W+\d+\W+\d\d"
    r"|\d\W?[A-Za-z]{3,}\W+\d\d|[A-Za-z]{3,}\W+\d+\W+\d\d"
)
_HAS_ZONE = r":\d\d(?:[.,]\d+)?\s*(?:[AaPp][Mm]\s*)?(?:Z|UTC|GMT|[+-]\d)"
# pandas would take GMT+2 to be two hours behind, as POSIX does.
_OFFSET = re.compile(r"(?:UTC|GMT) ?([+-][\d:]+)(?: \(.*\))?")
# EST or IST names several zones, and pandas reads such a name by the computer's own setting.
_NAMED_ZONE = r":\d\d(?:[.,]\d+)?\s*(?:[AaPp]\.?[Mm]\.?\s*)?(?:[A-Z]{2,4}T|MSK|MES?Z)\b"
_AS_ISO = "Write them as 2024-01-31 13:00:00+01:00."
_WIDE = pa.decimal256(70, 30)
_NOT_A_TIME = np.iinfo(np.int64).min


class Times(NamedTuple):
    #: Numbers, which sort faster than dates do.
    values: Parts[Any]
    #: Turns them into the times that they stand for, if those differ.
    meaning: Callable[[np.ndarray], np.ndarray] | None = None
    calendar: Calendar = Calendar()


def read_times(column: Column, dayfirst: bool | None, decimal: str | None) -> Times:
    column.require_values()
    if pa.types.is_temporal(column.kind) or pa.types.is_integer(column.kind):
        return _exact(column.values, column.kind)
    if pa.types.is_decimal(column.kind):
        text = column.values.map(lambda part: part.cast(pa.string()))
        column = replace(column, kind=pa.string(), parts=text)
    if not column.is_text:
        return Times(read_numbers(column), _as(f"f{max(column.kind.bit_width // 8, 2)}"))
    first = column.values[0][0].as_py()
    for exact in exact_types(first):
        with suppress(pa.ArrowInvalid):
            return _exact(column.cast(exact), exact)
    if is_too_precise(first):
        with suppress(pa.ArrowInvalid):
            return _from_first(column.cast(_WIDE))
    if re.fullmatch(_NUMBER, first):
        return Times(read_numbers(column, decimal))
    return _read_dates(column, dayfirst)


def _exact(values: Parts[Any], kind: Any) -> Times:
    if pa.types.is_integer(kind):
        return Times(values.map(np.asarray))
    whole = pa.int32() if kind.bit_width == 32 else pa.int64()
    numbers = values.map(lambda part: np.asarray(part.cast(whole)))
    if pa.types.is_date(kind):
        return Times(numbers, _as("M8[D]" if kind.bit_width == 32 else "M8[ms]"))
    if pa.types.is_timestamp(kind):
        return Times(numbers, _as(f"M8[{kind.unit}]"), Calendar(zone=_zone(kind.tz)))
    return Times(numbers, _as(f"m8[{kind.unit}]"))


def _from_first(values: Parts[Any]) -> Times:
    """Sort long numbers by their exact distance from the first, which fits in a float."""
    first = values[0][0]
    distances = values.map(lambda part: pc.subtract(part, first).cast(pa.string()))
    numbers = distances.map(lambda part: np.asarray(part.cast(pa.float64())))
    return Times(numbers, partial(np.add, float(first.as_py())))


def _as(dtype: str) -> Callable[[np.ndarray], np.ndarray]:
    return methodcaller("astype", dtype, copy=False)


def _zone(name: str | None) -> Any:
    return None if name is None else pd.Timestamp(0, tz=name).tzinfo


class _Dates(NamedTuple):
    """One part of a column of dates. Parsing is slow, so each distinct hour is parsed once."""

    hours: list[str]
    #: Each row's position in `hours`, and its microseconds past that hour.
    position: Ints
    past: Ints

    @classmethod
    def of(cls, part: Any) -> "_Dates":
        text, position = distinct_in(part)
        fields = pc.extract_regex(text.cast(pa.string()), _CLOCK)
        head, minutes, seconds, tail = fields.flatten()
        on_the_hour = pc.binary_join_element_wise(head, tail, ":00")
        hours, hour = distinct_in(on_the_hour.fill_null(text.cast(pa.string())))
        past = np.rint(1e6 * (60 * _or_zero(minutes) + _or_zero(seconds))).astype(np.int64)
        spelled = [_OFFSET.sub(r"\1", x) for x in hours.to_pylist()]
        return cls(spelled, hour[position], past[position])

    def contain(self, pattern: str) -> Bools:
        return self.satisfy(re.compile(pattern).search)

    def satisfy(self, test: Callable[[str], object]) -> Bools:
        return np.array([bool(test(text)) for text in self.hours])[self.position]

    def readings(self, orders: list[bool], name: str) -> Ints:
        """Return ``(orders, rows)``: microseconds, with the day first or not."""
        spellings = [_year_first(text, dayfirst) for dayfirst in orders for text in self.hours]
        text, place = distinct_in(pa.array(spellings, pa.string()))
        hours = _instants(text.to_pandas(), name)[place].reshape(len(orders), -1)[:, self.position]
        return np.where(hours == _NOT_A_TIME, hours, hours + self.past)


def _or_zero(digits: Any) -> Floats:
    padded = pc.utf8_lpad(pc.replace_substring(digits, ",", "."), 1, "0")
    return np.asarray(padded.cast(pa.float64()).fill_null(0))


def _has_year(text: str) -> bool:
    return bool(_HAS_YEAR.search(_TIME_OF_DAY.sub("", text)))


def _year_first(text: str, dayfirst: bool) -> str | None:
    """Rewrite 31/01/24 as 2024-01-31. Left to itself, pandas guesses the order date by date."""
    if not (found := _YEAR_LAST.search(text)):
        return text
    first, second, year = found.groups()
    month, day = (second, first) if dayfirst else (first, second)
    century = "" if len(year) == 4 else "20" if year < "70" else "19"
    iso = f"{century}{year}-{month:0>2}-{day:0>2}"
    # Beside another date, this is a time such as 10.12.05.
    is_date = int(month) <= 12 and not _has_year(text.replace(found[0], "", 1))
    return text.replace(found[0], iso, 1) if is_date else None


def _instants(text: Any, name: str) -> Ints:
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


def _read_dates(column: Column, dayfirst: bool | None) -> Times:
    dates = column.shelf.stored(column.parts.map(_Dates.of))
    column.refuse(
        dates.map(lambda part: ~part.satisfy(_has_year)),
        ", which is not a number or a date with a year. Write dates as 2024-01-31.",
    )
    column.refuse(
        dates.map(lambda part: part.contain(_NAMED_ZONE) & ~part.contain(_HAS_ZONE)),
        f", but times with the name of a zone are ambiguous. {_AS_ISO}",
    )
    zoned = dates.map(lambda part: part.contain(_HAS_ZONE))
    calendar = Calendar()
    if any(zoned.map(np.any)):
        calendar = Calendar(zone=_zone(offset_in(dates[0].hours[0])))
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
    if misfits.any() or not any(differs.map(np.any)):
        return Times(best, _as("M8[us]"), calendar)
    if not _sort_alike(best, other, column.shelf):
        column.refuse(
            differs,
            ", where the day or the month may come first. Say which, with "
            f"{argument('dayfirst', True)} or {argument('dayfirst', False)}.",
        )
    # The shorter reading spaces the rows, and either is written back with the log's own digits.
    choices = {"%m/%d/%Y": best, "%d/%m/%Y": other}
    form = min(choices, key=lambda x: max(choices[x].map(np.max)) - min(choices[x].map(np.min)))
    return Times(choices[form], _as("M8[us]"), calendar._replace(date_format=form))


def _sort_alike(first: Parts[Ints], second: Parts[Ints], shelf: Shelf) -> bool:
    last = np.empty((2, 0), np.int64)
    for block in in_time_order(first, [second], shelf):
        both = np.hstack([last, block])
        if not np.array_equal(*np.sign(np.diff(both))):
            return False
        last = both[:, -1:]
    return True
