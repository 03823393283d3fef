"""Look up arms and parameters by the labels that users type."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from bvm_pymc.errors import InputError
from bvm_pymc.wording import listed


def positions(
    wanted: Iterable[Hashable],
    labels: Sequence[Hashable],
    what: str,
    error: type[InputError] = InputError,
) -> list[int]:
    """Return where each label stands. 7 and "7" match, as a file does not say which it holds."""
    place: dict[Hashable, int] = {str(label): index for index, label in enumerate(labels)}
    place.update((label, index) for index, label in enumerate(labels))
    wanted = list(wanted)
    found = [place.get(label, place.get(str(label), -1)) for label in wanted]
    if unknown := [label for label, index in zip(wanted, found, strict=True) if index < 0]:
        raise error(f"{what} names {listed(unknown)}, but the log has only {listed(labels, 12)}.")
    if len(set(found)) < len(found):
        raise error(f"{what} names a label twice. Give each once.")
    return found


def in_label_order[T](
    by_label: Mapping[Hashable, T], labels: Sequence[Hashable], what: str, error: type[InputError]
) -> list[T]:
    """Return one value for every label."""
    found = dict(zip(positions(by_label, labels, what, error), by_label.values(), strict=True))
    if missing := [label for index, label in enumerate(labels) if index not in found]:
        raise error(f"{what} has no entry for {listed(missing)}. Give one for each.")
    return [found[index] for index in range(len(labels))]


def storable(labels: Sequence[Hashable]) -> list[Hashable]:
    """Return labels that netCDF can hold: numbers as they are, and anything else as text."""
    are_numbers = all(type(label) in (int, float) for label in labels)
    return list(labels) if are_numbers else [str(label) for label in labels]
