"""A process that checks cases, so that a crash or a hang is one more verdict."""

import multiprocessing
import os
import signal
import traceback
from unittest import mock

from .harness import Verdict, check

# The parent may hold other libraries' threads, so it must not fork. Yet shrinking a crash starts
# hundreds of workers, so they must not each import all this.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["lanewise._reader", "llvmlite.binding", "ml_dtypes", "pytest"])
_START_SECONDS = 120


def check_quickly(case, widths, announce):
    """With LLVM's own optimisations off. Every pass of ours still runs, in half the total time."""
    with mock.patch("lanewise._compile.llvm._CODEGEN_LEVEL", 0):
        return check(case, widths, announce)


def _serve(connection, device, checker):
    os.environ["LANEWISE_CACHE_SIZE"] = "0"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection.send("ready")
    while True:
        try:
            case, widths = connection.recv()
        except EOFError:
            return
        try:
            verdict = checker(case, widths, lambda name: setattr(device, "value", name.encode()))
        except Exception:
            verdict = Verdict("refused", device.value.decode(), traceback.format_exc())
        connection.send(verdict)


class Sandbox:
    def __init__(self, timeout, checker=check):
        self._timeout = timeout
        self._checker = checker
        self._device = CONTEXT.Array("c", 16, lock=False)
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def check(self, case, widths):
        if self._process is None:
            self._start()
        try:
            self._connection.send((case, widths))
            if self._connection.poll(self._timeout):
                return self._connection.recv()
            kind, detail = "hang", f"no answer in {self._timeout} s"
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            kind, detail = "crash", signal.Signals(-status).name if status < 0 else f"exit {status}"
        self._stop()
        return Verdict(kind, self._device.value.decode(), detail)

    def _start(self):
        self._connection, theirs = CONTEXT.Pipe()
        arguments = (theirs, self._device, self._checker)
        self._process = CONTEXT.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        if not self._connection.poll(_START_SECONDS):
            raise TimeoutError("the fuzzer's worker did not start")
        self._connection.recv()

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
