"""Whatever goes by position follows the order of the arms."""

import numpy as np
import pandas as pd
import pytest

import bvm_pymc as bvm
from bvm_pymc.simulation import experiment
from bvm_pymc.trust import policy_order
from bvm_pymc.trust.replay import Replay

MEANS = {"placebo": 0.0, "low": 1.0, "mid": 2.0, "high": 3.0}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(experiment, "COMPILE_ABOVE", np.inf)
    monkeypatch.setattr(policy_order, "_REPLICATES", 8)


def favours_first(history, rng):
    return np.array([0.4, 0.2, 0.2, 0.2])


def read(**settings):
    frame = pd.DataFrame({"arm": list(MEANS), "n": [40, 20, 20, 20], "y": [0, 20, 40, 60]})
    return bvm.read_log(
        frame, reward="y", arm="arm", trials="n", family="gaussian", sigma=1, **settings
    )


def test_a_dicts_order_is_the_order_of_the_arms():
    environment = bvm.BatchedBandit(MEANS, batch_size=10**6, sigma=[1, 2, 3, 4])
    runs = bvm.study(
        environment, favours_first, "Normal([0, 1, 2, 3], 1e-5)",
        horizon=10**6, replicates=4, checkpoints=1, random_seed=0, progressbar=False,
    )  # fmt: skip
    assert runs["arm"].values.tolist() == list(MEANS)
    np.testing.assert_allclose(runs["pulls"][0] / 10**6, [0.4, 0.2, 0.2, 0.2], atol=0.002)
    assert (runs["coverage"] == 1).all()
    assert dict(zip(environment.design.arms, environment.sigma, strict=True))["high"] == 4
    contextual = bvm.ContextualBandit({2: [5, 6], 1: [7, 8]})
    assert (contextual.design.arms, contextual.truth.tolist()) == ((2, 1), [5, 6, 7, 8])


def test_a_log_is_continued_by_label():
    log = bvm.simulate(bvm.Bandit(MEANS), lambda history, rng: 0, horizon=110, start=read())
    assert log.arms == tuple(MEANS)
    assert log.statistics.count.tolist() == [50, 20, 20, 20]
    np.testing.assert_allclose(log.statistics.estimate[1:, 0], [1, 2, 3])


@pytest.mark.parametrize("analyse", [bvm.audit, bvm.forecast])
@pytest.mark.parametrize("policy", [favours_first, bvm.Thompson([(0, 1)] * 3 + [(0.1, 1)])])
def test_a_policy_by_position_asks_for_the_order(analyse, policy):
    with pytest.raises(bvm.InputError, match=r"The policy .* order of the arms"):
        analyse(read(), policy, "Normal(0, 1)", batch_size=50)
    assert Replay(read(arms=list(MEANS)), policy, 50).environment(50).truth.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "policy",
    [
        bvm.Thompson((0, 2)),
        bvm.Thompson([(0, 2)] * 4),
        lambda history, rng: history.step % 4,
        lambda history, rng: history.count.argmin() if history.step < 8 else history.mean.argmax(),
    ],
)
def test_other_policies_do_not(policy):
    assert Replay(read(), policy, None).design.order_in_doubt


def test_a_policy_that_only_continues_the_log_need_not_know_how_to_begin():
    def by_pulls(history, rng):
        return history.count / history.step

    assert Replay(read(), by_pulls, 50, is_continued=True).design.order_in_doubt
