"""Geometry before it is drawn: curved patches, culling, isosurfaces and a tree of boxes."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

SIDE = 16
PLANES = 6
BATCH = 256
STACK = 32


def _bernstein(t: Any) -> Any:
    s = 1.0 - t
    return s * s * s, 3.0 * s * s * t, 3.0 * s * t * t, t * t * t


@lw.kernel
def bezier_patches_kernel(Controls: Tensor, Out: Tensor) -> None:
    """A block for each bicubic patch, and a thread for each of its vertices."""
    patch, i, j = lw.program_id(0), lw.local_id(1), lw.local_id(0)
    net, t = lw.shared_memory(48), i * SIDE + j
    if t < 48:
        net[t] = Controls[patch, t // 3, t % 3]
    lw.barrier()
    down, across = _bernstein(i / (SIDE - 1)), _bernstein(j / (SIDE - 1))
    x, y, z = 0.0, 0.0, 0.0
    for a in range(4):
        for b in range(4):
            weight, point = down[a] * across[b], 3 * (4 * a + b)
            x += weight * net[point]
            y += weight * net[point + 1]
            z += weight * net[point + 2]
    Out[patch, t, 0], Out[patch, t, 1], Out[patch, t, 2] = x, y, z


def _bezier_patches(controls: ndarray, out: ndarray, basis: ndarray, cores: int) -> None:
    """Evaluates the four curves across, and then blends them down."""
    rows = out.reshape(len(out), SIDE, 3 * SIDE)
    for part in prange(cores):
        curves = np.empty((4, 3 * SIDE), float32)
        for patch in range(len(out) * part // cores, len(out) * (part + 1) // cores):
            net, target = controls[patch], rows[patch]
            for a in range(4):
                for c in range(3):
                    p, q = net[4 * a, c], net[4 * a + 1, c]
                    r, s = net[4 * a + 2, c], net[4 * a + 3, c]
                    for j in range(SIDE):
                        left = p * basis[0, j] + q * basis[1, j]
                        curves[a, 3 * j + c] = left + r * basis[2, j] + s * basis[3, j]
            for i in range(SIDE):
                p, q, r, s = basis[0, i], basis[1, i], basis[2, i], basis[3, i]
                for k in range(target.shape[1]):
                    upper = p * curves[0, k] + q * curves[1, k]
                    target[i, k] = upper + r * curves[2, k] + s * curves[3, k]


@untuned(SIDE, SIDE, threads_meet=True)
def bezier_patches(data: Data) -> Case:
    patches = data.size(3000, 3)
    controls = data.normal(patches, 16, 3)
    exact = require("scipy.stats").binom.pmf(np.arange(4), 3, np.linspace(0, 1, SIDE)[:, None])
    basis = exact.astype(float32)
    blend = np.kron(np.kron(basis, basis), np.eye(3, dtype=float32)).T.copy()
    arrays = (controls, data.blank(patches, SIDE * SIDE, 3))

    def library(torch: Any, controls: Any, out: Any) -> Any:
        return torch.mm(controls.flatten(1), torch.from_numpy(blend), out=out.flatten(1))

    return Case(
        arrays,
        [Launch(bezier_patches_kernel, (patches * SIDE, SIDE), *arrays)],
        reference=lambda: np.kron(exact, exact) @ controls,
        loops=partial(_bezier_patches, *arrays, basis.T.copy(), CORES),
        torch=library,
        numpy=lambda: controls.reshape(patches, -1) @ blend,
    )


@lw.kernel
def frustum_cull_kernel(Boxes: Tensor, Planes: Tensor, Out: Tensor, n: int) -> None:
    """A box, as a centre and half its sides, is hidden if it lies wholly behind any plane."""
    i = global_id(0)
    if i >= n:
        return
    x, y, z = Boxes[i, 0], Boxes[i, 1], Boxes[i, 2]
    hx, hy, hz = Boxes[i, 3], Boxes[i, 4], Boxes[i, 5]
    visible = 1
    for k in range(PLANES):
        a, b, c = Planes[k, 0], Planes[k, 1], Planes[k, 2]
        radius = abs(a) * hx + abs(b) * hy + abs(c) * hz
        if a * x + b * y + c * z + Planes[k, 3] < -radius:
            visible = 0
            break
    Out[i] = visible


def _frustum_cull(boxes: ndarray, planes: ndarray, out: ndarray) -> None:
    """A batch of boxes side by side, against every plane."""
    for batch in prange((out.size + BATCH - 1) // BATCH):
        source, target = boxes[batch * BATCH :].ravel(), out[batch * BATCH : batch * BATCH + BATCH]
        mine, least = np.empty((6, BATCH), float32), np.zeros(BATCH, float32)
        for i in range(target.size):
            for field in range(6):
                mine[field, i] = source[6 * i + field]
        for k in range(PLANES):
            a, b, c, d = planes[k, 0], planes[k, 1], planes[k, 2], planes[k, 3]
            for i in range(target.size):
                radius = abs(a) * mine[3, i] + abs(b) * mine[4, i] + abs(c) * mine[5, i]
                distance = a * mine[0, i] + b * mine[1, i] + c * mine[2, i] + d
                least[i] = min(least[i], distance + radius)
        for i in range(target.size):
            target[i] = least[i] >= 0


@untuned(256)
def frustum_cull(data: Data) -> Case:
    n = data.size(400_000, 301)
    boxes = aligned(np.hstack([data.uniform(-100, 100, n, 3), data.uniform(0.5, 4, n, 3)]))
    sides = [[0.7, 0, 0.7, 0], [-0.7, 0, 0.7, 0], [0, 0.8, 0.6, 0], [0, -0.8, 0.6, 0]]
    planes = np.array([*sides, [0, 0, 1, -1], [0, 0, -1, 90]], float32)
    arrays = (boxes, planes, data.blank(n, dtype=uint8))

    def reference() -> Any:
        normals = planes[:, :3].T.astype(float64)
        distances = boxes[:, :3] @ normals + planes[:, 3]
        return (distances >= -boxes[:, 3:] @ np.abs(normals)).all(1).astype(uint8)

    def formula(torch: Any, boxes: Any, planes: Any, out: Any) -> Any:
        weights = torch.cat([planes[:, :3], planes[:, :3].abs()], 1)
        return (torch.addmm(planes[:, 3:], weights, boxes.T).amin(0) >= 0).to(torch.uint8)

    return Case(
        arrays,
        [Launch(frustum_cull_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_frustum_cull, *arrays),
        torch=formula,
        fuses=True,
        outliers=0.0001,
    )


@lw.kernel
def classify_voxels_kernel(
    Field: Tensor, Table: Tensor, Out: Tensor, level: float, side: int
) -> None:
    """The first pass of marching cubes: the corners below the level say how many vertices."""
    i = global_id(0)
    if i >= side * side * side:
        return
    x, y, z = i % side, i // side % side, i // (side * side)
    corners = 0
    for k in range(8):
        if Field[z + (k >> 2), y + (k >> 1 & 1), x + (k & 1)] < level:
            corners |= 1 << k
    Out[i] = Table[corners]


def _classify_voxels(field: ndarray, table: ndarray, out: ndarray, level: float32) -> None:
    """Neighbours in a row share four corners. Only the look-up does not vectorise."""
    side = len(field) - 1
    for z in prange(side):
        faces, corners = np.empty(side + 1, uint8), np.empty(side, uint8)
        for y in range(side):
            a, b, c, d = field[z, y], field[z, y + 1], field[z + 1, y], field[z + 1, y + 1]
            target = out[(z * side + y) * side :]
            for x in range(side + 1):
                near = int32(a[x] < level) | int32(b[x] < level) << 2
                faces[x] = near | int32(c[x] < level) << 4 | int32(d[x] < level) << 6
            for x in range(side):
                corners[x] = faces[x] | faces[x + 1] << 1
            for x in range(side):
                target[x] = table[corners[x]]


@untuned(128)
def classify_voxels(data: Data) -> Case:
    """A cube has a vertex on each edge whose ends lie on opposite sides of the level."""
    side, level = data.size(112, 7), 0.0
    field = aligned(require("scipy.ndimage").gaussian_filter(data.normal(*[side + 1] * 3), 2))
    edges = [(k, k | bit) for k in range(8) for bit in (1, 2, 4) if not k & bit]
    table = np.array([sum((m >> a ^ m >> b) & 1 for a, b in edges) for m in range(256)], int32)
    arrays = (field, table, data.blank(side**3, dtype=int32))

    def corners(below: Any) -> list[Any]:
        return [below[z:, y:, x:][:side, :side, :side] for z, y, x in np.ndindex(2, 2, 2)]

    def reference() -> Any:
        below = corners(field < level)
        return sum(below[a] != below[b] for a, b in edges)

    def formula(torch: Any, field: Any, table: Any, out: Any) -> Any:
        below = corners((field < level).int())
        return table[sum(corner << k for k, corner in enumerate(below))]

    return Case(
        arrays,
        [Launch(classify_voxels_kernel, (side**3,), *arrays, level, side)],
        reference=reference,
        loops=partial(_classify_voxels, *arrays, float32(level)),
        torch=formula,
        fuses=True,
    )


def _overlap(Boxes: Any, a: Any, b: Any) -> Any:
    for axis in range(3):
        if Boxes[a, axis] > Boxes[b, 3 + axis] or Boxes[b, axis] > Boxes[a, 3 + axis]:
            return False
    return True


@lw.kernel
def bvh_collisions_kernel(Boxes: Tensor, Children: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each leaf counts the others that it touches. The leaves are the last nodes."""
    i = global_id(0)
    if i >= n:
        return
    stack = lw.local_array(STACK, dtype=lw.Int32)
    me, height, count = n - 1 + i, 1, 0
    stack[0] = 0
    while height > 0:
        height -= 1
        node = stack[height]
        for side in range(2):
            child = Children[node, side]
            if _overlap(Boxes, me, child):
                if child < n - 1:
                    stack[height] = child
                    height += 1
                elif child != me:
                    count += 1
    Out[i] = count


