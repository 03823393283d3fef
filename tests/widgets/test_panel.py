"""The panel, driven from Python."""

import re
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import preliz
import pymc as pm
import pytest
from pytensor.compile.maker import FunctionMaker
from scipy import stats

import bvm_pymc as bvm
from bvm_pymc.check.printout import figure
from tests.helpers import AWKWARD, bandit, linear, noisy_bandit, odisha

CLICKS = bandit([200, 400], [30, 90])
MEANS = bandit([25], [10.0], "gaussian", sigma=1)


def tv_of_normals(first, second):
    x = np.linspace(-10, 10, 400_001)
    return np.trapezoid(np.abs(stats.norm.pdf(x, *first) - stats.norm.pdf(x, *second)), x) / 2


def test_a_move_shows_the_tv_of_the_conjugate_posterior():
    panel = bvm.explore(MEANS, "Normal(0, 1)")
    panel.sliders["sigma"].value = 0.2
    truth = tv_of_normals((0.2, 50**-0.5), (0.4, 0.2))
    assert panel.check.tv == pytest.approx(truth, abs=1e-5)
    assert f"PRIOR STILL MATTERS: TV {figure(truth)}" in panel.output.value
    assert "Normal(mu=0, sigma=0.2)" in panel.output.value


def test_the_picture_has_the_posterior_where_its_axis_says():
    panel = bvm.explore(MEANS, "Normal(0, 0.2)")
    svg = ElementTree.fromstring(re.search("<svg.*</svg>", panel.output.value, re.DOTALL)[0])
    ticks = [(float(x.get("x")), float(x.text)) for x in svg.findall("{*}g/{*}text")[2:]]
    to_value = np.polynomial.Polynomial.fit(*zip(*ticks, strict=True), 1)
    line = svg.find("{*}g/{*}polyline[@class='posterior']").get("points")
    across, down = np.array([point.split(",") for point in line.split()], dtype=float).T
    height, truth = down.max() - down, stats.norm.pdf(to_value(across), 0.2, 50**-0.5)
    assert np.allclose(height / height.max(), truth / truth.max(), atol=0.01)


def test_a_step_gives_the_check_of_the_log_so_far():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": rng.integers(3, size=900), "y": rng.binomial(1, 0.3, 900)})
    panel = bvm.explore(bvm.read_log(rows, reward="y", arm="arm"), "Beta(2, 5)")
    panel.step.value = 90
    found = {90: panel.check.tv}
    panel.set(step=137)
    found[137] = panel.check.tv
    for step, tv in found.items():
        assert tv == bvm.washout(bvm.read_log(rows[:step], reward="y", arm="arm"), "Beta(2, 5)").tv


def test_a_table_of_totals_has_no_steps():
    assert bvm.explore(odisha()).step.options == (("8,400", 8400),)


@pytest.mark.parametrize(
    ("log", "scale"),
    [
        (bandit([40_000, 90_000], [30, 90]), "mean"),
        (noisy_bandit([30, 50], [1e9, 1e9 + 3], [3e3, 5e3]), "mean"),
        (bandit([50, 80], [4e7, 9e7], "exponential"), "natural"),
        (bandit([50, 80], [200, 90], "geometric"), "mean"),
    ],
    ids=["rare clicks", "far from zero", "negative", "from one"],
)
def test_every_family_suits_the_log_and_moves_without_compiling(log, scale, monkeypatch):
    panel, compiled = bvm.explore(log, scale=scale), []
    build = FunctionMaker.__init__
    monkeypatch.setattr(
        FunctionMaker, "__init__", lambda *a, **k: compiled.append(a) or build(*a, **k)
    )
    for family in panel.family.options:
        panel.family.value = family
        assert panel.check.prior_effect < 0.2, family
        compiled.clear()
        for slider in panel.sliders.values():
            slider.index += 3 if slider.index < 10 else -3
        assert not compiled, family
        assert panel.check.tv == bvm.washout(log, panel.prior, scale=scale).tv


def test_the_count_of_compilations_sees_one(monkeypatch):
    monkeypatch.setattr(FunctionMaker, "__init__", lambda *_, **__: 1 / 0)
    with pytest.raises(bvm.PriorError, match="ZeroDivisionError"):
        bvm.explore(MEANS, lambda k=1.0: pm.Moyal.dist(0, k) * 2 + 1)


