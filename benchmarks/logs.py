"""Time and peak memory of `bvm check` on large logs, beside `pandas.read_csv`.

Each figure is for a whole process. The files take 4 GB in the folder given, or in a temporary one.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ROWS, ARMS, COVARIATES = 12_000_000, 80, [f"x{k}" for k in range(20)]
CLICKS = ["--reward", "click", "--arm", "item_id", "--prior", "Beta(1, 200)", "--curve"]
TIME = ["--time", "timestamp"]
CONTEXTS = ["--reward", "y", "--arm", "arm", "--sigma", "1", "--prior", "Normal(0, 1)"]


def clicks(rows, shuffled=False):
    """Yield a week of impressions: unequal shares, rare clicks, and columns that go unused."""
    rng = np.random.default_rng(0)
    shares, rates = rng.dirichlet(np.full(ARMS, 2.0)), rng.uniform(0.002, 0.008, ARMS)
    segments = pa.array([f"{x:08x}" for x in rng.integers(2**32, size=50)])
    for first in range(0, rows, 1_000_000):
        row = np.arange(first, min(first + 1_000_000, rows))
        item = rng.choice(ARMS, len(row), p=shares)
        elapsed = rng.random(len(row)) if shuffled else (row + rng.random(len(row))) / rows
        microseconds = 1_574_553_600_000_000 + (elapsed * 7 * 86_400e6).astype(np.int64)
        yield pa.table(
            {
                "row": row,
                "timestamp": pa.array(microseconds, pa.timestamp("us", "UTC")),
                "item_id": item,
                "position": rng.integers(1, 4, len(row)),
                "click": 1 * (rng.random(len(row)) < rates[item]),
                "propensity": shares[item].round(6),
                "segment": segments.take(rng.integers(50, size=len(row))),
            }
        )


def contexts(rows):
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(10, len(COVARIATES)))
    for _ in range(rows // 250_000):
        arm, x = rng.integers(10, size=250_000), rng.normal(size=(len(COVARIATES), 250_000))
        y = np.einsum("nd,dn->n", slopes[arm], x) + rng.normal(size=len(arm))
        yield pa.table({"arm": arm, "y": y, **dict(zip(COVARIATES, x, strict=True))})


def write(path, tables):
    first = next(tables)
    if path.suffix == ".csv":
        unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, first.schema, write_options=unquoted)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, first.schema)
    with writer:
        for table in chain([first], tables):
            writer.write_table(table)


def saved(path, tables):
    if not path.exists():
        # A child's peak memory starts from its parent's, so the parent must stay small.
        writer = multiprocessing.get_context("fork").Process(target=write, args=(path, tables))
        writer.start()
        writer.join()
    return str(path)


def report(name, *arguments, repeats=2):
    """Print the quickest of some runs of Python with these arguments."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
    seconds, cpu, peak = min(runs)
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{name:<44}{seconds:6.1f} s{cpu:6.1f} s of CPU{megabytes:7,.0f} MB", flush=True)


def main(folder):
    check = ["-m", "bvm_pymc", "check"]
    small = saved(folder / "small.csv", clicks(200_000))
    usual = saved(folder / "usual.csv", clicks(ROWS))
    report("start-up: 200,000 rows, no curve", *check, small, *CLICKS[:-1])
    for name, extra, columns in (("", [], []), (", by time", TIME, ["timestamp"])):
        load = (
            f"import pandas; pandas.read_csv({usual!r}, usecols={['item_id', 'click', *columns]})"
        )
        report(f"pandas.read_csv{name}", "-c", load)
        report(f"12M rows, CSV{name}", *check, usual, *CLICKS, *extra)
    for name, file, tables in (
        ("12M rows, CSV, shuffled", "shuffled.csv", clicks(ROWS, shuffled=True)),
        ("12M rows, Parquet, by time", "usual.parquet", clicks(ROWS)),
        ("120M rows, Parquet, by time", "tenfold.parquet", clicks(10 * ROWS)),
    ):
        report(name, *check, saved(folder / file, tables), *CLICKS, *TIME, repeats=1)
    contextual = [saved(folder / "contexts.parquet", contexts(10_000_000)), *CONTEXTS]
    name = "10M rows, 20 covariates, Parquet, no curve"
    report(name, *check, *contextual, "--covariates", *COVARIATES, repeats=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
