"""A full disk or a damaged cache costs one clear error, or only time."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numba
import pytest
import xarray as xr

import bvm_pymc as bvm
from bvm_pymc.studies import store
from bvm_pymc.support import jit

resource = pytest.importorskip("resource")

DESIGN = bvm.Bandit([0, 0.3]), "uniform", "Normal(0, 1)"
OPTIONS = {"horizon": 4, "replicates": 4, "random_seed": 0, "progressbar": False}


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # Python could otherwise keep a cut copy of a module that it imports here.
        with patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_store_that_outgrows_the_disk_gives_one_error_and_resumes(tmp_path):
    path, whole = tmp_path / "runs.nc", bvm.study(*DESIGN, **OPTIONS)
    with pytest.raises(bvm.InputError, match="Cannot write") as caught, files_of_at_most(30_000):
        bvm.study(*DESIGN, **OPTIONS, store=path)
    assert caught.value.__cause__.__context__ is None
    assert xr.load_dataset(path).status == "unfinished"
    assert not list(tmp_path.glob("*.partial"))
    xr.testing.assert_identical(bvm.study(*DESIGN, **OPTIONS, store=path), whole)


def test_a_slow_first_save_does_not_put_off_the_next(tmp_path, monkeypatch):
    clock, saves = SimpleNamespace(now=0.0), []

    def write(*_, **groups):
        clock.now += 0.01 if saves else 0.6
        saves.append(groups["progress"].tasks_done)

    monkeypatch.setattr(store, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(store, "write_netcdf", write)
    monkeypatch.setattr(store, "_identity", lambda plan: {})
    plan = SimpleNamespace(tasks=99, settings=SimpleNamespace(random_seed=0))
    with (saved := store.Store(tmp_path / "runs.nc")).running(plan):
        for done in range(1, 7):
            clock.now += 0.6
            saved.advance(plan, store.Progress(done))
    assert saves == [0, 2, 4, 6, 6]


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_of_compiled_code_is_replaced(cache, suffix):
    jit.kernel(double)(1)
    [file] = cache.glob(f"*/*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert jit.kernel(double)(2) == 4
    assert (loaded := jit.kernel(double))(3) == 6
    assert loaded.stats.cache_hits


def test_compiled_code_that_does_not_fit_on_the_disk_runs_and_leaves_no_index(cache):
    with files_of_at_most(2000):
        assert jit.kernel(double)(2) == 4
    assert not list(cache.glob("*/*"))
