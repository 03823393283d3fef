"""The contract of ``tests/contract.py``, for every form of prior, family and kind of σ.

Run as ``python -m benchmarks.contract [word ...]``. Words pick cells by name, as in ``atom gamma``.
"""

import sys
import time

from tests.contract import CELLS, faults


def main(*words):
    cells, kept = [x for x in CELLS if all(word in " ".join(x) for word in words)], 0
    for cell in cells:
        began = time.process_time()
        try:
            found = faults(*cell)
        except Exception as error:
            found = [f"raised {error!r}"]
        kept += not found
        print(
            f"{', '.join(cell)}: {time.process_time() - began:.1f} s",
            *found,
            sep="\n  ",
            flush=True,
        )
    print(f"kept: {kept} of {len(cells)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
