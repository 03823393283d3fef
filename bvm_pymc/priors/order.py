"""Tell whether a prior would say something else of an arm if the arms stood in another order.

The prior is built again with its labels moved. One that treats arms alike, or looks their labels
up, then moves with them. Its graph usually shows that at once, and else its density or draws do.
"""

from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import walk

from bvm_pymc.internals.pymc import MvStudentTRV, ZeroSumNormalRV
from bvm_pymc.internals.pytensor import (
    AdvancedSubtensor,
    Alloc,
    CAReduce,
    CheckAndRaise,
    DimShuffle,
    DirichletRV,
    Dot,
    Elemwise,
    Eye,
    MvNormalRV,
    Reshape,
    Second,
    Shape,
    Shape_i,
    Softmax,
    SpecifyShape,
    ViewOp,
)
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.conditional import Conditional
from bvm_pymc.priors.custom import is_custom
from bvm_pymc.priors.forms import THETA, Prior
from bvm_pymc.priors.latent import LatentPrior
from bvm_pymc.priors.structure import structure_of
from bvm_pymc.support.arrays import Floats, Ints

#: Permuting the entries of these operations' inputs only permutes those of their output.
_SYMMETRIC = (
    *(Elemwise, DimShuffle, CAReduce, Dot, Softmax, Alloc, ViewOp, SpecifyShape),
    *(CheckAndRaise, MvNormalRV, MvStudentTRV, DirichletRV, ZeroSumNormalRV),
)
_PROBES, _MOST_WAYS, _NUMBERS_DRAWN = 64, 16, 2**22
#: How often draws may make a prior that is free of the order look as if it were not.
_FALSE_ALARM = 1e-6


def depends_on_order(prior: Prior) -> bool:
    count = len(prior.design.arms)
    # Every permutation is made of these two.
    shift, swap = np.roll(np.arange(count), 1), np.r_[1, 0, 2:count]
    moves = [_Move(prior, order) for order in (shift, swap)[: count - 1]]
    if all(move.keeps_graph() for move in moves):
        return False
    return not all(move.keeps_distribution() for move in moves)


