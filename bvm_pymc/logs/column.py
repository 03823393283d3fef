"""One column of a log, able to say which row is at fault."""

from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.arrays import Bools, Ints
from bvm_pymc.errors import LogError
from bvm_pymc.wording import counted, shown

# Spaces of every kind, and what exports leave unseen around a value: NUL, BOM, direction marks.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u200e\u200f\ufeff"


class Origin(NamedTuple):
    """Where a log's rows came from."""

    #: The delimiter, if they came from delimited text.
    delimiter: str | None
    paths: tuple[Path, ...]
    #: The position of each file's first row.
    starts: tuple[int, ...]

    def locate(self, row: int) -> str:
        file = bisect(self.starts, row) - 1
        where = f" of '{self.paths[file]}'" if len(self.paths) > 1 else ""
        return f"data row {row - self.starts[file] + 1}{where}"


@dataclass(frozen=True)
class Column:
    name: str
    #: A chunked Arrow array. Text is trimmed, and what is blank or NaN is null.
    values: Any
    origin: Origin
    #: Each `keep` so far, to trace a row back to the source.
    kept: tuple[Bools, ...] = ()

    @classmethod
    def cleaned(cls, name: str, values: Any, origin: Origin) -> "Column":
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_nested(values.type):
            raise LogError(f"Column '{shown(name)}' holds lists or records. Use plain values.")
        if pa.types.is_string_view(values.type) or pa.types.is_null(values.type):
            values = values.cast(pa.large_string())
        if _is_text(values):
            values = pa.chunked_array(map(_trimmed, values.chunks), values.type)
        elif pa.types.is_floating(values.type):
            values = _without(values, pc.is_nan(values))
        return cls(name, values, origin)

    @property
    def is_text(self) -> bool:
        return _is_text(self.values)

    @property
    def is_blank(self) -> Bools:
        return np.asarray(self.values.is_null())

    @cached_property
    def distinct(self) -> tuple[Any, Ints]:
        """The different values, null included, and each row's position among them."""
        encoded = pc.dictionary_encode(self.values, null_encoding="encode").combine_chunks()
        return encoded.dictionary, np.asarray(encoded.indices)

    def cast(self, kind: Any) -> Any:
        """Return the values as another Arrow type, or raise `pyarrow.ArrowInvalid`."""
        # A cast that fails is slow, so a few rows go first.
        self.values.slice(0, 100).cast(kind)
        return self.values.cast(kind)

    def keep(self, rows: Bools) -> "Column":
        return replace(self, values=self.values.filter(rows), kept=(*self.kept, rows))

    def refuse(self, bad: Bools, problem: str) -> None:
        """Raise for the first bad row, if any. `problem` follows the value in the message."""
        if not bad.any():
            return
        row = int(bad.argmax())
        value = self.values[row].as_py()
        for rows in reversed(self.kept):
            row = int(np.flatnonzero(rows)[row])
        found = "has no value" if value is None else f"holds '{shown(value)}'"
        others = f" ({counted(bad.sum() - 1, 'more row')} too)" if bad.sum() > 1 else ""
        raise LogError(
            f"Column '{shown(self.name)}' {found} in {self.origin.locate(row)}{others}{problem}"
        )

    def require_values(self) -> None:
        if self.values.null_count:
            self.refuse(self.is_blank, ". Fill in what is missing, or remove such rows.")


def _is_text(values: Any) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def _trimmed(text: Any) -> Any:
    # Most chunks hold nothing but visible ASCII, and a look at their bytes is quicker than a trim.
    if np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim(text, _PADDING)
    lengths = pc.binary_length(text)
    return text if pc.min(lengths).as_py() else _without(text, pc.equal(lengths, 0))


def _without(values: Any, unwanted: Any) -> Any:
    return pc.if_else(unwanted, None, values) if pc.any(unwanted).as_py() else values
