"""Look at an .xlsx file's own XML, for two things that its reader does not report."""

import re
from collections.abc import Collection
from pathlib import Path
from posixpath import join
from xml.etree import ElementTree
from zipfile import ZipFile

from bvm_pymc.errors import LogError
from bvm_pymc.support.wording import argument, shown

#: The reader takes 40 bytes for each cell up to the last, filled or not: 400 MB for this many.
_MOST_CELLS = 10**7
#: A table has at least one cell in this many filled.
_SPARSEST = 50
_CELL = rb'<(?:\w+:)?c (?:[^>]* )?r="%b"[^>]*(?<!/)>'
_FILLED = re.compile(_CELL % rb"([A-Z]+\d+)")
_FORMULA = re.compile(_CELL % rb"([A-Z]+)(\d+)" + rb"\s*<(?:\w+:)?f\b.*?</(?:\w+:)?c>", re.DOTALL)
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]+)")


def require_no_stray_cell(path: Path, sheet: str) -> None:
    """Refuse a sheet that one far cell would stretch over gigabytes."""
    xml = _parts(path, sheet)[1].rpartition(b"sheetData>")[0]
    # Listing the cells is slow, and the last row with any columns past Z mostly shows enough.
    last = re.match(rb"[A-Z]*(\d+)", xml.rpartition(b' r="')[2])
    width = 1 + max(map(_column, {b"Z", *re.findall(rb' r="([A-Z]{2,})', xml)}))
    if not last or int(last[1]) * width <= _MOST_CELLS or not (cells := _FILLED.findall(xml)):
        return
    letters = {cell.rstrip(b"0123456789") for cell in cells}
    right, (_, height) = max(letters, key=_column), _place(cells[-1])
    if (_column(right) + 1) * (height + 1) > max(_MOST_CELLS, _SPARSEST * len(cells)):
        # A table has no more rows than cells.
        widest = (cell for cell in cells if _place(cell)[0] == _column(right))
        stray = cells[-1] if height > len(cells) else next(widest)
        raise LogError(
            f"Sheet '{shown(sheet)}' has a value in cell {stray.decode()}, far from the rest. "
            f"Delete it or, if the log is on another sheet, set {argument('sheet', 'NAME')}."
        )


def require_calculated(path: Path, sheet: str, header: int, columns: Collection[int]) -> None:
    """Refuse formulas below the header with no result, or with the 0 that stands in for one."""
    book, xml = _parts(path, sheet)
    if not re.search(rb"f(?<=[<:]f)[ >]", xml):
        return
    # A program that writes formulas asks Excel to calculate them, and Excel then clears this.
    is_stale = any(x.get("fullCalcOnLoad") in ("1", "true") for x in book.iterfind("{*}calcPr"))
    zeros: dict[bytes, bytes | None] = {}
    for cell in _FORMULA.finditer(xml):
        letters, row = cell.groups()
        if _column(letters) not in columns or int(row) <= header + 1:
            continue
        value = _VALUE.search(cell[0])
        if value is None and b't="str"' not in cell[0]:
            raise _never_calculated(letters + row)
        is_zero = is_stale and value is not None and value[1] == b"0"
        zeros[letters] = zeros.get(letters, letters + row) if is_zero else None
    for first in filter(None, zeros.values()):
        raise _never_calculated(first)


def _never_calculated(cell: bytes) -> LogError:
    return LogError(
        f"The formula in cell {cell.decode()} has never been calculated. Open the workbook in a "
        "spreadsheet program, recalculate it and save it."
    )


def _parts(path: Path, sheet: str) -> tuple[ElementTree.Element, bytes]:
    """Return the workbook's settings, and one sheet's XML."""
    with ZipFile(path) as archive:
        names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

        def read(name: str) -> bytes:
            return archive.read(names[join("/xl", name)[1:].lower()])

        book = ElementTree.fromstring(read("workbook.xml"))
        entry = next(x for x in book.iterfind("{*}sheets/{*}sheet") if x.get("name") == sheet)
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        links = ElementTree.fromstring(read("_rels/workbook.xml.rels"))
        target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
        return book, read(target.removeprefix("xl/"))


def _column(letters: bytes) -> int:
    return sum((x - ord("A") + 1) * 26**k for k, x in enumerate(reversed(letters))) - 1


def _place(cell: bytes) -> tuple[int, int]:
    """Return a cell's column and row, from 0."""
    letters = cell.rstrip(b"0123456789")
    return _column(letters), int(cell[len(letters) :]) - 1
