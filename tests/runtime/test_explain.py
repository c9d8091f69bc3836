import sys

import numpy as np
import pytest

import lanewise as lw
from lanewise._reports import roofline as _roofline
from optional import require


def doubled(X, i):
    return 2 * X[i]


@lw.kernel
def lookup(Table, Index, Out):
    i = lw.program_id(0)
    at = Index[i]
    Out[i] = doubled(Table, at)


@lw.kernel
def axpy(X, Y, a: float):
    i = lw.program_id(0)
    Y[i] = a * X[i] + Y[i]


@lw.kernel
def chase(Next, Out, steps: int):
    for i in range(1, steps):
        Out[i] = Next[Out[i - 1]]


def floats(count):
    return np.ones(count, np.float32)


def said_of(explanation, code):
    """The remarks that stand under a line of the listing."""
    lines = [line.partition("|")[2].strip() for line in explanation.splitlines()]
    following = lines[lines.index(code) + 1 :]
    end = next(at for at, line in enumerate(following) if not line.startswith("^"))
    return "\n".join(following[:end])


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(_roofline, "_MEMORY_BYTES", 8 << 20)


def test_remarks_stand_under_their_lines_in_kernels_and_helpers(cpu):
    explanation = lookup[4096].compile(floats(9), np.zeros(4096, np.int32), floats(4096)).explain()
    assert explanation.startswith(f"lookup on cpu ({cpu}): 4096 programs of 1 thread")
    assert "vectorised across programs" in explanation
    assert "load from Index is contiguous" in said_of(explanation, "at = Index[i]")
    assert "Index is proved in bounds at launch" in said_of(explanation, "at = Index[i]")
    assert "Table is gathered" in said_of(explanation, "return 2 * X[i]")
    assert "Table is checked" in said_of(explanation, "return 2 * X[i]")
    (gather,) = (remark for remark in explanation.remarks if "gathered" in remark.text)
    assert gather[:3] == (__file__, doubled.__code__.co_firstlineno + 1, "access")


def test_it_describes_the_variant_for_these_arguments():
    assert "checked" not in axpy[64].compile(floats(64), floats(64), 2.0).explain()
    assert "X is checked" in axpy[64].compile(floats(63), floats(64), 2.0).explain()


def test_a_loop_that_stays_scalar_says_why():
    explanation = chase[1].compile(np.zeros(99, int), np.zeros(99, int), 99).explain()
    assert "the loop stays scalar: " in said_of(explanation, "for i in range(1, steps):")


def test_a_kernel_on_the_simulator_is_explained_for_the_cpu_but_has_no_roofline(sim):
    compiled = axpy[64].compile(floats(64), floats(64), 2.0)
    assert "as it would be compiled for cpu" in compiled.explain()
    with pytest.raises(lw.DeviceError, match="no roofline for device 'sim'"):
        compiled.explain(1e-3)


def test_a_timing_places_the_kernel_under_measured_roofs(small_memory):
    count = 1 << 16
    arguments = floats(count), floats(count), 0.0
    timing = lw.benchmark(axpy[count], *arguments, repeats=5)
    explanation = axpy[count].compile(*arguments).explain(timing)
    roofline = explanation.roofline
    assert roofline[:3] == (timing.median, 2 * count, 3 * 4 * count)
    assert roofline.working_set == 2 * 4 * count
    assert roofline.limit == "bandwidth" and "The lower roof is bandwidth" in explanation
    # No core does more than 128 flops a cycle, which a loop that was optimised away would seem to.
    assert 0 < roofline.peak_flops < lw.get_num_threads() * 128 * 7e9
    assert roofline.efficiency == pytest.approx(
        12 * count / timing.median / roofline.peak_bandwidth
    )


def test_work_that_depends_on_the_data_is_not_guessed(small_memory):
    @lw.kernel
    def halve(X):
        while X[0] > 1:
            X[0] /= 2

    compiled = halve[1].compile(floats(1))
    assert compiled.explain(1e-3).roofline is None
    assert "cannot be counted" in compiled.explain(1e-3)
    assert compiled.explain(1e-3, flops=1e6, bytes=8).roofline.limit == "arithmetic"


def test_the_plot_marks_the_kernel(small_memory, tmp_path, monkeypatch):
    compiled = axpy[4096].compile(floats(4096), floats(4096), 2.0)
    with pytest.raises(ValueError, match="needs a timing"):
        compiled.explain().plot()
    with monkeypatch.context() as patch, pytest.raises(ImportError, match="pip install matplotlib"):
        patch.setitem(sys.modules, "matplotlib.figure", None)
        compiled.explain(1e-6).plot()
    require("matplotlib")
    figure = compiled.explain(1e-6).plot(tmp_path / "roofline.png")
    assert figure.axes[0].lines[-1].get_xydata()[0] == pytest.approx([1 / 6, 8.192])
    assert (tmp_path / "roofline.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("timing", [0, -1.0, float("nan"), float("inf"), "1 ms", True])
def test_a_timing_must_be_a_time(timing):
    with pytest.raises((TypeError, ValueError), match="a timing in seconds must be"):
        axpy[4].compile(floats(4), floats(4), 2.0).explain(timing)


def test_every_remark_of_a_kernel_that_returns_before_a_barrier_has_a_line():
    @lw.kernel
    def leave(X):
        for step in range(3):
            if X[lw.local_id(0)] == step:
                return
            lw.barrier()

    remarks = leave[(1,), (64,)].compile(np.zeros(64)).explain().remarks
    assert remarks
    assert all(line > 0 for _, line, _, _ in remarks)
