"""Read a column of times as numbers that sort the same way."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bvm_pymc.arrays import Bools, Floats, Ints
from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.logs.numbers import read_numbers
from bvm_pymc.logs.table import EXACT_TYPES
from bvm_pymc.wording import shown

_NUMBER = r"[+-]?(\d*[.,]?\d+([eE][+-]?\d+)?|\d{1,3}([., ]\d{3})+([.,]\d+)?)"
_YEAR_LAST = r"^(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<year>\d{4}|\d\d)\b(?P<rest>.*)"
_HAS_YEAR = r"\d{4}|\d+\D+\d+\D+\d|\d\W?[A-Za-z]{3,}\W+\d|[A-Za-z]{3,}\W+\d+\W+\d"
_HAS_ZONE = r":\d\d(?:[.,]\d+)?\s*(?:[AaPp][Mm]\s*)?(?:Z|UTC|GMT|[+-]\d\d)"


def read_times(column: Column, dayfirst: bool | None, decimal: str | None) -> Floats | Ints:
    column.require_values()
    kind = column.values.type
    if pa.types.is_temporal(kind):
        return np.asarray(column.values.cast(pa.int32() if kind.bit_width == 32 else pa.int64()))
    if pa.types.is_integer(kind):
        return np.asarray(column.values)
    if not column.is_text:
        return read_numbers(column)
    for exact in EXACT_TYPES:
        with suppress(pa.ArrowInvalid):
            return np.asarray(column.cast(exact).cast(pa.int64()))
    first = column.values[0].as_py()
    if re.fullmatch(_NUMBER, first):
        return read_numbers(column, decimal)
    distinct, position = column.distinct
    return _Dates(column, pd.Series(distinct.to_pylist()), position).read(dayfirst)[position]


class _Dates:
    """The distinct spellings in a column of dates."""

    def __init__(self, column: Column, text: Any, position: Ints) -> None:
        self.column, self.text, self.position = column, text, position

    def read(self, dayfirst: bool | None) -> Ints:
        self._refuse(
            ~self.text.str.contains(_HAS_YEAR) | ~self.text.str.contains(r"\d"),
            ", which is not a number or a date with a year. Write dates as 2024-01-31.",
        )
        zoned = self.text.str.contains(_HAS_ZONE)
        if zoned.any():
            self._refuse(~zoned, ", with no time zone, though others have one. Give all a zone.")
        parts = self.text.str.extract(_YEAR_LAST)
        orders = [dayfirst] if dayfirst is not None else [False, True]
        readings = [self._instants(parts, order) for order in orders[: 1 + parts["year"].count()]]
        complete = [reading for reading in readings if reading.notna().all()]
        if not complete:
            best = max(readings, key=lambda reading: reading.count())
            self._refuse(best.isna(), ", which is not a date like the others. Correct it.")
        # Only the order matters, so an ambiguity that leaves it alone needs no answer.
        ranks = [reading.rank(method="dense").to_numpy(np.int64) for reading in complete]
        self._refuse(
            ranks[0] != ranks[-1],
            ", where the day or the month may come first. Say which, with dayfirst=True or "
            "dayfirst=False (--dayfirst or --no-dayfirst).",
        )
        return ranks[0]

    def _instants(self, parts: Any, dayfirst: bool) -> Any:
        month, day = (parts["second"], parts["first"])[:: 1 if dayfirst else -1]
        year = parts["year"].str.replace(r"^([0-6]\d)$", r"20\1", regex=True)
        year = year.str.replace(r"^(\d\d)$", r"19\1", regex=True)
        iso = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts["rest"]
        # pandas would quietly swap an impossible month with the day.
        text = iso.fillna(self.text).mask(month.astype(float) > 12)
        instants = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if (rest := instants.isna() & text.notna()).any():
            with warnings.catch_warnings(action="error"):
                try:
                    parsed = pd.to_datetime(text[rest], format="mixed", errors="coerce", utc=True)
                except (ValueError, Warning) as error:
                    raise LogError(
                        f"Cannot read the times in '{shown(self.column.name)}': {error} "
                        "Write them as 2024-01-31 13:00:00+01:00."
                    ) from error
            instants = pd.concat([instants[~rest], parsed]).sort_index()
        return instants

    def _refuse(self, bad: Bools, problem: str) -> None:
        self.column.refuse(np.asarray(bad)[self.position], problem)
