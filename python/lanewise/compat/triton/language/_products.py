"""Matrix products of blocks."""

from __future__ import annotations

from typing import Any

from lanewise._reader import blocks
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._arithmetic import rounded, where
from lanewise.compat.triton.language._casts import convert, type_from
from lanewise.compat.triton.language._reading import build, reader
from lanewise.compat.triton.language._shapes import (
    broadcast_to,
    expand_dims,
    interleave,
    reshape,
    trans,
)
from lanewise.compat.triton.language._tensor import Facts, tensor, to_tensor
from lanewise.compat.triton.language._types import (
    bfloat16,
    float16,
    float32,
    float64,
    int32,
    uint32,
)

_PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
_FORMATS = {"e5m2": types.float8e5, "e4m3": types.float8e4nv, "bf16": bfloat16, "fp16": float16}


def _result_type(a: types.dtype, b: types.dtype, asked: types.dtype) -> types.dtype:
    if a is not b and not (a.is_fp8() and b.is_fp8()):
        raise TypeError(f"its operands must have one type, not {a} and {b}")
    if a is types.int8:
        return int32
    if not a.is_floating():
        raise TypeError(f"it multiplies floats or int8, not {a}")
    if asked is bfloat16:
        raise ValueError("out_dtype cannot be bfloat16. Cast the result instead")
    return float64 if a is float64 else float32 if a in (float32, bfloat16) else asked


def _factor(x: Any) -> Any:
    """The cast tells the compiler that the elements are narrow, even after a loop or a choice."""
    return build().cast(x._raw, x.dtype._stored._code) if x.dtype is bfloat16 else x._exact()


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Any = float32,
) -> Any:
    a, b = to_tensor(input), to_tensor(other)
    if input_precision is not None and str(input_precision).lower() not in _PRECISIONS:
        raise ValueError(f"input_precision must be one of {', '.join(_PRECISIONS)}")
    if not 2 <= len(a.shape) == len(b.shape) or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"{a} and {b} must be matrices, or equal batches of them")
    kind = _result_type(a.dtype, b.dtype, type_from(out_dtype))
    start = None if acc is None else to_tensor(acc)
    if start is not None and (start.dtype, start.shape) != (kind, a.shape[:-1] + b.shape[-1:]):
        raise TypeError(f"the product of {a} and {b} in {kind} cannot be added to {start}")
    raw = blocks.dot(
        reader(), _factor(a), _factor(b), None if start is None else start._spread()._raw
    )
    return tensor(raw, int32, Facts()) if kind is int32 else rounded(raw, kind)


def _from_nibbles(code: Any) -> Any:
    size = code & 7
    value = where(size < 2, size * 0.5, ((size << 22) + (126 << 23)).to(float32, bitcast=True))
    return where(code > 7, value * -1.0, value)


def _unpack(x: Any, scale: Any, format: str, is_packed_along_depth: bool) -> Any:
    """As float32. The depth is the last axis of both `x` and `scale`."""
    if format == "e2m1":
        pairs = convert(x if is_packed_along_depth else trans(x), uint32)
        x = interleave(_from_nibbles(pairs & 15), _from_nibbles(pairs >> 4))
        x = x if is_packed_along_depth else trans(x)
    elif format in _FORMATS:
        x = convert(x.to(_FORMATS[format], bitcast=True), float32)
    else:
        raise ValueError(f"the format must be e2m1 or one of {', '.join(_FORMATS)}, not {format!r}")
    if scale is None:
        return x
    if scale.dtype.is_int():
        exponent = convert(scale, uint32) & 0xFF
        power = where(exponent == 0, 1 << 22, exponent << 23).to(float32, bitcast=True)
        scale = where(exponent == 0xFF, float("nan"), power)
    groups = broadcast_to(expand_dims(scale, -1), (*scale.shape, x.shape[-1] // scale.shape[-1]))
    return x * convert(reshape(groups, (*scale.shape[:-1], x.shape[-1])), float32)


def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: str,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: str,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: Any = float32,
) -> Any:
    if type_from(out_dtype) is not float32:
        raise ValueError(f"out_dtype must be float32, not {out_dtype}")
    left = _unpack(lhs, lhs_scale, lhs_format, lhs_k_pack)
    return dot(left, trans(_unpack(trans(rhs), rhs_scale, rhs_format, rhs_k_pack)), acc)
