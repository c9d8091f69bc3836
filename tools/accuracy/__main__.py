"""Prints the greatest error of each math function, and fails if one is past its bound."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

import lanewise as lw

from .errors import Expected, Floats
from .functions import FUNCTIONS, Function
from .samples import sample

CHUNK = 2**14  # The arrays of one chunk stay in the level-2 cache.
SAMPLES = {"float32": 2**26, "float64": 2**19}


class Measurement:
    """The greatest error so far on each target, and the arguments that gave it."""

    def __init__(self, function: Function, targets: Sequence[str]) -> None:
        self.function = function
        self.count = 0
        self.errors = dict.fromkeys(targets, -1.0)
        self.places: dict[str, list[float]] = {}

    def add(self, arguments: Sequence[Floats], expected: Expected, negate: bool = False) -> None:
        self.count += arguments[0].size
        judged = b""
        for target, greatest in self.errors.items():
            os.environ["LANEWISE_CPU"] = target
            results = self.function.run(*arguments)
            if negate:
                np.negative(results, out=results)
            if greatest >= 0.5 and expected.is_correctly_rounded(results):
                continue
            # Targets with FMA give the same results, which need judging only once.
            if (found := results.tobytes()) != judged:
                judged, errors = found, expected.errors(results)
                index = errors.argmax()
            if errors[index] > greatest:
                self.errors[target] = float(errors[index])
                self.places[target] = [float(array[index]) for array in arguments]

    def row(self) -> str:
        worst = max(self.errors, key=self.errors.__getitem__)
        errors = [f"{np.ceil(error * 100) / 100:.2f}" for error in self.errors.values()]
        place = ", ".join(f"{value:.9g}" for value in self.places[worst])
        return table_row(f"`{self.function.name}`", f"{self.count:,}", *errors, place)


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def float32_magnitudes(stride: int) -> Iterator[Floats]:
    """Every `stride`-th bit pattern that has no sign bit, infinity and the NaNs among them."""
    for start in range(0, 2**31, CHUNK * stride):
        stop = min(start + CHUNK * stride, 2**31)
        yield np.arange(start, stop, stride, dtype=np.uint32).view(np.float32)


def measure(function: Function, dtype: str, targets: Sequence[str], stride: int) -> Measurement:
    measurement = Measurement(function, targets)
    if dtype == "float32" and function.arity == 1:
        for positive in float32_magnitudes(stride):
            expected = function.expected(positive)
            measurement.add([positive], expected)
            negative = -positive
            if function.symmetry is None:
                expected = function.expected(negative)
            measurement.add([negative], expected, negate=function.symmetry == "odd")
    else:
        for seed in range(0, SAMPLES[dtype] // CHUNK, stride):
            arguments = sample(function, np.dtype(dtype).type, CHUNK, seed)
            measurement.add(arguments, function.expected(*arguments))
    return measurement


def parse(command_line: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.accuracy", description=__doc__)
    parser.add_argument("functions", nargs="*", help=f"by default all: {' '.join(FUNCTIONS)}")
    parser.add_argument("--target", action="append", help="a LANEWISE_CPU name; may be repeated")
    parser.add_argument("--stride", type=int, default=1, help="take one input in so many")
    parser.add_argument("--dtype", choices=SAMPLES, default="float32")
    options = parser.parse_args(command_line)
    if not 1 <= options.stride < 2**31:
        parser.error("the stride must be from 1 to 2**31 - 1")
    if unknown := set(options.functions) - set(FUNCTIONS):
        parser.error(f"no such function: {', '.join(sorted(unknown))}")
    if options.dtype == "float64" and np.finfo(np.longdouble).nmant < 63:
        parser.error("this platform's long double is too short to judge Float64")
    is_x86 = platform.machine() == "x86_64"
    options.target = options.target or (["avx512", "avx2", "sse"] if is_x86 else ["neon"])
    options.target = list(dict.fromkeys(options.target))
    return options


def main(command_line: Sequence[str] | None = None) -> int:
    options = parse(command_line)
    print(table_row("Function", "Inputs", *options.target, "Worst at"))
    print(table_row(*["---"] * (len(options.target) + 3)))
    failures = []
    for name in options.functions or FUNCTIONS:
        with lw.device("cpu"), np.errstate(all="ignore"):
            measurement = measure(FUNCTIONS[name], options.dtype, options.target, options.stride)
        print(measurement.row(), flush=True)
        if max(measurement.errors.values()) > FUNCTIONS[name].bound:
            failures.append(name)
    verdict = f"Past the bound: {', '.join(failures)}" if failures else "All are within bounds"
    print(f"\n{verdict}. It took {time.process_time():.0f} s of CPU time.")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except lw.DeviceError as error:
        sys.exit(f"{error}\nName the targets that this machine runs with --target.")
