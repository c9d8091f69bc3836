"""Whether the shape of a block changes the speed of a kernel whose threads never meet."""

from functools import partial

from benchmarks.classics import WORKLOADS
from benchmarks.classics.workload import BLOCKS
from benchmarks.harness import Section
from benchmarks.sections import classics


def _time(threads: int, name: str) -> float:
    return classics.time_lanewise(name, WORKLOADS[name].block_of(threads))


SECTION = Section(
    title="the classic thread kernels, by the number of threads in a block",
    unit="us",
    rows=[name for name, workload in WORKLOADS.items() if not workload.threads_meet],
    contenders={str(threads): partial(_time, threads) for threads in BLOCKS},
    spread=True,
)
