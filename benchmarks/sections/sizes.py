"""The workloads of `kernels` at other sizes, where a cliff would show."""

from functools import partial

from benchmarks import workloads
from benchmarks.contenders import ours
from benchmarks.harness import Section
from benchmarks.sections.kernels import PEERS
from benchmarks.workloads import Prepare

_ROWS = {
    f"{name}_{label}": (name, size)
    for name, sizes in workloads.OTHER_SIZES.items()
    for label, size in zip(("tenth", "tenfold", "odd"), sizes, strict=True)
}


def _measure(prepare: Prepare, row: str) -> float | None:
    return workloads.measure(prepare, *_ROWS[row])


SECTION = Section(
    title="the kernels at a tenth and ten times the size, and at sizes that no vector divides",
    unit="us",
    rows=list(_ROWS),
    contenders={
        name: partial(_measure, prepare)
        for name, prepare in {"lanewise": ours.prepare, **PEERS}.items()
    },
    peers=list(PEERS),
    names_fastest=True,
)
