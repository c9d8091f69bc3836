"""`lanewise selftest`: what it covers, what it prints, and that it can fail."""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import _selftest
from lanewise._cli import commands as _cli
from lanewise._selftest.check import Status, check

from .isolation import isolated
from .mocks import Mock
from .targets import TARGETS


def test_the_corpus_passes_on_the_cpu(capsys):
    assert _cli.main(["selftest", "--device", "cpu"]) == 0
    assert f"{len(_selftest.CHECKS)} passed, 0 failed" in capsys.readouterr().out


def test_the_corpus_uses_every_built_in_and_dtype():
    text = "".join(path.read_text() for path in Path(_selftest.__file__).parent.glob("*.py"))
    language = {
        name
        for name in dir(lw)
        if isinstance(value := getattr(lw, name), lw.DType)
        or getattr(value, "__module__", "") == "lanewise._arrays.language"
    }
    assert {"simd_sum", "Float16"} <= language
    assert language - set(re.findall(r"lw\.(\w+)", text)) == set()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--device", "abacus"], "abacus"), (["--only", "nothing like it"], "no check has")],
)
def test_a_bad_option_is_named(capsys, arguments, words):
    assert _cli.main(["selftest", *arguments]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("here", "on_sim"),
    [([1.0], [1.0 + 2**-52]), ([0.0], [-0.0]), ([np.nan], [1.0]), ([1], [1, 1]), ([1], [1.0])],
)
def test_the_least_difference_fails_an_exact_check(here, on_sim):
    exact = check()(lambda: [np.array(on_sim if lw.device() == "sim" else here)])
    assert exact.run("cpu").status is Status.FAILED


@pytest.mark.parametrize(
    ("cause", "status"), [("it lacks Float64", Status.UNSUPPORTED), ("it broke", Status.FAILED)]
)
def test_only_a_refused_dtype_excuses_a_check(cause, status):
    def program():
        raise lw.DeviceError(cause)

    assert check(needs=["Float64"])(program).run("cpu").status is status


@isolated
def run_on_an_idle_gpu(target):
    lw.Device(target.device)
    Mock()["skips kernels"] = 1
    with contextlib.redirect_stdout(io.StringIO()) as report:
        return _cli.main(["selftest", "--device", "cuda", "--only", "transpose"]), report.getvalue()


def test_a_gpu_that_answers_wrongly_fails_with_the_first_wrong_element():
    status, report = run_on_an_idle_gpu(target=TARGETS["cuda"])
    assert status == 1
    assert "checking cuda (Mock Ampere; CUDA 13.0" in report
    assert "in 247 of 247 elements: at [0, 0] it is 77.0, not" in report
    assert "0 passed, 2 failed" in report
