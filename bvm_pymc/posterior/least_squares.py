"""A normal prior θ = mean + root · ε meets a Gaussian likelihood: least squares in ε."""

from typing import NamedTuple

import numpy as np

from bvm_pymc.arrays import Floats


class Update(NamedTuple):
    """The update of many priors at once. QR never squares a condition number."""

    triangle: Floats

    @classmethod
    def of(cls, fitted: Floats) -> "Update":
        """`fitted` is the whitened design times ``[root, MLE − mean]``, for each prior."""
        count, _, columns = fitted.shape
        standard = np.broadcast_to(np.eye(columns - 1, columns), (count, columns - 1, columns))
        return cls(np.linalg.qr(np.concatenate([fitted, standard], axis=1), "r"))

    @property
    def log_evidence(self) -> Floats:
        """The log of the prior's mean likelihood, relative to the likelihood at the MLE."""
        diagonal = np.abs(np.diagonal(self.triangle, axis1=1, axis2=2))
        return -np.log(diagonal[:, :-1]).sum(axis=1) - diagonal[:, -1] ** 2 / 2

    def posterior(self, mean: Floats, root: Floats) -> tuple[Floats, Floats]:
        """Return the posterior mean and root of the parameters with this prior mean and root."""
        root = root @ np.linalg.inv(self.triangle[:, :-1, :-1])
        return mean + (root @ self.triangle[:, :-1, -1:])[..., 0], root
