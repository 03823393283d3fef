"""Put arms in the order that their owner means, or find that it is in doubt."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

ISO_DATE = re.compile(r"\d{4}-\d\d")
_CONTROL = re.compile(r"(control|ctrl|baseline)([\W_]*(group|arm))?", re.IGNORECASE)
_BOOLEANS = (["false", "true"], ["no", "yes"], ["off", "on"])
# A hyphen is a sign only where a number begins, and the point in v1.10 is no decimal mark.
_NUMBER = r"(?:(?<![^\s=(:])[-+])?(?:(?<![vV\d])\d*\.\d+|\d+)"
_TOKEN = re.compile(rf"{_NUMBER}|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|.", re.DOTALL)


def as_number(label: Any) -> float | None:
    if isinstance(label, int):
        return label
    try:
        number = float(label)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) and "_" not in str(label) else None


def sorted_labels(spellings: Sequence[Any]) -> list[Any]:
    """Return the distinct labels by value if all are numbers, and else by the alphabet."""
    labels = sorted(set(spellings))
    if all(as_number(label) is not None for label in labels):
        labels.sort(key=as_number)  # type: ignore[arg-type]
    return labels


def agreed_order(labels: Sequence[Any], orders: Sequence[Sequence[Any]]) -> list[Any] | None:
    """Return the labels in an order that holds them all and that no other contradicts."""
    by_text = {str(label): label for label in labels}
    listings = [[x for x in dict.fromkeys(map(str, order)) if x in by_text] for order in orders]
    longest = max(listings, key=len)
    place = {text: index for index, text in enumerate(longest)}
    if len(place) < len(labels) or any(x != sorted(x, key=place.__getitem__) for x in listings):
        return None
    return [by_text[text] for text in place]


def is_evident(labels: Sequence[Any]) -> bool:
    """Return whether anybody would list these sorted labels in this same order."""
    if len(labels) < 2 or not isinstance(labels[0], str | bytes):
        return True
    words = list(map(str, labels))
    if all(as_number(x) is not None for x in words) or all(map(ISO_DATE.match, words)):
        return True
    if [word.lower() for word in words] in _BOOLEANS:
        return True
    return _is_series(words[1:] if _CONTROL.fullmatch(words[0]) else words)


def _is_series(words: list[str]) -> bool:
    """Return whether words differ only in one letter or number, which rises."""
    tokens = list(map(_TOKEN.findall, words))
    if len(set(map(len, tokens))) > 1:
        return False
    varying = [column for column in zip(*tokens, strict=True) if len(set(column)) > 1]
    if len(varying) != 1:
        return not varying
    (column,) = varying
    if all(as_number(token) is not None for token in column):
        return all(float(a) < float(b) for a, b in pairwise(column))
    letters = "".join(column)
    if len(letters) > len(column) or not re.fullmatch("[a-z]+|[A-Z]+", letters):
        return False
    # Letters that count are neighbours, or early with a few gaps. H, L and M are initials.
    first, *_, last = (ord(letter) - ord("a") for letter in letters.lower())
    return last - first < len(column) or last < 2 * len(column)
