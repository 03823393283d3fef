import numpy as np
import pandas as pd
import pytest

import bvm_pymc as bvm
from bvm_pymc.cli import main

TOTALS = {"reward": "y", "arm": "arm", "trials": "n", "family": "bernoulli"}


def daily(trials, seed=0, family="bernoulli", rate=0.13):
    """Separate totals, given the trials by day and arm."""
    rng, trials = np.random.default_rng(seed), np.asarray(trials)
    rewards = {
        "bernoulli": lambda: rng.binomial(trials, rate),
        "poisson": lambda: rng.poisson(trials * 3),
        "exponential": lambda: rng.gamma(trials, 2),
        "geometric": lambda: trials + rng.negative_binomial(trials, 0.3),
        "gaussian": lambda: rng.normal(0, np.sqrt(trials)),
    }[family]()
    day, arm = np.indices(trials.shape).reshape(2, -1)
    return pd.DataFrame({"day": day, "arm": arm, "n": trials.ravel(), "y": rewards.ravel()})


def running(frame, by="arm"):
    return frame.assign(**frame.groupby(by)[list({"n", "y"} & set(frame))].cumsum())


def is_asked(frame, **settings):
    try:
        bvm.read_log(frame, **TOTALS | settings)
    except bvm.LogError as error:
        return "look like running totals" in str(error)
    return False


def test_running_totals_do_not_flip_the_verdict(tmp_path, capsys):
    running(daily(np.full((28, 2), 500))).to_csv(tmp_path / "log.csv")
    command = ["check", str(tmp_path / "log.csv"), "--prior", "Beta(10, 90)"]
    command += [f"--{name}={value}" for name, value in TOTALS.items()]
    assert main(command) != 0
    assert "--cumulative if" in capsys.readouterr().err
    for flag, pulls, verdict in [
        ("--cumulative", "28,000 pulls", "PRIOR STILL MATTERS"),
        ("--no-cumulative", "406,000 pulls", "WASHED OUT"),
    ]:
        assert main([*command, flag]) == 0
        printed = capsys.readouterr().out
        assert pulls in printed
        assert verdict in printed


# The third arm joins late, and the first has a day with no change.
TRIALS = [[50, 60, 0], [55, 40, 0], [0, 70, 30], [45, 50, 35], [50, 55, 60], [52, 48, 50]]
LAYOUTS = {
    "oldest first": (lambda x: x, {}),
    "newest first": (lambda x: x[::-1], {}),
    "by arm": (lambda x: x.sort_values(["arm", "day"], ascending=False), {}),
    "shuffled times": (lambda x: x.sample(frac=1, random_state=0), {"time": "day"}),
    "shuffled batches": (lambda x: x.sample(frac=1, random_state=0), {"batch": "day"}),
    "named batches": (lambda x: x[::-1].assign(w="w" + x["day"].astype(str)), {"batch": "w"}),
}


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_running_totals_give_back_each_day(read, layout, family):
    frame = daily(TRIALS, family=family).drop([2, 5])
    arrange, settings = LAYOUTS[layout]
    text, settings = arrange(running(frame)).to_csv(), TOTALS | settings | {"family": family}
    with pytest.raises(bvm.LogError, match="cumulative=True"):
        read(text, **settings)
    log = read(text, cumulative=True, **settings)
    order, expected = np.argsort(log.block, kind="stable"), frame.sort_values(["arm", "day"])
    np.testing.assert_array_equal(log.trials[order], expected["n"])
    np.testing.assert_allclose(log.reward[order], expected["y"], atol=1e-12)
    if log.has_batches:
        np.testing.assert_array_equal(log.batch[order], expected["day"])
        assert [name[-1] for name in log.batch_names] == list("012345")


def test_running_totals_over_several_files(tmp_path):
    frame = daily(TRIALS)
    # Successive exports overlap by a day.
    running(frame)[:9].to_csv(tmp_path / "1.csv")
    running(frame)[6:].to_csv(tmp_path / "2.csv")
    log = bvm.read_log(tmp_path / "*.csv", **TOTALS, time="day", cumulative=True)
    assert log.statistics.count.tolist() == np.sum(TRIALS, axis=0).tolist()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("family", ["bernoulli", "exponential", "gaussian"])
