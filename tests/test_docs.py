"""The manual's examples run, and its printout is the real one."""

import re
import shlex

import matplotlib.pyplot as plt
import pytest

from bvm_pymc.cli import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/verdict.md",
        "docs/priors.md",
        "docs/fitting.md",
        "docs/designs.md",
        "docs/plots.md",
        "docs/intervals.md",
    ],
)
def test_examples_run(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec("\n".join(blocks(ROOT / name, "python")), namespace := {})
    plt.close("all")
    assert "bvm" in namespace


def test_the_readme_shows_what_its_first_command_prints(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    command = shlex.split(blocks(PAGES[0], "sh")[0])
    assert main(command[command.index("bvm") + 1 :]) == 0
    assert capsys.readouterr().out == blocks(PAGES[0], "text")[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
