"""`run.py` finds a Python for which the lock has wheels."""

import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

import run
from tests.helpers import ROOT


@pytest.fixture
def install(tmp_path, monkeypatch):
    def in_pyenv(version):
        python = tmp_path / f"versions/{version}.1/bin/python"
        python.parent.mkdir(parents=True)
        python.write_text(f"#!/bin/sh\necho {version}\n")
        python.chmod(0o755)
        return str(python)

    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    return in_pyenv


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-ins are shell scripts.")
def test_the_running_python_comes_first_then_pyenvs_then_any_that_uv_finds(install, monkeypatch):
    monkeypatch.setattr(sys, "executable", install("3.11"))
    wanted = SpecifierSet(run.python_request())
    assert list(wanted.filter(["3.11.9", "3.12.0", "3.14.7", "3.15.0"])) == ["3.12.0", "3.14.7"]
    assert install("3.13") == run.python_request()
    monkeypatch.setattr(sys, "executable", install("3.14"))
    assert run.python_request() == sys.executable


@pytest.mark.parametrize("version", run.VERSIONS)
def test_the_lock_has_wheels_for_each_version(version):
    tags = f"-cp{version.replace('.', '')}-", "-abi3-", "py3-none-"
    for package in tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))["package"]:
        if "registry" in package["source"]:
            wheels = [wheel["url"] for wheel in package["wheels"]]
            assert any(tag in wheel for wheel in wheels for tag in tags), package["name"]
