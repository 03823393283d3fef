"""Get the wanted columns from files or a frame."""

import os
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column, Origin
from bvm_pymc.logs.files import find_files, read_file
from bvm_pymc.logs.table import Request, Table, from_cells, matched


def load(source: Any, request: Request) -> dict[Any, Column]:
    patterns = source if isinstance(source, list | tuple) else [source]
    if patterns and all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        paths = find_files(patterns)
        tables = [read_file(path, request) for path in paths]
    else:
        paths, tables = [], [_read_frame(source, request.wanted)]
    for path, table in zip(paths, tables, strict=False):
        if table.delimiter != tables[0].delimiter:
            raise LogError(
                f"'{paths[0]}' and '{path}' differ in format or delimiter, so a number may be "
                "spelled two ways. Save them alike."
            )
    starts = accumulate((len(table.columns[0]) for table in tables), initial=0)
    origin = Origin(tables[0].delimiter, tuple(paths), tuple(starts))
    return {
        name: Column.cleaned(str(name), _joined([table.columns[k] for table in tables]), origin)
        for k, name in enumerate(request.wanted)
    }


def _read_frame(frame: Any, wanted: Sequence[Any]) -> Table:
    if hasattr(frame, "collect_schema"):
        own = matched(wanted, frame.collect_schema().names())
        return Table(frame.lazy().select(own).collect().to_arrow().columns)
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(name in wanted and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        return Table([_from_pandas(frame[name]) for name in matched(wanted, list(frame.columns))])
    raise LogError(
        f"Cannot read a {type(frame).__name__}. Pass a path, a glob, a list of paths, or a "
        "pandas or Polars DataFrame."
    )


def _from_pandas(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # Mixed types: as text, each value is judged by itself and a bad one is named.
        return from_cells(column.astype(object).where(column.notna(), None))


def _joined(parts: list[Any]) -> Any:
    tables = [pa.table({"part": part}) for part in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["part"]
    except pa.ArrowException:
        return pa.chunked_array([from_cells(x for part in parts for x in part.to_pylist())])
