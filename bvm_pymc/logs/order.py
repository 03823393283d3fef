"""Put rows in order of time, without holding them all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, chain, pairwise
from typing import Any

import numpy as np

from bvm_pymc.logs.parts import Parts, Shelf
from bvm_pymc.support.spool import Spool
from bvm_pymc.support.threads import mapped

#: Consecutive rows: their times, and then any other columns.
type Block = list[np.ndarray]

#: How many parts are sorted at once.
_RUN_PARTS = 4
_SAMPLES_PER_PART = 64


def spooled(
    fields: dict[str, Parts[Any]],
    times: Parts[Any] | None,
    meaning: Callable[[np.ndarray], np.ndarray] | None,
    rows: int,
    shelf: Shelf,
) -> dict[str, Any]:
    """Return a `Trajectory`'s arrays, with the ends of its periods if it has times or batches.

    `meaning` turns the numbers that sort the rows into the times that they stand for.
    """
    periods, others = times or fields.get("batch"), list(fields.values())
    blocks = (
        _joined(periods or fields["block"], others)
        if times is None
        else in_time_order(times, others, shelf)
    )
    spools, ends, starts = {name: Spool() for name in fields}, Spool(), Spool()
    position = np.int32 if rows < 2**31 else np.int64
    done, last = 0, None
    for period, *columns in blocks:
        for spool, column in zip(spools.values(), columns, strict=True):
            spool.append(column)
        if periods is not None:
            is_new = np.r_[done > 0 and period[0] != last, period[1:] != period[:-1]]
            ends.append(np.flatnonzero(is_new).astype(position) + done)
            if times is not None:
                is_new[0] |= done == 0
                starts.append(meaning(period[is_new]) if meaning else period[is_new])
            done, last = done + len(period), period[-1]
    if periods is not None:
        ends.append(np.array([rows], position))
        spools["period_ends"] = ends
    if times is not None:
        spools["times"] = starts
    return {name: spool.array() for name, spool in spools.items()}


def in_time_order(times: Parts[Any], others: list[Parts[Any]], shelf: Shelf) -> Iterable[Block]:
    """Return the rows by time. Ties keep the file's own direction."""
    blocks = _joined(times, others)
    rising, falling, ends = zip(*times.map(_direction), strict=True)
    across = _direction(np.concatenate(ends))
    if all(rising) and across[0]:
        return blocks
    if all(falling) and across[1]:
        return Parts(blocks.loaders[::-1]).map(lambda block: [x[::-1] for x in block])
    return _distributed(blocks, _splitters(times), shelf)


def _joined(times: Parts[Any], others: list[Parts[Any]]) -> Parts[Block]:
    return times.map(lambda *columns: list(columns), *others)


def _direction(times: np.ndarray) -> tuple[bool, bool, np.ndarray]:
    later, earlier = times[1:], times[:-1]
    return bool(np.all(later >= earlier)), bool(np.all(later <= earlier)), times[[0, -1]]


def _splitters(times: Parts[Any]) -> np.ndarray:
    """Return times between which about one run of rows falls."""
    rng = np.random.default_rng(0)
    sample = np.sort(np.concatenate([rng.choice(part, _SAMPLES_PER_PART) for part in times]))
    step = _SAMPLES_PER_PART * _RUN_PARTS
    return np.unique(sample[step::step])


def _distributed(blocks: Parts[Block], splitters: np.ndarray, shelf: Shelf) -> Iterator[Block]:
    """Sort runs of rows, deal them out into ranges of time, and sort each range."""
    ranges: dict[int, list[Callable[[], Block]]] = defaultdict(list)
    for run in mapped(_sorted, batched(blocks.loaders, _RUN_PARTS)):
        cuts = np.column_stack([run[0].searchsorted(splitters, x) for x in ("left", "right")])
        for index, (start, stop) in enumerate(pairwise([0, *cuts.ravel(), len(run[0])])):
            if stop > start:
                ranges[index].append(shelf.put([x[start:stop] for x in run]))
    # Odd ranges hold a single time. They may be of any length, but need no sorting.
    groups = (batched(ranges[k], 1) if k % 2 else [ranges[k]] for k in sorted(ranges))
    yield from mapped(_sorted, chain.from_iterable(groups))


def _sorted(loaders: Iterable[Callable[[], Block]]) -> Block:
    columns = list(zip(*(load() for load in loaders), strict=True))
    order = np.argsort(np.concatenate(columns[0]), kind="stable")
    return [np.concatenate(column).take(order, axis=0) for column in columns]
