"""A long compilation shows on a terminal, and nowhere else."""

import io
import sys
import time

import pytest

import lanewise as lw
from lanewise._compile import llvm, progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_wait_shows_a_line_and_clears_it(monkeypatch, tmp_path, is_terminal):
    stream, build = io.StringIO(), llvm.object_code
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(llvm, "object_code", lambda *given: time.sleep(0.3) or build(*given))
    lw.fuse(lambda x: x * 41 + is_terminal)(lw.ones(3, device="cpu")).numpy()
    assert ("compiling kernel" in stream.getvalue()) == is_terminal
    assert stream.getvalue().endswith("\r\x1b[K") == is_terminal
