"""Take in rows as a reader parses them: clean them, and shelve them in even parts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import decoded, is_text
from bvm_pymc.logs.limits import require_few_arms
from bvm_pymc.logs.parts import Shelf, part_rows
from bvm_pymc.logs.table import Batch, Request, ShelvedPart, from_cells
from bvm_pymc.support.threads import mapped
from bvm_pymc.support.wording import shown

# Spaces of every kind, and what exports leave unseen around a value: NUL, BOM, direction marks.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u200e\u200f\ufeff"


class Intake:
    def __init__(self, request: Request, shelf: Shelf) -> None:
        self._request, self._shelf = request, shelf
        self._arms: set[Any] = set()
        #: The arms' categories, wherever they came as an ordered dictionary.
        self.orders: dict[tuple[Any, ...], None] = {}

    def __call__(self, batches: Iterable[Batch]) -> list[list[ShelvedPart]]:
        """Return the parts of each wanted column."""
        wanted = self._request.wanted
        columns: list[list[ShelvedPart]] = [[] for _ in wanted]
        regrouped = _regrouped(map(self._noting_order, batches), part_rows(len(wanted)))
        for parts, arms in mapped(self._shelved, regrouped):
            self._arms.update(arms)
            require_few_arms(self._request.arm, len(self._arms), self._request.covariates)
            for column, part in zip(columns, parts, strict=True):
                column.append(part)
        return columns

    def _noting_order(self, batch: Batch) -> Batch:
        for name, values in zip(self._request.wanted, batch, strict=True):
            if name == self._request.arm and getattr(values.type, "ordered", False):
                for chunk in getattr(values, "chunks", [values]):
                    labels = _as_printed(_cleaned(name, chunk.dictionary))
                    self.orders[tuple(labels.to_pylist())] = None
        return batch

    def _shelved(self, batch: Batch) -> tuple[list[ShelvedPart], list[Any]]:
        parts, arms = [], []
        for name, chunks in zip(self._request.wanted, batch, strict=True):
            # This copy also cuts a slice loose from the rest of its buffer.
            values = _cleaned(name, pa.concat_arrays(list(map(decoded, chunks.chunks))))
            if name in self._request.labels and not pa.types.is_null(values.type):
                encoded = values.dictionary_encode()
                indices = _narrowed(encoded.indices)
                labels = _as_printed(encoded.dictionary)
                load = self._shelf.put(pa.DictionaryArray.from_arrays(indices, labels))
                kind = labels.type
                if name == self._request.arm:
                    arms = labels.to_pylist()
            else:
                load, kind = self._shelf.put(_narrowed(values)), values.type
            parts.append(ShelvedPart(load, kind, len(values), values.null_count > 0))
        return parts, arms


def _regrouped(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Yield chunked arrays of this many rows, and then what is left."""
    held: Sequence[Any] = []
    for batch in batches:
        tables = [*held, pa.table(list(batch), names=list(map(str, range(len(batch)))))]
        table = pa.concat_tables(tables)
        whole = len(table) - len(table) % rows
        yield from (table.slice(start, rows).columns for start in range(0, whole, rows))
        held = [table.slice(whole)] if whole < len(table) else []
    yield from (table.columns for table in held)


def _cleaned(name: Any, values: Any) -> Any:
    if pa.types.is_nested(values.type):
        raise LogError(f"Column '{shown(name)}' holds lists or records. Use plain values.")
    if isinstance(values.type, pa.BaseExtensionType):  # Such as UUIDs.
        values = from_cells(values.to_pylist(), is_label=True)
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    if is_text(values.type):
        return _trimmed(values)
    return _without(values, pc.is_nan(values)) if pa.types.is_floating(values.type) else values


def _as_printed(labels: Any) -> Any:
    """Return a single-precision 0.1 as 0.1, and not as 0.10000000149."""
    if labels.type not in (pa.float16(), pa.float32()):
        return labels
    return pa.array(labels.to_numpy(zero_copy_only=False).astype(str).astype(float))


def _trimmed(text: Any) -> Any:
    # Most parts hold nothing but visible ASCII, and a look at their bytes is quicker than a trim.
    if np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim(text, _PADDING)
    lengths = pc.binary_length(text)
    return text if pc.min(lengths).as_py() else _without(text, pc.equal(lengths, 0))


def _without(values: Any, unwanted: Any) -> Any:
    return pc.if_else(unwanted, None, values) if pc.any(unwanted).as_py() else values


def _narrowed(values: Any) -> Any:
    """Return clicks, counts and positions in a byte or two each."""
    if pa.types.is_integer(values.type):
        least, most = (end.as_py() or 0 for end in pc.min_max(values).values())
        if least >= 0 and most < 2**16:
            return values.cast(pa.uint8() if most < 2**8 else pa.uint16(), safe=False)
    return values
