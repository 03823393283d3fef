"""Each form of prior, family and kind of σ at least once. ``benchmarks/contract.py`` runs all."""

import pytest

from tests.contract import faults

#: A form of prior, a model, and how many of the problem's versions run.
SPREAD = [
    ("normal", "given σ", 4),
    ("normal", "pooled σ", 2),
    ("normal", "log-odds", 2),
    ("normal", "gamma", 4),
    ("normal", "geometric", 2),
    ("normal", "poisson", 2),
    ("independent", "σ for each arm", 4),
    ("independent", "bernoulli", 2),
    ("independent", "exponential", 3),
    ("independent", "beta", 2),
    ("pooled normal", "given σ", 3),
    ("pooled normal", "pooled σ", 3),
    ("pooled Student t", "given σ", 2),
    ("global-local", "given σ", 2),
    ("joint", "pooled σ", 3),
    ("atom", "given σ", 2),
]


@pytest.mark.parametrize(("form", "model", "versions"), SPREAD)
def test_one_log_and_replicates_agree_however_the_problem_is_posed(form, model, versions):
    assert faults(form, model, versions) == []
