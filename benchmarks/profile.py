"""Where a classic kernel and its Numba peer spend their time, on one core of an x86-64 Linux.

    python -m benchmarks.profile saxpy stereo [--listing]

It needs `perf` and `objdump`. A sample lands just after the instruction that was waited for, and
is counted for that one.
"""

import argparse
import collections
import ctypes
import itertools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import lanewise as lw
from benchmarks import classics, harness
from benchmarks.contenders.classics_peers import PEERS

_SECONDS = 0.4
_LARGEST_GAP = 512  # Samples that lie closer, in bytes, are disassembled together.
_KINDS = {
    "gather or scatter": r"gather|scatter",
    "divide or root": r"div|sqrt",
    "atomic": r"^lock",
    "branch": r"^(j|call|ret)",
    "lane move": r"^v(p?(perm|shuf|unpck|insr|extr|insert|align|compress|expand))|^v?movq|^vmovd ",
    "stack": r"%r[sb]p[,)]",
    "vector memory": r"^v(?!\w+s[sd] ).*\(",
    "vector": r"^[vk](?!\w+s[sd] )",
    "scalar memory": r"^(?!lea|nop).*\(",
    "scalar": "",
}


def _sample(run: Callable[[], object], folder: Path) -> tuple[collections.Counter[int], int]:
    """The samples by address in generated code, and the number of all."""
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "10000", "-t", str(os.getpid())]
    with subprocess.Popen([*record, "-o", "data", "sleep", str(_SECONDS)], cwd=folder) as perf:
        end = time.perf_counter() + _SECONDS + 0.1
        while time.perf_counter() < end or perf.poll() is None:
            run()
    script = ["perf", "script", "-i", "data", "-F", "ip,dso"]
    lines = subprocess.check_output(script, cwd=folder, text=True).splitlines()
    generated = (int(line.split()[0], 16) for line in lines if re.search(r"perf-\d+|memfd", line))
    return collections.Counter(generated), len(lines)


def _instructions(samples: collections.Counter[int], folder: Path) -> Iterator[tuple[int, str]]:
    """Each with its number of samples."""
    addresses = sorted(samples)
    cuts = [
        at for at, (a, b) in enumerate(itertools.pairwise(addresses), 1) if b - a > _LARGEST_GAP
    ]
    for first, end in itertools.pairwise([0, *cuts, len(addresses)] if addresses else []):
        start, stop = addresses[first], addresses[end - 1] + 1
        (folder / "code").write_bytes(ctypes.string_at(start, stop - start))
        dump = ["objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "--no-show-raw-insn", "code"]
        text = subprocess.check_output(dump, cwd=folder, text=True)
        lines = re.findall(r"^ *(\w+):\t(.*)", text, re.MULTILINE)
        for (_, instruction), (after, _) in itertools.pairwise(lines):
            yield samples[start + int(after, 16)], " ".join(instruction.split())


def profile(label: str, trial: harness.Trial, has_listing: bool) -> None:
    trial.run()
    seconds = harness.median_time(trial.run)
    with tempfile.TemporaryDirectory() as folder:
        samples, total = _sample(trial.run, Path(folder))
        instructions = list(_instructions(samples, Path(folder)))
    shares = collections.Counter({"libraries": total - samples.total()})
    for count, instruction in instructions:
        kind = next(kind for kind, pattern in _KINDS.items() if re.search(pattern, instruction))
        shares[kind] += count
    parts = [f"{kind} {n / total:.0%}" for kind, n in shares.most_common() if n > total / 20]
    print(f"{label}: {seconds * 1e6:.0f} µs; {', '.join(parts)}", flush=True)
    for count, instruction in instructions if has_listing else ():
        print(f"  {count / total:6.1%} {instruction}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=classics.WORKLOADS, metavar="NAME")
    parser.add_argument("--listing", action="store_true", help="print each instruction's share")
    options = parser.parse_args()
    lw.set_num_threads(1)
    harness.require("numba").set_num_threads(1)
    for name in options.names:
        profile(f"{name}, lanewise", classics.trial(name), options.listing)
        peer = PEERS["numba"](classics.WORKLOADS[name].case())
        assert peer is not None
        profile(f"{name}, numba", peer, options.listing)


if __name__ == "__main__":
    main()
