"""Get the wanted columns from files or a frame."""

import os
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column, Origin, decoded
from bvm_pymc.logs.delimited import DELIMITERS
from bvm_pymc.logs.files import find_files, read_file
from bvm_pymc.logs.intake import Intake
from bvm_pymc.logs.parts import Parts, Shelf
from bvm_pymc.logs.table import TYPED, Batch, Part, Request, Table, as_text, from_cells, matched


def load(source: Any, request: Request, shelf: Shelf) -> dict[Any, Column]:
    patterns = source if isinstance(source, list | tuple) else [source]
    intake = Intake(request, shelf)
    if patterns and all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        paths = find_files(patterns)
        tables = _read_files(paths, request, intake)
    else:
        paths, tables = [], [Table(intake([_read_frame(source, request)]), TYPED)]
    lengths = [[part.rows for part in table.columns[0]] for table in tables]
    if not any(lengths):
        raise LogError("The log is empty: it has a header but no rows. Check the export.")
    origin = Origin(tables[0].format, tuple(paths), (0, *accumulate(map(sum, lengths))))
    ends = accumulate((length for own in lengths for length in own), initial=0)
    rows: Parts[Any] = Parts([partial(np.arange, *span) for span in pairwise(ends)])
    columns = {}
    for k, name in enumerate(request.wanted):
        parts = [part for table in tables for part in table.columns[k]]
        has_blanks = any(part.has_blanks for part in parts)
        kind, arrays = _unified(parts, name in request.labels, shelf)
        orders = tuple(intake.orders) if name == request.arm else ()
        columns[name] = Column(str(name), kind, arrays, rows, has_blanks, origin, shelf, orders)
    return columns


def _read_files(paths: list[Path], request: Request, intake: Intake) -> list[Table]:
    tables = [read_file(path, request, intake) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        if table.format != tables[0].format:
            raise LogError(
                f"'{paths[0]}' and '{path}' differ in format or delimiter, so a number may be "
                "spelled two ways. Save them alike."
            )
    kinds = {tuple(parts[0].kind for parts in x.columns) for x in tables if x.columns[0]}
    if len(kinds) > 1 and tables[0].format in DELIMITERS:
        # What 1.200 means in one file may depend on how another spells its numbers.
        return _read_files(paths, request._replace(converts=False), intake)
    return tables


def _read_frame(frame: Any, request: Request) -> Batch:
    wanted = request.wanted
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return frame.select(matched(wanted, frame.schema.names)).columns
    if hasattr(frame, "collect_schema"):
        own = matched(wanted, frame.collect_schema().names())
        return frame.lazy().select(own).collect().to_arrow().columns
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(name in wanted and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        names = zip(wanted, matched(wanted, list(frame.columns)), strict=True)
        return [_from_pandas(frame[own], name in request.labels) for name, own in names]
    raise LogError(
        f"Cannot read a {type(frame).__name__}. Pass a path, a glob, a list of paths, or a "
        "pandas, Polars or Arrow table."
    )


def _from_pandas(column: Any, is_label: bool) -> Any:
    if column.dtype.name == "category":
        codes, categories = column.cat.codes.to_numpy(), column.cat.categories.to_series()
        values = _from_pandas(categories, is_label)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return pa.DictionaryArray.from_arrays(codes, values, codes < 0, column.cat.ordered)
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):
            return array
    # Mixed types, periods or intervals: as text, each value is judged by itself.
    return from_cells(column.astype(object).where(column.notna(), None), is_label)


def _unified(parts: list[Part], is_label: bool, shelf: Shelf) -> tuple[Any, Parts[Any]]:
    """Return one type for all the parts, and the parts in that type."""
    kinds, arrays = [*dict.fromkeys(x.kind for x in parts)], Parts([x.load for x in parts])
    if len(kinds) == 1 and kinds[0] != pa.null():
        return kinds[0], arrays
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"part": kind}) for kind in kinds]
        kind = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        if kind != pa.null():
            return kind, shelf.stored(decoded(array).cast(kind) for array in arrays)
    return pa.string(), shelf.stored(as_text(decoded(array), is_label) for array in arrays)
