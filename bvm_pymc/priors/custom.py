"""Distributions and operations that run the user's own code, which their graphs do not show."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pymc as pm
from pytensor.graph.traversal import toposort

from bvm_pymc.internals.lookup import op_name
from bvm_pymc.internals.pymc import CUSTOM
from bvm_pymc.internals.pytensor import FromFunctionOp, HasInnerGraph
from bvm_pymc.priors import graphs
from bvm_pymc.priors.text import NAMES
from bvm_pymc.support.digest import Digest


def is_custom(op: Any) -> bool:
    """PyMC builds a few of its own distributions as `CustomDist`s, such as LogitNormal."""
    is_pymcs = op_name(op) in NAMES
    return isinstance(op, CUSTOM) and not is_pymcs


def custom_code_key(outputs: Sequence[Any]) -> Hashable:
    """Return a key that changes with what the user's code in a graph reads, such as a global."""
    densities = []
    for draw in graphs.random_variables(outputs):
        if any(map(is_custom, _operations([draw]))):
            # PyMC may have no density for it, which is refused later, with the cause.
            with suppress(NotImplementedError, RuntimeError, ValueError):
                densities.append(pm.logp(draw, draw.type(), warn_rvs=False))
    wrapped = [x for x in _operations([*outputs, *densities]) if isinstance(x, FromFunctionOp)]
    return graphs.fingerprint(densities), tuple(Digest()(vars(op)) for op in wrapped)


def _operations(outputs: Sequence[Any]) -> Iterator[Any]:
    for node in toposort(outputs):
        yield node.op
        if isinstance(node.op, HasInnerGraph):
            yield from _operations(node.op.inner_outputs)
