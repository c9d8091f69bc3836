"""The memory that hc_pre needs besides its arguments."""

import lanewise as lw
from benchmarks import fused, workloads
from benchmarks.harness import Section, check
from benchmarks.sections.scaling import TOKENS


def _bytes(row: str) -> float:
    arrays = workloads.inputs("hc_pre", (TOKENS[row], workloads.SIZES["hc_pre"][1]))
    outputs = workloads.fused_outputs("hc_pre", arrays)
    fused.hc_pre(*arrays, *outputs)
    check(tuple(outputs), workloads.expected("hc_pre", arrays))
    # The arguments are NumPy's, so all that the device has allocated is temporary.
    temporaries = lw.device().stats()["peak"]
    return fused.hc_pre.compile(*arrays, *outputs).scratch_bytes + temporaries


SECTION = Section(
    title="hc_pre's scratch for each thread, with any temporary arrays",
    unit="MB",
    rows=list(TOKENS),
    contenders={"lanewise": _bytes},
    process_per_row=True,
)
