"""One step of a field on a grid: diffusion, flow and advection."""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, ndarray

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from lanewise import Tensor

SPECKLE, SRAD_RATE = 0.05, 0.125
OMEGA = 1.2
# The nine directions of the lattice, and their weights.
EAST = (0, 1, 0, -1, 0, 1, -1, -1, 1)
SOUTH = (0, 0, 1, 0, -1, 1, 1, -1, -1)
SHARES = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
COURANT = 0.1


@lw.kernel
def srad_coefficient_kernel(Image: Tensor, C: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    centre = Image[y * width + x]
    north = Image[max(y - 1, 0) * width + x] - centre
    south = Image[min(y + 1, height - 1) * width + x] - centre
    west = Image[y * width + max(x - 1, 0)] - centre
    east = Image[y * width + min(x + 1, width - 1)] - centre
    gradient = (north * north + south * south + west * west + east * east) / (centre * centre)
    laplacian = (north + south + west + east) / centre
    mean = 1.0 + 0.25 * laplacian
    q = (0.5 * gradient - 0.0625 * laplacian * laplacian) / (mean * mean)
    c = 1.0 / (1.0 + (q - SPECKLE) / (SPECKLE * (1.0 + SPECKLE)))
    if c < 0.0:
        c = 0.0
    elif c > 1.0:
        c = 1.0
    C[y * width + x] = c


@lw.kernel
def srad_update_kernel(Image: Tensor, C: Tensor, Out: Tensor, width: int, height: int) -> None:
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    i = y * width + x
    up = i - width if y > 0 else i
    down = i + width if y < height - 1 else i
    left = i - 1 if x > 0 else i
    right = i + 1 if x < width - 1 else i
    centre = Image[i]
    flow = C[i] * (Image[up] - centre) + C[down] * (Image[down] - centre)
    flow += C[i] * (Image[left] - centre) + C[right] * (Image[right] - centre)
    Out[i] = centre + SRAD_RATE * flow


def _srad(image: ndarray, out: ndarray, cores: int) -> None:
    """Each core takes a band in one pass, and keeps only two rows of coefficients."""
    height, width = image.shape
    one, speckle = float32(1), float32(SPECKLE)
    scale = float32(1 / (SPECKLE * (1 + SPECKLE)))
    for part in prange(cores):
        first, end = height * part // cores, height * (part + 1) // cores
        lines, cs = np.empty((2, width + 2), float32), np.zeros((2, width + 1), float32)
        for step in range(first, end + 1):
            y = min(step, height - 1)
            above, row, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
            line, c = lines[step & 1], cs[step & 1]
            for x in range(width):
                line[x + 1] = row[x]
            line[0], line[width + 1] = row[0], row[width - 1]
            for x in range(width):
                centre = row[x]
                n, s, w, e = (
                    above[x] - centre,
                    below[x] - centre,
                    line[x] - centre,
                    line[x + 2] - centre,
                )
                total = n + s + w + e
                mean = centre + float32(0.25) * total
                spread = float32(0.5) * (n * n + s * s + w * w + e * e)
                q = (spread - float32(0.0625) * total * total) / (mean * mean)
                c[x] = min(max(one / (one + (q - speckle) * scale), float32(0)), one)
            if step > first:
                above, new = image[max(step - 2, 0)], out[step - 1]
                old, own = lines[(step - 1) & 1], cs[(step - 1) & 1]
                for x in range(width):
                    centre = old[x + 1]
                    flow = own[x] * (above[x] + old[x] - centre - centre)
                    flow += c[x] * (row[x] - centre) + own[x + 1] * (old[x + 2] - centre)
                    new[x] = centre + float32(SRAD_RATE) * flow


@tuned(16, 16)
def srad(data: Data) -> Case:
    """Speckle-reducing anisotropic diffusion."""
    height, width = data.size((1000, 1500), (21, 70))
    image = data.uniform(1, 2, height, width)
    c, out = data.blank(height, width), data.blank(height, width)

    def diffuse(pad: Any, image: Any) -> Any:
        edged = pad(image)
        n, s = edged[:-2, 1:-1] - image, edged[2:, 1:-1] - image
        w, e = edged[1:-1, :-2] - image, edged[1:-1, 2:] - image
        total = n + s + w + e
        q = (0.5 * (n * n + s * s + w * w + e * e) - total**2 / 16) / (image + total / 4) ** 2
        c = pad((1 / (1 + (q - SPECKLE) / (SPECKLE * (1 + SPECKLE)))).clip(0, 1))
        return image + SRAD_RATE * (c[1:-1, 1:-1] * (n + w) + c[2:, 1:-1] * s + c[1:-1, 2:] * e)

    def library(torch: Any, image: Any, out: Any) -> Any:
        return diffuse(lambda x: torch.nn.functional.pad(x[None], (1,) * 4, "replicate")[0], image)

    flat, size = (image.ravel(), c.ravel()), (width, height)
    return Case(
        (image, out),
        [
            Launch(srad_coefficient_kernel, size, *flat, *size),
            Launch(srad_update_kernel, size, *flat, out.ravel(), *size),
        ],
        reference=lambda: diffuse(lambda x: np.pad(x, 1, "edge"), image.astype(np.float64)),
        loops=partial(_srad, image, out, CORES),
        torch=library,
        fuses=True,
    )


@lw.kernel
def lattice_boltzmann_kernel(In: Tensor, Out: Tensor, width: int, height: int) -> None:
    """Pulls nine populations from the neighbours on a torus, and relaxes them."""
    x, y = global_id(0), global_id(1)
    if x >= width or y >= height:
        return
    f = lw.local_array(9)
    density, u, v = 0.0, 0.0, 0.0
    for k in range(9):
        f[k] = In[k, (y - SOUTH[k] + height) % height, (x - EAST[k] + width) % width]
        density += f[k]
        u += EAST[k] * f[k]
        v += SOUTH[k] * f[k]
    u /= density
    v /= density
    for k in range(9):
        along = EAST[k] * u + SOUTH[k] * v
        rest = (
            SHARES[k] * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * (u * u + v * v))
        )
        Out[k, y, x] = f[k] + OMEGA * (rest - f[k])


