"""Steps of drawing a frame: a table for glossy surfaces, clipping, and a painterly filter."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

CORNERS, BATCH = 9, 512  # Each of six planes may add a corner to a triangle.
RADIUS, AREA = 3, 16


def _radical_inverse(index: Any) -> Any:
    bits = lw.cast(index, lw.UInt32)
    bits = bits << 16 | bits >> 16
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        bits = (bits & mask) << shift | bits >> shift & mask
    return lw.cast(bits, lw.Float32) * 2.0**-32


@lw.kernel
def brdf_table_kernel(Out: Tensor, size: int, samples: int) -> None:
    """The split sum's scale and bias for each angle and roughness, by sampling GGX's normals."""
    column, row = global_id(0), global_id(1)
    if column >= size or row >= size:
        return
    view_z, roughness = (column + 0.5) / size, (row + 0.5) / size
    view_x, alpha = math.sqrt(1 - view_z * view_z), roughness * roughness
    k, scale, bias = alpha / 2, 0.0, 0.0
    for sample in range(samples):
        u = _radical_inverse(sample)
        slope = alpha * math.sqrt(u / (1 - u))
        half_z = lw.rsqrt(1 + slope * slope)
        half_x = slope * half_z * math.cos(2 * math.pi * sample / samples)
        facing = view_x * half_x + view_z * half_z
        light_z = 2 * facing * half_z - view_z
        if light_z > 0:
            masking = light_z / ((light_z * (1 - k) + k) * (view_z * (1 - k) + k))
            weight, fresnel = masking * facing / half_z, (1 - facing) ** 5
            scale += (1 - fresnel) * weight
            bias += fresnel * weight
    Out[row, column, 0], Out[row, column, 1] = scale / samples, bias / samples


def _brdf_table(out: ndarray, samples: int) -> None:
    """A row's texels share their normals, and the sums over those vectorise."""
    size, one = len(out), float32(1)
    spreads, turns = np.empty(samples, float32), np.empty(samples, float32)
    for sample in range(samples):
        u, bits, place = 0.0, sample, 0.5
        while bits:
            u, bits, place = u + (bits & 1) * place, bits >> 1, place / 2
        spreads[sample], turns[sample] = np.sqrt(u / (1 - u)), np.cos(2 * np.pi * sample / samples)
    for row in prange(size):
        alpha, halves = float32(((row + 0.5) / size) ** 2), np.empty((3, samples), float32)
        k = alpha / float32(2)
        for i in range(samples):
            slope = alpha * spreads[i]
            length = np.sqrt(one + slope * slope)
            halves[0, i], halves[1, i] = slope * turns[i] / length, one / length
            halves[2, i] = length
        for column in range(size):
            view_z = float32((column + 0.5) / size)
            view_x, total, bias = np.sqrt(one - view_z * view_z), float32(0), float32(0)
            for i in range(samples):
                facing = view_x * halves[0, i] + view_z * halves[1, i]
                light_z = max(float32(2) * facing * halves[1, i] - view_z, float32(0))
                weight = light_z * facing * halves[2, i] / (light_z * (one - k) + k)
                f = one - facing
                total += weight
                bias += weight * (f * f) * (f * f) * f
            share = one / ((view_z * (one - k) + k) * float32(samples))
            out[row, column, 0], out[row, column, 1] = (total - bias) * share, bias * share


def _split_sum(xp: Any, centres: Any, u: Any, angles: Any) -> Any:
    alpha, view_z = centres[:, None, None] ** 2, centres[:, None]
    tilt, k = xp.arctan(alpha * xp.sqrt(u / (1 - u))), alpha / 2
    facing = xp.sqrt(1 - view_z**2) * (xp.sin(tilt) * xp.cos(angles)) + view_z * xp.cos(tilt)
    light_z = (2 * facing * xp.cos(tilt) - view_z).clip(0)
    masking = light_z / (light_z * (1 - k) + k) * (view_z / (view_z * (1 - k) + k))
    weight, fresnel = masking * facing / (xp.cos(tilt) * view_z), (1 - facing) ** 5
    return xp.stack([((1 - fresnel) * weight).mean(-1), (fresnel * weight).mean(-1)], -1)


