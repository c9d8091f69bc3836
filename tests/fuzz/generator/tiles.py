"""Programs on blocks of several axes, with loops and branches that carry them.

All their numbers stay small and whole, so that sums are exact in any order.
"""

import math

from ..harness import Case, Launch, Storage, View
from .arguments import GUARD_ELEMENTS

_EXTENTS = [1, 2, 3, 4, 5, 8, 16, 17, 33]
_MOST_LANES = 1200
_DTYPES = ["Float32", "Float32", "Float32", "Int32", "Int8", "Float16", "Float64"]
_ROOM = 2 * _MOST_LANES  # Of each tensor, for each thread.
_HELPERS = """def later_if_odd(a, b):
    return lw.where(b % 2 == 1, b, a)


"""


class _Program:
    def __init__(self, random):
        self.random = random
        self.lines, self.indent, self.count = [], "    ", 0
        self.blocks = {}  # The shape of each name that is in scope.

    def pick(self, *choices):
        return self.random.choice(choices)

    def write(self, line):
        self.lines.append(self.indent + line)

    def define(self, expression, shape):
        self.count += 1
        self.write(f"b{self.count} = {expression}")
        self.blocks[f"b{self.count}"] = tuple(shape)
        return f"b{self.count}"

    def any_block(self):
        return self.pick(*list(self.blocks.items())[-4:])

    def places(self, shape):
        """Distinct ones, in any order of the axes."""
        terms, stride = ["first"], self.pick(1, 1, 1, 2)
        axes = list(reversed(range(len(shape))))
        if self.random.random() < 0.3:
            self.random.shuffle(axes)
        for axis in axes:
            key = ", ".join(":" if each == axis else "None" for each in range(len(shape)))
            terms.append(f"lw.arange({shape[axis]})[{key}] * {stride}")
            stride *= shape[axis]
        return " + ".join(terms)

    def mask(self, shape):
        axis = self.random.randrange(len(shape))
        line = f"lw.arange({shape[axis]})[:{', None' * (len(shape) - axis - 1)}]"
        return self.pick("None", f"{line} < n", f"{line} + n > 3", f"{line} % 3 != 1")

    def load(self, shape):
        source = self.pick("X", "X", "Out")
        return self.define(f"lw.load({source} + {self.places(shape)}, {self.mask(shape)})", shape)

    def shaped(self, shape):
        """Any block of that shape."""
        known = [name for name, each in self.blocks.items() if each == tuple(shape)]
        if known and self.random.random() < 0.8:
            return self.pick(*known[-3:])
        if self.random.random() < 0.2:
            return self.define(f"lw.full({tuple(shape)}, n - 2)", shape)
        return self.load(shape)


def _small(expression):
    return f"lw.clip({expression}, -9, 9)"


def _combine(program, name, shape):
    other = program.shaped(
        [program.pick(each, each, 1) for each in shape][program.pick(0, 0, -1) :]
    )
    form = program.pick("{} + {}", "{} * {}", "lw.maximum({}, {})", "lw.where({0} > {1}, {0}, 1)")
    program.define(_small(form.format(name, other)), shape)


def _permute(program, name, shape):
    order = program.random.sample(range(len(shape)), len(shape))
    program.define(f"{name}.permute({tuple(order)})", [shape[axis] for axis in order])


