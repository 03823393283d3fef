"""One column of a log, able to say which row is at fault."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.arrays import Bools, Ints
from bvm_pymc.errors import LogError
from bvm_pymc.wording import counted, shown


@dataclass(frozen=True)
class Column:
    name: str
    #: An Arrow array. Text is trimmed, and what is blank or NaN is null.
    values: Any
    #: The delimiter of the text file that it came from, if any.
    delimiter: str | None = None
    #: Each value's position in the source, once rows have been left out.
    source_rows: Ints | None = None

    @classmethod
    def cleaned(cls, name: str, values: Any, delimiter: str | None) -> "Column":
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_string_view(values.type) or pa.types.is_null(values.type):
            values = values.cast(pa.large_string())
        if _is_text(values):
            values = pc.utf8_trim_whitespace(values)
            values = _without(values, pc.equal(values, ""))
        elif pa.types.is_floating(values.type):
            values = _without(values, pc.is_nan(values))
        return cls(name, values, delimiter)

    @property
    def is_text(self) -> bool:
        return _is_text(self.values)

    @property
    def is_blank(self) -> Bools:
        return np.asarray(self.values.is_null())

    def keep(self, rows: Bools) -> "Column":
        source_rows = np.flatnonzero(rows) if self.source_rows is None else self.source_rows[rows]
        return Column(self.name, self.values.filter(rows), self.delimiter, source_rows)

    def refuse(self, bad: Bools, problem: str) -> None:
        """Raise for the first bad row, if any. `problem` follows the value in the message."""
        if not bad.any():
            return
        first = int(bad.argmax())
        row = first if self.source_rows is None else self.source_rows[first]
        value = self.values[first].as_py()
        found = "has no value" if value is None else f"holds '{shown(value)}'"
        others = f" ({counted(bad.sum() - 1, 'more row')} too)" if bad.sum() > 1 else ""
        raise LogError(
            f"Column '{shown(self.name)}' {found} in data row {row + 1}{others}{problem}"
        )

    def require_values(self) -> None:
        if self.values.null_count:
            self.refuse(self.is_blank, ". Fill in what is missing, or remove such rows.")


def _is_text(values: Any) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def _without(values: Any, unwanted: Any) -> Any:
    return pc.if_else(unwanted, None, values) if pc.any(unwanted).as_py() else values
