import threading
import weakref

import numpy as np
import pytest

import lanewise as lw
import optional


@lw.kernel
def wait_for(Gate):
    while Gate[0] == 0:
        lw.atomic_add(Gate + 1, 0)  # The flag must be read again after an atomic.


@lw.kernel
def append_digit(Number, digit: int):
    Number[0] = Number[0] * 10 + digit


@pytest.fixture
def gate(either_device):
    """Holds up the queue until its first element is set."""
    flag = np.zeros(2, np.int32)
    wait_for[1].enqueue(flag)
    yield flag
    flag[0] = 1
    lw.sync()


def _open_soon(gate):
    threading.Timer(0.02, gate.fill, [1]).start()


def test_enqueue_returns_at_once_and_sync_waits(gate):
    number = np.zeros(1, np.int64)
    assert append_digit[1].enqueue(number, 7) is None
    assert number[0] == 0
    _open_soon(gate)
    lw.device().sync()
    assert number[0] == 7


def test_a_plain_launch_comes_after_the_queued_ones(gate):
    number = np.zeros(1, np.int64)
    for digit in (1, 2):
        append_digit[1].enqueue(number, digit)
    _open_soon(gate)
    append_digit[1](number, 3)
    assert number[0] == 123


@pytest.mark.parametrize(
    "read",
    [
        lambda tensor: tensor.item(),
        lambda tensor: np.asarray(tensor)[0],
        lambda tensor: np.from_dlpack(tensor)[0],
        lambda tensor: lw.tensor(tensor).item(),
        lambda tensor: lw.tensor(tensor, lw.Float32).item(),
        lambda tensor: tensor.to("sim").to("cpu").item(),
        lambda tensor: int(repr(tensor)[8]),
    ],
)
def test_reading_a_tensor_waits_for_its_writers(gate, read):
    number = lw.from_dlpack(np.zeros(1, np.int64))
    append_digit[1].enqueue(number, 7)
    _open_soon(gate)
    assert read(number) == 7


def test_assignment_comes_after_the_queued_launches(gate):
    number = lw.zeros(1, lw.Int64)
    append_digit[1].enqueue(number, 7)
    _open_soon(gate)
    number[0] = 5
    assert number.item() == 5


def test_a_queued_launch_keeps_its_arguments_until_it_is_over(gate):
    number = np.zeros(1, np.int64)
    alive = weakref.ref(number)
    lw.kernel(append_digit.__wrapped__)[1].enqueue(number, 7)
    del number
    assert alive() is not None
    gate[0] = 1
    lw.sync()
    assert alive() is None


def test_a_queued_launch_keeps_the_storage_that_a_pytorch_tensor_had(gate):
    torch = optional.require("torch")
    number = torch.zeros(1 << 24, dtype=torch.int64)  # Large enough to be unmapped when freed.
    append_digit[1].enqueue(number, 7)
    assert number._version == 1
    number.data = torch.zeros(1, dtype=torch.int64)
    gate[0] = 1
    lw.sync()
    assert number.item() == 0


def test_a_failure_is_raised_once_at_the_next_sync_and_drops_what_follows(gate):
    number = np.zeros(1, np.int64)
    append_digit[1].enqueue(number[:0], 1)
    append_digit[1].enqueue(number, 2)
    gate[0] = 1
    with pytest.raises(lw.BoundsError, match="append_digit"):
        lw.sync()
    append_digit[1].enqueue(number, 3)
    lw.sync()
    assert number[0] == 3


def test_the_queue_finishes_before_a_fork_and_before_exit(scripts):
    process = scripts.start("""
        @lw.kernel
        def finish(Gate):
            while Gate[0] == 0:
                lw.atomic_add(Gate + 1, 0)
            print("finished")
            Gate[1] = 1

        def enqueue():
            gate = np.zeros(2, np.int32)
            finish[1].enqueue(gate)
            opener = threading.Timer(0.05, gate.__setitem__, [0, 1])
            opener.daemon = True
            opener.start()
            return gate

        gate = enqueue()
        if os.fork() == 0:
            finished = gate[1]
            add[2].enqueue(gate, gate, gate)
            lw.sync()
            os._exit(0 if finished and gate[1] == 2 else 1)
        assert os.wait()[1] == 0
        enqueue()
        add[3].enqueue(gate, gate, gate)
    """)
    output, errors = process.communicate(timeout=180)
    assert (output.split(), process.returncode) == (["finished"] * 2, 0)
    assert "BoundsError" in errors
