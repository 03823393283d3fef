"""Read CSV and its relatives, with every value as text."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bvm_pymc.errors import LogError
from bvm_pymc.logs.table import HEADER_ROWS, Table, header_score, matched
from bvm_pymc.logs.text import NAME_THE_ENCODING, TextFile
from bvm_pymc.wording import counted, shown

_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 2**22


def read_delimited(file: TextFile, wanted: Sequence[Any]) -> Table:
    with file.lines() as lines:
        head = list(islice(lines, HEADER_ROWS))
    if not any(line.strip() for line in head):
        raise LogError("It is empty. A log needs a header and at least one row.")
    # Finding the header also settles the delimiter.
    header, skipped, delimiter = max(_rows(head), key=lambda row: header_score(row[0], wanted))
    own = [str(header.index(name)) for name in matched(wanted, header)]
    blank: list[Any] = []
    uneven: list[Any] = []

    def judge(row: Any) -> str:
        has_values = row.text.replace(delimiter, "").strip()
        (uneven if has_values else blank).append(row)
        return "error" if has_values else "skip"

    try:
        with file.stream() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    skip_rows=skipped,
                    column_names=list(map(str, range(len(header)))),
                    encoding=file.encoding,
                    block_size=_BLOCK_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=own, column_types=dict.fromkeys(own, pa.string())
                ),
            )
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise LogError(f"It is not all UTF-8. {NAME_THE_ENCODING}") from error
        if uneven:
            raise LogError(
                f"The row '{shown(uneven[0].text, 80)}' has "
                f"{counted(uneven[0].actual_columns, 'value')}, and the header has {len(header)}. "
                f"Correct or remove it, and quote any value that holds a '{shown(delimiter)}'."
            ) from error
        if _count_lines(file) <= skipped:
            return Table([pa.array([], pa.string())] * len(own), delimiter)
        _require_closed_quotes(file, delimiter)
        raise
    # Arrow lets a quote that is never closed swallow the rows after it.
    if _count_lines(file) > skipped + table.num_rows + len(blank):
        _require_closed_quotes(file, delimiter)
    return Table(table.columns, delimiter)


def _rows(lines: list[str]) -> Iterator[tuple[list[str], int, str]]:
    """Yield each row under each delimiter, with the number of lines up to its end."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter)
        yield from ((row, reader.line_num, delimiter) for row in reader)


def _count_lines(file: TextFile) -> int:
    """Return the number of lines; in UTF-16, possibly more."""
    count, last = 0, b"\n"
    with file.stream() as stream:
        while block := stream.read(_BLOCK_BYTES):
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
