"""The workloads of `kernels` with both Lanewise and PyTorch held to AVX2."""

import os
import platform
from functools import partial

from benchmarks import workloads
from benchmarks.contenders import frameworks, ours
from benchmarks.harness import FOLDER_VARIABLE, Contender, Section, UnavailableError
from benchmarks.sections import kernels
from benchmarks.workloads import Prepare

# ATen and Inductor, MKL, oneDNN, Numba, NumPy and OpenBLAS each choose their own instructions.
VARIABLES = {
    "LANEWISE_CPU": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}
_CONTENDERS: dict[str, Prepare] = {
    "lanewise": ours.prepare,
    "torch_eager": frameworks.torch_eager,
    "torch_compile": frameworks.torch_compile,
}


def held(contender: Contender, name: str) -> float | None:
    """The contender's figure, in a process whose environment has `VARIABLES`."""
    if platform.machine() != "x86_64":
        raise UnavailableError("this CPU lacks AVX2")
    # Inductor's cache does not tell the two widths apart, and would give wrong results.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ[FOLDER_VARIABLE], "inductor")
    return contender(name)


SECTION = Section(
    title="the kernels, with Lanewise and PyTorch both held to AVX2",
    unit="us",
    rows=[name for name in workloads.SIZES if name != "launch"],
    contenders={
        name: partial(held, partial(kernels.measure, prepare))
        for name, prepare in _CONTENDERS.items()
    },
    peers=["torch_eager", "torch_compile"],
    environments=dict.fromkeys(_CONTENDERS, VARIABLES),
)
