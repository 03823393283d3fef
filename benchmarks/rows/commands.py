"""Whole processes, imports included. This module must itself import nothing heavy."""

from functools import partial

from benchmarks.harness import ROOT, Job, Row, python

CLICKS = [ROOT / "data/open_bandit_daily.csv", "--arm", "item", "--reward", "clicks"]
CLICKS += ["--trials", "impressions", "--family", "bernoulli"]


def command(name, *arguments, quick=False):
    return Row(name, partial(Job, python(*arguments)), quick)


def check(name, *arguments, quick=False):
    return command(f"`bvm check`, {name}", "-m", "bvm_pymc", "check", *arguments, quick=quick)


ROWS = [
    command("`import bvm_pymc`", "-c", "import bvm_pymc", quick=True),
    command("`import pymc`, for comparison", "-c", "import pymc"),
    command("`bvm --help`", "-m", "bvm_pymc", "--help", quick=True),
    check("80 arms", *CLICKS, "--prior", "Beta(1, 1)", quick=True),
    check("80 arms, pooled rates", *CLICKS, "--prior", ROOT / "models/pooled_rates.py"),
    check("80 arms, with a report", *CLICKS, "--prior", "Beta(1, 1)", "--report", "report.html"),
]
