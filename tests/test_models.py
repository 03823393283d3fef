"""Every prior in models/ works from the command line."""

import json

import pytest

from bvm_pymc.cli import main
from tests.helpers import ROOT

#: The scale that suits each prior on the Odisha log, and the verdict there.
EXPECTED = {
    "robust": ("natural", "prior still matters"),
    "logit_normal": ("mean", "prior still matters"),
    "pooled_means": ("natural", "prior still matters"),
    "pooled_rates": ("mean", "prior still matters"),
    "spike_and_slab": ("natural", "prior still matters"),
    "horseshoe": ("natural", "prior still matters"),
    "excludes_truth": ("mean", "prior still matters"),
}


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.stem)
def test_prior_files(path, capsys):
    command = [
        "check",
        str(ROOT / "data/odisha.csv"),
        "--reward",
        "successes",
        "--arm",
        "treatment",
    ]
    command += ["--trials", "calls", "--family", "bernoulli", "--json", "--prior", str(path)]
    if path.stem == "logistic":
        assert main(command) == 2
        assert "does not define prior" in capsys.readouterr().err
        return
    scale, verdict = EXPECTED[path.stem]
    assert main([*command, "--scale", scale]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["verdict"] == verdict
    assert result["notes"] == []
