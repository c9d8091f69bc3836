"""The vendors' real compilers take the source that the shim runs."""

import ctypes
import functools
import os
import subprocess

import numpy as np
import pytest

import lanewise as lw
from lanewise._selftest.check import Status

from . import tools
from .isolation import isolated
from .mocks import Mock
from .targets import TARGETS
from .test_against_sim import CHECKS

# The default run takes checks that use many of the intrinsics.
_SAMPLE = (
    "float32_conversions",
    "wide_atomics",
    "partial_group",
    "simd_barrier",
    "keywords",
    "colliding_updates",
    "equal_expressions",
    "scalar_arguments",
)


@isolated
def record_sources(target):
    os.environ["LANEWISE_CACHE_SIZE"] = "0"
    for check in CHECKS:
        if tools.FULL or any(part in check.name for part in _SAMPLE):
            assert check.run(target.device).status is Status.PASSED, check.name
    return Mock().take("sources")


@functools.cache
def kernels_of(name):
    """Each kernel's options and source, as our driver gave them to the mock compiler."""
    records = [record.split("\n", 1) for record in record_sources(target=TARGETS[name])]
    assert len(records) >= len(_SAMPLE)
    return [(tuple(options.split()), source) for options, source in records]


def batches_of(name):
    """A compiler is slow to start, so all the kernels that share their options share a file."""
    batches = {}
    for number, (options, source) in enumerate(kernels_of(name)):
        # Entries of one name may then stand side by side.
        body = source.replace('extern "C" ', "")
        batches.setdefault(options, []).append(f"namespace kernel_{number} {{\n{body}\n}}\n")
    return [(options, "".join(parts)) for options, parts in batches.items()]


def compile_with(command, source, path):
    path.write_text(source)
    product = path.with_suffix(".out")
    result = subprocess.run([*command, path, "-o", product], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return product.read_bytes()


def compile_with_nvrtc(nvrtc, options, source):
    """Gives the result and the log."""

    def call(name, *arguments):
        return getattr(nvrtc, f"nvrtc{name}")(*arguments)

    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert call("CreateProgram", ctypes.byref(program), source.encode(), b"k", 0, None, None) == 0
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    result = call("CompileProgram", program, len(options), words)
    call("GetProgramLogSize", program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    call("GetProgramLog", program, log)
    call("DestroyProgram", ctypes.byref(program))
    return result, log.value.decode()


def test_nvrtc_compiles_each_cuda_kernel():
    path = tools.nvidia_file("lib/libnvrtc.so.*[0-9]")
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins)
    nvrtc = ctypes.CDLL(path)
    for options, source in kernels_of("cuda"):
        result, log = compile_with_nvrtc(nvrtc, options, source)
        assert result == 0, f"{log}\n{source}"
    assert compile_with_nvrtc(nvrtc, options, source + "}")[0] != 0


def test_nvcc_compiles_the_cuda_kernels(tmp_path):
    nvcc = tools.nvidia_file("bin/nvcc")
    for options, source in batches_of("cuda"):
        cubin = compile_with([nvcc, "--cubin", *options], source, tmp_path / "kernels.cu")
        assert cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize(("name", "width"), [("hip-32", 32), ("hip-64", 64)])
def test_hipcc_compiles_the_hip_kernels(tmp_path, monkeypatch, name, width):
    hipcc = tools.program("hipcc", "hipcc")
    # Beside nvcc, it would compile for NVIDIA's GPUs.
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    for options, source in batches_of(name):
        command = [hipcc, "--cuda-device-only", "-S", "-include", "hip/hip_runtime.h", *options]
        assembly = compile_with(command, source, tmp_path / "kernels.hip").decode()
        assert assembly.count(f".wavefront_size: {width}") == source.count("__global__")


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (["--target=nvptx64-nvidia-nvcl"], "membar.gl"),
        (["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1030", "-nogpulib"], "buffer_gl1_inv"),
    ],
    ids=["nvidia", "amd"],
)
def test_an_atomic_in_opencl_orders_memory_between_work_groups(tmp_path, target, instruction):
    kernel = lw.kernel_from_source("def unlock(Lock):\n    lw.atomic_exchange(Lock, 0)\n")
    source = kernel[2].compile(np.zeros(1, np.int32)).source("opencl")
    command = [tools.program("clang++-16", "clang-16"), "-S", "-cl-std=CL1.2", *target]
    assert instruction in compile_with(command, source, tmp_path / "kernel.cl").decode()


@isolated
def launch_with_the_real_compiler(target, variable, path=None):
    del os.environ[variable]
    if path:
        os.environ[variable] = path
    os.environ["LANEWISE_CACHE_SIZE"] = "0"
    kernel = lw.kernel_from_source("def total(X):\n    X[0] = lw.simd_sum(X[1])\n")
    with lw.device(target.device), pytest.raises(lw.DeviceError, match="ModuleLoadData"):
        kernel[(1,), (32,)](np.zeros(2, np.float32))
    return Mock()["real images"]


def test_the_cuda_driver_finds_nvrtc_and_loads_its_machine_code():
    tools.nvidia_file("lib/libnvrtc.so.*[0-9]")
    target = TARGETS["cuda"]
    assert launch_with_the_real_compiler(target=target, variable="LANEWISE_NVRTC_LIBRARY") == 1


def test_the_hip_driver_calls_hiprtc_and_loads_its_machine_code():
    # In Debian's release, hipRTC is part of the runtime's library.
    path = tools.system_file("/usr/lib/x86_64-linux-gnu/libamdhip64.so", "libamdhip64-dev")
    variable, target = "LANEWISE_HIPRTC_LIBRARY", TARGETS["hip-64"]
    assert launch_with_the_real_compiler(target=target, variable=variable, path=path) == 1