def _reshape(program, name, shape):
    count = math.prod(shape)
    first = program.pick(*(each for each in range(1, 34) if count % each == 0))
    program.define(f"{name}.reshape({first}, -1)", (first, count // first))


def _slice(program, name, shape):
    parts = [program.pick(":", "::-1", "::2", "-2:", "-1::-3") for _ in shape]
    extents = [len(eval(f"range({n})[{part}]")) for n, part in zip(shape, parts, strict=True)]
    program.define(f"{name}[{', '.join(parts)}]", extents)


def _along(program, name, shape):
    axis = program.random.randrange(len(shape))
    reduced = [1 if at == axis else extent for at, extent in enumerate(shape)]
    whole = f"lw.cast({name}, lw.Int32)"
    expression, result = program.pick(
        *(
            (f"lw.{op}({name}, axis={axis}, keepdims=True)", reduced)
            for op in ("sum", "max", "min")
        ),
        (f"lw.argmax({name}, {axis}, keepdims=True)", reduced),
        (f"lw.reduce({whole}, {axis}, later_if_odd, True)", reduced),
        (f"lw.cumsum({name}, {axis}, {program.pick(False, True)})", shape),
        (f"lw.associative_scan({whole}, {axis}, later_if_odd)", shape),
        (f"lw.sort({name} + 0, {axis})", shape),
        (f"lw.take_along_axis({name}, {whole} % {shape[axis]}, {axis})", shape),
        (f"{name} - lw.max({name})", shape),
    )
    program.define(_small(expression), result)


def _multiply(program, name, shape):
    columns = program.pick(*_EXTENTS)
    result = (*shape[:-1], columns)
    if max(math.prod(result), shape[-1] * columns * math.prod(shape[:-2])) > _MOST_LANES:
        return
    right = program.shaped((*program.pick((), shape[:-2]), shape[-1], columns))
    form = program.pick("{0} @ {1}", "lw.dot({0}, {1}, {2})", "{2} + {0} @ {1}")
    product = program.define(form.format(name, right, program.shaped(result)), result)
    program.write(f"{product} = {_small(product)}")


def _store(program, name, shape):
    places, mask = program.places(shape), program.mask(shape)
    program.write(
        program.pick(
            *[f"lw.store(Out + {places}, {name}, {mask})"] * 3,
            f"Out[{places}] = lw.clip(Out[{places}] + {name}, -9, 9)",
            f"lw.atomic_add(Sums + ({places}) % 7, lw.cast({name}, lw.Int32), {mask})",
            f"Sums[({places}) % 7] += lw.cast({name}, lw.Int32)",
        )
    )


def _control(program, name, shape):
    if len(program.indent) > 8:
        return
    outer = dict(program.blocks)
    carried = {name: shape, **dict([program.any_block()])}
    program.write(program.pick("for _ in range(n % 4):", "if n > 4:", "if first % 7 < 3:"))
    program.indent += "    "
    _steps(program, program.pick(1, 2, 4))
    updates = []
    for each, extents in carried.items():
        turned = program.pick(*([f"{each}.T"] * (extents == extents[::-1])), f"lw.flip({each})")
        updates.append(program.pick(turned, program.shaped(extents), program.shaped(extents)))
    program.write(f"{', '.join(carried)} = {', '.join(updates)}")
    program.indent, program.blocks = program.indent[:-4], outer


_STEPS = [*[_combine, _along, _multiply] * 2, _permute, _reshape, _slice, _store, _control]


def _steps(program, count):
    for _ in range(count):
        program.pick(*_STEPS)(program, *program.any_block())


def generate(random):
    program = _Program(random)
    shape = [_MOST_LANES + 1]
    while math.prod(shape) > _MOST_LANES:
        shape = [program.pick(*_EXTENTS) for _ in range(program.pick(1, 2, 2, 2, 3))]
    program.write(f"first = lw.thread_id(0) * {_ROOM}")
    program.load([shape[0]] * 2 if random.random() < 0.25 else shape)
    _steps(program, program.pick(1, 2, 3, 5))
    for name, extents in list(program.blocks.items())[-2:]:
        program.write(f"Out[{program.places(extents)}] = {name}")
    source = f"{_HELPERS}def kernel(X, Out, Sums, n: int):\n" + "\n".join(program.lines) + "\n"

    programs, threads = program.pick(1, 2, 3), program.pick(1, 1, 1, 3)
    dtype, room = program.pick(*_DTYPES), programs * threads * _ROOM
    storages, views = {}, {}
    for name, element, size in (("X", dtype, room), ("Out", dtype, room), ("Sums", "Int32", 7)):
        storages[name] = Storage(
            element, size + 2 * GUARD_ELEMENTS, "small", random.getrandbits(16)
        )
        views[name] = View(name, GUARD_ELEMENTS, (size,), (1,))
    launches = [
        Launch((programs,), (threads,), storages, views | {"n": n})
        for n in (program.pick(0, 2, 3), program.pick(5, 7, 11))
    ]
    return Case(source, program.pick("fast", "fast", "strict"), "check", launches)