def test_running_totals_of_single_rewards(family, step):
    frame = daily(np.ones((1000, 2), int), family=family).drop(columns="n")
    frame["y"] += 0.3 * (family == "gaussian")
    source, settings = running(frame)[::step], {"reward": "y", "arm": "arm"}
    assert is_asked(source, trials=None, family=None)
    if family == "gaussian" and step < 0:
        with pytest.raises(bvm.LogError, match="oldest row may be the first or the last"):
            bvm.read_log(source, **settings, cumulative=True)
        settings["time"] = "day"
    log = bvm.read_log(source, **settings, cumulative=True)
    np.testing.assert_allclose(log.reward, frame["y"], atol=1e-9)
    assert (log.family.name == "bernoulli") == (family == "bernoulli")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("1,10,1 2,20,2 3,30,3 4,5,4", {}, "'n' changes by '-25' in data row 4, but"),
        ("3,30,2 1,10,1 2,20,3", {"time": "t"}, "'y' changes by '-1' in data row 1, but"),
        ("1,10,1 2,10,3", {}, "'2' in data row 2, more than the change in 'n' allows"),
        ("1,10,1 1,12,2 2,20,3 2,24,4", {"time": "t"}, "row 2.*segments"),
        ("1,10, 2,20,3 3,30,", {"missing": "zero", "family": "gaussian"}, "row 3.*blank"),
    ],
)
def test_totals_that_cannot_be_running(read, rows, settings, message):
    text = "arm,t,n,y\n" + "".join(f"a,{row}\n" for row in rows.split())
    with pytest.raises(bvm.LogError, match=message):
        read(text, **TOTALS | settings, cumulative=True)


def test_one_running_total_over_all_arms_is_refused():
    frame = daily(np.ones((200, 2), int), rate=0.5)
    with pytest.raises(bvm.LogError, match="one running total over all arms"):
        bvm.read_log(frame.assign(y=frame["y"].cumsum()), reward="y", arm="arm", cumulative=True)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "exponential", "geometric", "gaussian"])
def test_exports_of_running_totals_are_recognised(family):
    def export(trials):
        return running(daily(trials, family=family))

    month = export(np.full((28, 2), 500))
    restated = month.assign(n=month["n"] - 600 * (month.index == 20))
    segments = export(np.tile([300, 700, 300, 700], (14, 1))).eval("arm = arm // 2")
    for frame, settings in [
        (month[:4], {}),
        (month[-14:], {}),
        (restated, {}),
        (month.sample(frac=1, random_state=0), {}),
        (segments, {"time": "day"}),
        (
            export([[100] * 2, [200] * 2, [400] * 2]).rename(columns={"n": "cumN"}),
            {"trials": "cumN"},
        ),
    ]:
        assert is_asked(frame, family=family, **settings)


def test_separate_totals_are_seldom_taken_for_running_ones():
    days, rng = np.arange(1, 22)[:, None], np.random.default_rng(0)
    share = np.hstack([1 - 0.5 / days, 0.5 / days])
    traffic = [
        lambda: np.full((3, 2), 500),
        lambda: rng.poisson(500, (5, 2)),
        lambda: rng.poisson(1000 * share),
        lambda: rng.poisson((1000 + 50 * days) * np.ones(2)),
        lambda: 500 * days * np.ones(2, int),
        lambda: 50 * 2 ** days[:6] * np.ones(2, int),
    ]
    asked = [is_asked(daily(trials(), seed)) for trials in traffic for seed in range(10)]
    assert sum(asked) <= 1


def test_a_short_running_total_with_no_trials_is_recognised():
    frame = running(daily(np.full((4, 2), 500)))
    assert is_asked(frame, trials=None, family=None, time="day")


def test_single_rewards_that_are_not_running_totals():
    rng = np.random.default_rng(0)
    dependent = pd.Series(rng.normal(size=2000)).ewm(alpha=0.05, adjust=False).mean()
    ordered = [rng.exponential(size=500), rng.normal(size=500), rng.poisson(1, 500), range(500)]
    for rewards in (dependent, *map(np.sort, ordered)):
        assert not is_asked(pd.DataFrame({"arm": 0, "y": rewards}), trials=None, family=None)
