"""Stages of an object detector: features of an image, crops of regions, and overlaps of boxes."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, tuned, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

CELL, ORIENTATIONS = 8, 9
POOLED, SAMPLES = 7, 2
MASK_BITS, OVERLAP = 64, 0.5


@lw.kernel
def gradient_histograms_kernel(Image: Tensor, Out: Tensor, width: int, height: int) -> None:
    """A block for each cell. A pixel shares its gradient between the two nearest orientations."""
    x, y, t = global_id(0), global_id(1), lw.local_id(1) * CELL + lw.local_id(0)
    bins = lw.shared_memory(ORIENTATIONS)
    if t < ORIENTATIONS:
        bins[t] = 0.0
    lw.barrier()
    gx = Image[y, min(x + 1, width - 1)] - Image[y, max(x - 1, 0)]
    gy = Image[min(y + 1, height - 1), x] - Image[max(y - 1, 0), x]
    magnitude = math.sqrt(gx * gx + gy * gy)
    position = (math.atan2(gy, gx) + 2 * math.pi) * (ORIENTATIONS / math.pi)
    low = int(position)
    share = position - low
    lw.atomic_add(bins + low % ORIENTATIONS, magnitude * (1.0 - share))
    lw.atomic_add(bins + (low + 1) % ORIENTATIONS, magnitude * share)
    lw.barrier()
    if t < ORIENTATIONS:
        Out[lw.program_id(1), lw.program_id(0), t] = bins[t]


def _gradient_histograms(image: ndarray, out: ndarray) -> None:
    height, width = image.shape
    for band in prange(len(out)):
        bins = out[band]
        bins[:] = 0
        for y in range(int64(band) * CELL, int64(band) * CELL + CELL):
            up, level, down = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
            for x in range(width):
                gx, gy = level[min(x + 1, width - 1)] - level[max(x - 1, 0)], down[x] - up[x]
                magnitude = np.sqrt(gx * gx + gy * gy)
                angle = np.arctan2(gy, gx) + float32(2 * math.pi)
                position = angle * float32(ORIENTATIONS / math.pi)
                low = int32(position)
                share = position - float32(low)
                bins[x // CELL, low % ORIENTATIONS] += magnitude * (float32(1) - share)
                bins[x // CELL, (low + 1) % ORIENTATIONS] += magnitude * share


def _votes(library: Any, padded: Any) -> tuple[Any, Any]:
    """Each gradient's magnitude, and its orientation in bins."""
    gx, gy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    position = (library.arctan2(gy, gx) + 2 * math.pi) * (ORIENTATIONS / math.pi)
    return library.sqrt(gx * gx + gy * gy), position


