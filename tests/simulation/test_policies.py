"""Each policy against its definition, recomputed from the rows that it produced."""

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import bvm_pymc as bvm
from bvm_pymc.families.conjugate import BeliefKind
from bvm_pymc.simulation.best_arm import chances_of_being_best
from bvm_pymc.simulation.policies import thompson
from bvm_pymc.simulation.weights import best_of
from tests.helpers import bandit

CLICKS = bvm.Bandit([0.2, 0.5, 0.6], "bernoulli")
CONTEXTUAL = bvm.ContextualBandit([[1, 0], [0, 1], [-1, 0]])


def before_each_step(log):
    pulled = np.eye(len(log.arms))[log.block]
    totals = pulled * log.reward[:, None]
    return np.cumsum(pulled, axis=0) - pulled, np.cumsum(totals, axis=0) - totals


def chance_of_best(laws):
    def own(x, arm):
        return laws[arm].pdf(x) * np.prod([law.cdf(x) for law in laws if law is not laws[arm]])

    return np.array(
        [integrate.quad(own, *law.interval(1 - 1e-9), args=arm)[0] for arm, law in enumerate(laws)]
    )


def next_shares(environment, policy, start, replicates=3000):
    logs = bvm.simulate(
        environment,
        policy,
        horizon=start.steps + 1,
        start=start,
        replicates=replicates,
        random_seed=0,
    )
    return np.bincount([log.block[-1] for log in logs], minlength=len(start.arms)) / replicates


def test_ucb_follows_its_index():
    log = bvm.simulate(bvm.Bandit([0, 0.3, 0.2]), bvm.UCB(), horizon=500, random_seed=1)
    count, total = (x[3:] for x in before_each_step(log))
    index = total / count + np.sqrt(2 * np.log(np.arange(4, 501))[:, None] / count)
    assert sorted(log.block[:3]) == [0, 1, 2]
    np.testing.assert_array_equal(log.block[3:], index.argmax(axis=1))


def test_ties_are_broken_evenly():
    shares = next_shares(CLICKS, bvm.UCB(), bandit([4, 4, 4], [2, 2, 2]))
    np.testing.assert_allclose(shares, 1 / 3, atol=0.03)


def test_ties_among_many_arms_are_broken_evenly():
    scores, rng = np.zeros(150), np.random.default_rng(0)
    scores[[7, 70, 149]] = 1
    shares = np.bincount([best_of(scores, rng) for _ in range(1500)])[[7, 70, 149]] / 1500
    np.testing.assert_allclose(shares, 1 / 3, atol=0.04)
    assert shares.sum() == pytest.approx(1)


def test_epsilon_greedy_records_its_propensities():
    log = bvm.simulate(
        bvm.Bandit([0, 0.3, 0.2]), bvm.EpsilonGreedy(0.3), horizon=2000, random_seed=1
    )
    count, total = (x[50:] for x in before_each_step(log))
    is_greedy = log.block[50:] == (total / count).argmax(axis=1)
    np.testing.assert_allclose(log.propensity[50:], np.where(is_greedy, 0.8, 0.1))
    assert is_greedy.mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("horizon", [100, 400])
