"""The devices that QEMU stands in for. tests/devices compares their results with `sim`'s."""

import io
import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from devices.tools import program
from lanewise._cli import commands as _cli

pytestmark = pytest.mark.usefixtures("tools")


@pytest.fixture
def tools():
    for architecture in ("riscv64", "aarch64"):
        program(f"qemu-{architecture}", "qemu-user")
        program(f"{architecture}-linux-gnu-ld", f"binutils-{architecture}-linux-gnu")


@lw.kernel
def axpy(X, Y, factor: float):
    i = lw.program_id(0)
    Y[i] += factor * X[i]


@lw.kernel
def tell(X):
    print("seen", X[lw.program_id(0)])


def check_axpy(count=1001):
    x, y = np.arange(count, dtype=np.float32), np.ones(count, np.float32)
    axpy[count](x, y, 2.0)
    assert np.array_equal(y, 2 * x + 1)


def emulators(parent=None):
    """The living emulators that a process has started, with their command lines."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, fields = status.read_text().rpartition(") ")
            state, starter = fields.split()[:2]
            if "(qemu-" in name and state != "Z" and int(starter) == (parent or os.getpid()):
                found[int(status.parent.name)] = status.with_name("cmdline").read_text()
        except OSError:  # It has ended meanwhile.
            pass
    return found


def loops_of(assembly):
    """The text from each label to the last branch back to it."""
    labels = re.findall(r"^(\.LBB\w+):", assembly, re.MULTILINE)
    found = (
        re.search(rf"{re.escape(label)}:.*{re.escape(label)}\n", assembly, re.S) for label in labels
    )
    return [each[0] for each in found if each]


@pytest.mark.parametrize(("name", "lanes"), [("riscv", 4), ("riscv:256", 8), ("riscv:1024", 8)])
def test_riscv_runs_loops_of_vector_instructions_at_each_length(name, lanes):
    with lw.device(name):
        check_axpy()
        assembly = axpy[4096].compile(lw.empty(4096), lw.empty(4096), 2.0).source("asm")
    assert re.search(rf"vsetivli\s+zero, {lanes}, e32, m1", assembly)
    loops = loops_of(assembly)
    assert [loop for loop in loops if re.search(r"vle32\.v.*vfm(acc|add)\.v.*vse32\.v", loop, re.S)]
    bits = name.partition(":")[2] or 128
    assert [line for line in emulators().values() if f"vlen={bits}," in line]


@pytest.mark.parametrize(("name", "instruction"), [("riscv", "vfmul.v"), ("aarch64", r"fmul\s+v")])
def test_a_fused_function_and_its_gradient_run_as_vector_code(name, instruction):
    function = lw.fuse(lambda x: (lw.tanh(x) * x).sum())
    values = np.linspace(-2, 2, 333, dtype=np.float32)
    x = lw.tensor(values, device=name)
    gradient = lw.grad(function)(x)
    assert gradient.device == name
    expected = np.tanh(values) + values / np.cosh(values) ** 2
    np.testing.assert_allclose(gradient.numpy(), expected, atol=1e-6)
    assert re.search(instruction, "".join(loops_of(function.compile(x).source("asm"))))


def test_emulation_is_labelled(capsys):
    assert repr(lw.Device("riscv:128")) == "<lanewise.Device('riscv'), emulated>"
    assert lw.Device("aarch64").is_emulated
    assert not lw.Device("cpu").is_emulated
    _cli._show("Devices", [row for row in _cli._devices() if row[0] in ("riscv", "aarch64")])
    assert capsys.readouterr().out.count("emulated") == 2
    with pytest.raises(lw.DeviceError, match="128, 256, 512 or 1024"):
        lw.device("riscv:1")


def test_launches_share_one_emulator_and_count_their_transfers():
    with lw.device("aarch64") as device:
        check_axpy()
        x, y = lw.ones(100), lw.zeros(100)
        before, counts = emulators(), device.stats()
        axpy[100].enqueue(x, y, 1.0)
        assert axpy[100].timed(x, y, 1.0) > 0
        check_axpy(1 << 20)
    assert emulators() == before
    assert device.stats()["sent"] - counts["sent"] == 2 * 800 + (8 << 20)
    assert device.stats()["fetched"] - counts["fetched"] == 2 * 400 + (4 << 20)
    assert y.numpy().tolist() == [2] * 100


def test_an_emulator_that_was_killed_is_named_and_replaced():
    with lw.device("riscv:512"):
        check_axpy()
        (victim,) = [number for number, line in emulators().items() if "vlen=512," in line]
        os.kill(victim, signal.SIGKILL)
        with pytest.raises(lw.DeviceError, match="device 'riscv:512' was ended by signal 9"):
            check_axpy()
        check_axpy()


@pytest.mark.parametrize("name", ["riscv", "aarch64"])
def test_a_stray_access_without_checks_ends_only_the_emulator(name):
    @lw.kernel(bounds="off")
    def overrun(X):
        X[17] = 1

    memory = np.zeros(18, np.float32)
    with lw.device(name):
        with pytest.raises(lw.DeviceError, match=r'signal 11(.|\n)*bounds="off"'):
            overrun[1](memory[:17])
        check_axpy(17)
    assert not memory.any()


def test_a_print_may_launch_write_to_an_argument_or_fail(monkeypatch):
    @lw.kernel
    def fill_first(X):
        print("busy")
        X[0] = 1

    class Meddler(io.StringIO):
        def write(self, text):
            if "seen" in text:
                raise OSError("the disk is full")
            check_axpy()
            memory[1] = 2
            return len(text)

    memory = np.zeros(2, np.float32)
    monkeypatch.setattr(sys, "stdout", Meddler())
    with lw.device("riscv"):
        fill_first[1](memory)
        assert memory.tolist() == [1, 2]
        with pytest.raises(OSError, match="the disk is full"):
            tell[2](memory)
        check_axpy()


def test_missing_and_broken_tools_are_named_with_the_command_that_installs_them(scripts, tmp_path):
    body = """
    def provide(name, text):
        with open(name, "w", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
            file.write(f"#!/bin/sh\\n{text}\\n")

    def attempt():
        try:
            with lw.device("riscv"):
                check_add()
            print("fine")
        except lw.DeviceError as error:
            print(error.cause, "|", error.mend)

    os.chdir(os.environ["PATH"])
    attempt()
    provide("qemu-riscv64", "echo no such CPU >&2; exit 3")
    attempt()
    provide("riscv64-linux-gnu-ld", "echo out of ink >&2; exit 2")
    attempt()
    provide("riscv64-linux-gnu-ld", f'exec {os.environ["LINKER"]} "$@"')
    attempt()
    provide("qemu-riscv64", f'exec {os.environ["QEMU"]} "$@"')
    attempt()
    """
    (tmp_path / "bin").mkdir()
    real = {"LINKER": program("riscv64-linux-gnu-ld", ""), "QEMU": program("qemu-riscv64", "")}
    lines = scripts.run(body, PATH=str(tmp_path / "bin"), LANEWISE_CACHE_SIZE="0", **real)
    patterns = [
        "needs qemu-riscv64.*apt-get install qemu-user",
        "needs riscv64-linux-gnu-ld.*apt-get install .*binutils-riscv64-linux-gnu",
        "status 2: out of ink.*apt-get install binutils-riscv64-linux-gnu",
        "status 3: no such CPU.*apt-get install qemu-user",
        "fine",
    ]
    for pattern, line in zip(patterns, lines.splitlines(), strict=True):
        assert re.search(pattern, line)


def test_ctrl_c_and_fork_work_and_no_emulator_outlives_its_process(scripts):
    body = """
    @lw.kernel
    def endless(Flags):
        print("started")
        while lw.atomic_add(Flags, 0) == 0:
            pass

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    check_add()
    if os.fork() == 0:
        check_add(77)
        os._exit(0)
    assert os.wait()[1] == 0
    try:
        endless[1](np.zeros(1, np.int32))
    except KeyboardInterrupt:
        check_add()
    endless[1](np.zeros(1, np.int32))
    """
    process = scripts.start(body, LANEWISE_DEVICE="riscv")
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "started\n"
    (emulator,) = emulators(process.pid)
    time.sleep(0.1)  # It then no longer waits for the answer to its print.
    process.kill()
    status = Path(f"/proc/{emulator}/stat")
    for _ in range(500):
        if not status.exists() or ") Z " in status.read_text():
            return
        time.sleep(0.01)
    os.kill(emulator, signal.SIGKILL)
    pytest.fail("the emulator went on")
