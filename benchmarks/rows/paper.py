"""The experiments behind the paper's Figures 1 to 3, 5 and 6 at full size, and the command."""

from functools import partial

from benchmarks.harness import Job, Row, python
from bvm_pymc.paper.experiments import EXPERIMENTS, RunSettings

NAMES = "ucb_gaussian", "ucb_bernoulli", "ucb_poisson", "batched", "linucb", "ncec"


def experiments(*names):
    def note(found):
        return f"{sum(runs.tv.size for runs in found):,} mean TVs"

    return Job(lambda: [EXPERIMENTS[name](RunSettings()) for name in names], note=note)


def command():
    return Job(python("-m", "bvm_pymc", "reproduce", "--quick", "--out", "figures"))


ROWS = [
    *(Row(name, partial(experiments, name)) for name in NAMES),
    Row("all six", partial(experiments, *NAMES)),
    Row("bvm reproduce --quick", command),
]
