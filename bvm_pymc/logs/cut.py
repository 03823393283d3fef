"""Notice a file that was cut short in its last value, which would pass for a whole one."""

import re

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.logs.table import OpenEnd
from bvm_pymc.support.wording import shown

#: This many values with the same number of decimals were written by a fixed format.
_FIXED = 10


def remarks_on(end: OpenEnd, column: Column, row: int, is_label: bool) -> list[str]:
    """Refuse a last value that is plainly cut, and return a note if it may be."""
    if is_label:
        labels, rows = column.distinct[0], column.sums()
        may_be_cut = any(x and x != end.text and x.startswith(end.text) for x in labels)
        is_cut = may_be_cut and end.text in labels and rows[labels.index(end.text)] == 1
        # Where most labels have a single row, one more is nothing odd.
        is_cut = is_cut and 2 * (rows == 1).sum() <= len(labels) + 1 and rows.max() > 1
    else:
        others = [text for text in end.sample if text]
        shapes, shape = set(map(_shape, others)), _shape(end.text)
        may_be_cut = bool(shapes - {shape})
        is_fixed = len(shapes) == 1 and len(others) >= _FIXED and min(shapes)[0]
        is_cut = bool(is_fixed) and shape < min(shapes)
    found = (
        f"The file ends without a line break, at '{shown(end.text)}' in column "
        f"'{shown(column.name)}' of {column.origin.locate(row)}"
    )
    if is_cut:
        raise LogError(
            f"{found}, which looks cut short. Export it again, remove that row or, if it is "
            "whole, end it with a line break."
        )
    return [f"{found}. Check that it was not cut short."] if may_be_cut else []


def _shape(text: str) -> tuple[bool, int]:
    """Return whether a value has decimals, and how many; or else its length."""
    decimals = re.fullmatch(r"[^.,]*[.,](\d*)", text)
    return (True, len(decimals[1])) if decimals else (False, len(text))