@untuned(16, 16)
def brdf_table(data: Data) -> Case:
    size, samples = data.size((128, 256), (19, 32))
    out, centres = data.blank(size, size, 2), (np.arange(size) + 0.5) / size
    u = np.array([int(f"{sample:032b}"[::-1], 2) / 2**32 for sample in range(samples)])
    tables = (centres, u, 2 * np.pi * np.arange(samples) / samples)
    return Case(
        (*(aligned(table.astype(float32)) for table in tables), out),
        [Launch(brdf_table_kernel, (size, size), out, size, samples)],
        reference=lambda: _split_sum(np, *tables),
        loops=partial(_brdf_table, out, samples),
        torch=lambda torch, centres, u, angles, out: _split_sum(torch, centres, u, angles),
        fuses=True,
        traffic=out.nbytes,
    )


def _clearance(corner: Any, plane: Any) -> Any:
    return corner[3] + corner[plane // 2] if plane % 2 else corner[3] - corner[plane // 2]


@lw.kernel
def clip_triangles_kernel(Triangles: Tensor, Out: Tensor, n: int) -> None:
    """Sutherland and Hodgman's clipping to the frustum, and the signed area of what is left."""
    i = global_id(0)
    if i >= n:
        return
    polygon, clipped = lw.local_array(4 * CORNERS), lw.local_array(4 * CORNERS)
    for k in range(12):
        polygon[k] = Triangles[i, k // 4, k % 4]
    some, every = 0, 63
    for corner in range(3):
        code = 0
        for plane in range(6):
            if _clearance(polygon + 4 * corner, plane) < 0:
                code |= 1 << plane
        some, every = some | code, every & code
    count = 0 if every else 3
    for plane in range(6):
        if not some >> plane & 1:
            continue
        kept = 0
        for corner in range(count):
            a, b = polygon + 4 * corner, polygon + 4 * ((corner + 1) % count)
            here, there = _clearance(a, plane), _clearance(b, plane)
            if here >= 0:
                for k in range(4):
                    clipped[4 * kept + k] = a[k]
                kept += 1
            if (here >= 0) != (there >= 0):
                share = here / (here - there)
                for k in range(4):
                    clipped[4 * kept + k] = a[k] + share * (b[k] - a[k])
                kept += 1
        count = kept
        for k in range(4 * count):
            polygon[k] = clipped[k]
    area = 0.0
    for corner in range(count):
        a, b = polygon + 4 * corner, polygon + 4 * ((corner + 1) % count)
        area += (a[0] * b[1] - a[1] * b[0]) / (a[3] * b[3])
    Out[i] = area / 2


def _clip_triangles(triangles: ndarray, out: ndarray) -> None:
    """A pass without branches settles whole triangles, and lists those that a plane cuts."""

    def outside(x: Any, y: Any, z: Any, w: Any) -> Any:
        return (x > w) | (x < -w) << 1 | (y > w) << 2 | (y < -w) << 3 | (z > w) << 4 | (z < -w) << 5

    for batch in prange((out.size + BATCH - 1) // BATCH):
        start = int64(batch) * BATCH
        own, areas = triangles[start : start + BATCH].reshape(-1), out[start : start + BATCH]
        codes, seen = np.empty(3 * BATCH, uint8), np.empty((2, 3 * BATCH), float32)
        planes, cut, cuts = np.empty(BATCH, uint8), np.empty(BATCH + 1, uint32), 0
        rings = np.empty((2, CORNERS + 1, 4), float32)
        for c in range(3 * areas.size):
            x, y, z, w = own[4 * c], own[4 * c + 1], own[4 * c + 2], own[4 * c + 3]
            codes[c], seen[0, c], seen[1, c] = outside(x, y, z, w), x / w, y / w
        for i in range(areas.size):
            p, q, r = 3 * i, 3 * i + 1, 3 * i + 2
            some, every = codes[p] | codes[q] | codes[r], codes[p] & codes[q] & codes[r]
            area = (seen[0, q] - seen[0, p]) * (seen[1, r] - seen[1, p])
            area -= (seen[0, r] - seen[0, p]) * (seen[1, q] - seen[1, p])
            areas[i], planes[i] = float32(0) if some else area / float32(2), 0 if every else some
        for i in range(areas.size):
            cut[uint32(cuts)] = i
            cuts += planes[i] != 0
        for chosen in cut[:cuts]:
            side, count = uint32(0), uint32(3)
            for k in range(12):
                rings[0, k // 4, k % 4] = own[uint32(12 * chosen + k)]
            for plane in range(6):
                if planes[chosen] >> plane & 1 and count:
                    axis, sign, kept = plane // 2, float32(plane % 2 * 2 - 1), uint32(0)
                    a, other = uint32(count - 1), uint32(1 - side)
                    here = rings[side, a, 3] + sign * rings[side, a, axis]
                    for b in range(count):
                        there = rings[side, b, 3] + sign * rings[side, b, axis]
                        share = here / (here - there)
                        for k in range(4):
                            step = rings[side, b, k] - rings[side, a, k]
                            rings[other, kept, k] = rings[side, a, k] + share * step
                        kept = uint32(kept + ((here >= 0) != (there >= 0)))
                        for k in range(4):
                            rings[other, kept, k] = rings[side, b, k]
                        kept, a, here = uint32(kept + (there >= 0)), uint32(b), there
                    side, count = other, kept
            a, area = uint32(count - 1), float32(0)
            for b in range(count):
                cross = rings[side, a, 0] * rings[side, b, 1]
                cross -= rings[side, a, 1] * rings[side, b, 0]
                area, a = area + cross / (rings[side, a, 3] * rings[side, b, 3]), uint32(b)
            areas[chosen] = area / float32(2)


@untuned(128)
def clip_triangles(data: Data) -> Case:
    n = data.size(50_000, 301)
    depths = data.uniform(1, 11, n, 1, 1)
    centres = depths * np.append(data.uniform(-1.2, 1.2, n, 1, 2), np.ones((n, 1, 1)), 2)
    eye = centres + depths * data.uniform(-0.2, 0.2, n, 3, 3)
    corners = np.stack([eye[..., 0], eye[..., 1], (11 * eye[..., 2] - 20) / 9, eye[..., 2]], -1)
    arrays = (aligned(corners.astype(float32)), data.blank(n))

    def reference() -> Any:
        """In a triangle's own coordinates, a corner is where two of nine lines meet."""
        given = arrays[0].astype(float64)
        walls = [given[..., 3] + sign * given[..., axis] for axis in range(3) for sign in (-1, 1)]
        lines = np.append(np.stack(walls, 1), np.broadcast_to(np.eye(3), (n, 3, 3)), 1)
        first, second = np.triu_indices(9, 1)
        weights = np.cross(lines[:, first], lines[:, second])
        meet = weights.sum(2) != 0
        weights[meet] /= weights[meet].sum(1, keepdims=True)
        valid = meet & ((weights @ lines.transpose(0, 2, 1)).min(2) > -1e-9)
        points = weights @ given
        seen = valid * (points[..., 0] + 1j * points[..., 1]) / np.where(valid, points[..., 3], 1)
        seen -= (seen.sum(1) / valid.sum(1).clip(1))[:, None]
        order = np.where(valid, np.angle(seen), 4).argsort(1)
        ring, valid = np.take_along_axis(seen, order, 1), np.take_along_axis(valid, order, 1)
        ring = np.where(valid, ring, ring[:, :1])
        winding = np.sign(np.linalg.det(given[..., [0, 1, 3]]))
        return winding * (ring.conj() * np.roll(ring, -1, 1)).imag.sum(1) / 2

    return Case(
        arrays,
        [Launch(clip_triangles_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_clip_triangles, *arrays),
    )


@lw.kernel
def kuwahara_kernel(Image: Tensor, Out: Tensor, height: int, width: int) -> None:
    """A pixel takes the mean of the least varied of the four squares that it is a corner of."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    least, chosen = 1 << 30, 0
    for quadrant in range(4):
        top, left = y - RADIUS + quadrant // 2 * RADIUS, x - RADIUS + quadrant % 2 * RADIUS
        total, squares = 0, 0
        for dy in range(RADIUS + 1):
            for dx in range(RADIUS + 1):
                value = Image[min(max(top + dy, 0), height - 1), min(max(left + dx, 0), width - 1)]
                total += value
                squares += value * value
        spread = AREA * squares - total * total
        if spread < least:
            least, chosen = spread, total
    Out[y, x] = (chosen + AREA // 2) // AREA


def _kuwahara(image: ndarray, out: ndarray, cores: int) -> None:
    """Each square is summed once, into a key of its spread, room for a quadrant, and its mean."""
    (height, width), wide = image.shape, image.shape[1] + 2 * RADIUS
    for part in prange(cores):
        first, end = height * int64(part) // cores, height * (int64(part) + 1) // cores
        sums, squares = np.empty(wide, float32), np.empty(wide, float32)
        keys = np.empty((RADIUS + 1, width + RADIUS), uint32)
        for top in range(first - RADIUS, end):
            a, b = image[max(top, 0)], image[min(max(top + 1, 0), height - 1)]
            c, d = image[min(max(top + 2, 0), height - 1)], image[min(top + 3, height - 1)]
            for x in range(width):
                p, q, r, s = float32(a[x]), float32(b[x]), float32(c[x]), float32(d[x])
                sums[x + RADIUS] = p + q + r + s
                squares[x + RADIUS] = p * p + q * q + r * r + s * s
            for x in range(RADIUS):
                sums[x], sums[-1 - x] = sums[RADIUS], sums[-1 - RADIUS]
                squares[x], squares[-1 - x] = squares[RADIUS], squares[-1 - RADIUS]
            below, above = keys[top % (RADIUS + 1)], keys[(top - RADIUS) % (RADIUS + 1)]
            for x in range(width + RADIUS):
                total = sums[x] + sums[x + 1] + sums[x + 2] + sums[x + 3]
                power = squares[x] + squares[x + 1] + squares[x + 2] + squares[x + 3]
                spread = int32(float32(AREA) * power - total * total)
                below[x] = spread << 10 | int32(total * float32(1 / AREA) + float32(0.5))
            if top >= first:
                line = out[top]
                for x in range(width):
                    upper = min(above[x], uint32(above[x + RADIUS] | 256))
                    lower = min(uint32(below[x] | 512), uint32(below[x + RADIUS] | 768))
                    line[x] = min(upper, lower)


@untuned(16, 16)
def kuwahara(data: Data) -> Case:
    height, width = data.size((1080, 1920), (21, 37))
    image = data.integers(256, height, width, dtype=uint8)
    out = data.blank(height, width, dtype=uint8)

    def reference() -> Any:
        padded, side = np.pad(image, RADIUS, "edge").astype(int32), range(RADIUS + 1)
        high, wide = height + RADIUS, width + RADIUS
        shifted = [padded[y : y + high, x : x + wide] for y in side for x in side]
        means: Any = sum(shifted) / AREA
        spreads: Any = sum((each - means) ** 2 for each in shifted)
        parts = [np.s_[y : y + height, x : x + width] for y in (0, RADIUS) for x in (0, RADIUS)]
        best = np.argmin([spreads[part] for part in parts], 0)
        return (np.choose(best, [means[part] for part in parts]) + 0.5).astype(uint8)

    return Case(
        (image, out),
        [Launch(kuwahara_kernel, (width, height), image, out, height, width)],
        reference=reference,
        loops=partial(_kuwahara, image, out, CORES),
    )
