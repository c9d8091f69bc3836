"""The workloads in AVX-512 intrinsics: how fast generated code could hope to be."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Trial, UnavailableError

_FLAGS = "-std=c++20 -O3 -ffp-contract=fast -march=native -mprefer-vector-width=512 -fopenmp"


@functools.cache
def _library() -> ctypes.CDLL:
    information = Path("/proc/cpuinfo")
    if not information.exists() or "avx512f" not in information.read_text():
        raise UnavailableError("this CPU lacks AVX-512")
    if shutil.which("g++") is None:
        raise UnavailableError("g++ is not installed")
    sources = sorted(Path(__file__).parent.glob("hand_tuned*.cpp"))
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "hand_tuned.so"))
        command = ["g++", *_FLAGS.split(), "-shared", "-fPIC", *map(str, sources), "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library)


def prepare(name: str, arrays: list[np.ndarray]) -> Trial | None:
    if name in ("launch", "matmul"):
        return None
    function = getattr(_library(), name)
    if name in workloads.ON_ARRAYS:
        outputs = workloads.fused_outputs(name, arrays)
    else:
        outputs = [] if name == "rope" else [workloads.output(name, arrays)]
    tensors = [*arrays, *outputs]
    # `data_as` keeps each array alive.
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in tensors]
    sizes = [ctypes.c_long(size) for size in workloads.SIZES[name]]
    result = tuple(outputs) if len(outputs) > 1 else (outputs or arrays)[0]
    return Trial(lambda: function(*pointers, *sizes), result)
