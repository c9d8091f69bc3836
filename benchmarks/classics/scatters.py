"""Geometry that float atomics add into a large tensor."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned
from lanewise import Tensor


@lw.kernel
def vertex_normals_kernel(Points: Tensor, Faces: Tensor, Normals: Tensor, faces: int) -> None:
    """Adds each triangle's normal, weighted by its area, to its corners."""
    face = global_id(0)
    if face >= faces:
        return
    a, b, c = Faces[face, 0], Faces[face, 1], Faces[face, 2]
    ux, uy = Points[b, 0] - Points[a, 0], Points[b, 1] - Points[a, 1]
    vx, vy = Points[c, 0] - Points[a, 0], Points[c, 1] - Points[a, 1]
    uz, vz = Points[b, 2] - Points[a, 2], Points[c, 2] - Points[a, 2]
    for corner in (a, b, c):
        lw.atomic_add(Normals + 3 * corner, uy * vz - uz * vy)
        lw.atomic_add(Normals + 3 * corner + 1, uz * vx - ux * vz)
        lw.atomic_add(Normals + 3 * corner + 2, ux * vy - uy * vx)


def _vertex_normals(points: ndarray, faces: ndarray, normals: ndarray, cores: int) -> None:
    """Each core owns a range of the vertices, and skips the faces that have none of them."""
    for part in prange(cores):
        first, end = len(points) * part // cores, len(points) * (part + 1) // cores
        for face in range(len(faces)):
            a, b, c = uint32(faces[face, 0]), uint32(faces[face, 1]), uint32(faces[face, 2])
            if max(a, b, c) < first or min(a, b, c) >= end:
                continue
            ux, uy = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
            vx, vy = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1]
            uz, vz = points[b, 2] - points[a, 2], points[c, 2] - points[a, 2]
            x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
            for corner in (a, b, c):
                if first <= corner < end:
                    normals[corner, 0] += x
                    normals[corner, 1] += y
                    normals[corner, 2] += z


@tuned(256)
def vertex_normals(data: Data) -> Case:
    side = data.size(400, 13)
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    square = np.array([0, 1, side, 1, side + 1, side])
    faces = aligned((corners + square).reshape(-1, 3).astype(int32))
    points, normals = data.normal(side * side, 3), data.zeros(side * side, 3)

    def by_add_at() -> Any:
        a, b, c = points.astype(np.float64)[faces.T]
        sums = np.zeros(points.shape)
        np.add.at(sums, faces, np.cross(b - a, c - a)[:, None])
        return sums

    def library(torch: Any, points: Any, faces: Any, normals: Any) -> Any:
        indices = faces.T.long().contiguous()
        a, b, c = (points.index_select(0, corner) for corner in indices)
        normal = torch.linalg.cross(b - a, c - a)
        for corner in indices:
            normals.scatter_add_(0, corner[:, None].expand(-1, 3), normal)
        return normals

    return Case(
        (points, faces, normals),
        [Launch(vertex_normals_kernel, (len(faces),), points, faces, normals, len(faces))],
        reference=by_add_at,
        loops=partial(_vertex_normals, points, faces, normals, CORES),
        torch=library,
        traffic=faces.nbytes + 3 * points.nbytes,
    )


@lw.kernel
def pillar_pool_kernel(
    Points: Tensor, Features: Tensor, Grid: Tensor, n: int, side: int, channels: int
) -> None:
    """Adds each point's features to the cell below it, if it is over the grid."""
    i = global_id(0)
    if i >= n:
        return
    x, y = math.floor(Points[i, 0]), math.floor(Points[i, 1])
    if x < 0 or x >= side or y < 0 or y >= side:
        return
    for c in range(channels):
        lw.atomic_add(Grid + (y * side + x) * channels + c, Features[i * channels + c])


def _pillar_pool(points: ndarray, features: ndarray, grid: ndarray, cores: int) -> None:
    """Each core owns a band of the grid."""
    side = len(grid)
    for part in prange(cores):
        first, end = side * part // cores, side * (part + 1) // cores
        for i in range(len(points)):
            x, y = math.floor(points[i, 0]), math.floor(points[i, 1])
            if first <= y < end and 0 <= x < side:
                cell, row = grid[y, x], features[i]
                for c in range(row.size):
                    cell[c] += row[c]


@tuned(256)
def pillar_pool(data: Data) -> Case:
    n, side, channels = sizes = data.size((50_000, 200, 64), (300, 9, 21))
    points, features = data.uniform(-0.05 * side, 1.05 * side, n, 3), data.normal(n, channels)
    grid = data.zeros(side, side, channels)
    x, y = np.floor(points[:, :2]).astype(int).T
    inside = (x >= 0) & (x < side) & (y >= 0) & (y < side)
    cells = (y * side + x)[inside]

    def by_add_at() -> Any:
        sums = np.zeros((side * side, channels))
        np.add.at(sums, cells, features[inside].astype(np.float64))
        return sums

    def library(torch: Any, points: Any, features: Any, grid: Any) -> Any:
        x, y = points[:, :2].floor().long().T
        kept = ((x >= 0) & (x < side) & (y >= 0) & (y < side)).nonzero()[:, 0]
        rows = grid.view(-1, channels)
        return rows.index_add_(0, (y * side + x)[kept], features.index_select(0, kept))

    return Case(
        (points, features, grid),
        [Launch(pillar_pool_kernel, (n,), points, features.ravel(), grid.ravel(), *sizes)],
        reference=by_add_at,
        loops=partial(_pillar_pool, points, features, grid, CORES),
        torch=library,
        traffic=points.nbytes + (cells.size + 2 * np.unique(cells).size) * features[0].nbytes,
    )
