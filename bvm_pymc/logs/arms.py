"""Read a column of labels."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bvm_pymc.arrays import Floats, Ints
from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.wording import listed, shown

MAX_ARMS = 100_000
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|all( \w+)?|overall", re.IGNORECASE)


def read_arms(column: Column) -> tuple[Ints, tuple[Hashable, ...]]:
    """Return each row's arm and the sorted labels."""
    codes, labels = read_labels(column, MAX_ARMS)
    spellings = defaultdict(list)
    for label in labels:
        spellings[str(label).casefold()].append(label)
    # Generated identifiers differ by case on purpose, and come in their hundreds.
    clash = next((found for found in spellings.values() if len(found) > 1), None)
    if clash and not all(re.search(r"\d", str(label)) for label in labels):
        raise LogError(
            f"Column '{shown(column.name)}' has {listed(clash)}, which differ only in case. "
            "Spell them alike if they are one arm, or rename one if they are not."
        )
    return codes, labels


def read_labels(column: Column, most: float = math.inf) -> tuple[Ints, tuple[Hashable, ...]]:
    """Return each row's position in the sorted labels, and those labels."""
    column.require_values()
    if pa.types.is_nested(column.values.type):
        raise LogError(f"Column '{shown(column.name)}' holds lists or records. Use plain labels.")
    distinct = pc.unique(column.values)
    if len(distinct) > most:
        raise LogError(
            f"Column '{shown(column.name)}' has {len(distinct):,} different values, and the limit "
            f"is {most:,} arms. Is it a row or user identifier? Name the column of the arm played."
        )
    labels = _typed(distinct.to_pylist(), from_text=column.delimiter is not None)
    by_value = all(_as_number(label) is not None for label in labels)
    order = sorted(
        range(len(labels)),
        key=lambda k: (_as_number(labels[k]), str(labels[k])) if by_value else labels[k],
    )
    codes = np.asarray(pc.index_in(column.values, distinct.take(order)))
    return codes, tuple(labels[k] for k in order)


def refuse_totals_row(column: Column, codes: Ints, labels: tuple, reward: Floats) -> None:
    """Refuse a row that sums the others, which would count every reward twice."""
    for index, label in enumerate(labels):
        if not _TOTAL.fullmatch(str(label).rstrip(":")):
            continue
        own = codes == index
        sums_the_rest = np.isclose(reward[own].sum(), reward[~own].sum(), rtol=1e-3)
        if len(labels) > 1 and (
            sums_the_rest or ("total" in str(label).lower() and own.sum() == 1)
        ):
            column.refuse(own, ", which looks like a totals row. Remove it, or rename the arm.")


def _typed(labels: list[Any], from_text: bool) -> list[Any]:
    """Text becomes numbers only if that changes no label: 007 and 1.10 stay as typed."""
    for kind in (int, float) if from_text else ():
        try:
            numbers = list(map(kind, labels))
        except ValueError:
            continue
        if list(map(str, numbers)) == labels and all(map(math.isfinite, numbers)):
            return numbers
    return labels


def _as_number(label: Any) -> float | None:
    if isinstance(label, int):
        return label
    try:
        number = float(label)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) and "_" not in str(label) else None
