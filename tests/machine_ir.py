"""Writes tasks in vectorised IR by hand, and runs them through the back end alone."""

import ctypes

import ml_dtypes
import numpy as np

from lanewise import _core
from lanewise._compile import llvm

INTEGERS = {
    f"{sign}{bits}": np.dtype(f"{sign}{bits // 8}") for sign in "iu" for bits in (8, 16, 32, 64)
}
FLOATS = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}
HALVES = {"f16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
DTYPES = {"bool": np.dtype(bool), **INTEGERS, **HALVES, **FLOATS}

DIVISIONS = ["floor_div", "mod", "trunc_div", "trunc_rem"]
ATOMICS = ["atomic_add", "atomic_max", "atomic_min", "atomic_exchange", "atomic_cas"]
REDUCTIONS = ["reduce_sum", "reduce_max", "reduce_min"]

FINISHED, FAILED, INTERRUPTED = range(3)


def native_lanes(target):
    return _core.named_cpu_target(target).vector_bytes // 4


def vector(element, lanes):
    return element if lanes == 1 else f"{element}x{lanes}"


def task(body, **parameters):
    """A parameter whose name starts with a capital is a tensor."""
    declared = [
        f'%{name}: {f"buffer<{element}>" if name[0].isupper() else element} "{name}"'
        for name, element in parameters.items()
    ]
    return f'kernel "task"({", ".join(declared)}) {{\n{body}\n}}'


def map_task(element, lanes, results):
    """Stores each (type, op) of `results` to a tensor of its own. Ops read %a and %b, and may
    name their `{type}`, or its `{lanes}` as a suffix.
    """
    operand = vector(element, lanes)
    names = {"type": operand, "lanes": operand.removeprefix(element)}
    lines = [
        f"%{number}: {vector(result, lanes)} = {op.format(**names)}\n"
        f"store %Out{number}, bool 1, %{number}, %i"
        for number, (result, op) in enumerate(results)
    ]
    body = f"""
        %n: i64 = size %A
        for i64 0, %n, i64 {lanes} [0] (%i: i64) {{
          %a: {operand} = load %A, bool 1, {operand} 0, %i
          %b: {operand} = load %B, bool 1, {operand} 0, %i
    """
    outputs = {f"Out{number}": result for number, (result, _) in enumerate(results)}
    return task(body + "\n".join(lines) + "\n}", A=element, B=element, **outputs)


def access_task(element, lanes):
    """Masked loads and stores: consecutive, indexed, and under one bool for the whole vector."""
    data, bools, indices = (vector(each, lanes) for each in (element, "bool", "i64"))
    body = f"""
        %n: i64 = size %Mask
        for i64 0, %n, i64 {lanes} [0] (%i: i64) {{
          %mask: {bools} = load %Mask, bool 1, {bools} 0, %i
          %whole: bool = all %mask
          %index: {indices} = load %Index, bool 1, {indices} 0, %i
          %loaded: {data} = load %In, %mask, {data} 1, %i
          %gathered: {data} = load %In, %mask, {data} 1, %index
          %chunk: {data} = load %In, %whole, {data} 1, %i
          store %Loaded, bool 1, %loaded, %i
          store %Gathered, bool 1, %gathered, %i
          store %Chunks, bool 1, %chunk, %i
          store %Stored, %mask, %loaded, %i
          store %Scattered, %mask, %loaded, %index
          store %StoredChunks, %whole, %loaded, %i
        }}
    """
    tensors = ["In", "Loaded", "Gathered", "Chunks", "Stored", "Scattered", "StoredChunks"]
    return task(body, Mask="bool", Index="i64", **dict.fromkeys(tensors, element))


def atomic_task(element, in_array):
    """Applies the k-th atomic or reduction to cell k with each value, and keeps the results."""
    cells = "%array" if in_array else "%Cells"
    updates = []
    for cell, op in enumerate(ATOMICS):
        expected = f"{element} 3, " if op == "atomic_cas" else ""
        updates += [
            f"%old{cell}: {element} = {op} {cells}, %mask, %value, {expected}i64 {cell}",
            f"%at{cell}: i64 = add %row, i64 {cell}",
            f"store %Seen, bool 1, %old{cell}, %at{cell}",
        ]
    for cell, op in enumerate(REDUCTIONS, len(ATOMICS)):
        updates.append(f"{op} {cells}, %mask, %value, i64 {cell}")
    body = f"""
        %n: i64 = size %Values
        for i64 0, %n, i64 1 [0] (%i: i64) {{
          %value: {element} = load %Values, bool 1, {element} 0, %i
          %mask: bool = load %Mask, bool 1, bool 0, %i
          %row: i64 = mul %i, i64 {len(ATOMICS)}
    """
    body += "\n".join(updates) + "\n}"
    if in_array:
        body = f"""
            %array: buffer<{element}> = shared_array [8] "array"
            %before: {element}x8 = load %Cells, bool 1, {element}x8 0, i64 0
            store %array, bool 1, %before, i64 0
            {body}
            %after: {element}x8 = load %array, bool 1, {element}x8 0, i64 0
            store %Cells, bool 1, %after, i64 0
        """
    return task(body, Values=element, Mask="bool", Cells=element, Seen=element)


class _Task(ctypes.Structure):
    """`cpu::Task` of src/emit/llvm/abi.h."""

    _fields_ = (
        ("box", ctypes.c_int64 * 6),
        ("stop", ctypes.POINTER(ctypes.c_int32)),
        ("report", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("site", ctypes.c_int64),
        ("details", ctypes.c_int64 * 32),
    )


class Compiled:
    """A task's machine code. Calls take arrays and the bits of scalars, and give the status."""

    def __init__(self, text, target):
        llvm_text, self._scratch_bytes = _core.emit_task(text, target)
        self._library = llvm.Library(llvm.object_code(llvm_text, _core.named_cpu_target(target)))
        self.task = _Task(stop=ctypes.pointer(ctypes.c_int32(0)))

    def __call__(self, *arguments):
        words = [1, 1, 1]
        for each in arguments:
            words += [each.ctypes.data, each.size] if isinstance(each, np.ndarray) else [each]
        scratch = np.full(self._scratch_bytes + 128, 0xA5, np.uint8)
        start = -scratch.ctypes.data % 64
        entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(self._library.address)
        packed = (ctypes.c_int64 * len(words))(*words)
        status = entry(packed, ctypes.byref(self.task), scratch.ctypes.data + start)
        assert (scratch[start + self._scratch_bytes :] == 0xA5).all(), "wrote past its scratch"
        return status
