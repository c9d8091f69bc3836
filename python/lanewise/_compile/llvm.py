"""All that is asked of llvmlite: LLVM text to object code, and object code to an address."""

from __future__ import annotations

import contextlib
import ctypes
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

# Equal compilations take the same lock, and others seldom do.
_locks = [threading.RLock() for _ in range(64)]
_this_thread = threading.local()
_idle_machines: dict[tuple[str, str, str, int], list[Any]] = {}
_library_numbers = itertools.count()


def _hold_across_forks() -> None:
    # A child would inherit a lock that another thread holds, and no thread to release it.
    # llvmlite's own lock is also taken when a library is loaded or unloaded.
    for held in (llvm.ffi.lib._lock._lock, *_locks):
        os.register_at_fork(
            before=held.acquire, after_in_parent=held.release, after_in_child=held.release
        )


_hold_across_forks()


@contextlib.contextmanager
def turn(job: bytes | str) -> Iterator[None]:
    """Lasts throughout a compilation. A thread holds one lock at most, so none can deadlock."""
    if getattr(_this_thread, "has_turn", False):
        yield
        return
    with _locks[hash(job) % len(_locks)]:
        try:
            _this_thread.has_turn = True
            yield
        finally:
            _this_thread.has_turn = False


def triple_for(target: _core.Target) -> str:
    """Code for this machine's architecture is for its system too. Any other is for Linux."""
    own: str = llvm.get_process_triple()
    if own.replace("arm64", "aarch64").startswith(target.architecture):
        return own
    return f"{target.architecture}-unknown-linux-gnu"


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


@contextlib.contextmanager
def _machine(target: _core.Target, text: str = "") -> Iterator[Any]:
    """One that no other thread is using."""
    level = _CODEGEN_LEVEL if _count_branches(text) <= _MOST_BRANCHES else 0
    kind = triple_for(target), target.cpu, target.features, level
    idle = _idle_machines.setdefault(kind, [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = _make_machine(*kind)
    yield machine
    idle.append(machine)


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


def _emit_object(machine: Any, module: Any) -> bytes:
    """llvmlite runs one call at a time. This one takes nearly all the time, and shares neither its
    context nor its machine, so it goes without that lock."""
    library = llvm.ffi.lib
    with llvm.ffi.OutputString() as message:
        buffer = library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, message)
        if not buffer:
            raise InternalError(f"LLVM could not compile the code that Lanewise made: {message}")
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def object_code(text: str, target: _core.Target, others: Sequence[str] = ()) -> bytes:
    """Compiles LLVM text, and any other modules, to one object file."""
    longest = max(text, *others, "", key=_count_branches)
    with turn(text), _machine(target, longest) as machine:
        with _optimized(text, machine, others) as module:
            return _emit_object(machine, module)


def assembly(text: str, target: _core.Target) -> str:
    """The same code as `object_code` gives, as text."""
    with turn(text), _machine(target, text) as machine, _optimized(text, machine) as module:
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
        number = next(_library_numbers)
        try:
            self._tracker = builder.link(_jit(number // _LIBRARIES_PER_JIT), f"kernel{number}")
        except RuntimeError as error:
            raise InternalError(f"a compiled kernel did not link: {error}") from None
        self.address: int = self._tracker[_core.ENTRY_NAME]
