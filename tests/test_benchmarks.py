"""The benchmark's rows still load and run. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks import harness


def test_rows_are_named_once_and_some_are_quick():
    rows = harness.catalogue()
    assert len({(module, name) for module, name, _ in rows}) == len(rows)
    assert 0 < sum(quick for *_, quick in rows) < len(rows)


@pytest.mark.parametrize("family", ["Bernoulli", "Poisson", "Gaussian"])
def test_baselines_compute_the_same_distance(family):
    (row,) = [x for x in harness.rows_of("arms") if x.name == f"`washout`, {family}, 2 arms"]
    job = row.prepare()
    check = job.run()
    assert np.isclose(job.baseline(), check.tv, rtol=0.1)
    assert job.note(check).startswith(f"TV {check.tv:.3f} ± ")
