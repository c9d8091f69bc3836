"""The fixtures that put a test on each device, and the settings that every test runs under."""

import contextlib
import os
import signal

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


@contextlib.contextmanager
def _running_on(name):
    if name != "sim" and not _core.named_cpu_target(name).runs_on_host():
        pytest.skip(f"this CPU lacks {name}")
    device_name = "sim" if name == "sim" else "cpu"
    with pytest.MonkeyPatch.context() as patch:
        # The variables also reach the threads and processes that the test starts.
        patch.setenv("LANEWISE_DEVICE", device_name)
        if name != "sim":
            patch.setenv("LANEWISE_CPU", name)
        with lw.device(device_name) as current:
            yield current


@pytest.fixture(params=["sim", *CPU_TARGETS])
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
def sim():
    """Runs the test on the simulator alone."""
    with _running_on("sim") as current:
        yield current
