"""Ranges, and the loops in which a built-in goes through a block's elements."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._reader import limits
from lanewise._reader.values import Number, Range, describe
from lanewise.compat.triton.language import _types as types
from lanewise.compat.triton.language._casts import convert
from lanewise.compat.triton.language._reading import build, reader, refuse
from lanewise.compat.triton.language._shapes import constant_int
from lanewise.compat.triton.language._tensor import (
    Facts,
    any_value,
    carrier_of,
    tensor,
    to_tensor,
)
from lanewise.compat.triton.language._types import int32, int64


def range(
    arg1: Any,
    arg2: Any = None,
    step: Any = None,
    num_stages: Any = None,
    loop_unroll_factor: Any = None,
    disallow_acc_multi_buffer: Any = False,
    flatten: Any = False,
    warp_specialize: Any = False,
    disable_licm: Any = False,
) -> Range:
    given = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = [to_tensor(each) for each in (*given, 1 if step is None else step)]
    for each in bounds:
        if not each.dtype.is_int() or each.numel > 1:
            refuse(f"the bounds and the step of a range are integer scalars, not {describe(each)}")
    kind = functools.reduce(types.promote, [each.dtype for each in bounds])
    start, stop, stride = (convert(convert(each.item(), kind), int64) for each in bounds)
    counts_down = isinstance(step, int) and step < 0
    zeros = min(start._facts.zeros, stride._facts.zeros, 62)
    low, high = start._facts.low, stop._facts.high - 1
    if counts_down:
        low, high = stop._facts.low + 1, start._facts.high
    facts = Facts(low, max(high >> zeros << zeros, low), zeros)

    def to_item(index: Number) -> object:
        return (
            tensor(index, kind, facts)
            if kind is int32
            else convert(tensor(index, int64, facts), kind)
        )

    is_sure = counts_down or stride._facts.low >= 0
    if not is_sure:
        own = build()
        is_upward = own.apply(
            "or", own.apply("le", 0, stride._raw), own.apply("le", start._raw, stop._raw)
        )
        reader().require(is_upward, "a range can count down only by a constexpr step")
    forward = stride._raw if is_sure else build().apply("max", stride._raw, 0)
    return Range(start._raw, stop._raw, forward, to_item)


def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> tuple[int, ...]:
    given = (arg1,) if arg2 is None else (arg1, arg2)
    bounds = [constant_int(each, "a bound of static_range") for each in (0, *given)[-2:]]
    steps = builtins.range(
        bounds[0], bounds[1], 1 if step is None else constant_int(step, "its step")
    )
    if steps[limits.MAX_UNROLLED_ITERATIONS :]:
        raise ValueError(f"it unrolls at most {limits.MAX_UNROLLED_ITERATIONS} iterations")
    return tuple(steps)


def condition(arg1: Any, disable_licm: bool = False) -> Any:
    return arg1


def _rebuild(leaves: Sequence[Number], like: Sequence[tensor]) -> list[Any]:
    pairs = zip(leaves, like, strict=True)
    return [tensor(build().reshape(raw, each.shape), each.dtype) for raw, each in pairs]


def repeat(
    steps: builtins.range | Callable[..., Any],
    body: Callable[..., Sequence[Any]],
    initial: Sequence[Any] = (),
) -> list[Any]:
    """A run-time loop over a range, or for as long as a test of the carried values holds.

    `body` takes the index, if there is one, and the carried values. It gives the next ones.
    """
    first: list[Number | None] = [each._exact() for each in initial]
    paths = [any_value(each.dtype, each.shape) for each in initial]
    if isinstance(steps, builtins.range):
        loop = _core.Loop(build(), (steps.start, steps.stop, steps.step), paths)
        index, *leaves = loop.enter_body()
        following = body(tensor(index, int64), *_rebuild(leaves, initial))
    else:
        loop = _core.Loop(build(), (), paths)
        loop.continue_if(steps(*_rebuild(loop.enter_test(), initial))._truth())
        following = body(*_rebuild(loop.enter_body(), initial))
    return _rebuild(loop.close(first, [each._exact() for each in following]), initial)


class Elements:
    """A block in an array, where a loop can reach each element by its place in row-major order."""

    def __init__(self, kind: types.dtype, shape: tuple[int, ...]) -> None:
        self._like = tensor(0, int32)
        self._like.dtype, self._like.shape = kind, shape
        code = kind._stored._code if kind is int32 else carrier_of(kind)
        self.array = build().declare_scratch(code, self._like.numel)

    @classmethod
    def of(cls, x: Any) -> Elements:
        if x.dtype.is_ptr():
            refuse(f"this needs numbers, not {describe(x)}")
        made = cls(x.dtype, x.shape)
        build().store(made.array, [made._places()], x._exact(), True)
        return made

    def _places(self) -> Number:
        return build().reshape(build().arange(0, self._like.numel), self._like.shape)

    def __getitem__(self, place: Any) -> Any:
        return tensor(
            build().load(self.array, [to_tensor(place)._exact()], True, 0), self._like.dtype
        )

    def __setitem__(self, place: Any, value: Any) -> None:
        build().store(self.array, [place._exact()], value._exact(), True)

    def block(self) -> Any:
        return tensor(build().load(self.array, [self._places()], True, 0), self._like.dtype)
