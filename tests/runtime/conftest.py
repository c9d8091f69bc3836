"""Fixtures for tests that need a process or a cache of their own."""

import os
import subprocess
import sys
import textwrap

import pytest

import lanewise as lw
from lanewise import _core
from lanewise._compile import llvm
from optional import unavailable

_PRELUDE = """\
import os, signal, sys, threading, time
import numpy as np
import lanewise as lw

@lw.kernel
def add(A, B, Out):
    i = lw.program_id(0)
    Out[i] = A[i] + B[i]

def check_add(n=1000):
    x = np.arange(n, dtype=np.float32)
    out = np.empty_like(x)
    add[n](x, x, out)
    assert np.array_equal(out, x + x)

def pool_threads():
    names = (open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task"))
    return sum(name.strip() == "lanewise-pool" for name in names)
"""


class Scripts:
    """Runs programs in fresh interpreters. Each has `add`, `check_add` and `pool_threads`."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, body, first="", **variables):
        path = self.folder / f"script{len(self.started)}.py"
        path.write_text(f"{first}\n{_PRELUDE}\n{textwrap.dedent(body)}")
        pipe = subprocess.PIPE
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
        process = subprocess.Popen(
            [sys.executable, path], stdout=pipe, stderr=pipe, text=True, env=environment
        )
        self.started.append(process)
        return process

    @staticmethod
    def finish(process):
        output, errors = process.communicate(timeout=180)
        assert process.returncode == 0, errors
        return output.strip()

    def run(self, body, first="", **variables):
        return self.finish(self.start(body, first, **variables))


@pytest.fixture
def scripts(tmp_path):
    runner = Scripts(tmp_path)
    yield runner
    for process in runner.started:
        with process:  # Leaving it closes the pipes, and waits.
            process.kill()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, in memory and on disk. Gives the folder that entries go to."""
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("LANEWISE_CACHE_SIZE", raising=False)
    _core.forget_compiled_code()
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def compilations(monkeypatch, cache):
    """The list of targets that LLVM has compiled for during the test."""
    targets = []
    compile_object = llvm.object_code

    def counting(text, target):
        targets.append(target.name)
        return compile_object(text, target)

    monkeypatch.setattr(llvm, "object_code", counting)
    return targets


@pytest.fixture
def four_threads():
    """A pool of several threads, however many cores there are."""
    before = lw.get_num_threads()
    lw.set_num_threads(4)
    yield
    lw.set_num_threads(before)


@pytest.fixture(params=["sim", "cpu"])
def either_device(request):
    """For behaviour that the vector width has no part in."""
    with lw.device(request.param) as current:
        yield current


@pytest.fixture(scope="session")
def _pocl_cache(tmp_path_factory):
    """PoCL reads the variable once, and would otherwise fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        if "POCL_CACHE_DIR" not in os.environ:
            patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        yield


@pytest.fixture
def opencl(_pocl_cache):
    """Runs the test on the first OpenCL device, which stands for all that have their own memory."""
    if lw.device_count("opencl") == 0:
        unavailable("an OpenCL device", "apt-get install pocl-opencl-icd")
    with lw.device("opencl") as current:
        yield current
