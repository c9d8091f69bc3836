"""The fixtures that put a test on each device, and the settings that every test runs under."""

import contextlib
import os
import re
import signal
import warnings

import numpy as np
import pytest

import lanewise as lw
from lanewise import _core

os.environ["LANEWISE_VERIFY"] = "1"
# A shell's background job starts with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

CPU_TARGETS = (
    ["neon"] if _core.named_cpu_target("neon").runs_on_host() else ["avx512", "avx2", "sse"]
)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANEWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _warnings_fail_child_processes():
    """pytest's own filters, in pyproject.toml, reach only its own process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONWARNINGS", "error")
        yield


def pytest_addoption(parser):
    parser.addoption("--device", help="run the tests that take the `device` fixture on this alone")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames and not _chooses_devices(metafunc):
        chosen = metafunc.config.getoption("device")
        metafunc.parametrize("device", [chosen] if chosen else ["sim", *CPU_TARGETS], indirect=True)


def _chooses_devices(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    return any("device" in re.findall(r"\w+", str(mark.args[0])) for mark in marks)


@contextlib.contextmanager
def _running_on(name):
    is_width = name in CPU_TARGETS
    if is_width and not _core.named_cpu_target(name).runs_on_host():
        pytest.skip(f"this CPU lacks {name}")
    device_name = "cpu" if is_width else name
    with pytest.MonkeyPatch.context() as patch:
        # The variables also reach the threads and processes that the test starts.
        patch.setenv("LANEWISE_DEVICE", device_name)
        if is_width:
            patch.setenv("LANEWISE_CPU", name)
        with lw.device(device_name) as current:
            yield current


@pytest.fixture
def device(request):
    """Runs the test on `sim` and at each CPU width. Gives the device, which equals its name."""
    with _running_on(request.param) as current:
        yield current


@pytest.fixture(params=CPU_TARGETS)
def cpu(request):
    """Runs the test at each CPU width. Gives the width's name, as in `LANEWISE_CPU`."""
    with _running_on(request.param):
        yield request.param


@pytest.fixture
def special_values():
    """For tests that make infinities and NaNs on purpose, of which NumPy and `sim` would warn."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.DivisionByZeroWarning)
        yield


@pytest.fixture
def sim():
    """Runs the test on the simulator alone."""
    with _running_on("sim") as current:
        yield current


@pytest.fixture
def traces(monkeypatch):
    """Gains the shapes of the arrays each time that the Python of a user's fused function runs."""
    from lanewise import _core
    from lanewise._launch import tracing

    def note(function, values, inputs, *others, **named):
        if not function._is_built_in:
            arrays = (tracing.Input(*each) for each in inputs)
            found.append([tuple(each.sizes) for each in arrays if each.kind == tracing.ARRAY_INPUT])
        return trace(function, values, inputs, *others, **named)

    found, trace = [], tracing.trace
    monkeypatch.setattr(_core.hooks, "trace", note)
    return found
