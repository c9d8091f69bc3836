"""How near each workload comes to this machine's limits, as the roofline measures them."""

from benchmarks import families, workloads
from benchmarks.contenders import families_ours, ours
from benchmarks.harness import Section
from benchmarks.sections import kernels
from lanewise._reports import roofline


def time_of(name: str) -> float:
    """Lanewise's time for a row of `kernels` or of `families`."""
    if name in families.SHAPES:
        seconds = families.measure(families_ours.prepare, name)
    else:
        seconds = kernels.measure(ours.prepare, name)
    assert seconds is not None
    return seconds


def _place(name: str) -> roofline.Roofline:
    is_family = name in families.SHAPES
    flops, moved = families.work(name) if is_family else workloads.work(name, workloads.SIZES[name])
    # A kernel that works in place moves each byte of its working set twice.
    return roofline.place(time_of(name), flops, moved, moved / 2 if name == "rope" else moved)


def _share_of_bandwidth(name: str) -> float:
    point = _place(name)
    return point.bytes / point.seconds / point.peak_bandwidth


def _share_of_arithmetic(name: str) -> float | None:
    point = _place(name)
    return point.flops / point.seconds / point.peak_flops or None


SECTION = Section(
    title="each workload's share of the bandwidth over as much memory, and of the peak of FMAs",
    unit="%",
    rows=[name for name in (*workloads.SIZES, *families.SHAPES) if name != "launch"],
    contenders={"bandwidth": _share_of_bandwidth, "arithmetic": _share_of_arithmetic},
)
