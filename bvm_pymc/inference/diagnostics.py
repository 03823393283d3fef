"""Whether MCMC draws can be trusted."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from bvm_pymc.check.result import Subject
from bvm_pymc.posteriors.base import Comparison
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.threads import mapped
from bvm_pymc.support.wording import counted, listed

MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100
_LEVELS = np.array([0.1, 0.5, 0.9])
_MOST_COMPARED = 40
_AT_ONCE = 100


def with_diagnostics(
    subject: Subject, idata: Any, theta: Floats, comparison: Comparison, skipped: Sequence[int] = ()
) -> tuple[Subject, list[str]]:
    """Return the subject with the draws' health added, and any trouble in sentences.

    `theta` is ``(chains, draws, parameters)``. Those `skipped` are not compared with the posterior.
    """
    statistics = idata["sample_stats"] if "sample_stats" in idata.children else {}
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    chains, draws = theta.shape[:2]
    # A name that ends in two underscores is a transform of another variable, with the same ranks.
    named = [x for name, x in idata["posterior"].data_vars.items() if not name.endswith("__")]
    columns = [x.values.reshape(chains, draws, -1) for x in named]
    everything = np.concatenate(
        [theta, *(x for x in columns if not np.array_equal(x, theta))], axis=2
    )
    moves = np.ptp(everything, axis=(0, 1)) > 0
    moves[: theta.shape[2]] = True
    parts = np.array_split(everything[..., moves], moves.sum() // _AT_ONCE + 1, axis=2)
    ess, r_hat = np.hstack(list(mapped(_ess_and_r_hat, parts)))
    r_hat = float(r_hat.max())

    trouble = []
    if divergences:
        trouble.append(
            f"The sampler had {counted(divergences, 'divergence')}. Raise target_accept, or write "
            "the prior in non-centred form."
        )
    if r_hat > MAX_R_HAT or ess.min() < MIN_ESS_PER_CHAIN * chains:
        trouble.append(
            f"The chains mixed poorly: R-hat up to {r_hat:.3f}, effective sample size down to "
            f"{ess.min():.0f}. Run them for longer."
        )
    measured = np.setdiff1d(np.flatnonzero(subject.parameters["no_normal"] == ""), skipped)
    if astray := _astray(subject, measured.astype(int), theta, ess, comparison):
        trouble.append(
            f"The draws of {listed(astray, 3)} do not follow the posterior: the sampler has "
            "probably missed a spike or a mode."
        )
    diagnostics = {
        "divergences": divergences,
        "max_r_hat": r_hat,
        "min_ess": float(ess.min()),
        "trouble": bool(trouble),
    }
    note = " ".join([*trouble, "TV does not come from those draws, so it is unaffected."])
    notes = (*subject.notes, note) if trouble else subject.notes
    return dataclasses.replace(subject, notes=notes, diagnostics=diagnostics), trouble


def _ess_and_r_hat(draws: Floats) -> Floats:
    # ArviZ takes one variable at a time, so each is made contiguous.
    draws = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    with np.errstate(all="ignore"):
        ess = np.nan_to_num(array_stats.ess(draws))
        if draws.shape[1] == 1:
            draws = draws[..., : draws.shape[2] // 2 * 2].reshape(len(draws), 2, -1)
        return np.stack([ess, np.nan_to_num(array_stats.rhat(draws), nan=99, posinf=99)])


def _astray(
    subject: Subject, measured: Ints, theta: Floats, ess: Floats, comparison: Comparison
) -> list[Any]:
    """Return the parameters whose draws' quantiles are not the posterior's. R-hat cannot tell."""
    astray = []
    for index in measured[:: len(measured) // _MOST_COMPARED + 1]:
        weights = np.zeros(theta.shape[2])
        weights[index] = 1
        found = [comparison.cdf(weights, x) for x in np.quantile(theta[..., index], _LEVELS)]
        allowed = 0.02 + 5 * np.sqrt(_LEVELS * (1 - _LEVELS) / max(ess[index], 1))
        if (np.abs(found - _LEVELS) > allowed).any():
            astray.append(subject.parameters.index.tolist()[index])
    return astray
