"""The likelihood of a hand-written model: its parameters, its MLE and its information."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import walk

from bvm_pymc.errors import InputError
from bvm_pymc.inference.flat_prior import Ranges
from bvm_pymc.inference.merged_rows import merged_rows
from bvm_pymc.internals.pymc import rewrite_pregrad
from bvm_pymc.internals.pytensor import Shape, Shape_i
from bvm_pymc.likelihood import LogLikelihood
from bvm_pymc.priors import graphs, variables
from bvm_pymc.priors.latent import finite, replaced, total
from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.wording import listed

_NEWTON_STEPS = 100
_VALUES_AT_ONCE, _FEW_ROWS = 2**16, 100


class OwnLikelihood:
    """The observed variables' log density, as a function of one vector of parameters.

    The vector holds the named variables, then any others that the likelihood depends on.
    """

    def __init__(self, model: Any, names: Sequence[str] | None) -> None:
        if not model.observed_RVs:
            raise InputError(
                "The model has no observed variable, so it has no likelihood. Write the "
                "likelihood with observed=, using pm.CustomDist if need be, not as a Potential."
            )
        if unknown := [name for name in names or () if name not in model.named_vars]:
            raise InputError(
                f"The model has no {listed(unknown)}, only {listed([*model.named_vars])}."
            )
        named = [model[name] for name in dict.fromkeys(names or ())]
        direct = _fewest_parameters(model, named)
        if unused := [x.name for x in named if x not in direct]:
            raise InputError(
                f"The likelihood does not depend on {listed(unused)} directly, so it has no MLE. "
                f"Choose var_names among {listed([x.name for x in direct])}."
            )
        if discrete := [x.name for x in direct if not x.dtype.startswith("float")]:
            raise InputError(f"{listed(discrete)} is discrete and has no normal. Sum it out first.")
        self.compared = named or direct
        self.variables = [*self.compared, *(x for x in direct if x not in self.compared)]
        self.size = sum(map(variables.size_of, self.variables))
        self.compared_size = sum(map(variables.size_of, self.compared))
        self.vector = pt.tensor(shape=(self.size,))
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        values = variables.unstacked(self.vector, self.variables)
        self._terms = []
        for rv, value in observed.items():
            others = {x: y for x, y in observed.items() if x is not rv}
            self._terms.append(pm.logp(replaced(rv, values | others), value, warn_rvs=False))
        self._sizes = [variables.size_of(value) for value in observed.values()]
        #: `rows` is the work of one evaluation.
        self.rows = self.observations = sum(self._sizes)

    def merge_rows(self, probes: Floats) -> None:
        """Before the first call, merge identical rows. `probes` are plausible parameters."""
        if self.rows > _FEW_ROWS:
            merged = (merged_rows(term, self.vector, probes) for term in self._terms)
            terms, shares = zip(*merged, strict=True)
            self._terms, self.rows = list(terms), round(np.dot(shares, self._sizes))

    def __call__(self, points: Floats) -> Floats:
        chunks = np.array_split(
            points, min(len(points) * self.rows // _VALUES_AT_ONCE + 1, len(points))
        )
        return finite(np.concatenate([self._batched(chunk)[0] for chunk in chunks]))

    def value_at(self, point: Floats) -> float:
        """Return the log likelihood of one point, which needs no merging of rows first."""
        return float(graphs.numeric([self.vector], [total(self._terms)])(point)[0])

    def maximum(
        self, start: Floats, spread: Floats, labels: list[str], *, preferred: Ranges
    ) -> tuple[Floats, Floats]:
        """Return the MLE and a root of the inverse observed information, by Newton's method.

        A peak outside the ranges serves only if none is found within: a step can land on the
        mirror image of a scale that enters squared.
        """
        found = self._climb(start, spread, labels, self)
        if not preferred.contain(found[0]).all():
            with suppress(InputError):
                return self._climb(start, spread, labels, preferred.cut(self))
        return found

    def _climb(
        self, start: Floats, spread: Floats, labels: list[str], height_of: LogLikelihood
    ) -> tuple[Floats, Floats]:
        point, [height] = start, self(start[None])
        for _ in range(_NEWTON_STEPS):
            gradient, information = self._derivatives(point)
            if not np.isfinite(information).all() or not np.isfinite(height):
                break
            scale = (
                np.where(np.diag(information) > 0, np.abs(np.diag(information)), spread**-2.0)
                ** -0.5
            )
            curvatures, axes = np.linalg.eigh(information * np.outer(scale, scale))
            # Those not compared may be redundant, as an intercept is beside group effects.
            is_spare = (np.abs(curvatures) < 1e-10) & (
                np.abs(axes[: self.compared_size]) < 1e-6
            ).all(0)
            root = scale[:, None] * axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-12))
            root[:, is_spare] /= np.linalg.norm(root[:, is_spare] / spread[:, None], axis=0)
            pull = root.T @ gradient * ~is_spare
            if pull @ pull < 1e-12 + 1e-15 * abs(height):
                # Under separation the likelihood only flattens out, with no peak to fall from.
                falls = height - self(point + np.vstack([root.T, -root.T]))
                flat = (
                    (falls.reshape(2, -1).min(axis=0) < 0.05) | (curvatures < 1e-12)
                ) & ~is_spare
                if not flat.any():
                    return point + root @ pull, root
                raise _no_mle(np.abs(axes[:, flat]).max(axis=1) > 0.1, labels)
            trials = point + 0.5 ** np.arange(0, 40, 1.5)[:, None] * (root @ pull)
            heights = height_of(trials)
            best = int(np.argmax(heights >= heights.max() - 1e-13 * abs(height)))
            point, height = trials[best], heights[best]
        raise _no_mle(np.abs(np.nan_to_num(gradient * spread, nan=1)) > 1e-3, labels)

    def _derivatives(self, point: Floats) -> tuple[Floats, Floats]:
        gradients, rows = zip(
            *(self._along(point, axis) for axis in np.eye(self.size)), strict=True
        )
        return gradients[0], -(np.array(rows) + np.array(rows).T) / 2

    @cached_property
    def _batched(self) -> graphs.Function:
        return graphs.numeric([self.vector], [total(self._terms)], batched=True)

    @cached_property
    def _along(self) -> graphs.Function:
        """The gradient, and its derivative along a direction."""
        direction = self.vector.type()
        with graphs.interpreted():
            gradient = pt.grad(rewrite_pregrad(total(self._terms)), self.vector)
        change = pt.grad(gradient @ direction, self.vector, disconnected_inputs="ignore")
        return graphs.numeric([self.vector, direction], [gradient, change])


def _direct_parameters(model: Any, stops: list[Any]) -> list[Any]:
    ends = {*stops, *model.free_RVs}

    def inputs(x: Any) -> list[Any]:
        is_end = x in ends or not x.owner or isinstance(x.owner.op, Shape | Shape_i)
        return [] if is_end else x.owner.inputs

    reached = ends.intersection(walk(model.observed_RVs, inputs))
    return [x for x in model.named_vars.values() if x in reached]


def _fewest_parameters(model: Any, named: list[Any]) -> list[Any]:
    """Prefer each `Deterministic` that stands for more variables than it has, as mu + tau * z."""
    stops, direct = named, _direct_parameters(model, named)
    for candidate in model.deterministics:
        trial = _direct_parameters(model, [*stops, candidate])
        is_smaller = sum(map(variables.size_of, trial)) < sum(map(variables.size_of, direct))
        if is_smaller and set(named) <= set(trial):
            stops, direct = [*stops, candidate], trial
    return direct


def _no_mle(involved: np.ndarray, labels: list[str]) -> InputError:
    names = listed(
        [label for label, is_in in zip(labels, involved, strict=True) if is_in] or labels
    )
    return InputError(
        f"The MLE cannot be found: the likelihood has no single smooth peak in {names}. "
        "It may lie on a boundary or at infinity, as with an arm that has no successes; the "
        "likelihood may have a kink; or the parameters may be redundant or constrained, as on a "
        "simplex. Name identified, unconstrained parameters in var_names, or collect more data."
    )