def _lattice_boltzmann(old: ndarray, new: ndarray, cores: int) -> None:
    """Streams a row into the cache, then relaxes it a direction at a time."""
    _, height, width = old.shape
    for part in prange(cores):
        f, moments = np.empty((9, width), float32), np.empty((4, width), float32)
        density, us, vs, base = moments[0], moments[1], moments[2], moments[3]
        for y in range(height * part // cores, height * (part + 1) // cores):
            for k in range(9):
                row, shift = old[k, (y - SOUTH[k]) % height], EAST[k]
                source, target = row[1 - shift :], f[k, 1:]
                for x in range(width - 2):
                    target[x] = source[x]
                f[k, 0], f[k, width - 1] = row[-shift % width], row[(-1 - shift) % width]
            for x in range(width):
                east, west = f[1, x] + f[5, x] + f[8, x], f[3, x] + f[6, x] + f[7, x]
                density[x] = east + west + f[0, x] + f[2, x] + f[4, x]
                us[x] = (east - west) / density[x]
            for x in range(width):
                v = (f[2, x] + f[5, x] + f[6, x] - f[4, x] - f[7, x] - f[8, x]) / density[x]
                vs[x], base[x] = v, float32(1) - float32(1.5) * (us[x] * us[x] + v * v)
            for k in range(9):
                cx, cy, share = float32(EAST[k]), float32(SOUTH[k]), float32(OMEGA * SHARES[k])
                source, target = f[k], new[k, y]
                for x in range(width):
                    along = cx * us[x] + cy * vs[x]
                    rest = density[x] * (base[x] + along * (float32(3) + float32(4.5) * along))
                    target[x] = float32(1 - OMEGA) * source[x] + share * rest


@tuned(32, 8)
def lattice_boltzmann(data: Data) -> Case:
    height, width = data.size((500, 700), (13, 70))
    old, new = data.uniform(0.05, 0.15, 9, height, width), data.blank(9, height, width)

    def step(library: Any, old: Any) -> Any:
        f = [library.roll(old[k], (SOUTH[k], EAST[k]), (0, 1)) for k in range(9)]
        density = sum(f)
        u = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density
        v = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density
        base, planes = 1 - 1.5 * (u * u + v * v), []
        for k in range(9):
            along = EAST[k] * u + SOUTH[k] * v
            rest = SHARES[k] * density * (base + along * (3 + 4.5 * along))
            planes.append(f[k] + OMEGA * (rest - f[k]))
        return library.stack(planes)

    return Case(
        (old, new),
        [Launch(lattice_boltzmann_kernel, (width, height), old, new, width, height)],
        reference=lambda: step(np, old.astype(np.float64)),
        loops=partial(_lattice_boltzmann, old, new, CORES),
        torch=lambda torch, old, new: step(torch, old),
        fuses=True,
    )


@lw.kernel
def upwind3d_kernel(Wind: Tensor, In: Tensor, Out: Tensor, nx: int, ny: int, nz: int) -> None:
    x, y, z = global_id(0), global_id(1), global_id(2)
    if x >= nx or y >= ny or z >= nz:
        return
    i, cells = (z * ny + y) * nx + x, nx * ny * nz
    c = In[i]
    if x == 0 or y == 0 or z == 0 or x == nx - 1 or y == ny - 1 or z == nz - 1:
        Out[i] = c
        return
    u, v, w = Wind[i], Wind[cells + i], Wind[2 * cells + i]
    dx = c - In[i - 1] if u > 0.0 else In[i + 1] - c
    dy = c - In[i - nx] if v > 0.0 else In[i + nx] - c
    dz = c - In[i - nx * ny] if w > 0.0 else In[i + nx * ny] - c
    Out[i] = c - COURANT * (u * dx + v * dy + w * dz)


def _upwind3d(wind: ndarray, old: ndarray, new: ndarray) -> None:
    nz, ny, nx = old.shape
    zero = float32(0)
    for z in prange(nz):
        for y in range(ny):
            row, target = old[z, y], new[z, y]
            if z == 0 or y == 0 or z == nz - 1 or y == ny - 1:
                for x in range(nx):
                    target[x] = row[x]
                continue
            us, vs, ws = wind[0, z, y], wind[1, z, y], wind[2, z, y]
            north, south, front, back = old[z, y - 1], old[z, y + 1], old[z - 1, y], old[z + 1, y]
            for west in range(nx - 2):
                x = west + 1
                c, u, v, w = row[x], us[x], vs[x], ws[x]
                flow = max(u, zero) * (c - row[west]) + min(u, zero) * (row[x + 1] - c)
                flow += max(v, zero) * (c - north[x]) + min(v, zero) * (south[x] - c)
                flow += max(w, zero) * (c - front[x]) + min(w, zero) * (back[x] - c)
                target[x] = c - float32(COURANT) * flow
            target[0], target[nx - 1] = row[0], row[nx - 1]


@tuned(8, 8, 8)
def upwind3d(data: Data) -> Case:
    nz, ny, nx = shape = data.size((90, 100, 150), (9, 11, 37))
    wind, old, new = data.normal(3, *shape), data.normal(*shape), data.blank(*shape)

    def advect(library: Any, wind: Any, old: Any) -> Any:
        inner = (slice(1, -1),) * 3
        c, (u, v, w) = old[inner], (wind[axis][inner] for axis in range(3))
        dx = library.where(u > 0, c - old[1:-1, 1:-1, :-2], old[1:-1, 1:-1, 2:] - c)
        dy = library.where(v > 0, c - old[1:-1, :-2, 1:-1], old[1:-1, 2:, 1:-1] - c)
        dz = library.where(w > 0, c - old[:-2, 1:-1, 1:-1], old[2:, 1:-1, 1:-1] - c)
        return COURANT * (u * dx + v * dy + w * dz)

    def library(torch: Any, wind: Any, old: Any, new: Any) -> Any:
        return old - torch.nn.functional.pad(advect(torch, wind, old), (1,) * 6)

    flat = (wind.ravel(), old.ravel(), new.ravel())
    return Case(
        (wind, old, new),
        [Launch(upwind3d_kernel, (nx, ny, nz), *flat, nx, ny, nz)],
        reference=lambda: old - np.pad(advect(np, wind, old.astype(np.float64)), 1),
        loops=partial(_upwind3d, wind, old, new),
        torch=library,
        fuses=True,
    )
