"""Read one sheet of a workbook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from bvm_pymc.errors import LogError
from bvm_pymc.logs.table import HEADER_ROWS, Batch, Request, from_cells, header_score, matched
from bvm_pymc.logs.xlsx import require_calculated, require_no_stray_cell
from bvm_pymc.support.wording import argument, listed, shown


def read_excel(path: Path, request: Request) -> Batch:
    wanted, chosen = request.wanted, request.sheet
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [x.name for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
            if chosen is not None and chosen not in names:
                raise LogError(
                    f"It has no sheet '{shown(chosen)}'. Its sheets are {listed(names)}."
                )
            # The reader goes by what a file holds, whatever its extension.
            members = ZipFile(file).namelist() if is_zipfile(file) else []
            is_xlsx, is_ods = "xl/workbook.xml" in members, "content.xml" in members
            sheets = {}
            for name in names if chosen is None else [chosen]:
                if is_xlsx:
                    require_no_stray_cell(path, name)
                sheets[name] = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    except CalamineError as error:
        raise LogError(f"It is not a workbook that can be read ({error}). Save it anew.") from error
    sheet, number = _find_header(sheets, wanted)
    rows, (top, left) = sheet.to_python(preserve_errors=True), sheet.start
    header = [str(_value(x) or "") for x in rows[number]]
    positions = [header.index(name) for name in matched(wanted, header)]
    if is_xlsx:
        require_calculated(path, sheet.name, top + number, {left + column for column in positions})
    # A merged label or date stands for each of its rows. A merged amount counts once.
    shared = {k for k, name in zip(positions, wanted, strict=True) if name not in request.amounts}
    for (first, column), (last, _) in [] if is_ods else sheet.merged_cell_ranges:
        if column - left in shared and first - top > number:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return [
        from_cells((_value(row[column]) for row in rows[number + 1 :]), name in request.labels)
        for column, name in zip(positions, wanted, strict=True)
    ]


def _find_header(sheets: dict[str, Any], wanted: Sequence[Any]) -> tuple[Any, int]:
    """Return the sheet with the wanted columns, and the position of its header."""
    scores = {
        (name, number): header_score(row, wanted)
        for name, sheet in sheets.items()
        for number, row in enumerate(sheet.to_python(nrows=HEADER_ROWS))
    }
    if not scores:
        raise LogError("It is empty. A log needs a header and at least one row.")
    fitting = {name: None for (name, _), (found, _) in scores.items() if found == len(wanted)}
    if len(fitting) > 1:
        raise LogError(
            f"The sheets {listed([*fitting])} each have these columns. Choose one, with "
            f"{argument('sheet', 'NAME')}."
        )
    name, number = max(scores, key=scores.__getitem__)
    return sheets[name], number


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    # A workbook holds arm 7 as 7.0.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell
