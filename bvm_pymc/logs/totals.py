"""Recognise rows that sum up other rows, which would count every reward twice."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from bvm_pymc.arrays import Bools, Floats, Ints
from bvm_pymc.logs.column import Column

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
    reward: Floats,
    trials: Floats | None,
    covariates: Callable[[], list[Floats]],
) -> Bools:
    """Return the rows that look like totals. `covariates` is called only if they are needed."""
    found = np.zeros(len(reward), bool) if arm is None else _by_label(arm, reward, trials)
    if found.any():
        return found
    # Under any other label or none, a total is at either end and shares its label with no row.
    for row in {0, len(reward) - 1}:
        if not _is_sum(reward, row) or (trials is not None and not _is_sum(trials, row)):
            continue
        has_evidence = np.count_nonzero(reward) > _FEWEST_TERMS
        if arm is None:
            sums = (np.isnan(x[row]) or _is_sum(x, row) for x in covariates())
            found[row] = has_evidence and all(sums)
        else:
            position = arm.distinct[1]
            is_alone = np.count_nonzero(position == position[row]) == 1
            found[row] = arm.is_blank[row] or (is_alone and has_evidence)
    return found


def _by_label(arm: Column, reward: Floats, trials: Floats | None) -> Bools:
    distinct, position = arm.distinct
    labels = [str(label) for label in distinct.to_pylist()]
    known = set(labels)
    found = np.array([names_a_total(label, known) for label in labels])
    maybe = np.array([bool(_MAYBE.fullmatch(label)) for label in labels])
    means = np.array([bool(_MEAN.fullmatch(label)) for label in labels])
    if trials is not None or maybe.any() or means.any():
        rewards, rows = np.bincount(position, reward), np.bincount(position)
        pulls = rows if trials is None else np.bincount(position, trials)
        # Printed totals are rounded. Where trials add up too, the label can be in any language.
        is_rest = _is_half(rewards, 1e-3)
        if trials is None:
            found |= maybe & is_rest & (2 * rows <= len(reward) - rows)
        else:
            is_exact = _is_half(rewards, 1e-12) & (rewards != 0) & (len(labels) > 2)
            found |= _is_half(pulls, 0) & (is_exact | maybe & is_rest)
        found |= means & (rows == 1)
    return found[position] if found.any() else np.zeros(len(reward), bool)


def _is_half(parts: Floats | Ints, tolerance: float) -> Bools:
    return np.isclose(parts, parts.sum() - parts, rtol=tolerance, atol=0)


def _is_sum(values: Floats, row: int) -> bool:
    rest = values.sum() - values[row]
    return len(values) > 2 and rest != 0 and bool(np.isclose(values[row], rest, 1e-4, 0))
