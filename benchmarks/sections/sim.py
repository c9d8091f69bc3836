"""The simulator, with all of its checks on."""

import lanewise as lw
from benchmarks import example_workloads
from benchmarks.harness import Section, check, time_once

_SIDE = 256


def _sim(name: str) -> float:
    workload = example_workloads.matmul(name, _SIDE)
    trial = workload.trial()
    with lw.device("sim"):
        seconds = time_once(trial.run)
    check(trial.output, workload.expected)
    return seconds


SECTION = Section(
    title=f"a {_SIDE}x{_SIDE}x{_SIDE} matmul on the simulator",
    unit="s",
    rows=["matmul_tiled", "matmul_matrices"],
    contenders={"sim": _sim},
)
