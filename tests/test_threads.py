import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bvm_pymc as bvm
from bvm_pymc.integration import points
from bvm_pymc.support.threads import one_blas_thread
from tests.helpers import linear


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_users_blas_threads_come_back_however_blocks_overlap_or_end():
    with threadpool_limits(2):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
        with pytest.raises(bvm.PriorError):
            bvm.washout(linear([[1, 0], [0, 1]], [0, 0]), "Laplace(0, -1)")
        assert blas_threads() == before


def test_sampling_on_threads_gives_the_same_figures(monkeypatch):
    log, found = linear([[9, 4], [4, 9]], [0.2, 0.5]), []
    for worth_threads in (0, float("inf")):
        monkeypatch.setattr(points, "_WORTH_THREADS", worth_threads)
        found.append(bvm.washout(log, "Laplace(0, 1)").to_dict())
    assert found[0] == found[1]
