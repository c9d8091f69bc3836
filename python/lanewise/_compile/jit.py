"""Gives a device the machine code of a variant, from the disk cache if it is there."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable

from lanewise import _core
from lanewise._compile import cache, llvm, progress
from lanewise._values.records import Record


class Loaded(Record):
    """Code that can be called at `address` for as long as this lives."""

    address: int
    plan: cache.Plan
    library: llvm.Library


def _entry(
    variant_key: bytes,
    target: _core.Target,
    lower: Callable[[], _core.Variant],
    build: Callable[[str, _core.Target], bytes],
) -> cache.Entry:
    toolchain = f"{_core.BUILD_ID}\n{llvm.RECIPE}\n{target.cpu} {target.features}\n"
    key = cache.digest(toolchain.encode(errors="backslashreplace") + variant_key)
    # Threads that want the same variant then find the first one's entry.
    with llvm.turn(key):
        entry = cache.load(key)
        if entry is None:
            with progress.compiling():
                variant = lower()
                tag = cache.name_tag(variant.name)
                entry = cache.Entry(variant.plan, build(variant.llvm, target) + tag)
            cache.store(key, entry)
    return entry


def load(variant_key: bytes, target: _core.Target, lower: Callable[[], _core.Variant]) -> Loaded:
    """`variant_key` covers the IR, the specialisation and the claims."""
    entry = _entry(variant_key, target, lower, llvm.object_code)
    library = llvm.Library(entry.code)
    return Loaded(library.address, entry.plan, library)


def link(
    variant_key: bytes, target: _core.Target, lower: Callable[[], _core.Variant]
) -> cache.Entry:
    """The same for an emulator, whose code is a linked file."""
    from lanewise._compile import linker

    return _entry(linker.SCRIPT.encode() + variant_key, target, lower, linker.linked_code)


def compile_together(jobs: list[Callable[[], None]], threads: int) -> None:
    """Runs the jobs, the last first. One that fails is left for its launch to repeat and report."""

    def work() -> None:
        with contextlib.suppress(Exception):
            while True:
                jobs.pop()()

    helpers = [threading.Thread(target=work, name="lanewise-compiler") for _ in range(threads - 1)]
    try:
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
            for helper in helpers:
                helper.start()
        work()
    finally:
        jobs.clear()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()


def load_binary(source_key: bytes) -> bytes:
    """A GPU driver's stored binary, or nothing. The key covers the driver and the source."""
    entry = cache.load(cache.digest(source_key))
    return b"" if entry is None else entry.code


def store_binary(source_key: bytes, binary: bytes) -> None:
    cache.store(cache.digest(source_key), cache.Entry((0, 0, 0), binary))
