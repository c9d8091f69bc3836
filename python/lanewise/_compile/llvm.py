"""All that is asked of llvmlite: LLVM text to object code, and object code to an address."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from lanewise import _core
from lanewise._values.errors import DeviceError, InternalError

try:
    import llvmlite.binding as llvm
except (ImportError, OSError) as error:
    raise DeviceError(
        f"the cpu device needs llvmlite, which did not load: {error}",
        mend="Install it with: pip install llvmlite",
    ) from error

# The core has already vectorised, hoisted and unrolled, so LLVM has little left to do.
_PASSES = ("sroa", "simplify_cfg")
_CODEGEN_LEVEL = 2
# Allocating registers well takes time that grows with the square of the branches: seconds for this
# many, and minutes for a few times more. Past it, LLVM does not optimise.
_MOST_BRANCHES = 8000

RECIPE = f"LLVM {llvm.llvm_version_info} {llvm.get_process_triple()} {_PASSES} {_CODEGEN_LEVEL}"
"""Everything here that decides what object code a text becomes."""

# A JIT keeps 8 KB of each library that it has unloaded, so each is retired after this many. It is
# freed with the last of them.
_LIBRARIES_PER_JIT = 32

lock = threading.RLock()
"""Held throughout a compilation."""

_library_numbers = itertools.count()


def _hold_across_forks() -> None:
    # A child would inherit a lock that another thread holds, and no thread to release it.
    # llvmlite's own lock is also taken when a library is unloaded.
    for held in (llvm.ffi.lib._lock._lock, lock):
        os.register_at_fork(
            before=held.acquire, after_in_parent=held.release, after_in_child=held.release
        )


_hold_across_forks()


def triple_for(target: _core.Target) -> str:
    """Code for this machine's architecture is for its system too. Any other is for Linux."""
    own: str = llvm.get_process_triple()
    if own.replace("arm64", "aarch64").startswith(target.architecture):
        return own
    return f"{target.architecture}-unknown-linux-gnu"


@functools.cache
def _make_machine(triple: str, cpu: str, features: str, level: int) -> Any:
    if triple == llvm.get_process_triple():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple)
    except RuntimeError:
        raise DeviceError(
            f"this build of llvmlite makes no code for {triple}",
            mend="Install the one from PyPI: pip install --force-reinstall llvmlite",
        ) from None
    return target.create_target_machine(
        cpu=cpu,
        features=features,
        opt=level,
        reloc="pic",
        codemodel="small",
        abiname="lp64d" if triple.startswith("riscv64") else "",
    )


def _count_branches(text: str) -> int:
    return text.count("\n  br ")


def _machine(target: _core.Target, text: str = "") -> Any:
    level = _CODEGEN_LEVEL if _count_branches(text) <= _MOST_BRANCHES else 0
    return _make_machine(triple_for(target), target.cpu, target.features, level)


def _parse(text: str, context: Any) -> Any:
    try:
        module = llvm.parse_assembly(text, context)
        module.verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM refused the code that Lanewise made: {error}") from None
    return module


@contextlib.contextmanager
def _optimized(text: str, machine: Any, others: Sequence[str] = ()) -> Iterator[Any]:
    # LLVM frees constants and types only with their context, so each module gets its own.
    with contextlib.closing(llvm.create_context()) as context:
        with _parse(text, context) as module:
            for other in others:
                module.link_in(_parse(other, context))
            module.triple = machine.triple
            module.data_layout = str(machine.target_data)
            _run_passes(module, machine)
            yield module


def _run_passes(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options()
    with llvm.create_pass_builder(machine, options) as builder:
        passes = llvm.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, builder)


def object_code(text: str, target: _core.Target, others: Sequence[str] = ()) -> bytes:
    """Compiles LLVM text, and any other modules, to one object file."""
    with lock:
        machine = _machine(target, max(text, *others, "", key=_count_branches))
        with _optimized(text, machine, others) as module:
            return bytes(machine.emit_object(module))


def assembly(text: str, target: _core.Target) -> str:
    """The same code as `object_code` gives, as text."""
    with lock:
        machine = _machine(target, text)
        with _optimized(text, machine) as module:
            return str(machine.emit_assembly(module))


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)


class Library:
    """Object code in executable memory, which is freed with this object."""

    def __init__(self, code: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(_core.ENTRY_NAME)
        with lock:
            number = next(_library_numbers)
            jit = _jit(number // _LIBRARIES_PER_JIT)
            try:
                self._tracker = builder.link(jit, f"kernel{number}")
            except RuntimeError as error:
                raise InternalError(f"a compiled kernel did not link: {error}") from None
        self.address: int = self._tracker[_core.ENTRY_NAME]