class _Move:
    """A prior, and the same for the arms ``arms[order]``."""

    def __init__(self, prior: Prior, order: Ints) -> None:
        self._prior, self._order = prior, order
        design = prior.design
        self._columns = np.arange(design.size).reshape(design.shape)[order].ravel()
        #: How an axis of each length moves, if it runs over the arms or the parameters.
        self._by_length = {design.size: self._columns, len(order): order}

    @cached_property
    def _moved(self) -> Prior:
        if self._prior.given_parts:
            # Only a function sees the labels.
            return self._prior
        design = self._prior.design
        arms = tuple(design.arms[arm] for arm in self._order)
        return replace(self._prior, design=replace(design, arms=arms))

    def keeps_graph(self) -> bool:
        """Return whether no operation tells positions apart, and all numbers follow their arms."""
        tensors = _graph(self._prior)
        if variables.is_constrained(self._prior.model):
            return False
        if not all(self._is_symmetric(x) for x in tensors if x.owner):
            return False
        return not any(np.ptp(x) for x in self._numbers(self._prior)) or (
            self._pairs is not None
            and all(np.array_equal(self._permuted(x), moved) for x, moved in self._pairs)
        )

    def keeps_distribution(self) -> bool:
        """Return whether the distribution moves with the labels; False if nothing can tell."""
        given, moved = structure_of(self._prior), structure_of(self._moved)
        rng, size = np.random.default_rng(0), self._prior.design.size
        # Only labels can make up for an operation that tells positions apart, such as a sort.
        if given is not moved and self._keeps_latents(given.latent, moved.latent, rng):
            return True
        first, second = given.conditional, moved.conditional
        if first and second and first.hyper.size == second.hyper.size:
            width = size + first.hyper.size
            points = first.draw(_PROBES, rng) if first.draw else rng.random((_PROBES, width))
            logs = first.log_joint(points)
            others = second.log_joint(points[:, np.r_[self._columns, size:width]])
            if _agree(logs, others):
                return True
            if _has_only_shared_scalars(first):
                return False
        # Draws would miss a slight difference that a list shows, and any constraint.
        is_constrained = variables.is_constrained(self._prior.model)
        if is_constrained or given.latent.may_be_improper or self._has_list_by_position():
            return False
        count = int(np.clip(_NUMBERS_DRAWN // size, 512, 8192))
        draws, more = (x.latent.draw_theta(count, rng) for x in (given, moved))
        width = self._prior.design.shape[1]
        return not (draws is None or more is None or _differ(draws[:, self._columns], more, width))

    def _keeps_latents(
        self, given: LatentPrior, moved: LatentPrior, rng: np.random.Generator
    ) -> bool:
        """Return whether the same latent values, some moved with the arms, give the moved θ."""
        sizes = given.latents.sizes
        if given.latents.is_discrete or not np.array_equal(sizes, moved.latents.sizes):
            return False
        points = rng.standard_normal((_PROBES, sizes.sum()))
        theta, logs = given.theta(points)[:, self._columns], given.log_density(points)
        parts = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
        ways = [
            [x, x[self._by_length[len(x)]]] if len(x) in self._by_length else [x] for x in parts
        ]
        tried = (points[:, np.concatenate(x)] for x in islice(product(*ways), _MOST_WAYS))
        return any(
            _agree(logs, moved.log_density(x)) and _agree(theta, moved.theta(x)) for x in tried
        )

    def _is_symmetric(self, variable: Any) -> bool:
        op, inputs = variable.owner.op, variable.owner.inputs
        if isinstance(op, Eye):
            return bool(getattr(inputs[2], "data", None) == 0)
        if isinstance(op, _SYMMETRIC) or not any(map(self._may_run_over_arms, [variable, *inputs])):
            return True
        if variables.is_random(variable):
            return op.ndim_supp == 0 and not is_custom(op)
        if isinstance(op, AdvancedSubtensor):
            return not self._may_run_over_arms(inputs[0])
        shape = self._prior.design.shape
        return isinstance(op, Reshape) and variable.ndim == 1 and inputs[0].type.shape == shape

    def _may_run_over_arms(self, variable: Any) -> bool:
        return any(x is None or x in self._by_length for x in getattr(variable.type, "shape", ()))

    def _numbers(self, prior: Prior) -> list[Floats]:
        leaves = (x for x in _graph(prior) if not x.owner and self._may_run_over_arms(x))
        return [np.asarray(graphs.value_of(x), dtype=float) for x in leaves]

    @cached_property
    def _pairs(self) -> list[tuple[Floats, Floats]] | None:
        """Each array before and after the move; None if the graph itself changes."""
        before, after = (
            [(type(x.owner and x.owner.op).__name__, x.type) for x in _graph(prior)]
            for prior in (self._prior, self._moved)
        )
        if before != after:
            return None
        return list(zip(self._numbers(self._prior), self._numbers(self._moved), strict=True))

    def _permuted(self, numbers: Floats) -> Floats:
        return numbers[np.ix_(*(self._by_length.get(x, np.arange(x)) for x in numbers.shape))]

    def _has_list_by_position(self) -> bool:
        blocks, width = self._prior.design.shape
        # With as many covariates as arms, a list may be for the covariates.
        return blocks != width and any(
            x.shape == (blocks,) and np.array_equal(x, moved) and (x[self._order] != x).any()
            for x, moved in self._pairs or ()
        )


def _graph(prior: Prior) -> list[Any]:
    """Return the tensors that decide the prior's values, and not those that give only shapes."""

    def inputs(x: Any) -> list[Any]:
        if not x.owner:
            return []
        op, operands = x.owner.op, x.owner.inputs
        if isinstance(op, Alloc | Reshape | SpecifyShape | CheckAndRaise):
            operands = operands[:1]
        elif isinstance(getattr(op, "scalar_op", None), Second):
            operands = operands[1:]
        elif variables.is_random(x) and getattr(op, "ndims_params", None) is not None:
            operands = op.dist_params(x.owner)
        tensors = (y for y in operands if isinstance(y.type, pt.TensorType))
        return [y for y in tensors if not (y.owner and isinstance(y.owner.op, Shape | Shape_i))]

    return list(walk([prior.model[THETA], *prior.model.potentials], inputs))


def _has_only_shared_scalars(prior: Conditional) -> bool:
    """Return whether no hyperparameter belongs to some arms, and so might move with them."""
    hyper, pieces = prior.hyper, variables.pieces(variables.unpermuted(prior.prior.vector)[0])
    is_shared = all(set(hyper.rvs) <= set(variables.sources(piece)) for piece in pieces)
    return not hyper.size or (
        is_shared and prior.is_elementwise and not any(x.ndim for x in hyper.rvs)
    )


def _agree(first: Floats, second: Floats) -> bool:
    """Return whether they differ only by rounding, whatever their units."""
    finite = np.abs(first[np.isfinite(first)])
    return bool(finite.size and np.allclose(first, second, 1e-9, 1e-9 * np.median(finite)))


def _differ(first: Floats, second: Floats, width: int) -> bool:
    """Compare two samples by Kolmogorov and Smirnov, on each parameter and on differences.

    A wide shared term hides from the parameters what their differences still show.
    """
    both = np.vstack([first, second])
    with np.errstate(invalid="ignore"):
        figures = np.hstack([both, *(both - np.roll(both, x * width, axis=1) for x in (1, 2))])
    order = np.argsort(figures, axis=0)
    gaps = np.abs(np.where(order < len(first), 1, -1).cumsum(axis=0)[:-1]) / len(first)
    ordered = np.take_along_axis(figures, order, axis=0)
    # Two samples of n each are further apart than d with probability at most about 2 exp(−n d²).
    limit = np.sqrt(np.log(2 * figures.shape[1] / _FALSE_ALARM) / len(first))
    return bool((gaps[ordered[1:] > ordered[:-1]] > limit).any())
