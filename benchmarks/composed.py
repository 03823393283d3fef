"""How often TV and the credible ends hold, over seeded priors composed from PyMC's operations.

Run as ``python -m benchmarks.composed [problems [first seed]]``.
"""

import sys

import pandas as pd

from tests.composed_priors import judge, problem


def failure(case, record):
    oracle = case.oracle
    truth = f"at least {oracle.lower_bound.value:.4f} (se {oracle.lower_bound.se:.4f})"
    if oracle.tv is not None:
        truth = f"{oracle.tv.value:.4f} (se {oracle.tv.se:.4f}, bias under {oracle.tv_bias:.4f})"
    faults = {
        "wrong TV": record.method and not record.tv_holds and record.method,
        "imprecise": record.method and not record.precise and record.method,
        "wrong ends": record.wrong_ends,
        "refused": record.refusal[:300],
        "raised": record.raw_error[:300],
    }
    return " | ".join(
        [
            f"seed {case.seed}, {case.description}",
            f"{record.tv:.4f} ± {record.tv_error:.4f} for {truth}",
            *(f"{name}: {detail}" for name, detail in faults.items() if detail),
        ]
    )


def main(count=200, first=0):
    rows = []
    for seed in range(first, first + count):
        case = problem(seed)
        record = judge(case)
        rows.append(
            {
                "kind": record.kind.split(" + ")[0],
                "hold": record.holds,
                "TV holds": record.tv_holds,
                "ends hold": record.ends_hold,
                "within 0.01": record.precise,
                "refused": bool(record.refusal),
                "raised": bool(record.raw_error),
                "two-sided": record.two_sided,
                "seconds": record.seconds,
            }
        )
        if not (record.holds and record.precise):
            print(failure(case, record), flush=True)
    table = pd.DataFrame(rows).set_index("kind")
    kinds = table.groupby("kind")
    print(kinds.mean().assign(problems=kinds.size()).round(2).to_string())
    for name, column in table.drop(columns="seconds").items():
        print(f"{name}: {column.sum()} of {count} ({column.mean():.1%})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
