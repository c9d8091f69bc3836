"""Blending and resizing images of interleaved bytes."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor


@lw.kernel
def alpha_blend_kernel(Front: Tensor, Back: Tensor, Out: Tensor, width: int, height: int) -> None:
    """Lays RGBA over an opaque background."""
    x, y = global_id(0), global_id(1)
    if x < width and y < height:
        i = 4 * (y * width + x)
        alpha = Front[i + 3]
        for c in range(3):
            Out[i + c] = (Front[i + c] * alpha + Back[i + c] * (255 - alpha) + 127) // 255
        Out[i + 3] = 255


def _alpha_blend(front: ndarray, back: ndarray, out: ndarray) -> None:
    """Takes each pixel as a word, and blends red and blue in its two halves."""
    pair, byte = uint32(0x00FF00FF), uint32(255)
    for i in prange(out.size):
        f, b = front[i], back[i]
        alpha = uint32(f >> 24)
        rest = uint32(byte - alpha)
        both = uint32((f & pair) * alpha + (b & pair) * rest + uint32(0x00800080))
        both = uint32(uint32(both + (both >> 8 & pair)) >> 8 & pair)
        green = uint32((f >> 8 & byte) * alpha + (b >> 8 & byte) * rest + uint32(128))
        out[i] = both | uint32((green + uint32(green >> 8)) & uint32(0xFF00)) | uint32(0xFF000000)


@tuned(16, 16)
def alpha_blend(data: Data) -> Case:
    height, width = data.size((1080, 1920), (19, 75))
    front, back = (data.integers(256, height, width, 4, dtype=uint8) for _ in range(2))
    out = data.blank(height, width, 4, dtype=uint8)
    flat = (front.ravel(), back.ravel(), out.ravel())

    def blend(library: Any, front: Any, back: Any) -> Any:
        alpha = front[..., 3:]
        mixed = (front * alpha + back * (255 - alpha) + 127) // 255
        return library.where(library.arange(4) == 3, 255, mixed)

    return Case(
        (front, back, out),
        [Launch(alpha_blend_kernel, (width, height), *flat, width, height)],
        reference=lambda: blend(np, front.astype(int32), back.astype(int32)),
        loops=partial(_alpha_blend, *(each.view(uint32) for each in flat)),
        torch=lambda torch, front, back, out: blend(torch, front.int(), back.int()).byte(),
        fuses=True,
    )


@lw.kernel
def bilinear_resize_kernel(
    In: Tensor, Out: Tensor, old_width: int, old_height: int, width: int, height: int
) -> None:
    """From RGB bytes to a network's input: three planes of floats from 0 to 1."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    fx = max((x + 0.5) * (old_width / width) - 0.5, 0.0)
    fy = max((y + 0.5) * (old_height / height) - 0.5, 0.0)
    x0, y0 = int(fx), int(fy)
    x1, y1 = min(x0 + 1, old_width - 1), min(y0 + 1, old_height - 1)
    wx, wy = fx - x0, fy - y0
    for c in range(3):
        top = (1.0 - wx) * In[y0, x0, c] + wx * In[y0, x1, c]
        bottom = (1.0 - wx) * In[y1, x0, c] + wx * In[y1, x1, c]
        Out[c, y, x] = ((1.0 - wy) * top + wy * bottom) / 255.0


def _bilinear_resize(image: ndarray, out: ndarray, cores: int) -> None:
    """Blends two whole rows, then picks from the blend by a table of columns."""
    _, height, width = out.shape
    old_height, old_width = len(image), image.shape[1] // 3
    for part in prange(cores):
        line = np.zeros(3 * old_width + 3, float32)
        lefts, shares = np.empty(width, uint32), np.empty(width, float32)
        for x in range(width):
            fx = min(max((x + 0.5) * old_width / width - 0.5, 0), old_width - 1)
            lefts[x], shares[x] = 3 * int(fx), fx - int(fx)
        for y in range(height * part // cores, height * (part + 1) // cores):
            fy = max((y + 0.5) * old_height / height - 0.5, 0)
            upper, lower = image[int(fy)], image[min(int(fy) + 1, old_height - 1)]
            down = float32((fy - int(fy)) / 255)
            up = float32(1 / 255) - down
            for x in range(upper.size):
                line[x] = up * float32(upper[x]) + down * float32(lower[x])
            for x in range(width):
                left, share = lefts[x], shares[x]
                for c in range(3):
                    a, b = line[left + c], line[left + c + 3]
                    out[c, y, x] = a + share * (b - a)


@tuned(16, 16)
def bilinear_resize(data: Data) -> Case:
    old, (height, width) = data.size(((1080, 1920), (720, 1280)), ((23, 50), (19, 75)))
    image, out = data.integers(256, *old, 3, dtype=uint8), data.blank(3, height, width)

    def by_zoom() -> Any:
        zoom, factors = require("scipy.ndimage").zoom, (height / old[0], width / old[1])
        planes = image.transpose(2, 0, 1) / 255
        return np.stack([zoom(p, factors, order=1, mode="nearest", grid_mode=True) for p in planes])

    def library(torch: Any, image: Any, out: Any) -> Any:
        planes = image.permute(2, 0, 1)[None].float()
        resized = torch.nn.functional.interpolate(planes, (height, width), mode="bilinear")
        return (resized / 255).contiguous()

    return Case(
        (image, out),
        [Launch(bilinear_resize_kernel, (width, height), image, out, *old[::-1], width, height)],
        reference=by_zoom,
        loops=partial(_bilinear_resize, image.reshape(old[0], -1), out, CORES),
        torch=library,
        fuses=True,
    )
