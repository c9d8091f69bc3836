"""Runs a test in a process of its own, since a driver that has opened stays open."""

import functools
import importlib
import os
import traceback

import pytest

import optional
from fuzz.sandbox import CONTEXT

from .mocks import Mock
from .tools import FULL

_MAX_SECONDS = 1800 if FULL else 280


def _outcome(module, name, arguments):
    try:
        function = getattr(importlib.import_module(module), name)
        result = function.__wrapped__(**arguments)
        if arguments["target"].is_mock:
            broken = Mock().take("broken rules")
            assert not broken, "\n".join(broken)
        return "passed", result
    except pytest.skip.Exception as skip:
        return "skipped", skip.msg
    except BaseException:
        return "failed", traceback.format_exc()


def _run(connection, module, name, arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    connection.send((*_outcome(module, name, arguments), optional.done_without))


def isolated(function):
    """The function's `target` sets up its process. It fails if a mock's rule has been broken."""

    @functools.wraps(function)
    def run_apart(**arguments):
        environment = os.environ | arguments["target"].environment()
        ours, theirs = CONTEXT.Pipe(duplex=False)
        process = CONTEXT.Process(
            target=_run,
            args=(theirs, function.__module__, function.__name__, arguments, environment),
        )
        process.start()
        theirs.close()
        try:
            if not ours.poll(_MAX_SECONDS):
                pytest.fail(f"no answer in {_MAX_SECONDS} s")
            outcome, result, done_without = ours.recv()
        except EOFError:
            process.join()
            pytest.fail(f"the process ended with status {process.exitcode}")
        finally:
            process.kill()
            process.join()
        optional.done_without.update(done_without)
        if outcome == "skipped":
            pytest.skip(result)
        if outcome == "failed":
            pytest.fail(result, pytrace=False)
        return result

    return run_apart
