"""Counts the kernels of `generator/grids.py` that each transformation changes.

python -m tests.fuzz.reach 500
"""

import re
import sys
from collections import Counter

import lanewise as lw

from . import harness
from .generator import GRID_PERIOD, generate

# What each leaves in a kernel's report, or in its IR or its LLVM text.
TRACES = {
    "merged threads": r"i64 = task_begin.*\n.* = min .*\n.* = mul ",
    "slices of a program": r"i64 = num_groups.*\n.* = min .*\n.* = mul ",
    "a moved edge": "where no lane passes its edge",
    "an interior": "its interior runs",
    "interchanged strides": "in the order of memory",
    "rows copied once": "copied once",
    "rows transposed": "in rows of four",
    "unroll-and-jam": "rows run at once",
    "plain additions": "no other CPU thread",
    "a row's tests hoisted": r"= xor .*\n.*\n.* = lt .*, u64 1024",
    "a later row prefetched": "prefetch ",
    "a bundle's owner": r"(?s)task_owner.*: u32 = shr ",
    "updates in one loop": r'(reduce_sum .*"owned".*\n *){2}',
    "only the running lanes": " = lane_bits ",
    "records transposed": "a record at a time",
    "a quotient foreseen": r"= mul .*\n.* = eq .*\n.*= if .*\n *yield %\d+, i64 0\n",
    "lanes of 8 or 16 bits": r"[iu](8|16)x(16|32|64) = (add|mul|select)",
    "a table in registers": "a look-up in registers",
    "a permuted window": r"(?s)turn out so.* = permute",
    "inner programs": "programs away from the edges",
    "loads in parts": r"gathered in \d parts",
    "stores in parts": r"scattered in \d parts",
    "narrow fields from words": " = pack ",
    "gathered words": " = gather_words ",
    "transposed stores": "store to .* in rows of four",
    "one atomic for a count": r"(?s)atomic on Count is done once",
    "a window's common count": "count from where they would",
    "a guessed scalar": "compiled for the value",
    "unrolled strides": r"(?s)while stride(?!.* = while )|1 << stage(?!.* = shl )",
    "shared copies forwarded": "only holds a copy",
    "whole tiles": "whole tiles run",
    "a table of invariants": "comes from a table",
    "a resampling's window": "turn out close",
    "unsigned lanes": r"u32x\d+ = (xor|shr) ",
    "a narrowed total": r"(?s)state.*: i32(x\d+)? = for ",
    "a search in 32 bits": r"(?s)middle = .*: i32x\d+, %\d+: boolx\d+ = while ",
    "a promoted array": r"(?s)local_array\(3(?!.* = local_array )",
    "ragged rows": r"(?s)^(?=.*range\((y, |., min\(y)).*rows run at once",
    "an array promoted in a loop": r"(?s)sums\[1\].*= local_array .*: \w+ = for ",
    "a shared index": "join as they start",
    "steps to neighbours": r"(?s)dx, dy = .*gathered in \d parts",
    "merged checks": r"state \* 31 \+ (?s:.*)icmp ult .*\n.*= and i1 .*\n.*br i1 .*!prof !1",
    "prefetches": "llvm.prefetch",
    "interleaved stores": "store to .* with a shuffle",
    "programs side by side": r"(?s)lw.barrier.*across programs|across programs.*lw.barrier",
}


def count(kernels):
    counts = Counter(dict.fromkeys(TRACES, 0))
    for seed in range(0, kernels * GRID_PERIOD, GRID_PERIOD):
        case = generate(seed)
        launch = case.launches[0]
        memory = {name: harness._contents(each) for name, each in launch.storages.items()}
        arguments = {
            name: harness._as_array(value, memory) if isinstance(value, harness.View) else value
            for name, value in launch.arguments.items()
        }
        kernel = lw.kernel_from_source(case.source, math=case.math, bounds=case.bounds)
        with lw.device("cpu"):
            compiled = kernel[launch.grid, launch.threads].compile(**arguments)
        text = compiled.explain() + compiled.source("ir") + compiled.source("llvm")
        counts.update(name for name, trace in TRACES.items() if re.search(trace, text))
    return counts


if __name__ == "__main__":
    for name, number in count(int(sys.argv[1])).items():
        print(f"{number:6} {name}")
