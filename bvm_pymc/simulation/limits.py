"""The largest simulations. Anything past them is refused before it starts."""

from bvm_pymc.errors import InputError

MAX_REPLICATES = 10**9
#: Over all replicates: a day of one core for the fastest policy.
MAX_DECISIONS = 10**13
MAX_BATCHES = 10**7
MAX_TRAJECTORIES = 10**6
#: In the rows that a run keeps, which are 4 GB at this limit.
MAX_ROW_NUMBERS = 5 * 10**8
MAX_CHECKPOINTS = 10**5
#: Checkpoints times parameters and contrasts.
MAX_FIGURES = 10**6
#: In the statistics of one task's replicates at every checkpoint.
MAX_TASK_NUMBERS = 10**8


def require_at_most(limit: int, count: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"This run has {count:,} {what}, but the limit is {limit:,}. {remedy}")
