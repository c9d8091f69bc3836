"""Whether the shape of a block changes the speed of a kernel whose threads never meet."""

import statistics
from functools import partial

from benchmarks import harness
from benchmarks.classics import WORKLOADS
from benchmarks.classics.workload import BLOCKS
from benchmarks.harness import Section

_TURNS = 41


def _share(threads: int, name: str) -> float:
    """The two blocks take turns, since the machine's speed drifts by more than they differ."""
    workload = WORKLOADS[name]
    case = workload.case()
    trial = case.trial(workload.block_of(threads))
    harness.check(trial.result(), harness.remembered(name, case.reference), case.outliers)
    usual = case.trial(workload.block)
    usual.run()
    return statistics.median(
        harness.time_once(trial.run) / harness.time_once(usual.run) for _ in range(_TURNS)
    )


SECTION = Section(
    title="time by the number of threads in a block, against that with the kernel's own",
    unit="%",
    rows=[name for name, workload in WORKLOADS.items() if not workload.threads_meet],
    contenders={str(threads): partial(_share, threads) for threads in BLOCKS},
    spread=True,
)
