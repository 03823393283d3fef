"""One column of a log, able to say which row is at fault."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.errors import LogError
from bvm_pymc.logs.parts import Parts, Selection, Shelf
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.wording import counted, shown


class Origin(NamedTuple):
    """Where a log's rows came from."""

    #: As in a `ParsedFile`.
    format: str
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
    #: The Arrow type of `values`.
    kind: Any
    #: The values as stored: labels are dictionary-encoded, and whole numbers may be narrower.
    parts: Parts[Any]
    #: Each row's position in the source.
    rows: Parts[Ints]
    may_have_blanks: bool
    origin: Origin
    shelf: Shelf
    #: The categories of each ordered dictionary that the values came in.
    orders: tuple[tuple[Any, ...], ...] = ()
    #: What a row does with its value, in messages.
    verb: str = "holds"

    @property
    def values(self) -> Parts[Any]:
        """Arrow arrays. Text is trimmed, and what is blank or NaN is null."""
        return self.parts.map(lambda part: decoded(part).cast(self.kind))

    @property
    def is_text(self) -> bool:
        return is_text(self.kind)

    @property
    def is_blank(self) -> Parts[Bools]:
        return self.parts.map(lambda part: np.asarray(part.is_null()))

    @cached_property
    def distinct(self) -> tuple[list[Any], Parts[Ints]]:
        """The different values, None included, and each row's position among them."""
        found: dict[Any, int] = {}
        places = self.shelf.stored(
            np.array([found.setdefault(value, len(found)) for value in values.to_pylist()])
            for values, _ in self.parts.map(distinct_in)
        )
        return list(found), places.map(lambda place, x: place.take(distinct_in(x)[1]), self.parts)

    def sums(self, *weights: Parts[Any]) -> Floats:
        """Return the number of rows with each distinct value, or the sum of their weights."""
        values, position = self.distinct
        sums: Parts[Any] = position.map(partial(np.bincount, minlength=len(values)), *weights)
        return sum(sums, np.zeros(len(values)))

    def cast(self, kind: Any) -> Parts[Any]:
        """Return the values as another Arrow type, or raise `pyarrow.ArrowInvalid`."""
        # A cast that fails is slow, so a few rows go first.
        self.values[0].slice(0, 100).cast(kind)
        return self.shelf.stored(self.values.map(lambda part: part.cast(kind)))

    def keep(self, selection: Selection) -> "Column":
        parts = selection.of(self.parts, lambda part, rows: decoded(part).filter(rows))
        return replace(self, parts=parts, rows=selection.of(self.rows))

    def refuse(self, bad: Iterable[Bools], problem: str) -> None:
        """Raise for the first bad row, if any. `problem` follows the value in the message."""
        faults = [(k, int(rows.argmax()), rows.sum()) for k, rows in enumerate(bad) if rows.any()]
        if not faults:
            return
        (part, row, _), more = faults[0], sum(count for *_, count in faults) - 1
        value, where = self.values[part][row].as_py(), self.origin.locate(self.rows[part][row])
        value = f"{value:.15g}" if isinstance(value, float) else value
        found = "has no value" if value is None else f"{self.verb} '{shown(value)}'"
        others = f" ({counted(more, 'more row')} too)" if more else ""
        raise LogError(f"Column '{shown(self.name)}' {found} in {where}{others}{problem}")

    def require_values(self) -> None:
        if self.may_have_blanks:
            self.refuse(self.is_blank, ". Fill in what is missing, or remove such rows.")


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def decoded(part: Any) -> Any:
    return part.dictionary_decode() if pa.types.is_dictionary(part.type) else part


def distinct_in(part: Any) -> tuple[Any, Ints]:
    """Return a part's different values, null included, and each row's position among them."""
    if part.null_count or not pa.types.is_dictionary(part.type):
        part = pc.dictionary_encode(decoded(part), null_encoding="encode")
    return part.dictionary, np.asarray(part.indices)
