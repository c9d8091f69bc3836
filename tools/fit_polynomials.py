"""Fits the polynomials of the inline math, and writes src/passes/math/coefficients.h.

Run `python tools/fit_polynomials.py` after changing a row of `fits()`. It needs mpmath.
"""

from __future__ import annotations

import functools
import itertools
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from mpmath import mp

Real: TypeAlias = Any  # mpmath's numbers have no static type.

HEADER = Path(__file__).resolve().parents[1] / "src/passes/math/coefficients.h"
PRECISIONS = (24, 53)
GRID_POINTS = 400


@dataclass(frozen=True)
class Fit:
    """A polynomial near `function`. Each pair has an entry for Float32 and one for Float64."""

    name: str
    meaning: str
    function: Callable[[Real], Real]
    start: Real
    stops: tuple[Real, Real]
    terms: tuple[int, int]
    leading: Sequence[Real] = (1,)  # Coefficients that are given, not fitted.
    weight: Callable[[Real], Real] | None = None  # By default the error is relative.


def over_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """An odd function divided by its argument, in terms of that argument's square."""
    return lambda square: function(mp.sqrt(square)) / mp.sqrt(square)


def of_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda square: function(mp.sqrt(square))


def fits() -> list[Fit]:
    # Reductions round their quotient, so a remainder may lie a little past its half period.
    exp = mp.ln2 / 2 * 1.0002
    angle = ((mp.pi / 4 * 1.01) ** 2, (mp.pi / 4 * 1.0001) ** 2)
    log = ((3 - 2 * mp.sqrt(2)) ** 2 * 1.0001,) * 2
    log_ratio = over_root(lambda s: 2 * mp.atanh(s))
    coth = of_root(lambda x: x * mp.coth(x))
    cot = of_root(lambda x: x * mp.cot(x))
    return [
        Fit("Exp", "e^x", mp.exp, -exp, (exp, exp), (6, 12)),
        Fit("PreciseExp", "e^x", mp.exp, -exp, (exp, exp), (7, 13), (1, 1)),
        Fit("Exp2", "2^x", lambda x: 2**x, -0.5, (0.5, 0.5), (6, 12)),
        Fit("Coth", "x coth x in x^2", coth, 0, (exp**2 / 4,) * 2, (3, 6)),
        Fit("Sinh", "sinh(x) / x in x^2", over_root(mp.sinh), 0, (1, 1), (4, 8)),
        Fit("Log", "2 atanh(x) / x in x^2", log_ratio, 0, log, (4, 8), (2,)),
        Fit("PreciseLog", "2 atanh(x) / x in x^2", log_ratio, 0, log, (0, 10), (2, mp.mpf(2) / 3)),
        Fit("Sin", "sin(x) / x in x^2", over_root(mp.sin), 0, angle, (4, 7)),
        Fit("Cos", "cos x in x^2", of_root(mp.cos), 0, angle, (4, 8)),
        Fit("Cot", "x cot x in x^2", cot, 0, angle, (5, 10)),
        Fit("Asin", "asin(x) / x in x^2", over_root(mp.asin), 0, (0.25, 0.25), (6, 13)),
        Fit("Atan", "atan(x) / x in x^2", over_root(mp.atan), 0, (1, 1), (9, 21)),
        Fit("ErfNear", "erf(x) / x - 1 in x^2", lambda z: over_root(mp.erf)(z) - 1, 0, (1, 1),
            (6, 12), (), lambda z: 1 / over_root(mp.erf)(z)),
        Fit("ErfFar", "erfc(1 + x)^(1/4)", lambda x: mp.root(mp.erfc(1 + x), 4), 0, (3, 5),
            (8, 22), (), lambda x: 4 * mp.erfc(1 + x) ** 0.75 / mp.erf(1 + x)),
    ]  # fmt: skip


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """Where the error peaks between its changes of sign, less the lower peaks at either end."""
    runs = itertools.groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    peaks = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def horner(coefficients: Sequence[Real], point: Real) -> Real:
    """The constant term comes first. mpmath's releases disagree on how to tell `polyval` that."""
    return functools.reduce(lambda total, each: each + point * total, reversed(coefficients))


def minimax(points: list[Real], values: list[Real], weights: list[Real], terms: int) -> list[Real]:
    """Remez's exchange on a grid: the coefficients, lowest first, of least weighted error."""
    peaks = [(2 * peak + 1) * len(points) // (2 * terms + 2) for peak in range(terms + 1)]
    candidates = []
    for _ in range(20):
        rows = [
            [points[peak] ** power for power in range(terms)] + [(-1) ** row / weights[peak]]
            for row, peak in enumerate(peaks)
        ]
        coefficients = list(mp.lu_solve(rows, [values[peak] for peak in peaks]))[:terms]
        errors = [
            (horner(coefficients, point) - value) * weight
            for point, value, weight in zip(points, values, weights, strict=True)
        ]
        candidates.append((max(map(abs, errors)), coefficients))
        previous, peaks = peaks, alternating_peaks(errors, terms + 1)
        if peaks == previous or len(peaks) <= terms:
            break
    return min(candidates)[1]


def rounded(value: Real, bits: int, rounding: str = "n") -> Real:
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def solve(fit: Fit, column: int) -> tuple[list[Real], Real]:
    """Rounds one coefficient at a time and fits the rest again, to make up for the rounding."""
    middle, radius = (fit.stops[column] + fit.start) / 2, (fit.stops[column] - fit.start) / 2
    points = [middle - radius * mp.cospi((k + 0.5) / GRID_POINTS) for k in range(GRID_POINTS)]
    values = [fit.function(point) for point in points]
    weights = [fit.weight(point) if fit.weight else 1 / fit.function(point) for point in points]
    coefficients = []
    for power in range(fit.terms[column]):
        if power < len(fit.leading):
            coefficient = fit.leading[power]
        else:
            best = minimax(points, values, weights, fit.terms[column] - power)
            coefficient = rounded(best[0], PRECISIONS[column])
        coefficients.append(coefficient)
        values = [(value - coefficient) / x for value, x in zip(values, points, strict=True)]
        weights = [weight * abs(x) for weight, x in zip(weights, points, strict=True)]
    return coefficients, max(abs(v * w) for v, w in zip(values, weights, strict=True))


def pieces(value: Real, *widths: int) -> list[Real]:
    """Positive numbers of so many bits each that add up to nearly `value`."""
    parts: list[Real] = []
    for width in widths:
        parts.append(rounded(value - sum(parts), width, "d"))
    return parts


def array(name: str, numbers: Sequence[Real]) -> str:
    spelled = []
    for number in numbers:
        digits, exponent = float(number).hex().split("p")
        spelled.append(f"{digits.rstrip('0').rstrip('.')}p{exponent}")
    body = textwrap.fill(", ".join(spelled), 98, initial_indent="    ", subsequent_indent="    ")
    return f"inline constexpr std::array k{name}{{\n{body}}};\n"


def series(name: str, comment: str, single: Sequence[Real], double: Sequence[Real]) -> str:
    if not single:
        arrays, members = array(f"{name}64", double), f"{{}}, k{name}64"
    else:
        arrays = array(f"{name}32", single) + array(f"{name}64", double)
        members = f"k{name}32, k{name}64"
    return f"/// {comment}\n{arrays}inline constexpr Series k{name}{{{members}}};\n"


def polynomial(fit: Fit) -> str:
    (single, single_error), (double, double_error) = solve(fit, 0), solve(fit, 1)
    errors = [single_error, double_error] if single else [double_error]
    bounds = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for error in errors)
    return series(fit.name, f"{fit.meaning}, to within {bounds}.", single, double)


def constants() -> list[str]:
    log10, quarter = mp.log10(2), mp.pi / 2
    digits = [mp.floor(mp.ldexp(2 / mp.pi, 24 * place)) % 2**24 for place in range(1, 49)]
    scaled = [mp.ldexp(digit, 200 - 24 * place) for place, digit in enumerate(digits, 1)]
    short = "The first piece is short, so that its product with an exponent is exact."
    return [
        series("Ln2", f"ln 2. {short}", pieces(mp.ln2, 16, 24), pieces(mp.ln2, 41, 53)),
        series("Log10Of2", f"log10 2. {short}", pieces(log10, 16, 24), pieces(log10, 41, 53)),
        series(
            "QuarterTurn",
            "pi / 2. The Float32 pieces need FMA; the Float64 ones leave 20 bits for a multiplier.",
            pieces(quarter, 24, 24, 24),
            pieces(quarter, 33, 33, 33, 53),
        ),
        "/// 2^200 * 2 / pi, 24 bits at a time. The factor keeps the last pieces normal.\n"
        + array("QuartersPerRadian", scaled),
    ]


def main() -> None:
    with mp.workprec(1300):
        parts = constants()
    with mp.workprec(200):
        parts += [polynomial(fit) for fit in fits()]
    HEADER.write_text(
        "// Written by tools/fit_polynomials.py. Polynomials start at their constant term.\n"
        '#pragma once\n\n#include <array>\n\n#include "passes/math/series.h"\n\n'
        "namespace lanewise::passes::math {\n\n// clang-format off\n"
        + "\n".join(parts)
        + "// clang-format on\n\n}  // namespace lanewise::passes::math\n"
    )


if __name__ == "__main__":
    main()
