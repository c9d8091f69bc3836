"""The thread kernels of classics/ beside their peers, the memory's limit and their compile time."""

from functools import cache, partial

from benchmarks import harness
from benchmarks.classics import WORKLOADS
from benchmarks.classics.workload import Block, Case
from benchmarks.contenders import ours
from benchmarks.contenders.classics_peers import PEERS, Prepare
from benchmarks.harness import Contender, Section, Trial
from lanewise._reports import roofline

_start_compiler = cache(ours.start_compiler)


def _time(name: str, case: Case, trial: Trial) -> float:
    return harness.check_and_time(trial, harness.remembered(name, case.reference), case.outliers)


def time_lanewise(name: str, block: Block | None = None) -> float:
    case = WORKLOADS[name].case()
    return _time(name, case, case.trial(block or WORKLOADS[name].block))


def _time_peer(prepare: Prepare, name: str) -> float | None:
    case = WORKLOADS[name].case()
    trial = prepare(case)
    return None if trial is None else _time(name, case, trial)


def _share_of_bandwidth(name: str) -> float:
    case = WORKLOADS[name].case()
    seconds = _time(name, case, case.trial(WORKLOADS[name].block))
    point = roofline.place(seconds, 0, case.least_bytes, min(case.least_bytes, case.footprint))
    return point.bytes / point.seconds / point.peak_bandwidth


def _first_compile(name: str) -> float:
    _start_compiler()
    case = WORKLOADS[name].case()
    expected = harness.remembered(name, case.reference)
    return harness.compile_time(case.trial(WORKLOADS[name].block), expected, case.outliers)


TIMES: dict[str, Contender] = {
    "lanewise": time_lanewise,
    **{name: partial(_time_peer, prepare) for name, prepare in PEERS.items()},
}

SECTION = Section(
    title="thread kernels as a CUDA programmer first writes them",
    unit="us",
    rows=list(WORKLOADS),
    contenders={**TIMES, "bandwidth": _share_of_bandwidth, "compile": _first_compile},
    units={"bandwidth": "%", "compile": "ms"},
    peers=list(PEERS),
    names_fastest=True,
    geometric_mean=True,
    groups={name: workload.group for name, workload in WORKLOADS.items()},
)
