"""Seeded Triton programs, and how to run them on any Triton.

As a script it runs them on the real one: `triton_cases.py values|types COUNT FOLDER`.
"""

import contextlib
import io
import itertools
import pickle
import random
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
STORED = INTEGERS + FLOATS
ROWS, COLUMNS, PROGRAMS, RESULTS = 4, 8, 2, 4


def load(triton, source, path):
    path.write_text(source)
    return runpy.run_path(str(path), {"triton": triton, "tl": triton.language})["kernel"]


class Program:
    """It does nothing that Triton leaves undefined, and nothing that its interpreter lacks."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self):
        """An int32 as programs make them, which `big` takes to the edge of overflow."""
        scalar = self.pick("big", "small", "pid * 8", "pid * big", "big * 8", "2147483644", "-3")
        ramp = self.pick("rows[:, None]", "columns[None, :]", "columns[None, :] * 3", "places")
        return self.pick(f"({scalar} + {ramp})", f"({ramp} - {scalar})", f"({ramp} * {scalar})")

    def integer(self, depth):
        if depth == 0:
            loaded = f"tl.load({self.pick(*INTEGERS)} + places)"
            return self.pick(loaded, loaded, self.index(), *self.variables)
        a, b, kind = self.integer(depth - 1), self.integer(depth - 1), self.pick(*INTEGERS)
        small, axis = self.random.randrange(1, 100), self.pick(0, 1)
        return self.pick(
            f"({a} {self.pick(*'+-*&|^')} {b})",
            f"({a} {self.pick(*'+-*&|^')} {b})",
            f"({small} {self.pick(*'+-*')} {a})",
            f"({a} {self.pick('<<', '>>')} {small % 8})",
            f"({a}.to(tl.{kind}) {self.pick('//', '%')} ({b}.to(tl.{kind}) & 63 | 2))",
            f"({a} {self.pick('//', '%')} {small})",
            f"{a}.to(tl.{kind})",
            f"({self.pick(f'-{a}', f'~{a}.to(tl.int32)')})",
            f"tl.{self.pick('maximum', 'minimum')}({a}, {b})",
            f"tl.where({self.condition(depth - 1)}, {a}, {b})",
            f"({self.condition(depth - 1)}).to(tl.{kind})",
            f"tl.{self.pick('sum', 'max', 'min')}({a}, {axis}, keep_dims=True)",
            f"tl.{self.pick('argmax', 'argmin')}({a}, {axis}, keep_dims=True)",
            f"tl.cumsum({a}.to(tl.int64), {axis}, reverse={self.pick(True, False)})",
            f"tl.abs(tl.load({self.pick(*FLOATS)} + places)).to(tl.{kind})",
            f"tl.load({kind} + ({a} & 31), mask=({b} & 1) == 0, other={small})",
        )

    def condition(self, depth):
        relation = self.pick("<", "<=", ">", ">=", "==", "!=")
        other = self.pick(self.integer(depth), "small", "big", "5")
        return f"{self.integer(depth)} {relation} {other}"

    def real(self, depth):
        """Each step rounds alike everywhere, as no product is added to anything."""
        if depth == 0:
            return f"tl.load({self.pick(*FLOATS)} + places)"
        a, b = self.real(depth - 1), self.real(depth - 1)
        return self.pick(
            f"({a} {self.pick(*'+-')} {b})",
            f"tl.abs({a} * {self.pick(b, '0.1', '3')})",
            f"({a} {self.pick(*'/%')} (tl.abs({b}) + 1))",
            f"({a} + ({self.integer(0)} & 127))",
            f"{a}.to(tl.{self.pick(*FLOATS)})",
            f"tl.{self.pick('maximum', 'minimum')}({a}, {b})",
            f"tl.where({a} < {b}, {a}, 0.3)",
            f"tl.{self.pick('max', 'min')}({a}, {self.pick(0, 1)}, keep_dims=True)",
        )

    def source(self):
        lines = [
            "pid = tl.program_id(0)",
            f"rows, columns = tl.arange(0, {ROWS}), tl.arange(0, {COLUMNS})",
            f"places = rows[:, None] * {COLUMNS} + columns[None, :]",
            f"first = {self.index()}",
            f"for _ in range({self.pick('0, 3', '5, 0, -2', 'pid, 4')}):",
            f"    first += {self.pick('big', '8', '1073741824')}",
            f"second = tl.broadcast_to({self.integer(1)}, places.shape)",
            f"if pid {self.pick('==', '!=')} 0:",
            f"    second = (second + {self.integer(1)}).to(second.dtype)",
        ]
        self.variables = ["first", "second"]
        for at in range(RESULTS):
            place = f"(pid * {RESULTS} + {at}) * {ROWS * COLUMNS} + places"
            lines.append(f"tl.store(Integers + {place}, {self.integer(at % 3 + 1)})")
            lines.append(f"tl.store(Reals + {place}, {self.real(at % 2 + 1)})")
        header = f"@triton.jit\ndef kernel(Integers, Reals, big, small, {', '.join(STORED)}):"
        return "\n    ".join([header, *lines]) + "\n"


def values(triton, seed, folder, wrap=lambda array: array):
    """What the program of that seed stores. `wrap` makes a tensor that shares an array."""
    draw, count = np.random.default_rng(seed), ROWS * COLUMNS
    arrays = [draw.integers(0, 2**64, count, np.uint64).astype(name) for name in INTEGERS]
    arrays += [draw.uniform(-9, 9, count).astype(name) for name in FLOATS]
    outputs = [np.zeros((PROGRAMS, RESULTS, count), kind) for kind in (np.int64, np.float64)]
    big = int(draw.choice([2**31 - 3, -(2**31) + 2, 2**28, 1_000_003]))
    kernel = load(triton, Program(seed).source(), Path(folder, f"values_{seed}.py"))
    kernel[(PROGRAMS,)](*map(wrap, outputs), big, int(draw.integers(2, 9)), *map(wrap, arrays))
    return outputs


def expressions(count):
    """Of `tl.zeros` in each type, and of literals. Some are errors."""
    names = ["int1", *STORED, "bfloat16", "float8e5"]
    blocks = [f"tl.zeros((32, 32), tl.{name})" for name in names]
    literals = ["True", "3", "-3", "300", "2**31", "2**40", "2**63", "1.5", "1e300"]
    operators = "+ - * / // % & | ^ << >> < == >=".split()
    binary = [f"{{}} {each} {{}}" for each in operators]
    binary += ["tl.maximum({}, {})", "tl.where(tl.program_id(0) > 0, {}, {})"]
    unary = [f"tl.{each}({{}}, 0)" for each in "sum max min argmax cumsum cumprod".split()]
    unary += [
        "-{}",
        "tl.abs({})",
        "tl.exp({})",
        "tl.dot({0}, {0})",
        "{}.to(tl.int32, bitcast=True)",
    ]
    pairs = [*itertools.product(blocks, blocks + literals), *itertools.product(literals, blocks)]
    combined = [form.format(*pair) for form in binary for pair in pairs]
    random.Random(0).shuffle(combined)
    always = [form.format(each) for form in unary for each in blocks[:-1]]
    return always + [f"tl.to_tensor({each})" for each in literals] + combined[:count]


def type_of(triton, expression, folder, compile_kernel):
    """The type's name, or None if the expression is refused."""
    source = f"@triton.jit\ndef kernel():\n    tl.static_print(({expression}).dtype)\n"
    path = Path(folder, f"type_{abs(hash(expression))}.py")
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            compile_kernel(load(triton, source, path))
    except triton.CompilationError:
        return None
    return printed.getvalue().strip()


def _on_real_triton(task, count, folder):
    import triton

    if task == "values":
        import torch

        return [values(triton, seed, folder, torch.from_numpy) for seed in range(count)]

    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget

    target = GPUTarget("cuda", 90, 32)
    backend, context = triton.compiler.make_backend(target), ir.context()
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    parts = target, options, backend.get_codegen_implementation(options), {}, context

    def compile_kernel(kernel):
        triton.compiler.ASTSource(kernel, {}).make_ir(*parts)

    return [type_of(triton, each, folder, compile_kernel) for each in expressions(count)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, count, folder = sys.argv[1:]
    Path(folder, "answers").write_bytes(pickle.dumps(_on_real_triton(task, int(count), folder)))