@untuned(CELL, CELL, threads_meet=True)
def gradient_histograms(data: Data) -> Case:
    rows, columns = data.size((45, 80), (3, 5))
    height, width = rows * CELL, columns * CELL
    image, out = data.uniform(0, 1, height, width), data.blank(rows, columns, ORIENTATIONS)

    def reference() -> Any:
        magnitude, position = _votes(np, np.pad(image.astype(float64), 1, "edge"))
        apart = (position[..., None] - np.arange(ORIENTATIONS)) % ORIENTATIONS
        votes = magnitude[..., None] * (1 - np.minimum(apart, ORIENTATIONS - apart)).clip(0)
        return votes.reshape(rows, CELL, columns, CELL, -1).sum((1, 3))

    def formula(torch: Any, image: Any, out: Any) -> Any:
        padded = torch.nn.functional.pad(image[None], (1, 1, 1, 1), "replicate")[0]
        magnitude, position = (
            each.reshape(rows, CELL, columns, CELL).transpose(1, 2).flatten(2)
            for each in _votes(torch, padded)
        )
        low = position.long()
        upper = magnitude * (position - low)
        bins = torch.zeros_like(out).scatter_add_(2, low % ORIENTATIONS, magnitude - upper)
        return bins.scatter_add_(2, (low + 1) % ORIENTATIONS, upper)

    return Case(
        (image, out),
        [Launch(gradient_histograms_kernel, (width, height), image, out, width, height)],
        reference=reference,
        loops=partial(_gradient_histograms, image, out),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def integral_rows_kernel(Frames: Tensor, Out: Tensor, width: int, height: int) -> None:
    y, frame = global_id(0), lw.program_id(1)
    if y < height:
        total = 0
        for x in range(width):
            total += Frames[frame, y, x]
            Out[frame, y, x] = total


@lw.kernel
def integral_columns_kernel(Out: Tensor, width: int, height: int) -> None:
    x, frame = global_id(0), lw.program_id(1)
    if x < width:
        total = 0
        for y in range(height):
            total += Out[frame, y, x]
            Out[frame, y, x] = total


def _integral_image(frames: ndarray, out: ndarray) -> None:
    _, height, width = frames.shape
    for frame in prange(len(frames)):
        for y in range(height):
            source, target, total = frames[frame, y], out[frame, y], int32(0)
            for x in range(width):
                total = int32(total + source[x])
                target[x] = total
            if y > 0:
                above = out[frame, y - 1]
                for x in range(width):
                    target[x] += above[x]


@untuned(128, 1)
def integral_image(data: Data) -> Case:
    count, height, width = data.size((8, 480, 640), (2, 21, 45))
    frames = data.integers(256, count, height, width, dtype=uint8)
    out = data.blank(count, height, width, dtype=int32)

    def library(torch: Any, frames: Any, out: Any) -> Any:
        return torch.cumsum(frames, 2, dtype=torch.int32, out=out).cumsum_(1)

    return Case(
        (frames, out),
        [
            Launch(integral_rows_kernel, (height, count), frames, out, width, height),
            Launch(integral_columns_kernel, (width, count), out, width, height),
        ],
        reference=lambda: frames.cumsum(1, int64).cumsum(2),
        loops=partial(_integral_image, frames, out),
        torch=library,
    )


def _bilinear(Planes: Tensor, channel: int, y: float, x: float, height: int, width: int) -> Any:
    y, x = min(max(y, 0.0), height - 1.0), min(max(x, 0.0), width - 1.0)
    top, left = int(y), int(x)
    bottom, right = min(top + 1, height - 1), min(left + 1, width - 1)
    fy, fx = y - top, x - left
    return (
        (1.0 - fy) * (1.0 - fx) * Planes[channel, top, left]
        + (1.0 - fy) * fx * Planes[channel, top, right]
        + fy * (1.0 - fx) * Planes[channel, bottom, left]
        + fy * fx * Planes[channel, bottom, right]
    )


@lw.kernel
def roi_align_kernel(
    Planes: Tensor, Boxes: Tensor, Out: Tensor, n: int, channels: int, height: int, width: int
) -> None:
    """A thread for each result, which averages a few bilinear samples of its part of a box."""
    i = global_id(0)
    if i >= n:
        return
    column, row = i % POOLED, i // POOLED % POOLED
    channel, box = i // (POOLED * POOLED) % channels, i // (POOLED * POOLED * channels)
    left, top = Boxes[box, 0], Boxes[box, 1]
    part_width, part_height = (Boxes[box, 2] - left) / POOLED, (Boxes[box, 3] - top) / POOLED
    total = 0.0
    for sy in range(SAMPLES):
        y = top + (row + (sy + 0.5) / SAMPLES) * part_height
        for sx in range(SAMPLES):
            x = left + (column + (sx + 0.5) / SAMPLES) * part_width
            total += _bilinear(Planes, channel, y, x, height, width)
    Out[i] = total / (SAMPLES * SAMPLES)


def _roi_align(planes: ndarray, boxes: ndarray, out: ndarray) -> None:
    """The places and weights of a box's samples serve all of its channels."""
    channels, height, width = planes.shape
    flat, one, taps = planes.reshape(channels, height * width), float32(1), 4 * SAMPLES * SAMPLES

    def split(start: Any, end: Any, sample: int, size: int) -> tuple[Any, Any, Any]:
        at = start + (float32(sample) + float32(0.5)) * (end - start) / float32(POOLED * SAMPLES)
        at = min(max(at, float32(0)), float32(size - 1))
        return int(at), min(int(at) + 1, size - 1), at - float32(int(at))

    for box in prange(len(boxes)):
        places = np.empty((POOLED * POOLED, taps), uint32)
        weights = np.empty((POOLED * POOLED, taps), float32)
        for sy in range(POOLED * SAMPLES):
            top, bottom, fy = split(boxes[box, 1], boxes[box, 3], sy, height)
            for sx in range(POOLED * SAMPLES):
                left, right, fx = split(boxes[box, 0], boxes[box, 2], sx, width)
                part = sy // SAMPLES * POOLED + sx // SAMPLES
                k = 4 * (sy % SAMPLES * SAMPLES + sx % SAMPLES)
                places[part, k], weights[part, k] = top * width + left, (one - fy) * (one - fx)
                places[part, k + 1], weights[part, k + 1] = top * width + right, (one - fy) * fx
                places[part, k + 2], weights[part, k + 2] = bottom * width + left, fy * (one - fx)
                places[part, k + 3], weights[part, k + 3] = bottom * width + right, fy * fx
        for channel in range(channels):
            plane = flat[channel]
            for part in range(POOLED * POOLED):
                total = float32(0)
                for k in range(4 * SAMPLES * SAMPLES):
                    total += weights[part, k] * plane[places[part, k]]
                out[box, channel, part] = total / float32(SAMPLES * SAMPLES)


@untuned(512)
def roi_align(data: Data) -> Case:
    count, channels, height, width = data.size((64, 64, 50, 68), (5, 3, 13, 17))
    planes, out = data.normal(channels, height, width), data.blank(count, channels, POOLED**2)
    corners = np.sort(data.uniform(0, 1, count, 2, 2), 1) * [width, height] - 0.5
    boxes, side = aligned(corners.reshape(count, 4).astype(float32)), POOLED * SAMPLES

    def reference() -> Any:
        steps = (np.arange(side) + 0.5) / side
        x, y = (
            boxes[:, k, None] + steps * (boxes[:, k + 2] - boxes[:, k])[:, None] for k in (0, 1)
        )
        at = np.broadcast_arrays(y[:, :, None], x[:, None])
        sample = partial(require("scipy.ndimage").map_coordinates, order=1, mode="nearest")
        samples = np.stack([sample(plane, at) for plane in planes.astype(float64)], 1)
        return samples.reshape(count, channels, POOLED, SAMPLES, POOLED, SAMPLES).mean((3, 5))

    def library(torch: Any, planes: Any, boxes: Any, out: Any) -> Any:
        steps = (torch.arange(side)[:, None] + 0.5) / side
        at = boxes[:, None, :2] + steps * (boxes[:, None, 2:] - boxes[:, None, :2])
        at = at * torch.tensor([2 / (width - 1), 2 / (height - 1)]) - 1
        grid = torch.stack(torch.broadcast_tensors(at[:, None, :, 0], at[:, :, None, 1]), 3)
        samples = torch.nn.functional.grid_sample(
            planes.expand(count, -1, -1, -1), grid, padding_mode="border", align_corners=True
        )
        return torch.nn.functional.avg_pool2d(samples, SAMPLES)

    sizes = (out.size, channels, height, width)
    return Case(
        (planes, boxes, out),
        [Launch(roi_align_kernel, (out.size,), planes, boxes, out.ravel(), *sizes)],
        reference=reference,
        loops=partial(_roi_align, planes, boxes, out),
        torch=library,
    )


@lw.kernel
def box_overlaps_kernel(Boxes: Tensor, Masks: Tensor, n: int) -> None:
    """The masks of non-maximum suppression: a bit for each later box that overlaps this one."""
    row_tile, column_tile, t = lw.program_id(1), lw.program_id(0), lw.local_id(0)
    if row_tile > column_tile:
        return
    tile = lw.shared_memory(4 * MASK_BITS)
    columns = min(n - column_tile * MASK_BITS, MASK_BITS)
    if t < columns:
        for k in range(4):
            tile[4 * t + k] = Boxes[column_tile * MASK_BITS + t, k]
    lw.barrier()
    i = row_tile * MASK_BITS + t
    if i < n:
        left, top, right, bottom = Boxes[i, 0], Boxes[i, 1], Boxes[i, 2], Boxes[i, 3]
        area, mask = (right - left) * (bottom - top), lw.cast(0, lw.UInt64)
        for j in range(t + 1 if row_tile == column_tile else 0, columns):
            x0, y0, x1, y1 = tile[4 * j], tile[4 * j + 1], tile[4 * j + 2], tile[4 * j + 3]
            width = max(min(right, x1) - max(left, x0), 0.0)
            height = max(min(bottom, y1) - max(top, y0), 0.0)
            shared = width * height
            if shared > OVERLAP * (area + (x1 - x0) * (y1 - y0) - shared):
                mask |= lw.cast(1, lw.UInt64) << j
        Masks[i, column_tile] = mask


def _box_overlaps(boxes: ndarray, masks: ndarray) -> None:
    """Tests a box against the later ones as vectors, and packs the answers eight at a time."""
    n, words = masks.shape
    sides, zero = np.ascontiguousarray(boxes.T), float32(0)
    for pair in prange((words + 1) // 2):
        flags = np.zeros(words * MASK_BITS, uint8)
        eights = flags.view(uint64)
        # A long tile of rows goes with a short one, so that the threads have equal work.
        for tile in range(int64(pair), words - int64(pair), max(words - 1 - 2 * int64(pair), 1)):
            for i in range(tile * MASK_BITS, min(tile * MASK_BITS + MASK_BITS, n)):
                left, top, right, bottom = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
                area, later = (right - left) * (bottom - top), flags[i + 1 :]
                x0, y0 = sides[0, i + 1 :], sides[1, i + 1 :]
                x1, y1 = sides[2, i + 1 :], sides[3, i + 1 :]
                flags[i] = 0
                for j in range(x0.size):
                    width = max(min(right, x1[j]) - max(left, x0[j]), zero)
                    height = max(min(bottom, y1[j]) - max(top, y0[j]), zero)
                    shared = width * height
                    union = area + (x1[j] - x0[j]) * (y1[j] - y0[j]) - shared
                    later[j] = shared > float32(OVERLAP) * union
                source, target = eights[8 * tile :], masks[i, tile:].view(uint8)
                for j in range(target.size):
                    target[j] = source[j] * uint64(0x0102040810204080) >> uint64(56)


@tuned(MASK_BITS, 1, threads_meet=True)
def box_overlaps(data: Data) -> Case:
    """Corners are whole numbers, so that every contender's areas are exact."""
    n, extent = data.size((4000, 400), (150, 40))
    words = -(-n // MASK_BITS)
    corners = data.integers(extent, n, 2)
    boxes = aligned(np.hstack([corners, corners + 40 + data.integers(80, n, 2)]).astype(float32))
    # The check compares in Float64, which would lose the low bits of a whole mask.
    halves = data.zeros(n, 2 * words, dtype=uint32)
    masks = halves.view(uint64)

    def reference() -> Any:
        left, top, right, bottom = boxes.T
        width = (np.minimum.outer(right, right) - np.maximum.outer(left, left)).clip(0)
        height = (np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)).clip(0)
        shared, areas = width * height, (right - left) * (bottom - top)
        flags = np.triu(shared / (np.add.outer(areas, areas) - shared) > OVERLAP, 1)
        flags = np.pad(flags, ((0, 0), (0, words * MASK_BITS - n)))
        return np.packbits(flags, 1, bitorder="little").view(uint32)

    return Case(
        (boxes, halves),
        [Launch(box_overlaps_kernel, (n, words), boxes, masks, n)],
        reference=reference,
        loops=partial(_box_overlaps, boxes, masks),
    )
