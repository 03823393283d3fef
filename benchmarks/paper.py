"""The experiments behind Figures 1 to 3, 5 and 6 at full size, compilation aside."""

import resource
import sys
import time
from functools import partial

from timing import best_of

from bvm_pymc.paper.experiments import EXPERIMENTS, Settings

NAMES = "ucb_gaussian", "ucb_bernoulli", "ucb_poisson", "batched", "linucb", "ncec"


def main():
    wall = cpu = 0.0
    for name in NAMES:
        # The quick size compiles everything that the full size uses.
        EXPERIMENTS[name](Settings(quick=True))
        before = time.process_time()
        seconds, runs = best_of(1, partial(EXPERIMENTS[name], Settings()))
        wall, cpu = wall + seconds, cpu + time.process_time() - before
        print(f"{name}: {seconds:.1f} s for {runs.tv.size:,} mean TVs", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**20 if sys.platform == "darwin" else 2**10
    print(f"all: {wall:.1f} s, {cpu:.1f} s of processor time, {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
