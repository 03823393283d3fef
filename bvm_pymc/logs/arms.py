"""Read a column of labels."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from bvm_pymc.errors import LogError
from bvm_pymc.logs.column import Column
from bvm_pymc.logs.parts import Parts
from bvm_pymc.logs.table import TYPED
from bvm_pymc.support.arrays import Ints
from bvm_pymc.support.wording import argument, listed, shown

_ISO_DATE = re.compile(r"\d{4}-\d\d")


def read_arms(
    column: Column, similar: str | None, unrewarded: Sequence[Any], notes: list[str]
) -> tuple[Parts[Ints], tuple[Hashable, ...]]:
    """Return each row's arm and the sorted labels, which include those in `unrewarded`."""
    column.require_values()
    distinct, position = column.distinct
    spellings = [_tidied(label) for label in (*distinct, *unrewarded)]
    groups: dict[Any, dict[Any, None]] = defaultdict(dict)
    for label in spellings:
        groups[_likeness(label)][label] = None
    clashes = [list(group) for group in groups.values() if len(group) > 1]
    if clashes and similar is None:
        raise LogError(
            f"Column '{shown(column.name)}' has {listed(clashes[0])}, which differ only in case, "
            f"spacing or a final .0. Set {argument('similar_arms', 'merge')} if they are one arm, "
            f"or {argument('similar_arms', 'keep')} if they are not."
        )
    if clashes and similar == "merge":
        spellings = [next(iter(groups[_likeness(label)])) for label in spellings]
        merged = listed([label for clash in clashes for label in clash])
        notes.append(f"Merged similar labels into their first spelling: {merged}.")
    labels = _sorted(spellings)
    codes = _positions(spellings, labels)
    labels = labels if column.origin.format == TYPED else _typed(labels)
    return position.map(codes.take), tuple(labels)


def read_batches(column: Column, times: Parts[Any] | None) -> Parts[Ints]:
    """Return each row's batch, numbered in the order in which the batches ran."""
    column.require_values()
    distinct, position = column.distinct
    spellings = list(map(_tidied, distinct))
    # The alphabet says nothing of names such as wave10 or April, so they stay as they first appear.
    labels = list(dict.fromkeys(spellings))
    if not column.is_text or all(_as_number(x) is not None or _ISO_DATE.match(x) for x in labels):
        labels = _sorted(labels)
    codes = _positions(spellings, labels)
    if times is not None:
        starts = np.full(len(labels), max(times.map(np.max)))
        for own, time in zip(position, times, strict=True):
            np.minimum.at(starts, codes[own], time)
        codes = starts.argsort(kind="stable").argsort().astype(np.int32)[codes]
    return position.map(codes.take)


def _tidied(label: Any) -> Any:
    """Unify what looks the same on any screen: kinds of space, and ways to encode an accent."""
    if not isinstance(label, str):
        return label
    return unicodedata.normalize("NFC", re.sub("[\u00a0\u2007\u202f]", " ", label))


def _likeness(label: Any) -> Any:
    if not isinstance(label, str):
        return label
    return re.sub(r"^(-?\d+)\.0+$", r"\1", "".join(label.split()).casefold())


def _sorted(spellings: list[Any]) -> list[Any]:
    labels = sorted(set(spellings))
    if all(_as_number(label) is not None for label in labels):
        labels.sort(key=_as_number)  # type: ignore[arg-type]
    return labels


def _positions(spellings: list[Any], labels: list[Any]) -> Ints:
    place = {label: index for index, label in enumerate(labels)}
    return np.array([place[label] for label in spellings], np.int32)


def _typed(labels: list[str]) -> list[Any]:
    """Text becomes numbers only if that changes no label: 007 and 1.10 stay as typed."""
    for kind in (int, float):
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
