"""Sums of products over named axes, as matrix products."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

from lanewise._arrays.function import Array, built_in
from lanewise._operations import basics as lw
from lanewise._operations.primitives import as_array, axis_of, require
from lanewise._operations.rearranging import moveaxis
from lanewise._operations.type_facts import result_type
from lanewise._tracer.sizes import example_of

_Labels = list[str]
_Factor = tuple[Array, _Labels]
_MOST_OPERANDS = 64


def _read_term(term: str, rank: int | None, spare: int = 0) -> _Labels:
    """The axes of an ellipsis are labelled by their distance from its end."""
    before, dots, after = term.partition("...")
    letters = before + after
    require(set(letters) <= set(string.ascii_letters), f"einsum: {term!r} is not made of letters")
    if rank is not None:
        spare = rank - len(letters)
        fits = spare >= 0 if dots else spare == 0
        require(fits, f"einsum: {term!r} does not suit an operand of {rank} axes")
    return [*before, *(f".{at}" for at in range(spare if dots else 0, 0, -1)), *after]


def _read_subscripts(subscripts: str, ranks: Sequence[int]) -> tuple[list[_Labels], _Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    require(len(terms) == len(ranks), f"einsum: {len(terms)} terms for {len(ranks)} operands")
    inputs = list(map(_read_term, terms, ranks))
    labels = [label for each in inputs for label in each]
    spare = len({label for label in labels if label[0] == "."})
    if not arrow:
        lone = (label for label in labels if label[0] != "." and labels.count(label) == 1)
        wanted = "..." + "".join(sorted(lone))
    require("..." in wanted or not spare, "einsum: the result needs a ... as the operands have")
    output = _read_term(wanted, None, spare)
    fits = len(set(output)) == len(output) and set(output) <= set(labels)
    require(fits, f"einsum: the result {wanted!r} must name axes of the operands, each once")
    return inputs, output


def _without_repeats(x: Array, labels: _Labels) -> _Factor:
    """Takes the diagonal of axes that have one label."""
    for first, second in itertools.combinations(range(x.ndim), 2):
        if labels[first] == labels[second]:
            size = x.shape[first]
            require(x.shape[second] == size, f"einsum: the shape {x.shape} has no such diagonal")
            pairs = moveaxis(x, (first, second), (-2, -1))
            flat = pairs.reshape(*pairs.shape[:-2], size * size)
            others = [label for at, label in enumerate(labels) if at not in (first, second)]
            diagonal = flat._strided(flat.ndim - 1, 0, (size,), (size + 1,))
            return _without_repeats(diagonal, [*others, labels[first]])
    return x, labels


def _summed(factor: _Factor, kept: set[str]) -> _Factor:
    x, labels = factor
    axes = tuple(at for at, label in enumerate(labels) if label not in kept)
    if axes:
        x = x.any(axes) if x.dtype is lw.Bool else x.sum(axes, dtype=x.dtype)
    return x, [label for label in labels if label in kept]


def _multiplied(left: _Factor, right: _Factor, kept: set[str], sizes: dict[str, Any]) -> _Factor:
    left, right = _summed(left, {*kept, *right[1]}), _summed(right, {*kept, *left[1]})
    batch = [label for label in left[1] if label in right[1] and label in kept]
    depth = [label for label in left[1] if label not in kept]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]

    def as_matrices(factor: _Factor, *sides: _Labels) -> Array:
        order = [factor[1].index(label) for label in itertools.chain(batch, *sides)]
        merged = [math.prod(sizes[label] for label in side) for side in sides]
        return factor[0].permute(order).reshape([sizes[label] for label in batch] + merged)

    first, second = as_matrices(left, rows, depth), as_matrices(right, depth, columns)
    labels = batch + rows + columns
    product = first @ second if depth else first * second
    return product.reshape([sizes[label] for label in labels]), labels


def _contract(operands: Sequence[Array], inputs: list[_Labels], output: _Labels) -> Array:
    dtype = result_type(*operands)
    sizes: dict[str, Any] = {}
    for x, labels in zip(operands, inputs, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            require(size == 1 or known in (1, size), f"an axis has both sizes {known} and {size}")
            sizes[label] = size if known == 1 else known
    factors = []
    for x, labels in map(_without_repeats, operands, inputs):
        spread = lw.broadcast_to(x.astype(dtype, copy=False), [sizes[label] for label in labels])
        factors.append((spread, labels))

    def work(pair: tuple[int, int]) -> int:
        labels = {label for at in pair for label in factors[at][1]}
        return math.prod(example_of(sizes[label]) for label in labels)

    def priority(pair: tuple[int, int]) -> tuple[bool, int]:
        return not {*factors[pair[0]][1]} & {*factors[pair[1]][1]}, work(pair)

    while len(factors) > 1:
        first, second = min(itertools.combinations(range(len(factors)), 2), key=priority)
        right, left = factors.pop(second), factors.pop(first)
        kept = {*output, *(label for _, labels in factors for label in labels)}
        factors.insert(first, _multiplied(left, right, kept, sizes))
    x, labels = _summed(factors[0], set(output))
    return x.permute([labels.index(label) for label in output]).copy()


@built_in
def _einsum(subscripts: str, operands: Sequence[Array]) -> Array:
    require(isinstance(subscripts, str), "einsum takes its subscripts first, as a string")
    require(len(operands) <= _MOST_OPERANDS, f"einsum takes {_MOST_OPERANDS} operands at most")
    arrays = list(map(as_array, operands))
    return _contract(arrays, *_read_subscripts(subscripts, [each.ndim for each in arrays]))


def einsum(subscripts: str, /, *operands: Array) -> Array:
    """As `numpy.einsum`, but always a new array. It multiplies the cheapest pair first."""
    return _einsum(subscripts, operands)


@built_in
def tensordot(x1: Array, x2: Array, /, axes: int | Sequence[Any] = 2) -> Array:
    """Sums products over that many last axes of `x1` and first of `x2`, or over two lists."""
    x1, x2 = as_array(x1), as_array(x2)
    if isinstance(axes, int):
        require(axes >= 0, f"tensordot: {axes} is no number of axes")
        axes = range(-axes, 0), range(axes)
    first, second = (
        [axis_of("tensordot", x, at) for at in (each if isinstance(each, Sequence) else [each])]
        for x, each in zip((x1, x2), axes, strict=True)
    )
    fits = len({*first}) == len(first) and len({*second}) == len(second)
    fits = fits and [x1.shape[at] for at in first] == [x2.shape[at] for at in second]
    require(fits, f"tensordot: the axes {first} of {x1.shape} and {second} of {x2.shape} differ")
    left = [f"a{at}" for at in range(x1.ndim)]
    right = [left[first[second.index(at)]] if at in second else f"b{at}" for at in range(x2.ndim)]
    output = [label for label in left + right if (label in left) != (label in right)]
    return _contract([x1, x2], [left, right], output)


@built_in
def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The dot products of vectors along an axis. The other axes broadcast."""
    x1, x2 = (moveaxis(x, axis_of("vecdot", x, axis), -1) for x in map(as_array, (x1, x2)))
    require(
        x1.shape[-1] == x2.shape[-1], f"vecdot: lengths {x1.shape[-1]} and {x2.shape[-1]} differ"
    )
    return (x1[..., None, :] @ x2[..., None])[..., 0, 0]
