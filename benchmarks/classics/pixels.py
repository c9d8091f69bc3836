"""Images whose channels are interleaved bytes."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor


@lw.kernel
def rgb_to_grey_kernel(Rgb: Tensor, Grey: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x < width and y < height:
        i = y * width + x
        Grey[i] = (77 * Rgb[3 * i] + 150 * Rgb[3 * i + 1] + 29 * Rgb[3 * i + 2]) >> 8


def _rgb_to_grey(rgb: ndarray, grey: ndarray) -> None:
    for y in prange(len(grey)):
        line, new = rgb[y], grey[y]
        for x in range(new.size):
            new[x] = (77 * line[3 * x] + 150 * line[3 * x + 1] + 29 * line[3 * x + 2]) >> 8


@tuned(16, 16)
def rgb_to_grey(data: Data) -> Case:
    height, width = data.size((2160, 3840), (19, 75))
    rgb = data.integers(256, height, 3 * width, dtype=uint8)
    grey = data.blank(height, width, dtype=uint8)

    def weigh(wide: Any) -> Any:
        return (77 * wide[:, 0::3] + 150 * wide[:, 1::3] + 29 * wide[:, 2::3]) >> 8

    return Case(
        (rgb, grey),
        [Launch(rgb_to_grey_kernel, (width, height), rgb.ravel(), grey.ravel(), width, height)],
        reference=lambda: weigh(rgb.astype(np.uint16)),
        loops=partial(_rgb_to_grey, rgb, grey),
        torch=lambda torch, rgb, grey: weigh(rgb.int()).byte(),
        fuses=True,
    )


@lw.kernel
def bayer_kernel(Raw: Tensor, Rgb: Tensor, width: int, height: int) -> None:
    """Each RGGB square of the sensor becomes one pixel."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    Rgb[y, x, 0] = Raw[2 * y, 2 * x]
    Rgb[y, x, 1] = (Raw[2 * y, 2 * x + 1] + Raw[2 * y + 1, 2 * x] + 1) // 2
    Rgb[y, x, 2] = Raw[2 * y + 1, 2 * x + 1]


def _bayer(raw: ndarray, rgb: ndarray) -> None:
    for y in prange(len(rgb)):
        upper, lower, new = raw[2 * y], raw[2 * y + 1], rgb[y]
        for x in range(new.size // 3):
            new[3 * x] = upper[2 * x]
            new[3 * x + 1] = (upper[2 * x + 1] + lower[2 * x] + 1) >> 1
            new[3 * x + 2] = lower[2 * x + 1]


@tuned(32, 8)
def bayer(data: Data) -> Case:
    height, width = data.size((1500, 2000), (13, 70))
    raw = data.integers(256, 2 * height, 2 * width, dtype=uint8)
    rgb = data.blank(height, width, 3, dtype=uint8)

    def by_slices() -> Any:
        green = (raw[0::2, 1::2].astype(np.uint16) + raw[1::2, 0::2] + 1) >> 1
        return np.stack([raw[0::2, 0::2], green.astype(uint8), raw[1::2, 1::2]], -1)

    return Case(
        (raw, rgb),
        [Launch(bayer_kernel, (width, height), raw, rgb, width, height)],
        reference=by_slices,
        loops=partial(_bayer, raw, rgb.reshape(height, -1)),
        numpy=by_slices,
    )


@lw.kernel
def nv12_to_rgba_kernel(
    Luma: Tensor, Chroma: Tensor, Rgba: Tensor, width: int, height: int
) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    i, pair = y * width + x, y // 2 * width + x // 2 * 2
    c, u, v = 298 * (Luma[i] - 16) + 128, Chroma[pair] - 128, Chroma[pair + 1] - 128
    Rgba[4 * i] = min(max((c + 409 * v) >> 8, 0), 255)
    Rgba[4 * i + 1] = min(max((c - 100 * u - 208 * v) >> 8, 0), 255)
    Rgba[4 * i + 2] = min(max((c + 516 * u) >> 8, 0), 255)
    Rgba[4 * i + 3] = 255


def _nv12_to_rgba(luma: ndarray, chroma: ndarray, words: ndarray) -> None:
    """Writes each pixel as one word."""
    low, high = int32(0), int32(255)
    for y in prange(len(luma)):
        line, pairs, new = luma[y], chroma[y // 2], words[y]
        for x in range(line.size // 2):
            u, v = int32(pairs[2 * x]) - 128, int32(pairs[2 * x + 1]) - 128
            for side in range(2):
                c = 298 * (int32(line[2 * x + side]) - 16) + 128
                red = min(max(int32((c + 409 * v) >> 8), low), high)
                green = min(max(int32((c - 100 * u - 208 * v) >> 8), low), high)
                blue = min(max(int32((c + 516 * u) >> 8), low), high)
                new[2 * x + side] = np.int64(red | green << 8 | blue << 16) | 255 << 24


@tuned(16, 16)
def nv12_to_rgba(data: Data) -> Case:
    height, width = data.size((1080, 1920), (18, 70))
    luma = data.integers(256, height, width, dtype=uint8)
    chroma = data.integers(256, height // 2, width, dtype=uint8)
    rgba = data.blank(height, 4 * width, dtype=uint8)

    def convert(library: Any, luma: Any, chroma: Any) -> Any:
        c = 298 * (luma.reshape(height // 2, 2, width // 2, 2) - 16) + 128
        u, v = chroma[:, None, 0::2, None] - 128, chroma[:, None, 1::2, None] - 128
        channels = [c + 409 * v, c - 100 * u - 208 * v, c + 516 * u, library.full_like(c, 255 << 8)]
        return (library.stack(channels, -1) >> 8).clip(0, 255)

    flat = (luma.ravel(), chroma.ravel(), rgba.ravel())
    return Case(
        (luma, chroma, rgba),
        [Launch(nv12_to_rgba_kernel, (width, height), *flat, width, height)],
        reference=lambda: convert(np, luma.astype(int32), chroma.astype(int32)),
        loops=partial(_nv12_to_rgba, luma, chroma, rgba.view(uint32)),
        torch=lambda torch, luma, chroma, rgba: convert(torch, luma.int(), chroma.int()).byte(),
        fuses=True,
    )
