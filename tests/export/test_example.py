"""The C++ example, built with CMake for each architecture, and run natively or under QEMU."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from devices.tools import FULL, program
from exported import STRICT, run
from lanewise import _core
from lanewise._cli import commands as _cli

EXAMPLE = Path(__file__).parents[2] / "examples" / "export"
VECTORS = "rv64,v=true,vext_spec=v1.0,vlen="


def build(folder, target, architecture=None):
    """Gives the program. Every path on the way has a space, a quote and a letter beyond ASCII."""
    kernels, output = folder / "Zoë's kernels", folder / "Zoë's build"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        assert (
            _cli.main(["export", str(EXAMPLE / "kernels.py"), str(kernels), "--target", target])
            == 0
        )
    options = [f"-DKERNELS={kernels}", f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}"]
    if architecture is not None:
        compiler = f"{architecture}-linux-gnu-g++"
        options += [
            "-DCMAKE_SYSTEM_NAME=Linux",
            f"-DCMAKE_CXX_COMPILER={program(compiler, f'g++-{architecture}-linux-gnu')}",
            "-DCMAKE_EXE_LINKER_FLAGS=-static",
        ]
    cmake = program("cmake", "cmake")
    run([cmake, "-S", EXAMPLE, "-B", output, *options])
    run([cmake, "--build", output])
    return output / "example"


def outcome(example, architecture=None, model=None):
    emulator = [program(f"qemu-{architecture}", "qemu-user"), "-cpu", model] if model else []
    environment = os.environ | {"LANEWISE_NUM_THREADS": "3"}
    done = subprocess.run(
        [*emulator, example], capture_output=True, text=True, timeout=120, env=environment
    )
    return done.returncode, done.stdout


def assert_right(status, output):
    assert status == 0, output
    assert output.startswith("the results are right\nrefused, as it should be: kernels.py:")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
def test_one_export_for_x86_takes_the_widest_vectors_that_the_processor_has(tmp_path):
    example = build(tmp_path, "x86-64")
    assert_right(*outcome(example))
    assert_right(*outcome(example, "x86_64", "Nehalem"))
    refusal = "failed: lw_scale_floats needs a processor with SSE4.2 (x86-64-v2)\n"
    assert outcome(example, "x86_64", "core2duo") == (1, refusal)


def test_the_example_runs_on_aarch64(tmp_path):
    assert_right(*outcome(build(tmp_path, "aarch64", "aarch64"), "aarch64", "cortex-a53"))


def test_an_export_with_extensions_runs_only_where_they_all_are(tmp_path):
    example = build(tmp_path, "neon+dotprod+bf16", "aarch64")
    assert_right(*outcome(example, "aarch64", "max"))
    for model in ("cortex-a53", "neoverse-n1"):
        status, output = outcome(example, "aarch64", model)
        assert (status, "all of neon+dotprod+bf16" in output) == (1, True)


def test_the_example_runs_on_riscv_with_enough_vector_bits_and_is_refused_elsewhere(tmp_path):
    example = build(tmp_path, "rvv256", "riscv64")
    for bits in (256, 512):
        assert_right(*outcome(example, "riscv64", f"{VECTORS}{bits}"))
    for model in (f"{VECTORS}128", "rv64,v=false"):
        status, output = outcome(example, "riscv64", model)
        assert (status, "RISC-V vectors 1.0 of at least 256 bits" in output) == (1, True)


@pytest.mark.skipif(not FULL, reason="LANEWISE_TEST_FULL=1 runs it")
@pytest.mark.parametrize("name", ["avx512", "avx2", "sse", "rvv128"])
def test_an_export_for_one_width_runs_only_where_that_width_does(tmp_path, name):
    if name == "rvv128":
        assert_right(*outcome(build(tmp_path, name, "riscv64"), "riscv64", f"{VECTORS}128"))
        return
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 host")
    status, output = outcome(build(tmp_path, name))
    if _core.named_cpu_target(name).runs_on_host():
        assert_right(status, output)
    else:
        assert (status, "needs a processor with AVX" in output) == (1, True)
