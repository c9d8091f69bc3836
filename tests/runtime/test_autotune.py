import io
import json
import os
import pathlib
import shutil
import signal
import sys
import threading
import time

import numpy as np
import pytest

import lanewise as lw
from lanewise._tuning import trials

FIXTURE = pathlib.Path(__file__).parent / "fixtures" / "tuning_v1.json"
FIXTURE_NAME = "3294a56d0f94e47cf73a8a8cb55bb3e0d4717f1dbe93a1120355629a4a5f78dc.json"

# The fixture was stored for this text, which must stay as it is.
SOURCE = """
def bump(value):
    return value + STEP

def increment(X, N: int, BLOCK: lw.constexpr):
    for i in range(lw.program_id(0) * BLOCK, min(N, (lw.program_id(0) + 1) * BLOCK)):
        X[i] = bump(X[i])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    return tmp_path / "tuning"


def make(blocks=(4, 16), source=SOURCE, step=1, key=("N",)):
    configs = [lw.Config(BLOCK=block) for block in blocks]
    return lw.autotune(configs, key, repeats=2)(lw.kernel_from_source(source, {"STEP": step}))


def grid(meta):
    return -(-meta["N"] // meta["BLOCK"])


def launch(kernel, count=32, dtype=np.float32):
    x = np.zeros(count, dtype)
    kernel[grid](x, count)
    return x


def tuned(kernel, *configs, **options):
    return lw.autotune(list(configs), repeats=3, **options)(kernel)


@lw.kernel
def fill(Out, COUNT: lw.constexpr):
    assert COUNT != 13, "unlucky"
    for i in range(COUNT):
        Out[i] += 1


def test_an_in_place_kernel_is_applied_once_by_each_launch(device):
    kernel, x = make(), np.zeros(37, np.float32)
    assert kernel.best_config is None
    for launches in (1, 2):
        kernel[grid](x, N=37)
        assert x.tolist() == [launches] * 37
    assert len(kernel.results) == 1
    assert kernel.best_config == kernel.results[0].config


@pytest.mark.parametrize("works", [(1, 200_000), (200_000, 1)])
def test_the_fastest_config_wins(works):
    @lw.kernel
    def churn(X, WORK: lw.constexpr):
        for _ in range(WORK):
            X[0] = lw.sqrt(X[0] + 1)

    kernel = tuned(churn, *(lw.Config(WORK=work) for work in works))
    kernel[1](np.zeros(1, np.float32))
    assert kernel.best_config == lw.Config(WORK=1)


def test_overlapping_and_strided_arguments_end_as_after_one_plain_launch(device):
    @lw.kernel
    def chain(In, Out, Other, UNUSED: lw.constexpr):
        for i in range(In.size):
            Out[i] = In[i] + Out[i] + Other[i]
            # A trial that lost the overlap, or began from another's result, would stop here.
            assert Out[i] == i + 1

    def views(memory):
        return memory[:-2:2], memory[2::2], np.broadcast_to(memory[1], 10)

    memory, expected = np.zeros(22, np.int32), np.zeros(22, np.int32)
    memory[1] = expected[1] = 1
    chain[1](*views(expected), 0)
    tuned(chain, lw.Config(UNUSED=0), lw.Config(UNUSED=1))[1](*views(memory))
    np.testing.assert_array_equal(memory, expected)


def test_num_warps_gives_the_threads_unless_the_subscript_names_them(device):
    @lw.kernel
    def report(Out):
        if lw.local_id(0) == 0:
            Out[lw.program_id(0)] = lw.group_size(0)

    kernel, out = tuned(report, lw.Config(num_warps=2), lw.Config(num_warps=3)), np.zeros(3, int)
    kernel[lambda meta: meta["num_warps"]](out)
    warps = kernel.best_config.num_warps
    assert out.tolist() == ([32 * warps] * warps + [0])[:3]
    kernel[(3,), (5,)](out)
    assert out.tolist() == [5] * 3


def test_failing_configs_are_skipped_and_reported_and_leave_no_trace(device):
    kernel = tuned(fill, lw.Config(COUNT=13), lw.Config(COUNT=9), lw.Config(COUNT=4))
    out = np.zeros(4, np.int32)
    with pytest.warns(lw.TuningWarning, match="skipped 2 of 3") as caught:
        kernel[1](out)
    message = str(caught[0].message)
    assert "unlucky" in message and "Config(COUNT=9): BoundsError" in message
    assert caught[0].filename == __file__
    assert out.tolist() == [1] * 4
    assert [seconds is None for seconds in kernel.results[0].seconds] == [True, True, False]


def test_if_all_configs_fail_the_error_gives_each_cause(folder):
    out = np.zeros(4, np.int32)
    with pytest.raises(lw.Error, match=r"(?s)all 2 configs failed.*unlucky.*COUNT=9.*Bounds"):
        tuned(fill, lw.Config(COUNT=13), lw.Config(COUNT=9))[1](out)
    with pytest.raises(lw.BoundsError, match="all 2 configs failed"):
        tuned(fill, lw.Config(COUNT=8), lw.Config(COUNT=9))[1](out)
    assert not out.any() and not folder.exists()


def test_a_config_does_not_win_by_launching_nothing(folder):
    kernel, x = make(blocks=(4, 64)), np.zeros(32, np.float32)
    kernel[grid](x, 0)
    assert kernel.results == [] and not folder.exists()
    with pytest.warns(lw.TuningWarning, match="its grid is empty"):
        kernel[lambda meta: 32 // meta["BLOCK"]](x, 32)
    assert x.tolist() == [1] * 32


def test_ctrl_c_during_tuning_leaves_the_tensors_as_they_were():
    @lw.kernel
    def endless(X, STEP: lw.constexpr):
        while lw.atomic_add(X, STEP) >= 0:
            pass

    x = np.zeros(1, np.int64)
    endless[1].compile(x, 1)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        tuned(endless, lw.Config(STEP=1), lw.Config(STEP=2))[1](x)
    timer.join()
    assert x[0] == 0


def test_threads_that_meet_a_new_key_together_tune_once_and_lose_no_write():
    @lw.kernel
    def count(Total, UNUSED: lw.constexpr):
        lw.atomic_add(Total, 1)

    kernel = tuned(count, lw.Config(UNUSED=0), lw.Config(UNUSED=1))
    total, done = np.zeros(1, np.int64), threading.Event()
    threads = [threading.Thread(target=lambda: (kernel[1](total), done.set())) for _ in range(4)]
    for thread in threads:
        thread.start()
    plain_launches = 0
    while any(thread.is_alive() for thread in threads):
        count[1](total, 0)
        plain_launches += 1
        done.wait(0.0005)
    assert (total[0], len(kernel.results)) == (4 + plain_launches, 1)


def test_a_known_key_runs_no_python():
    kernel, x = make(), np.zeros(32, np.float32)
    kernel[8](x, 32)
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        kernel[8](x, 32)
    finally:
        sys.setprofile(None)
    assert calls == []


def test_a_tensor_in_the_key_stands_for_its_shape():
    kernel = make(key=["X"])
    for count in (32, 32, 48):
        launch(kernel, count)
    assert [result.key for result in kernel.results] == [{"X": (32,)}, {"X": (48,)}]


def test_a_winner_is_found_again_wherever_the_kernel_stands():
    first, second = make(), make(source="# moved down\n" + SOURCE)
    launch(first)
    launch(second)
    assert second.results == [first.results[0]._replace(from_disk=True)]
    second.retune()
    launch(second)
    assert not second.results[0].from_disk


@pytest.mark.parametrize(
    "changes, arguments",
    [
        ({"blocks": (4, 8)}, {}),
        ({"blocks": (16, 4)}, {}),
        ({"source": SOURCE.replace("value + STEP", "STEP + value")}, {}),
        ({"source": SOURCE.replace("bump(X[i])", "bump(X[i] * 1)")}, {}),
        ({"step": 2}, {}),
        ({}, {"count": 48}),
        ({}, {"dtype": np.int32}),
    ],
)
def test_a_winner_is_not_used_for_another_problem(sim, changes, arguments):
    launch(make())
    kernel = make(**changes)
    launch(kernel, **arguments)
    assert not kernel.results[0].from_disk


def test_each_device_and_each_value_of_a_global_has_its_own_winner():
    kernel = make()
    for name in ("cpu", "sim", "cpu"):
        with lw.device(name):
            launch(kernel)
    assert [result.device for result in kernel.results] == ["cpu", "sim"]
    kernel.__wrapped__.__globals__["STEP"] = 5
    assert launch(kernel).tolist() == [5] * 32
    assert len(kernel.results) == 3


def test_a_result_stored_in_version_1_is_still_used(sim, folder):
    folder.mkdir(mode=0o700)
    shutil.copyfile(FIXTURE, folder / FIXTURE_NAME)
    (folder / FIXTURE_NAME).chmod(0o600)
    kernel, stored = make(), json.loads(FIXTURE.read_text())
    launch(kernel)
    assert kernel.results[0].seconds == tuple(stored["seconds"])
    assert kernel.best_config == kernel.configs[stored["winner"]]


def test_a_damaged_result_costs_only_a_tuning(sim, folder):
    launch(make())
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    document = json.loads(whole)
    other_winner = json.dumps(document | {"winner": 1 - document["winner"]}).encode()
    for damaged in (b"", whole[:-20], b"\xff" * 99, b"[" * 100_000, b"[1]", b"null", other_winner):
        path.write_bytes(damaged)
        kernel = make()
        assert launch(kernel).tolist() == [1] * 32
        assert not kernel.results[0].from_disk
    assert json.loads(path.read_bytes())["problem"] == document["problem"]


def test_tuning_works_where_nothing_can_be_stored(folder):
    folder.write_text("in the way")
    assert launch(make()).tolist() == [1] * 32


def test_tuned_kernels_compile_queue_and_record_like_others():
    kernel, x = make(), lw.zeros(48)
    assert "increment" in kernel[grid].compile(x, 32).explain()
    with lw.profile() as profile:
        with lw.graph() as graph:
            kernel[grid](x, 32)
        graph.run(N=48)
        kernel[grid].enqueue(x, 16)
    assert x.numpy().tolist() == [2] * 16 + [1] * 32
    assert [result.key["N"] for result in kernel.results] == [32, 48, 16]
    assert profile.kernels["increment"].calls == 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_shown_progress(sim, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(trials, "_QUIET_SECONDS", 0.01)
    make()[lambda meta: time.sleep(0.02) or 8](np.zeros(32), 32)
    if is_terminal:
        assert "tuning increment: 2/2, best " in stream.getvalue()
        assert stream.getvalue().endswith("\r\x1b[K")
    else:
        assert stream.getvalue() == ""


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: lw.autotune([], []), "at least one config"),
        (lambda: lw.autotune([{"COUNT": 1}], []), "must hold lw.Config"),
        (lambda: lw.autotune(fill), "configs must be a list"),
        (lambda: lw.autotune([lw.Config()], "N"), "key must be a list"),
        (lambda: lw.autotune(iter(lw.Config, None)), "more than 4096"),
        (lambda: lw.Config(num_warps=33), "from 1 to 32"),
        (lambda: lw.Config(16), "by name"),
        (lambda: tuned(print, lw.Config()), "above @lw.kernel"),
        (lambda: tuned(make(), lw.Config()), "not yet tuned"),
        (lambda: tuned(fill, lw.Config(CONT=1)), "'CONT', which is no parameter"),
        (lambda: tuned(fill, lw.Config(COUNT=1), key=["M"]), "'M', which is no parameter"),
        (lambda: tuned(fill, lw.Config(COUNT=1), key=["COUNT"]), "cannot be in the key"),
        (lambda: tuned(fill, lw.Config(COUNT=1), lw.Config()), "has no value for 'COUNT'"),
        (lambda: make()[1](np.zeros(4), 4, BLOCK=4), "'BLOCK' is tuned"),
        (lambda: make()[1](np.zeros(4)), "'N' got no value"),
        (lambda: make()[1](np.zeros(4), "4"), "'N' needs an int"),
    ],
)
def test_mistakes_are_reported_at_the_users_line(mistake, message):
    with pytest.raises(lw.Error, match=message) as caught:
        mistake()
    own_frames = [entry for entry in caught.traceback if str(entry.path) == __file__]
    assert (caught.value.file, caught.value.line) == (__file__, own_frames[-1].lineno + 1)
