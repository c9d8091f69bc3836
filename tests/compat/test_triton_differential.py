"""The alias against Triton itself: values from its interpreter, and types from its compiler."""

import importlib.util
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw
import optional
from lanewise.compat import triton
from tests.compat import triton_cases as cases

IS_FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"


def answers_of_triton(task, count, folder, **variables):
    for package in ("torch", "triton"):
        if importlib.util.find_spec(package) is None:
            optional.require(package)
    environment = os.environ | variables | {"PYTHONWARNINGS": "ignore", "TRITON_HOME": str(folder)}
    command = [sys.executable, cases.__file__, task, str(count), folder]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-3000:]
    return pickle.loads((folder / "answers").read_bytes())


@pytest.mark.usefixtures("special_values")
def test_programs_store_what_tritons_interpreter_stores(tmp_path):
    expected = answers_of_triton("values", 200 if IS_FULL else 30, tmp_path, TRITON_INTERPRET="1")
    wrong = []
    for seed, wanted in enumerate(expected):
        for device in ("sim", "cpu"):
            with lw.device(device):
                found = cases.values(triton, seed, tmp_path)
            for kind, ours, theirs in zip(("Integers", "Reals"), found, wanted, strict=True):
                if stores := sorted(set(np.nonzero(ours != theirs)[1].tolist())):
                    wrong.append(f"seed {seed} on {device}: stores {stores} to {kind}")
    assert not wrong, "triton_cases.Program(seed).source() gives the text"


def test_expressions_have_the_types_that_tritons_compiler_gives_them(tmp_path):
    count = 10_000 if IS_FULL else 600
    expected = answers_of_triton("types", count, tmp_path, TRITON_INTERPRET="0")
    assert count / 3 < sum(each is not None for each in expected) < len(expected)

    def read(kernel):
        kernel.warmup(grid=(1,))

    with lw.device("sim"):
        found = [cases.type_of(triton, each, tmp_path, read) for each in cases.expressions(count)]
    rows = zip(cases.expressions(count), found, expected, strict=True)
    assert not [f"{text} is {ours}, not {theirs}" for text, ours, theirs in rows if ours != theirs]
