"""Thread kernels from the classic GPU suites, as a CUDA programmer first writes them.

Each module is a family. To add one, write a file here whose functions carry `@tuned` or `@untuned`.
To study one, run `python -m benchmarks.profile saxpy`, or print `classics.explain("saxpy")`.
"""

import importlib
import pkgutil

from benchmarks.classics.workload import WORKLOADS as WORKLOADS, Block
from benchmarks.harness import Trial

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def trial(name: str, block: Block | None = None) -> Trial:
    """A workload on Lanewise, at its full size."""
    workload = WORKLOADS[name]
    return workload.case().trial(block or workload.block)


def explain(name: str, block: Block | None = None) -> str:
    """What the compiler did with each of a workload's kernels."""
    block = block or WORKLOADS[name].block
    return "\n".join(
        str(each.kernel[each.grid(block), block].compile(*each.arguments).explain())
        for each in WORKLOADS[name].case().launches
    )
