"""What a workload of the suite is, and what its file needs to describe one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.harness import Trial

Block = tuple[int, ...]
_Size = TypeVar("_Size")

# For each number of threads, a shape of one, two and three axes.
BLOCKS: dict[int, tuple[Block, Block, Block]] = {
    32: ((32,), (8, 4), (4, 4, 2)),
    64: ((64,), (8, 8), (4, 4, 4)),
    128: ((128,), (32, 4), (32, 2, 2)),
    256: ((256,), (16, 16), (8, 8, 4)),
    512: ((512,), (64, 8), (8, 8, 8)),
    1024: ((1024,), (32, 32), (16, 8, 8)),
}

CORES = lw.get_num_threads()

# The Numba contender puts its own in this one's place, so that nothing else needs Numba.
prange = range


def global_id(axis: int) -> Any:
    return lw.program_id(axis) * lw.group_size(axis) + lw.local_id(axis)


class Data:
    """Makes a workload's arrays, the same ones each time."""

    def __init__(self, small: bool) -> None:
        self._small = small
        self.random = np.random.default_rng(0)

    def size(self, full: _Size, small: _Size) -> _Size:
        return small if self._small else full

    def normal(self, *shape: int) -> np.ndarray:
        return harness.aligned(harness.normal(self.random, *shape))

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return harness.aligned(self.random.uniform(low, high, shape).astype(np.float32))

    def integers(self, end: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
        return harness.aligned(self.random.integers(0, end, shape, dtype))

    def blank(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        """Room for a result, holding what fails the check."""
        return harness.aligned(np.full(shape, np.nan if dtype == np.float32 else 171, dtype))

    def zeros(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        """Room for sums. Nobody clears it between calls, and the first call is the one checked."""
        return harness.aligned(np.zeros(shape, dtype))


class Launch:
    """A kernel, how many threads it needs along x, y and z, and its arguments."""

    def __init__(self, kernel: Any, threads: tuple[int, ...], *arguments: Any) -> None:
        self.kernel, self.threads, self.arguments = kernel, threads, arguments

    def grid(self, block: Block) -> tuple[int, ...]:
        return tuple(-(-count // side) for count, side in zip(self.threads, block, strict=True))


@dataclass(frozen=True)
class Case:
    """A workload's arrays, and each contender's way to compute the last of them."""

    arrays: tuple[np.ndarray, ...]
    launches: Sequence[Launch]
    reference: Callable[[], Any]
    # A function for Numba to compile, with its arguments.
    loops: "partial[None]"
    # Takes the module and `arrays` as tensors, and returns the result.
    torch: Callable[..., Any] | None = None
    # Whether `torch` is a formula that `torch.compile` can improve on.
    fuses: bool = False
    # By NumPy or SciPy. Returns the result.
    numpy: Callable[[], Any] | None = None
    # The bytes that a call must move, if that is not each array once.
    traffic: int | None = None
    # The share of the results that may differ, because rounding decides a branch.
    outliers: float = 0

    @property
    def out(self) -> np.ndarray:
        return self.arrays[-1]

    @property
    def footprint(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def least_bytes(self) -> int:
        return self.footprint if self.traffic is None else self.traffic

    def trial(self, block: Block) -> Trial:
        """On Lanewise."""
        plans = [(each.kernel, each.grid(block), each.arguments) for each in self.launches]

        def run() -> None:
            for kernel, grid, arguments in plans:
                kernel[grid, block](*arguments)

        return Trial(run, self.out)


Build = Callable[[Data], Case]


@dataclass(frozen=True)
class Workload:
    group: str
    block: Block
    # Through shared memory, a barrier or a shuffle, which ties the kernel to its block.
    threads_meet: bool
    build: Build

    def case(self, small: bool = False) -> Case:
        return self.build(Data(small))

    def block_of(self, threads: int) -> Block:
        """A block of that many threads. Last axes that have one thread keep it."""
        flat = self.block.count(1)
        return BLOCKS[threads][len(self.block) - flat - 1] + (1,) * flat


WORKLOADS: dict[str, Workload] = {}


def _register(group: str, *block: int, threads_meet: bool = False) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        if build.__name__ in WORKLOADS:
            raise ValueError(f"two workloads are named '{build.__name__}'")
        WORKLOADS[build.__name__] = Workload(group, block, threads_meet, build)
        return build

    return register


# The compiler was tuned with the first group in view. The second shows whether that generalises.
tuned = partial(_register, "tuned")
untuned = partial(_register, "untuned")