def test_explore_then_commit_depends_on_the_horizon(horizon):
    log = bvm.simulate(
        bvm.Bandit([0, 0]), bvm.ExploreThenCommit(0.2), horizon=horizon, random_seed=2
    )
    count, total = (x[horizon // 5] for x in before_each_step(log))
    assert list(count) == [horizon // 10] * 2
    assert set(log.block[horizon // 5 :]) == {total.argmax()}


def test_play_the_winner_stays_exactly_after_successes():
    log = bvm.simulate(CLICKS, bvm.PlayTheWinner(), horizon=300, random_seed=1)
    np.testing.assert_array_equal(np.diff(log.block) == 0, log.reward[:-1] == 1)


def test_the_urn_gains_a_ball_each_step():
    log = bvm.simulate(CLICKS, bvm.PlayTheWinner(urn=2), horizon=100, random_seed=1)
    urn = np.full(3, 2.0)
    for arm, reward, chance in zip(log.block, log.reward, log.propensity, strict=True):
        assert chance == pytest.approx(urn[arm] / urn.sum())
        urn += np.eye(3)[arm] if reward else (1 - np.eye(3)[arm]) / 2


@pytest.mark.parametrize(
    ("family", "totals", "first_is_best"),
    [
        ("gaussian", [3, 2], stats.norm.cdf((3 / 6 - 2 / 10) / np.sqrt(1 / 6 + 1 / 10))),
        ("bernoulli", [3, 2], chance_of_best([stats.beta(4, 3), stats.beta(3, 8)])[0]),
        ("poisson", [3, 2], special.betainc(3, 4, 10 / 16)),
        ("exponential", [9, 9], special.betainc(6, 10, 1 / 2)),
        ("geometric", [12, 14], chance_of_best([stats.beta(6, 8), stats.beta(10, 6)])[1]),
    ],
)
def test_thompson_plays_an_arm_with_its_chance_of_being_best(family, totals, first_is_best):
    start = bandit([5, 9], totals, family, **({"sigma": 1} if family == "gaussian" else {}))
    means = [1.5, 2] if family == "geometric" else [0.3, 0.4]
    shares = next_shares(bvm.Bandit(means, family), bvm.Thompson(), start)
    assert shares[0] == pytest.approx(first_is_best, abs=0.025)
    batched = bvm.BatchedBandit(means, family, batch_size=1000)
    log = bvm.simulate(batched, bvm.Thompson(), horizon=1014, start=start, random_seed=0)
    assert log.trials[2] / 1000 == pytest.approx(first_is_best, abs=0.05)


@pytest.mark.parametrize("law", list(BeliefKind))
def test_chances_of_being_best_match_quadrature(law):
    rng, chances = np.random.default_rng(0), np.empty(3)
    for _ in range(3):
        size = 10 ** rng.uniform(0.7, 4, 3)
        a = 0.3 * size + np.sqrt(size) * rng.uniform(-0.3, 0.3, 3)
        laws = {
            BeliefKind.NORMAL: [stats.norm(x / n, n**-0.5) for x, n in zip(a, size, strict=True)],
            BeliefKind.BETA: [stats.beta(x, n) for x, n in zip(a, size, strict=True)],
            BeliefKind.GAMMA: [stats.gamma(x, scale=1 / n) for x, n in zip(a, size, strict=True)],
        }[law]
        chances_of_being_best(int(law), 1, a, size, chances)
        np.testing.assert_allclose(chances, chance_of_best(laws), atol=1e-4)


def chances_for(law, a, b, sign=1):
    chances_of_being_best(
        int(law), sign, np.array(a, float), np.array(b, float), found := np.empty(len(a))
    )
    return found


@pytest.mark.parametrize("sign", [1, -1])
def test_tiny_chances_have_relative_accuracy(sign):
    rng = np.random.default_rng(0)
    for a, b in 10 ** rng.uniform(-1, 3, (200, 2, 2)):
        # The share of the first of two gammas in their sum is a beta.
        exact = special.betainc(a[::-1], a, b[::-1] / b.sum())[::sign]
        np.testing.assert_allclose(chances_for(BeliefKind.GAMMA, a, b, sign), exact, 1e-3, 1e-250)
    # A third arm that cannot win sends normals the long way.
    for z in (1, 8, 30):
        found = chances_for(
            BeliefKind.NORMAL, sign * np.array([0, z * 1.01**0.5, -999]), [100, 1, 1], sign
        )
        assert found[0] == pytest.approx(special.ndtr(-z), rel=1e-3, abs=0)


@pytest.mark.parametrize("arms", [2, 80, 10_000])
def test_chances_among_many_arms(arms):
    # Beta(a, 1) is the best of a uniforms, so it wins in proportion to a.
    a = 10 ** np.random.default_rng(0).uniform(-1, 2, arms)
    np.testing.assert_allclose(chances_for(BeliefKind.BETA, a, np.ones(arms)), a / a.sum(), 1e-3)
    np.testing.assert_allclose(
        chances_for(BeliefKind.BETA, np.ones(arms), a, -1), a / a.sum(), 1e-3
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 3, 40], [2e4, 5e4, 1e6]),
        ([1, 3e8, 4], [2, 7e8, 9]),
        ([0.5, 0.1, 0.02, 2.5], [30.5, 4, 0.9, 900]),
    ],
    ids=["rare clicks", "unequal pulls", "shapes below 1"],
)
def test_chances_in_hard_cases(a, b):
    a, b = np.array(a, float), np.array(b, float)

    def all_others_below(level):
        below = special.betainc(a, b, special.betaincinv(a, b, level)[:, None])
        return np.where(np.eye(len(a)), 1, below).prod(axis=1)

    exact = integrate.quad_vec(all_others_below, 0, 1, epsrel=1e-6)[0]
    np.testing.assert_allclose(chances_for(BeliefKind.BETA, a, b), exact, 1e-3)


@pytest.mark.parametrize(
    ("law", "a", "b", "share"),
    [
        (BeliefKind.BETA, [1e-4, 3e-4], [1, 1], 1 / 4),
        (BeliefKind.BETA, [1, 1], [1e-3, 3e-3], 3 / 4),
        (BeliefKind.GAMMA, [1e-4, 3e-4], [1, 1], 1 / 4),
        (BeliefKind.GAMMA, [0.3, 0.8], [1, 4], special.betainc(0.8, 0.3, 4 / 5)),
    ],
)
def test_thompson_draws_rightly_from_beliefs_that_round_to_their_ends(law, a, b, share):
    rng, action = np.random.default_rng(0), np.empty(2)
    arms = [thompson.sample(law, 1, a, b, thompson.DRAW, rng, action) for _ in range(4000)]
    assert stats.binomtest(arms.count(0), len(arms), share).pvalue > 1e-3


def test_exploration_sampling_shares():
    environment = bvm.BatchedBandit([0.4, 0.5, 0.55], "bernoulli", batch_size=[60, 10**6])
    log = bvm.simulate(environment, bvm.ExplorationSampling(), horizon=10**6, random_seed=3)
    p = chance_of_best(
        [stats.beta(1 + s, 1 + n - s) for s, n in zip(log.reward[:3], log.trials[:3], strict=True)]
    )
    np.testing.assert_allclose(log.propensity[3:], p * (1 - p) / (p @ (1 - p)), atol=2e-3)
    np.testing.assert_allclose(log.trials[3:] / 10**6, log.propensity[3:], atol=2e-3)
    assert list(log.batch) == [0, 0, 0, 1, 1, 1]


def test_the_floor_holds_after_a_burn_in():
    rule = bvm.Rule(lambda history, rng: np.array([0.98, 0.01, 0.01]), floor=0.1, burn_in=30)
    log = bvm.simulate(CLICKS, rule, horizon=3000, random_seed=1)
    np.testing.assert_allclose(log.propensity[:30], 1 / 3)
    np.testing.assert_allclose(log.propensity[30:], np.array([0.8, 0.1, 0.1])[log.block[30:]])
    np.testing.assert_allclose(np.bincount(log.block) / 3000, [0.8, 0.1, 0.1], atol=0.025)


def predictions(log, step):
    """Each arm's ridge prediction and its variance, in the context of a step."""
    x, found = log.covariates[step], []
    for arm in range(3):
        own = np.flatnonzero(log.block[:step] == arm)
        solved = np.linalg.solve(np.eye(2) + log.covariates[own].T @ log.covariates[own], x)
        found.append((solved @ log.covariates[own].T @ log.reward[own], solved @ x))
    return np.transpose(found)


def test_linucb_follows_its_index():
    start = bvm.simulate(CONTEXTUAL, bvm.LinUCB(), horizon=100, random_seed=1)
    log = bvm.simulate(CONTEXTUAL, bvm.LinUCB(), horizon=200, start=start, random_seed=2)
    for step in range(200):
        mean, variance = predictions(log, step)
        index = mean + 0.1 * np.sqrt(variance)
        assert index[log.block[step]] == pytest.approx(index.max())


def test_linear_thompson_uses_the_ridge_posterior():
    log = bvm.simulate(CONTEXTUAL, bvm.LinearThompson(floor=1e-9), horizon=13, random_seed=1)
    mean, variance = predictions(log, 12)
    chances = chance_of_best([stats.norm(m, v**0.5) for m, v in zip(mean, variance, strict=True)])
    assert log.propensity[12] == pytest.approx(chances[log.block[12]], abs=1e-3)


@pytest.mark.parametrize("B", [np.eye(2), [[1], [0]]])
def test_ncec_plays_the_riccati_gain_plus_its_noise(B):
    policy = bvm.NCEC(alpha=1, tau=0.5)
    log = bvm.simulate(bvm.LQR([[0, -1], [1, 0]], B), policy, horizon=400, random_seed=1)
    inputs, states, noise = log.covariates[::2], log.reward.reshape(-1, 2), []
    np.testing.assert_array_equal(inputs[1:, :2], states[:-1])
    for t in range(30, 400):
        a, b = np.split(np.linalg.lstsq(inputs[:t], states[:t])[0].T, [2], axis=1)
        r = np.eye(b.shape[1]) / 2
        cost = linalg.solve_discrete_are(a, b, np.eye(2), r)
        gain = -np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)
        noise.extend((inputs[t, 2:] - gain @ inputs[t, :2]) / (0.5 * t**-0.25 * np.log(t) ** 0.5))
    assert stats.kstest(noise, "norm").pvalue > 1e-3


def test_thompson_records_the_chance_of_the_arm_that_it_drew():
    environment = bvm.Bandit([0.3, 0.5, 0.4], "bernoulli")
    log, plain = (
        bvm.simulate(environment, bvm.Thompson(), horizon=40, propensities=wanted, random_seed=1)
        for wanted in (None, False)
    )
    assert plain.propensity is None
    assert (log.block == plain.block).all()
    clicks = np.bincount(log.block[:-1], log.reward[:-1], 3)
    misses = np.bincount(log.block[:-1], minlength=3) - clicks
    draws = np.random.default_rng(0).beta(1 + clicks, 1 + misses, (400_000, 3))
    assert log.propensity[-1] == pytest.approx(np.mean(draws.argmax(1) == log.block[-1]), abs=4e-3)
