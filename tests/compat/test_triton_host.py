"""Launching, checking and tuning Triton kernels, and installing the alias."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import lanewise as lw
import optional
from lanewise.compat import install, triton
from lanewise.compat.triton import language as tl


@triton.jit
def copy(X, Out, shift, BLOCK: tl.constexpr = 4):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + at, tl.load(X + at + shift))


@pytest.fixture
def torch():
    return optional.require("torch")


def run_script(folder, text, *options):
    (script := folder / "script.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "lanewise", "run", *options, script]
    child = subprocess.run(command, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-3000:]
    return child.stdout.split()


def test_the_alias_is_installed_only_on_request(tmp_path):
    text = """
        import importlib.util, locomp, lanewise.compat
        lanewise.compat.install()
        spec = importlib.util.find_spec("triton")
        print(spec is not None and "compat" in spec.origin)
        lanewise.compat.install("triton")
        import triton.language as tl
        from triton.language.extra.cuda.libdevice import tanh
        from triton.runtime import driver
        print(tl.__name__, driver.active.get_current_target().backend)
    """
    assert run_script(tmp_path, text) == ["False", "lanewise.compat.triton.language", "cpu"]
    assert run_script(tmp_path, text, "--triton")[0] == "True"
    with pytest.raises(ValueError, match="no alias called 'tritium'"):
        install("tritium")


def test_a_name_that_is_missing_says_so():
    with pytest.raises(AttributeError, match=r"triton alias does not implement 'triton\.compile'"):
        _ = triton.compile


def test_a_view_is_a_pointer_into_its_storage(device, torch):
    for whole in (torch.arange(12.0), lw.tensor(np.arange(12, dtype=np.float32))):
        out = np.zeros(4, np.float32)
        copy[(1,)](whole[4::3], out, -2)
        assert out.tolist() == [2, 3, 4, 5]
        for shift, index in ((5, 12), (-5, -1)):
            with pytest.raises(lw.BoundsError, match=f"index {index} .* storage of X") as caught:
                copy[(1,)](whole[4:6], out, shift)
            assert caught.value.file == __file__ and "tl.load(X + at + shift)" in str(caught.value)


def test_a_block_is_loaded_whole_before_an_alias_of_it_is_stored(device):
    x = np.arange(65.0)
    copy[(1,)](x, x[1:], 0, BLOCK=64)
    assert x.tolist() == [0, *range(64)]


def test_autograd_is_told_nothing_of_a_launch(torch):
    x, out = torch.ones(4, requires_grad=True), torch.zeros(4)
    copy[(1,)](x, out, 0)
    assert out.tolist() == [1] * 4 and not out.requires_grad and out._version == 0


def test_the_simulator_reports_races_and_unwritten_memory(sim):
    x = np.zeros(9)
    with pytest.raises(lw.RaceError):
        copy[(2,)](x, x, 1)
    with pytest.raises(lw.UninitializedError):
        copy[(1,)](lw.empty(4), np.zeros(4), 0)


def test_a_launch_goes_through_run_and_refuses_what_does_not_fit(monkeypatch):
    x, calls, run = np.zeros(4), [], copy.run
    monkeypatch.setattr(copy, "run", lambda *a, **k: calls.append(k) or run(*a, **k))
    copy[lambda meta: (meta["shift"] + 1,)](x, x, shift=0, num_warps=8, num_stages=2)
    assert calls[0]["num_warps"] == 8 and calls[0]["warmup"] is False
    with pytest.raises(lw.LaunchError, match="colour") as caught:
        copy[(1,)](x, x, 0, colour=1)
    with pytest.raises(lw.LaunchError, match="'X' needs a tensor or a number") as caught:
        copy[(1,)]({}, x, 0)
    assert caught.value.file == __file__


def test_a_compiled_kernel_launches_explains_and_exports(tmp_path):
    x, out = np.arange(8.0), np.zeros(8)
    compiled = copy.warmup(x, out, 0, BLOCK=8, grid=(1,))
    assert not out.any() and "define" in compiled.asm["llvm"]
    with lw.profile() as profile:
        compiled[(1, 1, 1)](x, out, 0)
    assert (out == x).all() and "copy" in str(profile)
    assert "tl.load(X + at + shift)" in str(compiled.explain())
    assert any(
        "lw_copy" in path.read_text() for path in compiled.export(tmp_path) if path.suffix == ".h"
    )
    assert "__global__" in compiled.source("cuda")


def test_a_kernel_can_be_given_another_text():
    patched, out = triton.JITFunction(copy.fn), np.zeros(4)
    patched._unsafe_update_src(patched.src.replace("tl.load(X + at + shift)", "at * shift"))
    patched[(1,)](out, out, 3)
    assert out.tolist() == [0, 3, 6, 9]


def make_tuned(configs, **options):
    @triton.autotune(configs, ["n"], **options)
    @triton.heuristics({"IS_EVEN": lambda given: given["n"] % given["BLOCK"] == 0})
    @triton.jit
    def count(X, n, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr, STAGES: tl.constexpr = 1):
        tl.static_assert(BLOCK != 2)
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(X + at, 1, mask=None if IS_EVEN else at < n)

    def launch(x):
        count[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x))
        return x

    return count, launch


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LANEWISE_TUNING_SECONDS", "100")


def test_tuning_times_each_code_once_and_stores_the_winner(empty_cache):
    configs = [
        triton.Config({"BLOCK": block, "STAGES": stages}, num_warps=warps)
        for block in (2, 16, 64)
        for stages in (1, 2)
        for warps in (4, 8)
    ]
    trials = []
    kernel, launch = make_tuned(configs, post_hook=lambda given, exception: trials.append(given))
    assert (launch(np.zeros(100, np.int32)) == 1).all()
    assert sorted(each.kwargs["BLOCK"] for each in kernel.configs_timings) == [16, 64]
    assert len(trials) == 6 and list(kernel.cache.values()) == [kernel.best_config]

    again, launch = make_tuned(configs, post_hook=lambda given, exception: trials.append(given))
    assert (launch(np.zeros(100, np.int32)) == 1).all()
    assert len(trials) == 6 and again.best_config == kernel.best_config


def test_tuning_stops_when_its_budget_is_spent(empty_cache, monkeypatch):
    monkeypatch.setenv("LANEWISE_TUNING_SECONDS", "0")
    kernel, launch = make_tuned([triton.Config({"BLOCK": block}) for block in (16, 32, 64)])
    launch(np.zeros(100, np.int32))
    assert len(kernel.configs_timings) == 1


def test_tuning_prunes_resets_and_runs_a_single_configs_hook(empty_cache):
    configs = [triton.Config({"BLOCK": block}) for block in (16, 32, 64)]
    pruning = {"early_config_prune": lambda configs, named, **_: configs[: named["n"] // 50]}
    kernel, launch = make_tuned(configs, prune_configs_by=pruning, reset_to_zero=["X"])
    assert (launch(np.full(100, 7, np.int32)) == 1).all()
    assert set(kernel.configs_timings) == set(configs[:2])

    _, launch = make_tuned(
        [triton.Config({"BLOCK": 16}, pre_hook=lambda given: given["X"].fill(3))]
    )
    assert (launch(np.zeros(20, np.int32)) == 4).all()


def test_perf_report_tabulates_what_do_bench_measures(capsys):
    table = triton.testing.Benchmark(["n"], [1, 2], "who", [10], ["ours"], "speeds", {})

    @triton.testing.perf_report(table)
    def measure(n, who):
        low, high = triton.testing.do_bench(lambda: None, 0, 1, quantiles=[0.2, 0.8])
        return n * who + (0 < low <= high < 100), low, high

    measure.run(print_data=True)
    assert capsys.readouterr().out.split() == ["speeds:", "n", "ours", "1", "11", "2", "21"]


def test_torch_compile_works_beside_the_alias_and_around_a_launch(tmp_path, torch):
    text = """
        import warnings
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        import torch, triton, triton.language as tl

        @triton.jit
        def double(X, BLOCK: tl.constexpr):
            at = tl.arange(0, BLOCK)
            tl.store(X + at, tl.load(X + at) * 2)

        @torch.compile
        def function(x):
            y = x + 1
            double[(1,)](y, BLOCK=4)
            return y + 1

        sums = [function(each).sum().item() for each in (torch.ones(4), torch.zeros(4))]
        print(triton.__name__, *sums)
    """
    assert run_script(tmp_path, text, "--triton") == ["lanewise.compat.triton", "20.0", "12.0"]
