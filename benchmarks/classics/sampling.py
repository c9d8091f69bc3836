"""Samples of scenes and images: Gaussian splats, mipmaps, rays through voxels, cells' outlines."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

TILE = 16
PIXELS = TILE * TILE
# A splat's centre, the three terms of its inverse covariance, its opacity and its colour.
FIELDS = 9
FAINT = 1 / 255
OPAQUE = 1e-4
LEVELS = 9
TEXTURE = 1 << (LEVELS - 1)
CIRCLES = 7
POINTS = 150
MARGIN = 16


@lw.kernel
def splat_tiles_kernel(Splats: Tensor, Starts: Tensor, Lists: Tensor, Out: Tensor) -> None:
    """A block fetches its tile's splats in batches, and blends them from front to back."""
    x, y, t = global_id(0), global_id(1), lw.local_id(1) * TILE + lw.local_id(0)
    tile = lw.program_id(1) * lw.num_groups(0) + lw.program_id(0)
    batch, end = lw.shared_memory(PIXELS * FIELDS), Starts[tile + 1]
    red, green, blue, clear = 0.0, 0.0, 0.0, 1.0
    for first in range(Starts[tile], end, PIXELS):
        if first + t < end:
            splat = Lists[first + t]
            for field in range(FIELDS):
                batch[t * FIELDS + field] = Splats[splat, field]
        lw.barrier()
        for k in range(min(PIXELS, end - first)):
            if clear < OPAQUE:
                break
            s = batch + k * FIELDS
            dx, dy = s[0] - x, s[1] - y
            alpha = s[5] * math.exp(-0.5 * (s[2] * dx * dx + s[4] * dy * dy) - s[3] * dx * dy)
            if alpha < FAINT:
                continue
            red += s[6] * alpha * clear
            green += s[7] * alpha * clear
            blue += s[8] * alpha * clear
            clear *= 1.0 - alpha
        lw.barrier()
    Out[0, y, x], Out[1, y, x], Out[2, y, x] = red, green, blue


