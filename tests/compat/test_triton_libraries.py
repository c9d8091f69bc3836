"""Libraries of Triton kernels, unedited, against plain PyTorch.

Each test runs this file as a script, in a process where `import triton` gives the alias.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IS_FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"
TOLERANCES = {"float32": 1e-4, "float16": 5e-3, "bfloat16": 3e-2}


def check(name, dtype, found, expected):
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        error = (ours.double() - theirs.double()).abs().max() / theirs.abs().max()
        assert error < TOLERANCES[dtype], f"{name} in {dtype}: result {at} is off by {error:.2g}"


def dtypes_for(position):
    """All three, or in a sample one for each operator in turn."""
    return list(TOLERANCES) if IS_FULL else [list(TOLERANCES)[position % 3]]


def check_tutorials(torch):
    from benchmarks.triton_programs import tutorials

    functional = torch.nn.functional
    for dtype in TOLERANCES if IS_FULL else ["float32"]:
        x, y = torch.randn(2, 70, 300).to(getattr(torch, dtype))
        q, k, v = torch.randn(3, 1, 2, 256, 32).to(x.dtype)
        for name, reference, *arguments in [
            ("add", torch.add, x, y),
            ("softmax", lambda x: x.softmax(-1), x),
            ("layer_norm", lambda x, *rest: functional.layer_norm(x, [300], *rest), x, *y[:2]),
            ("matmul", torch.matmul, x, y.T),
            ("attention", functional.scaled_dot_product_attention, q, k, v),
        ]:
            expected = reference(*(each.float() for each in arguments))
            check(name, dtype, [getattr(tutorials, name)(*arguments)], [expected])
    dropped = tutorials.dropout(torch.full((100_000,), 0.75))
    assert dropped.unique().tolist() == [0, 1] and abs(dropped.mean() - 0.75) < 0.01


def check_operator(name, dtype, operator):
    # The library has no backward for this one.
    seeds = [] if name == "fused_recurrent_gated_delta_rule" else operator.seeds()
    found = operator.prepare(operator.library, seeds)()
    check(name, dtype, found, operator.expected(operator.plain, seeds))


def check_liger_kernel(torch):
    from benchmarks.triton_programs import libraries

    for position, name in enumerate(libraries.LIGER):
        for dtype in dtypes_for(position):
            check_operator(name, dtype, libraries.liger(name, getattr(torch, dtype), 37, 384, 1001))


def check_fla(torch):
    from benchmarks.triton_programs import libraries

    for position, name in enumerate(libraries.FLA):
        for dtype in dtypes_for(position):
            check_operator(name, dtype, libraries.fla(name, getattr(torch, dtype), 100, 2, 48))


def run(*arguments, needs):
    import optional

    for package in ("torch", *needs):
        if importlib.util.find_spec(package) is None:
            optional.require(package)
    variables = {
        "PYTHONPATH": str(ROOT),
        "PYTHONWARNINGS": "default",
        "LANEWISE_TUNING_SECONDS": "0",
    }
    command = [sys.executable, "-m", "lanewise", "run", "--triton", *arguments]
    child = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-3000:]
    return child.stdout


@pytest.mark.parametrize("library", ["tutorials", "liger_kernel", "fla"])
def test_kernels_give_what_plain_pytorch_does(library):
    assert run(__file__, library, needs=[library] * (library != "tutorials")).endswith("checked\n")


def test_the_example_trains_a_llama_as_plain_pytorch_does():
    printed = run(ROOT / "examples/liger/train_llama.py", needs=["liger_kernel", "transformers"])
    assert "_rms_norm_backward_kernel" in printed


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"](importlib.import_module("torch"))
    print("checked")
