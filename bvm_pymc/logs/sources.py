"""Get the wanted columns of a file or a frame as an Arrow table."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bvm_pymc.errors import LogError
from bvm_pymc.wording import listed, shown

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 2**20
_MAX_TITLE_LINES = 50


class Source(NamedTuple):
    """The wanted columns, under the names that the user gave."""

    table: Any
    #: The delimiter, if the values were read as text and have no types of their own.
    delimiter: str | None = None


def load(source: Any, wanted: Sequence[Any]) -> Source:
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source).expanduser(), wanted)
    if hasattr(source, "collect_schema"):
        own = _matched(wanted, source.collect_schema().names())
        return Source(_renamed(source.lazy().select(own).collect().to_arrow(), wanted))
    if hasattr(source, "iloc"):
        if any(name in wanted and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        columns = [_from_pandas(source[name]) for name in _matched(wanted, list(source.columns))]
        return Source(pa.table(columns, names=list(map(str, wanted))))
    raise LogError(
        f"Cannot read a {type(source).__name__}. Pass the path of a CSV or Parquet file, or a "
        "pandas or Polars DataFrame."
    )


def _from_pandas(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # Mixed types: as text, each value is judged by itself and a bad one is named.
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)


def _load_file(path: Path, wanted: Sequence[Any]) -> Source:
    if not path.is_file():
        raise LogError(f"There is no file at '{path}'. Check the path.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            file = pyarrow.parquet.ParquetFile(path)
            own = _matched(wanted, file.schema_arrow.names)
            return Source(_renamed(file.read(own).select(own), wanted))
        return _load_text(path, wanted)
    except UnicodeDecodeError as error:
        raise LogError(f"'{path}' is not UTF-8 text. Save it as CSV UTF-8, or Parquet.") from error
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise LogError(
            f"Cannot read '{path}': {shown(error, 300)}. Repair it, or export it again."
        ) from error


def _load_text(path: Path, wanted: Sequence[Any]) -> Source:
    with pa.input_stream(path) as stream:
        head = io.TextIOWrapper(io.BytesIO(stream.read(_HEAD_BYTES)), "utf-8-sig", newline="")
        lines = [line for _, line in zip(range(_MAX_TITLE_LINES), head, strict=False)]
    if not any(line.strip() for line in lines):
        raise LogError(f"'{path}' is empty. A log needs a header and at least one row.")
    # The header is the line that holds most of the wanted names, which also settles the delimiter.
    keys = set(map(_key, wanted))
    skipped, delimiter, header = max(
        (
            (number, delimiter, next(csv.reader([line], delimiter=delimiter), []))
            for number, line in enumerate(lines)
            for delimiter in _DELIMITERS
        ),
        key=lambda found: (len(keys.intersection(map(_key, found[2]))), len(found[2])),
    )
    own = [str(header.index(name)) for name in _matched(wanted, header)]
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            skip_rows=skipped + 1, column_names=list(map(str, range(len(header))))
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=own, column_types=dict.fromkeys(own, pa.string())
        ),
    )
    return Source(_renamed(table, wanted), delimiter)


def _renamed(table: Any, wanted: Sequence[Any]) -> Any:
    return table.rename_columns(list(map(str, wanted)))


def _key(name: object) -> str:
    return str(name).strip().strip('"').strip().casefold()


def _matched(wanted: Sequence[Any], present: Sequence[Any]) -> list[Any]:
    """Return the source's own name for each wanted column, whatever its case or spacing."""
    own = []
    for name in wanted:
        matches = [x for x in present if x == name] or [x for x in present if _key(x) == _key(name)]
        if not matches:
            raise LogError(
                f"The log has no column '{shown(name)}'. Its columns are {listed(present, 30)}."
            )
        if len(matches) > 1:
            raise LogError(
                f"The log has several columns named '{shown(name)}'. Rename all but one."
            )
        own.append(matches[0])
    return own