def _splat_tiles(splats: ndarray, starts: ndarray, lists: ndarray, out: ndarray) -> None:
    """A splat at a time. Its exponents vectorise, and only those that show are raised."""
    across = out.shape[2] // TILE
    for tile in prange(starts.size - 1):
        left, top = int32(tile) % across * TILE, int32(tile) // across * TILE
        colours, clear = np.zeros((3, PIXELS), float32), np.ones(PIXELS, float32)
        powers = np.empty(PIXELS, float32)
        for k in range(starts[tile], starts[tile + 1]):
            s = splats[lists[k]]
            x, y, a, b, c = s[0] - float32(left), s[1] - float32(top), s[2], s[3], s[4]
            least = np.log(float32(FAINT) / s[5])
            for p in range(PIXELS):
                dx, dy = x - float32(int32(p % TILE)), y - float32(int32(p // TILE))
                powers[p] = float32(-0.5) * (a * dx * dx + c * dy * dy) - b * dx * dy
            for p in range(PIXELS):
                if powers[p] >= least and clear[p] >= float32(OPAQUE):
                    weight = s[5] * np.exp(powers[p]) * clear[p]
                    for channel in range(3):
                        colours[channel, p] += s[6 + channel] * weight
                    clear[p] -= weight
        for channel in range(3):
            for p in range(PIXELS):
                out[channel, top + p // TILE, left + p % TILE] = colours[channel, p]


@untuned(TILE, TILE, threads_meet=True)
def splat_tiles(data: Data) -> Case:
    """The splats are in order of depth, and a tile lists those within three deviations."""
    down, across, n = data.size((9, 12, 700), (2, 3, 25))
    height, width = down * TILE, across * TILE
    x, y = data.uniform(0, width, n), data.uniform(0, height, n)
    (wide, tall), slant = data.uniform(1.5, 6, 2, n), data.uniform(-0.6, 0.6, n)
    conic = np.stack([wide**-2, -slant / (wide * tall), tall**-2]) / (1 - slant * slant)
    looks = data.uniform(0.1, 0.95, 4, n)
    splats = aligned(np.stack([x, y, *conic, *looks], 1))
    near_x = abs((np.arange(across)[:, None] + 0.5) * TILE - x) < 3 * wide + TILE / 2
    near_y = abs((np.arange(down)[:, None] + 0.5) * TILE - y) < 3 * tall + TILE / 2
    near = near_y[:, None] & near_x
    starts = aligned(np.concatenate([[0], near.sum(2).cumsum()]).astype(int32))
    arrays = (
        splats,
        starts,
        aligned(near.nonzero()[2].astype(int32)),
        data.blank(3, height, width),
    )

    def reference() -> Any:
        image = np.empty((3, down, TILE, across, TILE))
        ys, xs = np.mgrid[:TILE, :TILE]
        for row, column in np.ndindex(down, across):
            s = splats[near[row, column]].astype(float64).T[..., None, None]
            dx, dy = s[0] - xs - column * TILE, s[1] - ys - row * TILE
            alphas = s[5] * np.exp(-(s[2] * dx**2 + 2 * s[3] * dx * dy + s[4] * dy**2) / 2)
            alphas[alphas < FAINT] = 0
            clear = np.cumprod(1 - alphas, 0) / (1 - alphas)
            image[:, row, :, column] = (s[6:] * alphas * clear * (clear >= OPAQUE)).sum(1)
        return image.reshape(3, height, width)

    return Case(
        arrays,
        [Launch(splat_tiles_kernel, (width, height), *arrays)],
        reference=reference,
        loops=partial(_splat_tiles, *arrays),
        outliers=0.001,
    )


def _bilinear(Texels: Any, Firsts: Any, level: Any, u: Any, v: Any) -> Any:
    side, first = TEXTURE >> level, Firsts[level]
    x, y = u * side - 0.5, v * side - 0.5
    left, top = math.floor(x), math.floor(y)
    fx, fy = x - left, y - top
    red, green, blue = 0.0, 0.0, 0.0
    for j in range(2):
        for i in range(2):
            texel = first + ((top + j) & (side - 1)) * side + ((left + i) & (side - 1))
            weight = (fx if i else 1.0 - fx) * (fy if j else 1.0 - fy)
            red += weight * Texels[texel, 0]
            green += weight * Texels[texel, 1]
            blue += weight * Texels[texel, 2]
    return red, green, blue


@lw.kernel
def mip_sampling_kernel(
    Texels: Tensor, Firsts: Tensor, UV: Tensor, Out: Tensor, width: int, height: int
) -> None:
    """Trilinear filtering, at the level that the differences within a quad of pixels select."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    u, v = UV[y, x, 0], UV[y, x, 1]
    ux, vx = UV[y, x ^ 1, 0] - u, UV[y, x ^ 1, 1] - v
    uy, vy = UV[y ^ 1, x, 0] - u, UV[y ^ 1, x, 1] - v
    footprint = max(ux * ux + vx * vx, uy * uy + vy * vy) * (TEXTURE * TEXTURE)
    detail = min(max(0.5 * math.log2(footprint), 0.0), LEVELS - 1.0)
    level = min(int(detail), LEVELS - 2)
    fine, coarse = (
        _bilinear(Texels, Firsts, level, u, v),
        _bilinear(Texels, Firsts, level + 1, u, v),
    )
    for channel in range(3):
        Out[y, x, channel] = fine[channel] + (detail - level) * (coarse[channel] - fine[channel])


def _mip_sampling(texels: ndarray, firsts: ndarray, uv: ndarray, out: ndarray) -> None:
    half, one = float32(0.5), float32(1)
    for row in prange(len(out)):
        here, other = uv[row], uv[int32(row) ^ 1]
        for x in range(out.shape[1]):
            u, v = here[x, 0], here[x, 1]
            ux, vx = here[x ^ 1, 0] - u, here[x ^ 1, 1] - v
            uy, vy = other[x, 0] - u, other[x, 1] - v
            footprint = max(ux * ux + vx * vx, uy * uy + vy * vy) * float32(TEXTURE * TEXTURE)
            detail = min(half * np.log2(max(footprint, one)), float32(LEVELS - 1))
            level = min(int(detail), LEVELS - 2)
            blend, red, green, blue = detail - float32(level), float32(0), float32(0), float32(0)
            for k in range(2):
                side, first = TEXTURE >> (level + k), firsts[level + k]
                s, t = u * float32(side) - half, v * float32(side) - half
                left, top, share = np.floor(s), np.floor(t), blend if k else one - blend
                for j in range(2):
                    line = first + ((int(top) + j) & (side - 1)) * side
                    upright = share * (t - top if j else one - (t - top))
                    for i in range(2):
                        texel = uint32(line + ((int(left) + i) & (side - 1)))
                        weight = upright * (s - left if i else one - (s - left))
                        red += weight * float32(texels[texel, 0])
                        green += weight * float32(texels[texel, 1])
                        blue += weight * float32(texels[texel, 2])
            out[row, x, 0], out[row, x, 1], out[row, x, 2] = red, green, blue


@untuned(16, 16)
def mip_sampling(data: Data) -> Case:
    """A tiled floor that recedes to the horizon."""
    height, width = data.size((240, 320), (14, 22))
    maps = [data.integers(256, TEXTURE, TEXTURE, 4, dtype=uint8)]
    for level in range(1, LEVELS):
        side = TEXTURE >> level
        maps.append(maps[-1].reshape(side, 2, side, 2, 4).mean((1, 3)).astype(uint8))
    texels = aligned(np.concatenate([each.reshape(-1, 4) for each in maps]))
    firsts = np.cumsum([0] + [len(each) ** 2 for each in maps[:-1]], dtype=int32)
    ys, xs = np.mgrid[:height, :width]
    depth = 1 / (0.1 + ys / height)
    uv = aligned(np.stack([(xs / width - 0.5) * depth, depth], 2).astype(float32))
    arrays = (texels, firsts, uv, data.blank(height, width, 3))

    def reference() -> Any:
        exact, image = uv.astype(float64), np.zeros((height, width, 3))
        spans = np.linalg.norm([exact[ys, xs ^ 1] - exact, exact[ys ^ 1, xs] - exact], axis=3)
        detail = np.log2(spans.max(0) * TEXTURE).clip(0, LEVELS - 1)
        for level, each in enumerate(maps):
            share, at = (1 - abs(detail - level)).clip(0), exact * len(each) - 0.5
            for corner in np.ndindex(2, 2):
                cell = np.floor(at).astype(int) + corner
                weight = share * (1 - abs(at - cell)).prod(2)
                cell %= len(each)
                image += weight[..., None] * each[cell[..., 1], cell[..., 0], :3]
        return image

    return Case(
        arrays,
        [Launch(mip_sampling_kernel, (width, height), *arrays, width, height)],
        reference=reference,
        loops=partial(_mip_sampling, *arrays),
    )


def _first_crossing(origin: Any, direction: Any) -> Any:
    """A ray's cell on one axis, its step, when it first leaves, and the time to cross a cell."""
    cell, forward = int(origin), direction > 0
    edge = cell + 1 if forward else cell
    return cell, 1 if forward else -1, (edge - origin) / direction, abs(1.0 / direction)


@lw.kernel
def voxel_walk_kernel(Solid: Tensor, Rays: Tensor, Out: Tensor, side: int, n: int) -> None:
    """Steps from voxel to voxel, and gives the first solid one, or -1."""
    i = global_id(0)
    if i >= n:
        return
    x, step_x, tx, dx = _first_crossing(Rays[i, 0], Rays[i, 3])
    y, step_y, ty, dy = _first_crossing(Rays[i, 1], Rays[i, 4])
    z, step_z, tz, dz = _first_crossing(Rays[i, 2], Rays[i, 5])
    hit = -1
    while 0 <= x < side and 0 <= y < side and 0 <= z < side:
        if Solid[z, y, x] != 0:
            hit = (z * side + y) * side + x
            break
        if tx <= ty and tx <= tz:
            x += step_x
            tx += dx
        elif ty <= tz:
            y += step_y
            ty += dy
        else:
            z += step_z
            tz += dz
    Out[i] = hit


def _voxel_walk(solid: ndarray, rays: ndarray, out: ndarray) -> None:
    def crossing(origin: Any, direction: Any) -> Any:
        cell, forward = int(origin), int(direction > 0)
        time = (float32(cell + forward) - origin) / direction
        return cell, 2 * forward - 1, time, abs(float32(1) / direction)

    side = len(solid)
    for i in prange(out.size):
        x, step_x, tx, dx = crossing(rays[i, 0], rays[i, 3])
        y, step_y, ty, dy = crossing(rays[i, 1], rays[i, 4])
        z, step_z, tz, dz = crossing(rays[i, 2], rays[i, 5])
        hit = -1
        while 0 <= x < side and 0 <= y < side and 0 <= z < side:
            if solid[z, y, x]:
                hit = (z * side + y) * side + x
                break
            if tx <= ty and tx <= tz:
                x, tx = x + step_x, tx + dx
            elif ty <= tz:
                y, ty = y + step_y, ty + dy
            else:
                z, tz = z + step_z, tz + dz
        out[i] = hit


@untuned(128)
def voxel_walk(data: Data) -> Case:
    """Rays start anywhere and go any way, as they do after a diffuse bounce."""
    n, side = data.size((10_000, 64), (151, 12))
    solid = aligned((data.uniform(0, 1, side, side, side) < 0.03).astype(uint8))
    rays = aligned(np.hstack([data.uniform(0.01, side - 0.01, n, 3), data.normal(n, 3)]))
    arrays = (solid, rays, data.blank(n, dtype=int32))

    def reference() -> Any:
        """Finds each crossing anew from the cell, where the others add up times."""
        origins, directions = rays[:, :3].astype(float64), rays[:, 3:]
        cells, hits, alive = origins.astype(int), np.full(n, -1), np.arange(n)
        while alive.size:
            voxels = cells[alive] @ [1, side, side * side]
            found = solid.ravel()[voxels] != 0
            hits[alive[found]] = voxels[found]
            alive = alive[~found]
            edges = cells[alive] + (directions[alive] > 0)
            axes = ((edges - origins[alive]) / directions[alive]).argmin(1)
            cells[alive, axes] += np.sign(directions[alive, axes]).astype(int)
            alive = alive[((cells[alive] >= 0) & (cells[alive] < side)).all(1)]
        return hits

    return Case(
        arrays,
        [Launch(voxel_walk_kernel, (n,), *arrays, side, n)],
        reference=reference,
        loops=partial(_voxel_walk, *arrays),
        outliers=0.001,
    )


@lw.kernel
def cell_outlines_kernel(
    Gradients: Tensor, Offsets: Tensor, Normals: Tensor, Out: Tensor, width: int, height: int
) -> None:
    """The best ratio of the outward gradient's squared mean to its variance, among circles."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    best = 0.0
    for circle in range(CIRCLES):
        total, squares = 0.0, 0.0
        for k in range(POINTS):
            px, py = x + Offsets[circle, k, 0], y + Offsets[circle, k, 1]
            outward = Gradients[0, py, px] * Normals[k, 0] + Gradients[1, py, px] * Normals[k, 1]
            total += outward
            squares += outward * outward
        mean = total / POINTS
        best = max(best, mean * mean * (POINTS - 1) / (squares - total * mean))
    Out[y, x] = best


def _cell_outlines(gradients: ndarray, offsets: ndarray, normals: ndarray, out: ndarray) -> None:
    """A row of pixels side by side."""
    height, width = out.shape
    for y in prange(height):
        best = out[y]
        best[:] = 0
        for circle in range(CIRCLES):
            totals, squares = np.zeros(width, float32), np.zeros(width, float32)
            for k in range(POINTS):
                px, py = offsets[circle, k, 0], int32(y) + offsets[circle, k, 1]
                gx, gy = gradients[0, py, px:], gradients[1, py, px:]
                nx, ny = normals[k, 0], normals[k, 1]
                for x in range(width):
                    outward = gx[x] * nx + gy[x] * ny
                    totals[x] += outward
                    squares[x] += outward * outward
            for x in range(width):
                mean = totals[x] / float32(POINTS)
                score = mean * mean * float32(POINTS - 1) / (squares[x] - totals[x] * mean)
                best[x] = max(best[x], score)


@untuned(16, 16)
def cell_outlines(data: Data) -> Case:
    """The score that finds leukocytes in a video's frame (GICOV)."""
    height, width = data.size((40, 192), (5, 19))
    gradients = data.normal(2, height + 2 * MARGIN, width + 2 * MARGIN)
    angles = np.arange(POINTS) * (2 * np.pi / POINTS)
    normals = np.stack([np.cos(angles), np.sin(angles)], 1).astype(float32)
    radii = np.arange(MARGIN - CIRCLES, MARGIN)
    offsets = np.rint(MARGIN + radii[:, None, None] * normals).astype(int32)
    arrays = (gradients, offsets, normals, data.blank(height, width))

    def reference() -> Any:
        windows = np.lib.stride_tricks.sliding_window_view(gradients, (height, width), (1, 2))
        rings = (windows[:, each[:, 1], each[:, 0]] for each in offsets)
        outward = (np.einsum("akyx,ka->kyx", ring, normals.astype(float64)) for ring in rings)
        return np.max([each.mean(0) ** 2 / each.var(0, ddof=1) for each in outward], 0)

    return Case(
        arrays,
        [Launch(cell_outlines_kernel, (width, height), *arrays, width, height)],
        reference=reference,
        loops=partial(_cell_outlines, *arrays),
    )
