"""Timed launches, `lw.benchmark` and `lw.profile`."""

import json
import threading
import time

import numpy as np
import pytest

import lanewise as lw


@lw.kernel
def increment(X):
    X[lw.program_id(0)] += 1


@lw.kernel
def churn(X, steps: int):
    for _ in range(steps):
        X[0] = lw.sqrt(X[0] + 1)


def test_a_timed_launch_runs_once_and_fits_within_the_wall_clock(device):
    x = np.zeros(8)
    start = time.perf_counter()
    seconds = increment[8].timed(x)
    assert 0 < seconds < time.perf_counter() - start
    assert x.tolist() == [1] * 8


@pytest.mark.parametrize("kind", ["launch", "graph", "function"])
def test_benchmark_runs_its_target_as_often_as_it_says(device, kind):
    x = lw.zeros(1, dtype=lw.Int64)
    target, *arguments = {
        "launch": (increment[1], x),
        "graph": (lw.graph().add(increment[1], x),),
        "function": (increment[1].enqueue, x),
    }[kind]
    timing = lw.benchmark(target, *arguments, warmup=2, repeats=7)
    assert (x.item(), timing.repeats, len(timing.samples)) == (9, 7, 7)
    assert 0 < timing.min <= timing.median == float(timing) <= timing.max


def test_brief_calls_are_timed_in_groups():
    x = np.zeros(1, np.int64)
    timing = lw.benchmark(increment[1], x)
    assert 5 <= len(timing.samples) <= timing.repeats < x[0]
    # The samples are times for one call, so together they fit the measurement's fifth of a second.
    assert timing.min * timing.repeats < 5


def test_benchmark_of_a_function_includes_its_sleep_and_what_it_queues():
    assert lw.benchmark(time.sleep, 0.01, repeats=2, warmup=0).min >= 0.01
    x = np.zeros(1, np.float32)
    with lw.profile() as profile:
        timing = lw.benchmark(churn[1].enqueue, x, steps=1_000_000, repeats=1, warmup=0)
    assert timing.median >= profile.kernels["churn"].seconds


def test_a_timing_has_numpys_median_and_interquartile_range():
    samples = np.random.default_rng(0).exponential(1e-6, 50)
    timing = lw.Timing(tuple(samples.tolist()), 50)
    lower, middle, upper = np.percentile(samples, [25, 50, 75])
    assert (timing.median, timing.spread) == pytest.approx((middle, upper - lower), rel=1e-12)
    assert repr(lw.Timing((0.0025,), 1)) == "2.5 ms (spread 0 ns, min 2.5 ms, 1 repeats)"


@pytest.mark.parametrize(
    "target, options, error, message",
    [
        (increment, {}, lw.LaunchError, "a kernel with no grid"),
        (None, {}, TypeError, "Pass the arguments after it"),
        (increment[1], {"repeats": 0}, ValueError, "repeats must be from 1"),
        (increment[1], {"repeats": 10**12}, ValueError, "to 10,000,000"),
        (increment[1], {"warmup": 1.5}, TypeError, "warmup must be an int"),
        (increment[2], {}, lw.BoundsError, "in kernel 'increment'"),
    ],
)
def test_benchmark_refuses_bad_input(target, options, error, message):
    with pytest.raises(error, match=message):
        lw.benchmark(target, np.zeros(1), **options)


def test_a_profile_sees_plain_queued_replayed_and_other_threads_launches(device):
    x = np.zeros(100, np.float32)
    graph = lw.graph().add(increment[100], x).add(churn[1], x, 10)
    increment[100].enqueue(x)
    with lw.profile() as profile:
        increment[100](x)
        graph.run()
        thread = threading.Thread(target=increment[50], args=(x,))
        thread.start()
        thread.join()
        graph.enqueue()
    increment[100](x)
    kernels = profile.kernels
    assert {name: each.calls for name, each in kernels.items()} == {"increment": 4, "churn": 2}
    assert len({launch.thread for launch in profile.launches}) == 3
    (threaded,) = (launch for launch in profile.launches if launch.grid == (50, 1, 1))
    assert threaded.thread == thread.native_id
    own = [launch.seconds for launch in profile.launches if launch.name == "increment"]
    assert kernels["increment"][2:5] == pytest.approx((sum(own), min(own), max(own)))
    assert kernels["increment"].bytes == (350 * 2 * 4 if device == "cpu" else 0)


def test_profiles_nest_and_can_be_entered_again():
    x = np.zeros(1)
    with lw.profile() as outer:
        with lw.profile() as inner:
            increment[1](x)
        increment[1](x)
        with pytest.raises(RuntimeError, match="already recording"), outer:
            pass
        increment[1](x)
    with inner:
        increment[1](x)
    assert (outer.kernels["increment"].calls, inner.kernels["increment"].calls) == (3, 2)


def test_the_table_has_a_row_for_each_kernel_from_the_longest():
    x = np.zeros(4, np.float32)
    with lw.profile() as profile:
        increment[4](x)
        increment[4](x)
        churn[1](x, 10)
    header, *rows, total = (line.split() for line in str(profile).splitlines())
    assert header == ["kernel", "calls", "time", "share", "mean", "min", "max", "bandwidth"]
    longest_first = sorted(profile.kernels.values(), key=lambda kernel: -kernel.seconds)
    assert [row[:2] for row in rows] == [[each.name, str(each.calls)] for each in longest_first]
    assert all(row[-1].endswith("B/s") for row in rows) and total[:2] == ["total", "3"]
    assert lw.profile().table().splitlines()[1].split() == ["total", "0", "0", "ns"]


def test_the_trace_is_json_in_microseconds_whatever_a_kernel_is_called(tmp_path):
    def function(X):
        X[0] = 1

    function.__name__ = name = 'a"b\\\n\x1b[2Jé'
    kernel = lw.kernel(function)
    with lw.profile() as profile:
        kernel[1](np.zeros(1))
        time.sleep(0.01)
        kernel[1](np.zeros(1))
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event["ph"] == "X")
    assert (first["name"], first["tid"]) == (name, threading.get_native_id())
    assert second["ts"] - first["ts"] - first["dur"] >= 10_000
    assert {"name": "MainThread"} in [event["args"] for event in events if event["ph"] == "M"]
    assert "\x1b" not in profile.table() and len(profile.table().splitlines()) == 3


def test_a_long_profile_keeps_exact_totals_in_bounded_memory():
    with lw.profile() as profile:
        lw.benchmark(increment[1], np.zeros(1), warmup=1_000_009, repeats=1)
    assert profile.kernels["increment"].calls == 1_000_010
    assert len(profile._native.events()) == 1_000_000


@pytest.mark.parametrize(("arguments", "keywords"), [((5,), {}), ((), {"repeat": 5})])
def test_a_misspelt_number_of_runs_is_told_its_name(arguments, keywords):
    with pytest.raises(TypeError, match="repeats="):
        lw.benchmark(lambda: None, *arguments, **keywords)
