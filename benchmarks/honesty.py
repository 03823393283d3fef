"""How often the truth lies within tv ± tv_error, over seeded random priors and logs.

Run as ``python -m benchmarks.honesty [problems [first seed]]``.
"""

import sys

import pandas as pd

import bvm_pymc as bvm
from tests.random_problems import RIGHT_TO, problem


def main(count=200, first=0):
    rows = []
    for seed in range(first, first + count):
        kind, log, prior, truth = problem(seed)
        check = bvm.washout(log, prior, random_seed=seed)
        miss = abs(check.tv - truth)
        rows.append((kind, miss <= check.tv_error + RIGHT_TO, miss, check.tv_error))
        if not rows[-1][1]:
            print(
                f"seed {seed}, {kind}: {check.tv:.5f} ± {check.tv_error:.5f} for {truth:.5f}",
                flush=True,
            )
    table = pd.DataFrame(rows, columns=["kind", "covered", "miss", "tv_error"])
    figures = {"covered": "mean", "miss": "max", "tv_error": "median"}
    print(table.groupby("kind").agg(figures).round(5))
    print(f"covered: {table['covered'].sum()} of {count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
