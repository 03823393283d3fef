"""ArviZ's arguments, styles and backends, and labels that look like markup."""

import html
import io
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from arviz_base.labels import MapLabeller
from bokeh import models
from matplotlib.colors import to_hex
from scipy import stats

import bvm_pymc as bvm
from tests.helpers import bandit

LABELS = ["<b>A&B</b>", "$5 off", "$5 or $10", "_hidden", "[red]", "=1+1", r"$$x$$ \(y\) \$"]
PULLS, TOTALS = [90, 80, 70, 60, 50, 40, 30], [30, 20, 10, 9, 8, 7, 6]


@pytest.fixture(scope="module")
def log():
    return bandit(PULLS, TOTALS, labels=LABELS)


@pytest.fixture(scope="module")
def check(log):
    return bvm.washout(log, "Beta(5, 5)")


def in_matplotlib(pc):
    """The text of the finished picture, in which mathtext would be split into glyphs."""
    with plt.rc_context({"svg.fonttype": "none"}):
        pc.get_viz("figure").savefig(picture := io.BytesIO(), format="svg")
    return [x.text for x in ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")]


def in_plotly(pc):
    figure = pc.get_viz("figure")
    axes = [*figure.select_xaxes(), *figure.select_yaxes()]
    texts = [x.name for x in figure.data] + [x.text for x in figure.layout.annotations]
    texts += [text for axis in axes for text in (axis.title.text, *(axis.ticktext or ()))]
    lines = [line for text in filter(None, texts) for line in text.split("<br>")]
    assert not [line for line in lines if re.search("[<$]", line)]
    return [html.unescape(line) for line in lines]


def in_bokeh(pc):
    found = pc.get_viz("figure").select
    texts = [x.text for x in found({"type": models.Title})]
    texts += [x.label.value for x in found({"type": models.LegendItem})]
    for axis in found({"type": models.Axis}):
        texts += [axis.axis_label, *axis.major_label_overrides.values()]
    lines = [line for text in filter(None, texts) for line in text.split("\n")]
    assert not [line for line in lines if re.search(r"\$\$|\\[\[(]", line)]
    return [line.replace("\u200b", "") for line in lines]


@pytest.mark.parametrize("read", [in_matplotlib, in_plotly, in_bokeh])
def test_labels_stay_text_in_titles_ticks_and_legends(read, log, check):
    backend = read.__name__.removeprefix("in_")
    titles = bvm.plot_posterior(check, coords={"parameter": LABELS}, backend=backend)
    for pc in (
        titles,
        bvm.plot_arms(check, backend=backend),
        bvm.plot_allocation(log, backend=backend),
    ):
        assert set(LABELS) <= set(read(pc))
    axes = read(bvm.plot_pair(check, LABELS[0], LABELS[2], backend=backend))
    assert {f"{LABELS[0]}: mean reward", f"{LABELS[2]}: mean reward"} <= set(axes)


@pytest.mark.parametrize("backend", ["plotly", "bokeh"])
def test_other_backends_draw_the_same_numbers(backend, log, check):
    def drawn(pc, name, **sel):
        artist = pc.get_viz(name, **sel)
        data = artist if backend == "plotly" else artist.data_source.data
        x, y = np.array([data["x"], data["y"]])
        return x[np.isfinite(y)], y[np.isfinite(y)]

    x, y = drawn(bvm.plot_posterior(check, coords={"arm": "$5 off"}, backend=backend), "posterior")
    np.testing.assert_allclose(y, stats.beta.pdf(x, 25, 65), rtol=1e-6)

    pc = bvm.plot_eigenvalues(log, backend=backend)
    assert drawn(pc, "curve", rank="smallest")[1] == pytest.approx(min(PULLS))
    plot = pc.get_viz("plot")
    if backend == "plotly":
        assert (plot.layout.yaxis.type, round(10 ** plot.layout.yaxis.range[1], -1)) == ("log", 100)
    else:
        assert (type(plot.y_scale), round(plot.y_range.end, -1)) == (models.LogScale, 100)

    table = check.summary().assign(estimate=0.5, valid_lower=-np.inf, valid_upper=0.7)
    assert drawn(bvm.plot_intervals(table, backend=backend), "interval")[0].max() == 0.7

    values = {"tv": 0.3, "coverage": 0.9, "coverage_se": 0.01, "z_mean": 0, "z_sd": 1}
    coords = {"step": [1, 2], "parameter": ["a"], "z": [-1.0, 1.0]}
    runs = xr.Dataset({"z_density": (list(coords), np.full((2, 1, 2), 0.25))}, coords)
    runs = runs.assign({k: v + 0 * runs.z_density.sum("z") for k, v in values.items()})
    for plot, value in (
        (bvm.plot_washout, 0.3),
        (bvm.plot_coverage, 0.9),
        (bvm.plot_standardised, 0.25),
    ):
        assert set(drawn(plot(runs, backend=backend), "curve")[1]) == {value}


def test_long_and_foreign_labels_stay_distinct():
    labels = ["日本", "中国", *(f"{'x' * 50}{middle}{'x' * 50}" for middle in "ab")]
    pc = bvm.plot_arms(bvm.washout(bandit(PULLS[:4], TOTALS[:4], labels=labels), "Beta(5, 5)"))
    # Drawing would warn of a missing glyph.
    pc.get_viz("figure").savefig(io.BytesIO(), dpi=20)
    texts = {text.get_text() for text in pc.get_viz("plot").get_yticklabels()}
    assert len(texts) == 4
    assert max(map(len, texts)) < 40


def test_arviz_arguments_and_styles(check):
    coords = {"parameter": LABELS[:2]}
    with plt.style.context("arviz-variat"):
        pc = bvm.plot_posterior(
            check,
            coords=coords,
            labeller=MapLabeller(coord_map={"parameter": {"$5 off": "discount"}}),
            visuals={"prior": False, "normal": {"color": "red"}},
            col_wrap=1,
            figure_kwargs={"figsize": (4, 7)},
        )
    posterior, normal = (axes := pc.get_viz("plot", parameter="$5 off")).lines
    assert (to_hex(posterior.get_color()), normal.get_color()) == ("#36acc6", "red")
    assert axes.get_title().startswith("discount\n")
    assert (axes.get_subplotspec().rowspan.start, axes.figure.get_figheight()) == (1, 7)

    second = bvm.washout(bandit(PULLS, TOTALS, labels=LABELS), "Beta(1, 1)")
    only = dict.fromkeys(["normal", "prior", "tv_area", "title"], False)
    assert bvm.plot_posterior(second, coords=coords, plot_collection=pc, visuals=only) is pc
    x, y = axes.lines[2].get_xydata()[:100].T
    np.testing.assert_allclose(y, stats.beta.pdf(x, 21, 61), rtol=1e-6)
    with pytest.raises(bvm.InputError, match="do not match"):
        bvm.plot_posterior(second, plot_collection=pc)

    pc = bvm.plot_posterior(check, coords=coords, aes={"color": ["parameter"]}, color=["r", "g"])
    assert pc.get_viz("posterior", parameter="$5 off").get_color() == "g"
