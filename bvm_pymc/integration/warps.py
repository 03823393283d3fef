"""Coordinates in which a function is linear, so that Newton's method needs a single step.

A prior's input mostly enters through exp, sinh or a sigmoid, and linearly after that. A warp is the
Box–Cox transform expm1(rate · t) / rate of t = x, sinh x or sigmoid x. The numbers show which.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bvm_pymc.support.arrays import Bools, Floats, Ints

_PLAIN, _SINH, _SIGMOID = range(3)
#: Each kind's t, its inverse, log dt/dx, and a step in t that stays in range from x below 1.
_KINDS: list[tuple[Callable[..., Floats], Callable[..., Floats], Callable[..., Floats], float]] = [
    (np.positive, np.positive, np.zeros_like, 0.3),
    (np.sinh, np.arcsinh, lambda x: np.log(np.cosh(x)), 0.3),
    (special.expit, special.logit, lambda x: -2 * np.log(2 * np.cosh(x / 2)), 0.08),
]
#: An input that moves the outputs less out here than a short step near 0 does has met a bound.
_FAR = np.array([[-8.0, -12, -16], [8, 12, 16]])
#: A step that would leave the range goes this share of the way to its end.
_NEARLY = 0.95
#: Relative differences below this are put down to rounding.
EXACT = 1e-7


class Warps(NamedTuple):
    """A warp for each of some inputs. The fields broadcast against them."""

    kind: Ints
    rate: Floats

    @staticmethod
    def probes(x: Floats) -> Floats:
        """Return ``(rows, 3, inputs)``: values evenly spaced in each kind of t, then far ones."""
        steps = np.arange(1, 4)[:, None]
        near = [back(to(x) + size * steps) for to, back, _, size in _KINDS]
        return np.vstack([near, _FAR[..., None] + 0 * x])

    @classmethod
    def fitted(cls, rises: Floats, rounding: float) -> tuple["Warps", Bools]:
        """Return warps and whether each is exact, given ``(rows, 3, inputs, outputs)``.

        Those are the rises of the outputs from one probe to the next, which a warp makes geometric.
        """
        near, far = np.split(np.linalg.norm(rises, axis=3), [len(_KINDS)])
        allowed = EXACT * near.max(axis=1) + 8 * rounding
        ratio = np.where(np.abs(near[:, 1] - near[:, 0]) < allowed, 1, near[:, 1] / near[:, 0])
        gaps = rises[: len(near), 1:] - ratio[:, None, :, None] * rises[: len(near), :-1]
        is_exact = np.abs(gaps).max(axis=(1, 3)) < allowed
        is_exact[_SIGMOID] &= ratio[_SIGMOID] == 1
        kind, exact = is_exact.argmax(axis=0), is_exact.any(axis=0)
        rate = np.choose(kind, np.log(ratio) / [[size] for *_, size in _KINDS])
        # Otherwise, as under a probit link, what matters most is to see a bound coming.
        below, above = far[:, -1] < near[_PLAIN, 0]
        grows = far[:, -1].min(axis=0) > 1e3 * near[_PLAIN, 0]
        rough = np.select([below & above, grows], [_SIGMOID, _SINH], _PLAIN)
        return cls(np.where(exact, kind, rough), np.where(exact, rate, 1.0 * below - above)), exact

    @property
    def is_plain(self) -> Bools:
        return (self.kind == _PLAIN) & (self.rate == 0)

    def moved(self, x: Floats, step: Floats) -> tuple[Floats, Floats, Bools]:
        """Move ``(inputs, rows)`` along the warps, as far as `step` would along their tangents.

        Also returns the log of each warp's new slope over its old, and which rows met a bound.
        """
        found, log_growth, is_cut = x + step, np.zeros(x.shape), np.zeros(x.shape[1], bool)
        for index in np.flatnonzero(~self.is_plain.all(axis=1)):
            kinds = np.unique(self.kind[index])
            for kind in kinds:
                rows = slice(None) if len(kinds) == 1 else self.kind[index] == kind
                to, back, log_slope, _ = _KINDS[kind]
                start, rate = x[index, rows], self.rate[index, rows]
                t, before = to(start), log_slope(start)
                rise = step[index, rows] * np.exp(before)
                if rate.any():
                    is_cut[rows] |= (is_out := rate * rise <= -1)
                    logs = np.log1p(np.where(is_out, -_NEARLY, rate * rise))
                    rise = np.where(rate == 0, rise, logs / rate)
                if kind == _SIGMOID:
                    room = (rise > 0) - t
                    is_cut[rows] |= (is_out := np.abs(rise) >= np.abs(room))
                    rise = np.where(is_out, _NEARLY * room, rise)
                found[index, rows] = end = back(t + rise)
                log_growth[index, rows] = log_slope(end) - before + rate * rise
        return found, log_growth, is_cut