def _bvh_collisions(boxes: ndarray, children: ndarray, out: ndarray, cores: int) -> None:
    n = out.size
    for part in prange(cores):
        stack = np.empty(STACK, uint32)
        for i in range(n * part // cores, n * (part + 1) // cores):
            me = boxes[n - 1 + i]
            x0, y0, z0, x1, y1, z1 = me[0], me[1], me[2], me[3], me[4], me[5]
            stack[0], height, count = 0, 1, -1
            while height > 0:
                height -= 1
                node = stack[uint32(height)]
                for side in range(2):
                    k = uint32(children[node, side])
                    starts = (boxes[k, 0] <= x1) & (boxes[k, 1] <= y1) & (boxes[k, 2] <= z1)
                    ends = (boxes[k, 3] >= x0) & (boxes[k, 4] >= y0) & (boxes[k, 5] >= z0)
                    stack[uint32(height)] = k
                    height += int(starts & ends & (k < n - 1))
                    count += int(starts & ends & (k >= n - 1))
            out[i] = count


@untuned(128)
def bvh_collisions(data: Data) -> Case:
    """Equal cubes, in a tree that halves them along each axis in turn. Their corners are exact."""
    levels = data.size(12, 7)
    n = 1 << levels
    centres, half = data.integers(1024, n, 3).astype(float32), int(350 / n ** (1 / 3)) + 0.25
    for level in range(levels):
        groups = centres.reshape(1 << level, -1, 3)
        order = groups[..., level % 3].argsort()
        centres = np.take_along_axis(groups, order[..., None], 1).reshape(n, 3)
    nodes = [centres.reshape(1 << level, -1, 3) for level in range(levels + 1)]
    boxes = np.vstack([np.hstack([each.min(1) - half, each.max(1) + half]) for each in nodes])
    children = aligned(np.arange(1, 2 * n - 1, dtype=int32).reshape(-1, 2))
    arrays = (aligned(boxes), children, data.blank(n, dtype=int32))
    tree = require("scipy.spatial").KDTree(centres)

    def by_tree() -> Any:
        near = tree.query_ball_point(centres, 2 * half, np.inf, workers=CORES, return_length=True)
        return near - 1

    return Case(
        arrays,
        [Launch(bvh_collisions_kernel, (n,), *arrays, n)],
        reference=by_tree,
        loops=partial(_bvh_collisions, *arrays, CORES),
        numpy=by_tree,
    )
