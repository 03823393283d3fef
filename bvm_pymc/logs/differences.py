"""Turn each arm's running totals into what each row adds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bvm_pymc.errors import LogError
from bvm_pymc.families import Family
from bvm_pymc.logs.column import Column
from bvm_pymc.logs.order import in_time_order
from bvm_pymc.logs.parts import Parts
from bvm_pymc.support.arrays import Bools, Floats, Ints
from bvm_pymc.support.wording import argument, shown

type Fields = dict[str, Parts[Any]]
#: Consecutive rows, by column.
type Block = dict[str, Any]

#: If each arm has its own total, a switch of arm lowers it about as often as it raises it, so
#: this many rises with no fall have a chance of one in a million.
_SWITCHES = 20
#: A first row is one step from 0, so it is hardly ever this many times the typical step.
_STEPS_FROM_ZERO = 5


class Differences(NamedTuple):
    """Rows in the order in which they happened."""

    fields: Fields
    times: Parts[Any] | None
    #: The rewards, for messages.
    column: Column
    #: Whether the log had no times, and its totals showed that it runs newest first.
    is_reversed: bool


def differenced(
    fields: Fields,
    times: Parts[Any] | None,
    blank: Parts[Bools] | None,
    family: Family | None,
    reward: Column,
    trials: Column | None,
) -> Differences:
    """Subtract from each row the previous one of its arm. `blank` marks rewards filled with 0."""
    extras = {"row": reward.rows, "blank": blank, "period": times or fields.get("batch")}
    columns = fields | {name: parts for name, parts in extras.items() if parts is not None}
    shelf, may_fall = reward.shelf, family is None or family.mean_range[0] < 0
    order, others = columns.get("period", reward.rows), list(columns.values())
    blocks = shelf.stored(
        dict(zip(columns, values, strict=True))
        for _, *values in in_time_order(order, others, shelf)
    )
    is_reversed = times is None and _is_newest_first(blocks, may_fall, "batch" in fields)
    if is_reversed:
        blocks = Parts(blocks.loaders[::-1]).map(lambda x: {k: x[k][::-1] for k in x})
    _require_totals_by_arm(blocks, reward.name)
    blocks = shelf.stored(_steps(blocks))

    def of_changes(column: Column, name: str) -> Column:
        parts, rows = blocks.map(lambda x: pa.array(x[name])), blocks.map(itemgetter("row"))
        return replace(column, kind=pa.float64(), parts=parts, rows=rows, verb="changes by")

    changes = of_changes(reward, "reward")
    falls = (
        ", but an arm's running total cannot fall. Correct it or, if rows are out of order, set "
        f"{argument('time')}. If totals restart or are kept by segment, add them up first."
    )
    if trials is not None:
        counts = of_changes(trials, "trials")
        counts.refuse(blocks.map(lambda x: x["trials"] < 0), falls)
        counts.refuse(
            blocks.map(lambda x: x["is_tied"] & (x["trials"] > 1)),
            ", though its arm already has a running total at that time. If rows are segments, "
            f"add them up first. If they follow each other, set {argument('time')} to finer times.",
        )
    if blank is not None:
        changes.refuse(
            blocks.map(lambda x: x["blank"] & (x["reward"] != 0)),
            f", as its blank was read as a total of 0. Set {argument('missing', 'drop')}.",
        )
    if not may_fall:
        changes.refuse(blocks.map(lambda x: x["reward"] < 0), falls)
    if trials is not None and family is not None:
        most = min(family.mean_range[1], 1e200)
        changes.refuse(
            blocks.map(lambda x: np.abs(x["reward"]) > most * x["trials"]),
            f", more than the change in '{shown(trials.name)}' allows. If rewards are counted "
            "later than their pulls, keep only each arm's last row.",
        )
    ordered = {name: blocks.map(itemgetter(name)) for name in fields}
    return Differences(ordered, times and blocks.map(itemgetter("period")), changes, is_reversed)


def previous_rows(block: Ints) -> Ints:
    """Return the position of the previous row of each row's arm, or −1."""
    order, previous = np.argsort(block, kind="stable"), np.full(len(block), -1)
    follows = np.diff(block[order]) == 0
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def _steps(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the rows with differences in place of totals, and with what came before them."""
    held: Block = {}
    for block in blocks:
        # Each arm's last row so far goes in front.
        names = block.keys() & {"block", "reward", "trials", "period"}
        rows = {name: np.r_[held.get(name, block[name][:0]), block[name]] for name in names}
        previous = previous_rows(rows["block"])
        is_last = np.ones(len(previous), bool)
        is_last[previous[previous >= 0]] = False
        held = {name: values[is_last] for name, values in rows.items()}
        previous = previous[-len(block["block"]) :]
        follows = previous >= 0
        before = {x: np.where(follows, rows[x][previous], 0) for x in names & {"reward", "trials"}}
        is_tied = follows & ("period" in block and rows["period"][previous] == block["period"])
        steps = {name: block[name] - values for name, values in before.items()}
        yield block | steps | {"before": before, "follows": follows, "is_tied": is_tied}


def _is_newest_first(blocks: Parts[Block], may_fall: bool, has_batches: bool) -> bool:
    """Return whether totals shrink from row to row. Only trials are sure to grow."""
    sums: Floats = np.zeros(6)
    for rows in _steps(blocks):
        name = "trials" if "trials" in rows else "reward"
        before, step, follows = rows["before"][name], rows[name], rows["follows"]
        growth = (np.abs(before + step) - np.abs(before))[follows]
        squares = [(step[mask] ** 2).sum() for mask in (~follows, follows)]
        sums += [(growth > 0).sum(), (growth < 0).sum(), *squares, (~follows).sum(), follows.sum()]
    rises, falls, first, later, arms, steps = sums
    if name == "trials" or not may_fall or not (rises and falls):
        return falls > rises
    if not has_batches and first / arms > _STEPS_FROM_ZERO**2 * later / steps:
        raise LogError(
            "The running totals start far from 0 and go both ways, so the oldest row may be the "
            f"first or the last. Set {argument('time')} to the column that orders them."
        )
    return False


def _require_totals_by_arm(blocks: Parts[Block], name: str) -> None:
    switches, last = 0, (np.empty(0, np.int32), np.empty(0))
    for rows in blocks:
        block, total = np.r_[last[0], rows["block"]], np.r_[last[1], rows["reward"]]
        if (np.diff(total) < 0).any():
            return
        # An arm's first row says nothing: arms may be listed by their totals.
        returns = (np.diff(block) != 0) & (previous_rows(block)[1:] >= 0)
        switches += int(np.count_nonzero(returns & (np.diff(total) > 0)))
        last = block[-1:], total[-1:]
    if switches >= _SWITCHES:
        raise LogError(
            f"Column '{shown(name)}' never falls from one arm to the next, so it is one running "
            f"total over all arms, and {argument('cumulative', True)} takes one for each. Give "
            "its differences as the reward."
        )
