"""Lays out a draft's tensors in memory, for each of its launches."""

import math

from ..harness import Launch, Storage, View
from .values import FLOAT

GUARD_ELEMENTS = 70  # More than the widest vector holds.


def _row_major(shape):
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _choose_layout(draft, tensor, has_views):
    """A function from the shape that the kernel needs to a shape and its strides."""
    is_overlapped = tensor.overlaps or any(
        other.overlaps and other.overlaps[0] is tensor for other in draft.tensors
    )
    if is_overlapped or not has_views or draft.chance(0.5):
        return lambda shape: (shape, _row_major(shape))
    step = draft.pick(1, 2, 3, -1, -2, *([] if tensor.written else [0]))
    padding, is_transposed = draft.pick(0, 1, 3), draft.chance(0.5)
    columns = draft.pick(2, 3, 16) if not tensor.uses_axes and draft.chance(0.6) else None

    def lay_out(shape):
        if columns:
            shape = [-(-shape[0] // columns), columns]
        padded = [extent + padding for extent in shape]
        strides = _row_major(padded[::-1])[::-1] if is_transposed else _row_major(padded)
        return shape, [stride * step for stride in strides]

    return lay_out


def _span(shape, strides):
    """The offsets of a view's lowest element and of the one after its highest."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), 1 + sum(max(reach, 0) for reach in reaches)


def _choose_fill(draft, tensor, has_specials):
    if tensor.fill:
        return tensor.fill
    if tensor.kind == FLOAT and not draft.strict:
        return "small"
    return "edges" if has_specials else draft.pick("random", "random", "small")


def shorten(draft, tensors):
    """Makes one of the tensors too small in the last launch, and perhaps in the first."""
    if not tensors:
        return
    tensor = draft.pick(*tensors)
    axis = draft.random.randrange(len(tensor.shapes[0]))
    for shape in tensor.shapes[draft.pick(0, draft.launch_count - 1) :]:
        shape[axis] = max(0, shape[axis] - draft.pick(1, 1, 1, 2, 9, shape[axis] // 2))


def make_launches(draft):
    has_views = draft.chance(0.1 if draft.is_small else 0.25)
    layouts = [_choose_layout(draft, tensor, has_views) for tensor in draft.tensors]
    has_specials = draft.chance(0.4)
    launches = []
    for launch in range(draft.launch_count):
        storages, arguments = {}, {}
        for tensor, lay_out in zip(draft.tensors, layouts, strict=True):
            shape, strides = lay_out(tensor.shapes[launch])
            low, end = _span(shape, strides)
            if tensor.overlaps:
                other, distance = tensor.overlaps
                home, offset = other.name, arguments[other.name].offset + distance
                storages[home].size = max(storages[home].size, offset + end + GUARD_ELEMENTS)
            else:
                # Guard elements show a stray write, and a page that is not mapped a stray read.
                fence = None if tensor.written else draft.pick("after", "after", "before", None)
                before = 0 if fence == "before" else GUARD_ELEMENTS + draft.pick(0, 1, 10)
                home, offset = tensor.name, before - low
                storages[home] = Storage(
                    tensor.dtype,
                    offset + end + (0 if fence == "after" else GUARD_ELEMENTS),
                    _choose_fill(draft, tensor, has_specials),
                    draft.random.getrandbits(16),
                    fence,
                    tensor.approximate,
                )
            arguments[tensor.name] = View(home, offset, tuple(shape), tuple(strides))
        arguments |= {name: values[launch] for name, (_, values) in draft.scalars.items()}
        launches.append(Launch(draft.grids[launch], draft.threads, storages, arguments))
    return launches
