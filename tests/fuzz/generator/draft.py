"""A kernel that is being written: its launches, parameters, lines and scopes."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .values import (
    DTYPES,
    FLOAT,
    INT,
    LAUNCHES,
    PER_GROUP,
    PER_PROGRAM,
    PER_THREAD,
    UNIFORM,
    Expr,
    as_expr,
)

SIZES = [1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 32, 33, 47, 63, 64, 65, 67, 100, 128, 131, 257]
THREAD_COUNTS = [2, 3, 7, 8, 16, 17, 31, 32, 32, 32, 33, 48, 64, 64, 65, 96, 100, 128, 256]
MAX_STEPS = 20_000  # Threads times iterations, so that the simulator is never the slow part.


@dataclass
class Variable:
    expr: Expr
    mutable: bool = False
    # Whether its latest value has been read. If not, it is stored when its scope ends.
    observed: bool = True


@dataclass
class Scope:
    variables: dict = field(default_factory=dict)
    own: list = field(default_factory=list)  # The names that this scope defined.
    level: int = UNIFORM  # Of the path that leads here.
    trips: int = 1  # How often one thread may run it.
    depth: int = 0
    owners: tuple = ("i",)  # Names whose values no two threads share.
    outputs: tuple = ()
    break_level: int | None = None  # The highest level of a path that may leave the loop.
    return_level: int = PER_THREAD
    returns: tuple = ()  # The kinds of a helper's results.


class Draft:
    def __init__(self, random, is_small, wants_threads):
        self.random = random
        self.is_small = is_small
        self.strict = self.chance(0.65)
        # The fastest paths, where most can go wrong, open only if every index is simple.
        self.plain = self.chance(0.7 if is_small else 0.4)
        # With few programs and long loops, the loops are what gets vectorised.
        self.long_loops = self.chance(0.3)
        self.real = self.pick("Float32", "Float32", "Float32", "Float64")
        self.lanes = self.pick(2, 3, 4, 7, 8, 16, 17, 32, 33, 64, 100)
        self.launch_count = 2 if self.chance(0.35 if is_small else 0.7) else 1
        self.threads = self._choose_threads(wants_threads)
        self.thread_count = math.prod(self.threads)
        rank = self.pick(1, 1, 1, 1, 2, 2, 3, *[len(self.threads)] * 4)
        self.grids = self.per_launch(lambda _: self._choose_grid(rank))

        self.scalars = {}  # Name: annotation, and a value for each launch.
        self.tensors = []
        self.helpers = []
        self.prologue = []  # Every thread runs these lines, before any can return.
        self.lines = []
        self.indent = 1
        self.scope = Scope()
        self.features = []
        self.statements_left = 0
        self.has_return = False
        self._names = 0
        self._define_position()

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def few(self, *counts):
        """One of the counts, which rise. In a small kernel it is nearly always the least."""
        return counts[0] if self.is_small and self.chance(0.85) else self.pick(*counts)

    def per_launch(self, choose):
        values = [choose(launch) for launch in range(self.launch_count)]
        return values + values[-1:] * (LAUNCHES - len(values))

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def dtype(self, kind):
        if kind != FLOAT:
            return self.pick(*DTYPES[kind])
        return self.real if self.chance(0.75) else self.pick(*DTYPES[FLOAT])

    def scalar(self, values, kind=INT):
        """A run-time parameter with a value for each launch."""
        expr = Expr(self.name("n"), kind, magnitude=max(map(abs, values)))
        self.scalars[expr.text] = (self.pick(f": {kind}", f": {kind}", ""), values)
        return expr.within(values, values) if kind == INT else expr

    def number(self, values):
        """An int with a value for each launch: a literal, a constexpr or a run-time scalar."""
        if len(set(values)) > 1 or self.chance(0.3):
            return self.scalar(values)
        if self.chance(0.8):
            return as_expr(values[0])
        expr = self.scalar(values)
        self.scalars[expr.text] = (": lw.constexpr", values)
        return expr

    def size(self, most, least=1):
        """A number from `least` to `most`, seldom one that a vector divides."""
        options = [size for size in [0, *SIZES] if least <= size <= most] or [least]
        if self.chance(0.4):
            return self.number([self.pick(*options)] * LAUNCHES)
        return self.scalar(self.per_launch(lambda _: self.pick(*options)))

    def trips_allowed(self):
        threads = max(map(math.prod, self.grids)) * self.thread_count
        return max(2, min(MAX_STEPS // (threads * self.scope.trips), 260))

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    def declare(self, name, expr, mutable=False, observed=True):
        """Makes a name known, and gives the expression that reads it."""
        named = replace(expr, text=name, level=max(expr.level, self.scope.level))
        if mutable:
            named = replace(named, ranges=None)
        self.scope.variables[name] = Variable(named, mutable, observed)
        self.scope.own.append(name)
        return named

    def define(self, expr, mutable=False, observed=False):
        name = self.name("v")
        self.emit(f"{name} = {expr}")
        return self.declare(name, expr, mutable, observed)

    def refine(self, expr):
        """Records a narrower range for a name that never changes, until the scope ends."""
        self.scope.variables[expr.text] = Variable(expr)

    def __getitem__(self, name):
        return self.scope.variables[name].expr

    @contextmanager
    def inner_scope(self, level=UNIFORM, trips=1, **changes):
        outer = self.scope
        self.scope = replace(
            outer,
            variables=dict(outer.variables),
            own=[],
            level=max(outer.level, level),
            trips=outer.trips * max(trips, 1),
            depth=outer.depth + 1,
            **changes,
        )
        yield
        self.scope = outer

    @contextmanager
    def suite(self, header, level=UNIFORM, trips=1, **changes):
        self.emit(header)
        self.indent += 1
        first = len(self.lines)
        with self.inner_scope(level, trips, **changes):
            yield
        if len(self.lines) == first:
            self.emit("pass")
        self.indent -= 1

    def _choose_threads(self, wanted):
        if not wanted and self.chance(0.6):
            return (1,)
        if self.chance(0.01):
            return (self.pick(1, 1000, 1024),)
        if self.chance(0.8):
            return (self.pick(*THREAD_COUNTS),)
        return self.pick((4, 8), (8, 8), (16, 4), (3, 5), (1, 33), (33, 2), (2, 3, 7), (4, 4, 4))

    def _choose_grid(self, rank):
        most = max(3, self.pick(8, 70, 300, 300) // self.thread_count)
        if self.long_loops:
            most = self.pick(1, 3, 7)
        elif self.chance(0.03):
            # Long enough for the thread pool to share it out.
            return (self.random.randint(4000, 12000) // self.thread_count, *[1] * (rank - 1))
        grid = []
        for _ in range(rank):
            grid.append(self.pick(*(size for size in SIZES if size <= most)))
            most = max(most // grid[-1], 2)
        self.random.shuffle(grid)
        return tuple(grid)

    def _fix(self, name, expr):
        self.prologue.append(f"{name} = {expr}")
        return self.declare(name, expr)

    def _linear_id(self, prefix, query, count_query, level, shapes):
        """Names each axis of a grid or program, and numbers its points. Gives their count too."""
        axes = list(range(len(shapes[0])))
        if self.chance(0.6):
            axes.reverse()
        linear, count = None, None
        for axis in axes:
            extents = [shape[axis] for shape in shapes]
            extent = Expr(f"lw.{count_query}({axis})").within(extents, extents)
            if self.chance(0.4):
                extent = self.number(extents)
            position = Expr(f"lw.{query}({axis})", level=level)
            position = position.within([0] * LAUNCHES, [each - 1 for each in extents])
            if len(axes) > 1:
                position = self._fix(prefix + "xyz"[axis], position)
            linear = position if linear is None else linear * extent + position
            count = extent if count is None else count * extent
        return self._fix(prefix, linear), count

    def _define_position(self):
        """`p` numbers the programs, `t` the threads of one, and `i` the threads of the grid."""
        program, programs = self._linear_id(
            "p", "program_id", "num_groups", PER_PROGRAM, self.grids
        )
        shapes = [self.threads] * LAUNCHES
        thread, threads = self._linear_id("t", "local_id", "group_size", PER_THREAD, shapes)
        self.program_count, self.threads_expr = programs, threads
        self.total = programs * threads
        for axis in range(len(self.threads)) if len(self.threads) == len(self.grids[0]) > 1 else ():
            lasts = [grid[axis] * self.threads[axis] - 1 for grid in self.grids]
            position = Expr(f"lw.thread_id({axis})", level=PER_THREAD).within([0] * LAUNCHES, lasts)
            self._fix("i" + "xyz"[axis], position)
        index = program * threads + thread
        if self.chance(0.1):
            index = thread * programs + program
        elif len(self.threads) == len(self.grids[0]) == 1 and self.chance(0.4):
            index = replace(index, text="lw.thread_id(0)")
        elif self.thread_count == 1:
            index = replace(index, text="p")
        self._fix("i", index)

        zeros = [0] * LAUNCHES
        last = self.thread_count - 1
        self.lane = Expr("lw.simd_lane_id()", level=PER_THREAD)
        self.lane = self.lane.within(zeros, [min(last, 31)] * LAUNCHES)
        self.group = Expr("lw.simd_group_id()", level=PER_GROUP)
        self.group = self.group.within(zeros, [last // 32] * LAUNCHES)
