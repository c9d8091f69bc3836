"""Counts what is compiled, for tests that a new size or number compiles nothing."""

import contextlib
from unittest import mock

from lanewise import _core
from lanewise._compile import llvm


@contextlib.contextmanager
def counted():
    """Gives a mock whose `call_count` is the number of pieces of machine code loaded so far."""
    _core.forget_compiled_code()
    with mock.patch.object(llvm, "Library", wraps=llvm.Library) as library:
        yield library
