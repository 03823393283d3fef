"""Write a few of a log's times as short text."""

from datetime import timezone, tzinfo
from typing import NamedTuple

import numpy as np

#: Over a shorter log, dates alone say too little.
_FEW_DAYS = np.timedelta64(3, "D")


class Calendar(NamedTuple):
    """How a log writes its dates."""

    #: Other than ISO only where the log leaves open which number is the day.
    date_format: str = "%Y-%m-%d"
    #: Where the times have one. They are then held in UTC.
    zone: tzinfo | None = None

    def names(self, times: np.ndarray, ends: np.ndarray) -> list[str]:
        """Return text for some times of a log whose first and last are `ends`."""
        if times.dtype.kind == "f":
            return [np.format_float_positional(x, trim="-") for x in times]
        if times.dtype.kind not in "mM":
            return list(map(str, times.tolist()))
        import pandas as pd

        if times.dtype.kind == "m":
            return [str(x).removeprefix("0 days ") for x in pd.to_timedelta(times)]
        instants = pd.DatetimeIndex(times)
        if self.zone is not None:
            instants = instants.tz_localize("UTC").tz_convert(self.zone)
        dates = list(instants.strftime(self.date_format))
        needs_clock = ends[1] - ends[0] < _FEW_DAYS and (instants != instants.normalize()).any()
        # Under a winter's offset, a summer's midnight reads 23:00 on the day before.
        is_fixed = isinstance(self.zone, timezone) and self.zone.utcoffset(None)
        needs_clock |= bool(is_fixed) and (instants.strftime("%H:%M") == "23:00").any()
        if not needs_clock and len(set(dates)) == instants.nunique():
            return dates
        # The hour that is repeated in autumn differs only in its offset.
        for form in ("%H:%M", "%H:%M:%S", "%H:%M%z", "%H:%M:%S.%f"):
            names = list(instants.strftime(f"{self.date_format} {form}"))
            if len(set(names)) == instants.nunique():
                return names
        return [f"{name}{x.nanosecond:03}" for name, x in zip(names, instants, strict=True)]
