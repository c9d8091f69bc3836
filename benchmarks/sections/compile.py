"""What a kernel's first launch costs when the cache is empty."""

from benchmarks import example_workloads, workloads
from benchmarks.contenders import ours
from benchmarks.harness import Section, compile_time

_START_UP = "start_up"
_KERNELS = [name for name in workloads.SIZES if name != "launch"]


def _lanewise(name: str) -> float:
    start_up = ours.start_compiler()
    if name == _START_UP:
        return start_up
    if name in _KERNELS:
        arrays = workloads.inputs(name, workloads.SIZES[name])
        return compile_time(ours.prepare(name, arrays), workloads.expected(name, arrays))
    workload = example_workloads.make(name)
    return compile_time(workload.trial(), workload.expected)


SECTION = Section(
    title=f"a first compile; {_START_UP} loads LLVM with a one-line kernel, once in a process",
    unit="ms",
    rows=[_START_UP, *_KERNELS, *example_workloads.NAMES],
    contenders={"lanewise": _lanewise},
    process_per_row=True,
)
