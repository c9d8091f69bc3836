"""Layers of ResNet-50 and MobileNetV2, beside PyTorch in the faster of its two layouts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.harness import Section, Trial, require

# Channels, outputs, the image's side, the filter's, the stride, and whether it is depthwise.
_LAYERS = {
    "stem_224": (3, 64, 224, 7, 2, False),
    "1x1_56": (64, 256, 56, 1, 1, False),
    "3x3_56": (64, 64, 56, 3, 1, False),
    "3x3_56_stride": (128, 128, 56, 3, 2, False),
    "3x3_14": (256, 256, 14, 3, 1, False),
    "3x3_7": (512, 512, 7, 3, 1, False),
    "1x1_7": (512, 2048, 7, 1, 1, False),
    "depthwise_112_stride": (96, 96, 112, 3, 2, True),
    "depthwise_14": (384, 384, 14, 3, 1, True),
}

Prepare = Callable[[list[np.ndarray], dict[str, int]], Trial]


def _lanewise(arrays: list[np.ndarray], options: dict[str, int]) -> Trial:
    leaves = [lw.tensor(each, requires_grad=len(arrays) > 2) for each in arrays[:2]]
    forward = partial(lw.fuse(lambda *each: lw.nn.conv2d(*each, **options)), *leaves)
    if len(arrays) == 2:
        return Trial(forward)
    seed = lw.tensor(arrays[2])

    def both() -> tuple[Any, ...]:
        lw.zero_grad(leaves)
        forward().backward(seed)
        return tuple(each.grad for each in leaves)

    return Trial(both)


def _torch(layout: str, arrays: list[np.ndarray], options: dict[str, int]) -> Trial:
    torch = require("torch")
    tensors = [
        torch.tensor(each).contiguous(memory_format=getattr(torch, layout)) for each in arrays
    ]
    leaves = [each.requires_grad_(len(arrays) > 2) for each in tensors[:2]]
    forward = partial(torch.nn.functional.conv2d, *leaves, **options)
    if len(arrays) == 2:
        return Trial(forward)
    return Trial(lambda: torch.autograd.grad(forward(), leaves, tensors[2]))


def _measure(prepare: Prepare, row: str) -> float:
    name, batch, passes = row.split()
    channels, outputs, side, taps, stride, is_depthwise = _LAYERS[name]
    groups, count = channels if is_depthwise else 1, -(-side // stride)
    options = {"stride": stride, "padding": taps // 2, "groups": groups}
    shapes = [(int(batch), channels, side, side), (outputs, channels // groups, taps, taps)]
    shapes += [(int(batch), outputs, count, count)] * (passes == "both")
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    expected = _torch("contiguous_format", arrays, options).result()
    return harness.check_and_time(prepare(arrays, options), expected)


_PEERS: dict[str, Prepare] = {
    "torch": partial(_torch, "contiguous_format"),
    "torch_channels_last": partial(_torch, "channels_last"),
}
_ROWS = [
    f"{name} {batch} {passes}"
    for passes in ("forward", "both")
    for batch in (1, 32)
    for name in _LAYERS
]

SECTION = Section(
    title="conv2d by layer and batch: the forward pass, and both passes",
    unit="us",
    rows=_ROWS,
    contenders={
        name: partial(_measure, each) for name, each in {"lanewise": _lanewise, **_PEERS}.items()
    },
    peers=list(_PEERS),
    names_fastest=True,
    geometric_mean=True,
    groups={row: row.split()[-1] for row in _ROWS},
)
