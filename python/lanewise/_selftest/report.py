"""`lanewise selftest`: runs the corpus on a device and prints what came of each check."""

from __future__ import annotations

import sys
import textwrap
import time
from collections import Counter

import lanewise as lw
from lanewise._selftest import CHECKS
from lanewise._selftest.check import Status
from lanewise._values.quantities import printable


def _describe(device: lw.Device) -> str:
    if gpu := device.gpu:
        return printable(f"{device} ({gpu.model}; {gpu.driver})")
    return f"{device} (emulated)" if device.is_emulated else device.name


def run(device: str | None, only: str = "") -> bool:
    """Runs the checks whose names contain `only`. Gives whether some passed and none failed."""
    chosen = lw.device() if device is None else lw.Device(device)
    checks = [check for check in CHECKS if only in check.name]
    if not checks:
        print(f"lanewise: no check has {only!r} in its name", file=sys.stderr)
        return False
    print(f"Lanewise {lw.__version__}: checking {_describe(chosen)} against sim")
    width = max(len(check.name) for check in checks)
    counts: Counter[Status] = Counter()
    start = time.perf_counter()
    for check in checks:
        # The name goes out first, in case a driver hangs or ends the process.
        print(f"  {check.name:<{width}}  ", end="", flush=True)
        outcome = check.run(chosen.name)
        counts[outcome.status] += 1
        print(outcome.status.value)
        for line in outcome.detail.splitlines():
            print(textwrap.indent(printable(line), " " * 6))
    print(
        f"{counts[Status.PASSED]} passed, {counts[Status.FAILED]} failed and "
        f"{counts[Status.UNSUPPORTED]} unsupported, in {time.perf_counter() - start:.1f} s"
    )
    return counts[Status.PASSED] > 0 and counts[Status.FAILED] == 0
