"""Recognise rows that sum up other rows, which would count every reward twice."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bvm_pymc.logs.column import Column
from bvm_pymc.logs.numbers import read_numbers
from bvm_pymc.logs.parts import Parts
from bvm_pymc.support.arrays import Bools, Floats

_TOTAL = re.compile(
    r"(?:(?P<of>.+?)\W+)??(?:grand\W*|sub\W*|overall )?totals?\W*(?:[:(].*| g[eé]n[eé]ral)?"
    r"|summe|(?:ins)?gesamt(?:ergebnis|summe)?|totaal|totale|totalt|итого|合[计計]|[总総][计計]",
    re.IGNORECASE,
)
#: These name real arms too, so the numbers have to agree.
_MAYBE = re.compile(r"all( \w+)?|overall|sum|.*\btotals?\b.*", re.IGNORECASE)
_MEAN = re.compile(r"(average|avg|mean)\W*", re.IGNORECASE)
#: Fewer rewards than this add up to another one by chance too often.
_FEWEST_TERMS = 3


def names_a_total(label: Any, labels: Collection[str] = ()) -> bool:
    """Return whether a label reads "Total", or "b Total" where b is among `labels`."""
    match = _TOTAL.fullmatch(str(label))
    return match is not None and (match["of"] is None or match["of"] in labels)


def find_totals(
    arm: Column | None,
    reward: Parts[Floats],
    trials: Parts[Floats] | None,
    covariates: list[Column],
    decimal: str | None,
) -> Parts[Bools] | None:
    """Return the rows that look like totals, if there are any."""
    if arm is not None and (by_label := _by_label(arm, reward, trials)).any():
        return arm.distinct[1].map(by_label.take)

    def is_blank_or_sum(column: Column, end: int) -> bool:
        if column.is_blank[end][end]:
            return True
        is_full = not any(column.is_blank.map(np.any))
        return is_full and _Sum.of(read_numbers(column, decimal)).is_at(end)

    # Under any other label or none, a total is at either end and shares its label with no row.
    rewards, ends = _Sum.of(reward), []
    for end in (0, -1):
        if not rewards.is_at(end) or (trials is not None and not _Sum.of(trials).is_at(end)):
            continue
        has_evidence = rewards.nonzero > _FEWEST_TERMS
        if arm is None:
            is_total = has_evidence and all(is_blank_or_sum(x, end) for x in covariates)
        else:
            is_alone = arm.sums()[arm.distinct[1][end][end]] == 1
            is_total = arm.is_blank[end][end] or (is_alone and has_evidence)
        if is_total:
            ends.append(end)
    if not ends:
        return None
    count = len(reward.loaders)

    def marked(index: int) -> Bools:
        found = np.zeros(len(reward[index]), bool)
        found[[end for end in ends if end % count == index]] = True
        return found

    return Parts([partial(marked, index) for index in range(count)])


class _Sum(NamedTuple):
    values: Parts[Floats]
    total: float
    rows: float
    nonzero: float

    @classmethod
    def of(cls, values: Parts[Floats]) -> "_Sum":
        figures = values.map(lambda part: (part.sum(), len(part), np.count_nonzero(part != 0)))
        return cls(values, *np.sum(list(figures), axis=0))

    def is_at(self, end: int) -> bool:
        """Return whether the first (0) or the last (-1) value is the sum of the others."""
        value = self.values[end][end]
        rest = self.total - value
        return self.rows > 2 and rest != 0 and bool(np.isclose(value, rest, 1e-4, 0))


def _by_label(arm: Column, reward: Parts[Floats], trials: Parts[Floats] | None) -> Bools:
    """Return which of the distinct labels stand for totals."""
    labels = list(map(str, arm.distinct[0]))
    known = set(labels)
    found = np.array([names_a_total(label, known) for label in labels])
    maybe = np.array([bool(_MAYBE.fullmatch(label)) for label in labels])
    means = np.array([bool(_MEAN.fullmatch(label)) for label in labels])
    if trials is not None or maybe.any() or means.any():
        rewards, rows = arm.sums(reward), arm.sums()
        pulls = rows if trials is None else arm.sums(trials)
        # Printed totals are rounded. Where trials add up too, the label can be in any language.
        is_rest = _is_half(rewards, 1e-3)
        if trials is None:
            found |= maybe & is_rest & (2 * rows <= rows.sum() - rows)
        else:
            is_exact = _is_half(rewards, 1e-12) & (rewards != 0) & (len(labels) > 2)
            found |= _is_half(pulls, 0) & (is_exact | maybe & is_rest)
        found |= means & (rows == 1)
    return found


def _is_half(parts: Floats, tolerance: float) -> Bools:
    return np.isclose(parts, parts.sum() - parts, rtol=tolerance, atol=0)
