"""Read CSV and its relatives, with every value as text."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bvm_pymc.errors import LogError
from bvm_pymc.logs.table import (
    EXACT_TYPES,
    HEADER_ROWS,
    Request,
    Table,
    header_score,
    matched,
    point_is_decimal,
)
from bvm_pymc.logs.text import NAME_THE_ENCODING, TextFile
from bvm_pymc.wording import counted, shown

_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 2**22
_SCAN_BYTES = 2**18


def read_delimited(file: TextFile, request: Request) -> Table:
    with file.lines() as lines:
        head = list(islice(lines, 2 * HEADER_ROWS))
    if not any(line.strip() for line in head):
        raise LogError("It is empty. A log needs a header and at least one row.")
    # Finding the header also settles the delimiter.
    header, skipped, delimiter = max(
        _rows(head[:HEADER_ROWS]), key=lambda row: header_score(row[0], request.wanted)
    )
    own = [header.index(name) for name in matched(request.wanted, header)]
    if len(head) == skipped:
        return Table([pa.array([], pa.string())] * len(own), delimiter)
    has_quotes = _has_quotes(file, len("".join(head[:skipped])))
    layout = _Layout(delimiter, skipped, len(header), has_quotes)

    # Converting while parsing is quicker and smaller than holding text, where the file allows it.
    sample = [row for row in csv.reader(head[skipped:], delimiter=delimiter) if len(row) > max(own)]
    floats = [pa.float64()] if point_is_decimal(delimiter, request.decimal) else []
    as_text = dict.fromkeys(own, pa.string())
    typed = {
        k: _first_type([row[k] for row in sample if row[k]], [*EXACT_TYPES, *floats])
        for k, name in zip(own, request.wanted, strict=True)
        if name not in request.labels
    }
    with suppress(pa.ArrowInvalid):
        return _parse(file, layout, as_text | typed)
    try:
        return _parse(file, layout, as_text)
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise LogError(f"It is not all UTF-8. {NAME_THE_ENCODING}") from error
        _require_closed_quotes(file, delimiter)
        raise


class _Layout(NamedTuple):
    delimiter: str
    #: The lines down to the end of the header.
    skipped: int
    width: int
    #: Without quotes below the header, Arrow can split the work at any line end.
    has_quotes: bool


def _first_type(sample: list[str], kinds: list[Any]) -> Any:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            return pa.array(sample, pa.string()).cast(kind).type
    return pa.string()


def _parse(file: TextFile, layout: _Layout, types: dict[int, Any]) -> Table:
    blank: list[Any] = []
    uneven: list[Any] = []

    def judge(row: Any) -> str:
        has_values = row.text.replace(layout.delimiter, "").strip()
        (uneven if has_values else blank).append(row)
        return "error" if has_values else "skip"

    try:
        with file.stream() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    skip_rows=layout.skipped,
                    column_names=list(map(str, range(layout.width))),
                    encoding=file.encoding,
                    block_size=_BLOCK_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=layout.has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(map(str, types)),
                    column_types={str(k): kind for k, kind in types.items()},
                    null_values=[""],
                ),
            )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        raise LogError(
            f"The row '{shown(uneven[0].text, 80)}' has "
            f"{counted(uneven[0].actual_columns, 'value')}, and the header has {layout.width}. "
            f"Correct or remove it, and quote any value that holds a '{shown(layout.delimiter)}'."
        ) from error
    # Arrow lets a quote that is never closed swallow the rows after it.
    if layout.has_quotes and _count_lines(file) > layout.skipped + table.num_rows + len(blank):
        _require_closed_quotes(file, layout.delimiter)
    return Table(table.columns, layout.delimiter)


def _rows(lines: list[str]) -> Iterator[tuple[list[str], int, str]]:
    """Yield each row under each delimiter, with the number of lines up to its end."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter)
        yield from ((row, reader.line_num, delimiter) for row in reader)


def _blocks(file: TextFile) -> Iterator[bytes]:
    with file.stream() as stream:
        yield from iter(lambda: stream.read(_SCAN_BYTES), b"")


def _has_quotes(file: TextFile, start: int) -> bool:
    return any(block.find(b'"', 0 if k else start) >= 0 for k, block in enumerate(_blocks(file)))


def _count_lines(file: TextFile) -> int:
    """Return the number of lines; in UTF-16, possibly more."""
    count, last = 0, b"\n"
    for block in _blocks(file):
        end = b"\n" if b"\n" in block else b"\r"
        count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end)))
        last = block.rstrip(b"\0")[-1:]
    return count + (last not in b"\r\n")


def _require_closed_quotes(file: TextFile, delimiter: str) -> None:
    with file.lines() as lines:
        reader, line = csv.reader(lines, delimiter=delimiter, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error as error:
            raise LogError(
                f"A quote in line {line + 1} is not closed at the end of its value, and would "
                "hide other rows. Close or remove it."
            ) from error
