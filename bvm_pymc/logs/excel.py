"""Read one sheet of a workbook."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from bvm_pymc.errors import LogError
from bvm_pymc.logs.table import HEADER_ROWS, Batch, Request, from_cells, header_score, matched
from bvm_pymc.support.wording import argument, listed, shown


def read_excel(path: Path, request: Request) -> Batch:
    wanted, sheet = request.wanted, request.sheet
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [x.name for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
            if sheet is not None and sheet not in names:
                raise LogError(f"It has no sheet '{shown(sheet)}'. Its sheets are {listed(names)}.")
            sheets: dict[str, Any] = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    preserve_errors=True
                )
                for name in (names if sheet is None else [sheet])
            }
    except CalamineError as error:
        raise LogError(f"It is not a workbook that can be read ({error}). Save it anew.") from error
    scores = {
        (name, number): header_score(row, wanted)
        for name, rows in sheets.items()
        for number, row in enumerate(rows[:HEADER_ROWS])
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
    header, rows = [str(_value(x) or "") for x in sheets[name][number]], sheets[name][number + 1 :]
    own = [header.index(name) for name in matched(wanted, header)]
    return [
        from_cells((_value(row[column]) for row in rows), name in request.labels)
        for column, name in zip(own, wanted, strict=True)
    ]


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    # A workbook holds arm 7 as 7.0.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell
