"""Inline PTX. Straight runs of arithmetic instructions become Lanewise's own ops."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NoReturn

from lanewise.compat.triton.language import _types as types, math
from lanewise.compat.triton.language._arithmetic import maximum, minimum, where
from lanewise.compat.triton.language._casts import convert, literal, type_from
from lanewise.compat.triton.language._reading import refuse
from lanewise.compat.triton.language._shapes import broadcast_all, broadcast_to
from lanewise.compat.triton.language._types import float32

_TYPES = {
    "pred": types.int1,
    "bf16": types.bfloat16,
    **{f"f{bits}": types.dtype(f"fp{bits}") for bits in (16, 32, 64)},
    **{f"{k}{n}": types.get_int_dtype(n, k == "s") for k in "sub" for n in (8, 16, 32, 64)},
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "ex2": math.exp2,
    "lg2": math.log2,
    "rcp": lambda x: 1 / x,
    "div": operator.truediv,
    **{name: getattr(math, name) for name in ("sqrt", "rsqrt", "sin", "cos", "tanh", "fma")},
}
_INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "mov": lambda x: x,
    "mad": lambda a, b, c: a * b + c,
    "abs": math.abs,
    "max": maximum,
    "min": minimum,
    "not": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "selp": lambda a, b, condition: where(condition, a, b),
    **{name: getattr(operator, f"__{name}__") for name in "add sub mul neg and or xor".split()},
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")} | {
    "ne": lambda a, b: (a < b) | (a > b)
}
# Each of these allows at least what Lanewise does.
_HARMLESS = frozenset(("approx", "full", "ftz", "rn", "lo"))


def _refuse(what: str) -> NoReturn:
    refuse(
        f"inline PTX is translated, and {what} has no translation", "Write it with tl's functions."
    )


def _as(x: Any, kind: types.dtype) -> Any:
    """A register's bits, read as another type."""
    if x.dtype.primitive_bitwidth == kind.primitive_bitwidth:
        return x.to(kind, bitcast=True)
    if not (x.dtype.is_int() and kind.is_int()):
        _refuse(f"reading {x.dtype} as {kind}")
    return convert(x, kind)


def _operand(text: str, kind: types.dtype, registers: dict[str, Any]) -> Any:
    if text in registers:
        return (
            registers[text] if registers[text].dtype is types.int1 else _as(registers[text], kind)
        )
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return _as(literal(struct.unpack(">f", bytes.fromhex(text[2:]))[0], float32), kind)
    try:
        return literal(float(text) if kind.is_floating() else int(text, 0), kind)
    except ValueError:
        _refuse(f"the operand '{text}'")


def _execute(instruction: str, texts: list[str], registers: dict[str, Any]) -> Any:
    name, *modifiers = [each for each in instruction.split(".") if each not in _HARMLESS]
    comparison = _COMPARISONS.get(modifiers.pop(0)) if name == "setp" and modifiers else None
    kinds = [_TYPES[each] for each in modifiers if each in _TYPES]
    if not len(kinds) == len(modifiers) == 1 + (name == "cvt"):
        _refuse(f"'{instruction}'")
    kind = kinds[-1]
    function = (
        comparison or _INSTRUCTIONS.get(name) or (kind.is_floating() and _ON_FLOATS.get(name))
    )
    if not function and name != "cvt":
        _refuse(f"'{instruction}'")
    operands = [_operand(each, kind, registers) for each in texts]
    if not function:
        return convert(operands[0], kinds[0])
    if comparison:
        return comparison(*operands)
    if name in _ON_FLOATS and kind.primitive_bitwidth < 32:
        operands = [convert(each, float32) for each in operands]
    return convert(function(*operands), kind)


def inline_asm_elementwise(
    asm: str, constraints: str, args: Any, dtype: Any, is_pure: bool, pack: int
) -> Any:
    if pack != 1:
        _refuse(f"pack={pack}")
    kinds = [type_from(each) for each in (dtype if isinstance(dtype, tuple) else (dtype,))]
    inputs = broadcast_all(*args)
    registers = {f"${len(kinds) + at}": each for at, each in enumerate(inputs)}
    for statement in re.sub(r"//.*", "", asm).split(";"):
        line = statement.strip("{} \t\n")
        if line and not line.startswith(".reg"):
            instruction, *texts = re.split(r"[\s,]+", line)
            result = _execute(instruction, texts[1:], registers)
            registers[texts[0]] = result
    shape = inputs[0].shape if inputs else ()
    results = [
        broadcast_to(_operand(f"${at}", kind, registers), shape) for at, kind in enumerate(kinds)
    ]
    return tuple(results) if isinstance(dtype, tuple) else results[0]
