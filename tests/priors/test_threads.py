import threading
from concurrent.futures import ThreadPoolExecutor

import pymc as pm
import pytensor

import bvm_pymc as bvm
from tests.helpers import bandit


def test_threads_that_overlap_leave_pytensors_settings_alone():
    def settings():
        # Reading this one starts a search for a library.
        names = set(pytensor.config._config_var_dict) - {"blas__ldflags"}
        return {name: getattr(pytensor.config, name) for name in names}

    together = threading.Barrier(4, timeout=60)

    def tv(alpha):
        def prior(dims):
            # As PyMC does when it folds constants, but certain to overlap.
            with pytensor.config.change_flags(optdb__max_use_ratio=alpha):
                together.wait()
            return pm.Beta("rate", pm.Data("alpha", [alpha, alpha]), 2)

        return bvm.washout(bandit([30, 40], [5, 20]), prior).tv

    before = settings()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(tv, [11.0, 12.0, 13.0, 14.0]))
    assert settings() == before
    assert found == sorted(set(found))