@pytest.mark.parametrize(
    ("log", "prior", "sliders"),
    [
        (CLICKS, "Beta(2.37, 1e6)", {"alpha": 2.37, "beta": 1e6}),
        (CLICKS, preliz.Beta(3, 4), {"alpha": 3, "beta": 4}),
        (CLICKS, "LogitNormal(-1, 2)", {"mu": -1, "sigma": 2}),
        (CLICKS, "Normal(0.2, 0.01)", {"mu": 0.2, "sigma": 0.01}),
        (CLICKS, "TruncatedNormal(0.2, 1, lower=0, upper=1)", {"mu": 0.2, "sigma": 1}),
        (CLICKS, "TruncatedNormal(0.2, 1, lower=0, upper=0.5)", {}),
        (CLICKS, "Beta([1, 2], 3)", {}),
        (CLICKS, bvm.PerArm({0: "Beta(1, 9)", 1: "Beta(2, 2)"}), {}),
        (CLICKS, lambda d: pm.Beta("rate", 2, 9, dims=d), {}),
        (bandit([9], [30], "poisson"), pm.Gamma.dist(mu=3, sigma=1), {"alpha": 9, "beta": 3}),
        (bandit([9], [30], "poisson"), "Exponential(0.3)", {"lam": 0.3}),
        (bandit([9, 9], [0, 0]), "Beta(1, 1)", {"alpha": 1, "beta": 1}),
        (linear([[9, 3], [3, 4]], [1, 2]), "Normal(0, 2)", {"mu": 0, "sigma": 2}),
        (MEANS, "Flat()", {}),
    ],
)
def test_it_starts_from_the_given_prior(log, prior, sliders):
    panel = bvm.explore(log, prior)
    assert {name: x.value for name, x in panel.sliders.items()} == pytest.approx(sliders)
    assert panel.check.tv == pytest.approx(bvm.washout(log, prior).tv, abs=1e-9)
    assert 'class="posterior"' in panel.output.value


def test_the_users_own_functions():
    def by_strength(strength, mean=0.2):
        return pm.Beta.dist(mean * strength, (1 - mean) * strength)

    def in_a_model(dims, strength=10):
        return pm.Beta("rate", 0.2 * strength, 0.8 * strength, dims=dims)

    truth = bvm.washout(CLICKS, "Beta(20, 80)").tv
    for function in (by_strength, in_a_model):
        panel = bvm.explore(CLICKS, function, ranges={"strength": (1, 1000)})
        panel.sliders["strength"].value = 100
        chosen = panel.prior
        panel.set(strength=3.3)
        assert bvm.washout(CLICKS, chosen).tv == pytest.approx(truth, abs=1e-9)
        assert len(bvm.build_model(CLICKS, chosen).free_RVs) == 1
        assert f"{function.__name__}(strength=3.3" in panel.output.value


@pytest.mark.parametrize(
    ("prior", "bad", "message"),
    [
        ("Uniform(0, 0.5)", {"lower": 0.6}, "lower &lt;= upper"),
        (lambda k=2: pm.Beta.dist(1, 1 / k), {"k": 0}, "ZeroDivisionError"),
    ],
)
def test_an_error_takes_the_place_of_the_result(prior, bad, message):
    panel = bvm.explore(CLICKS, prior)
    good, before = {name: panel.sliders[name].value for name in bad}, panel.output.value
    panel.set(**bad)
    assert message in panel.output.value
    assert "TV" not in panel.output.value
    for name in ("prior", "check"):
        with pytest.raises(bvm.PriorError):
            getattr(panel, name)
    panel.set(**good)
    assert panel.output.value == before


def test_a_slow_move_first_clears_the_result():
    seen = []
    panel = bvm.explore(CLICKS, "Beta(1, 1)")
    panel.output.observe(lambda change: seen.append(change.new), "value")
    panel.family.value = "Uniform"
    assert ["computing" in x and "TV" not in x for x in seen] == [True, False]


@pytest.mark.parametrize(
    ("prior", "ranges", "message"),
    [
        ("Normal(0, 1)", None, "outside"),
        ("Beta(1, 1)", {"alpha": (1, 2)}, "does not take"),
        (lambda a, b: None, None, "no value for 'a', 'b'"),
        (lambda a: None, {"a": (2, 1)}, "rising numbers"),
        (lambda a: None, {"a": range(10**9)}, "up to 10,000"),
        (lambda a=1: 3, None, "not a prior"),
    ],
)
def test_a_bad_start_is_refused(prior, ranges, message):
    with pytest.raises(bvm.PriorError, match=message):
        bvm.explore(CLICKS, prior, ranges=ranges)


@pytest.mark.parametrize(
    "wrong", [{"family": "Gamma"}, {"mu": 1}, {"alpha": np.nan}, {"alpha": 2, "step": 10**6}]
)
def test_a_refused_setting_changes_nothing(wrong):
    panel = bvm.explore(CLICKS)
    with pytest.raises(bvm.InputError):
        panel.set(**wrong)
    assert (panel.family.value, panel.sliders["alpha"].value) == ("Beta", 1)


def test_many_arms_show_the_worst_and_labels_stay_text():
    labels = [*AWKWARD, *"abcdefghij"]
    clicks = [2] * 5 + [500] * 10
    html = bvm.explore(bandit([1000] * 15, clicks, labels=labels)).output.value
    assert "Of 15 arms, these 12" in html
    assert "&lt;b&gt;A&amp;B&lt;/b&gt;" in html
    assert "<b>" not in html


def test_without_widgets_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.delitem(sys.modules, "bvm_pymc.widgets.panel", raising=False)
    with pytest.raises(ImportError, match=re.escape('pip install ".[widgets]"')):
        bvm.explore(CLICKS)
