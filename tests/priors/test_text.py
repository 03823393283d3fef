"""Seeded fuzzing of prior text: a result or a clear error, and nothing else."""

from contextlib import suppress

import numpy as np
import pytest

import bvm_pymc as bvm
from bvm_pymc.priors.text import NAMES
from tests.helpers import bandit

LOG = bandit([30, 40], [9.0, 22.0], "gaussian", sigma=1)
ARGUMENTS = [
    "0",
    "1",
    "0.5",
    "2",
    "-1",
    "1e400",
    "10**9",
    "[1, 2]",
    "[]",
    "[[1], 2]",
    "None",
    "Normal()",
]


@pytest.mark.parametrize("name", NAMES)
def test_every_name_with_random_arguments(name):
    rng = np.random.default_rng(list(name.encode()))
    for count in (0, 1, 2, 2, 3):
        text = f"{name}({', '.join(rng.choice(ARGUMENTS, count))})"
        try:
            check = bvm.washout(LOG, text)
        except bvm.PriorError:
            continue
        assert 0 <= check.tv <= 1, text


def test_mangled_text_is_never_run(tmp_path):
    rng = np.random.default_rng(0)
    pieces = [
        *"()[],=.*'\\\0\n σ",
        "Normal",
        "1",
        "lambda:",
        f"open('{tmp_path}/x','w')",
        "-" * 5000,
    ]
    for _ in range(300):
        with suppress(bvm.PriorError):
            bvm.washout(LOG, "Beta(" + "".join(rng.choice(pieces, 4)) + ")")
    assert not list(tmp_path.iterdir())
