"""Random nests of branches, loops, jumps and helpers, against Python running the same text."""

import os
import random
import re
import traceback

import numpy as np
import pytest

import lanewise as lw

BATCHES = 40 if os.environ.get("LANEWISE_TEST_FULL") else 2
PROGRAMS_PER_BATCH = 100
VARIABLES = "abcd"


class ProgramWriter:
    def __init__(self, seed, assigns_everything=False):
        self.random = random.Random(seed)
        self.may_be_unassigned = [None] * 6 + ([] if assigns_everything else list(VARIABLES))
        self.helpers = []
        self.loops = 0

    def number(self, depth=0):
        choose = self.random.choice
        kind = self.random.randrange(12 if depth < 2 else 5)
        if kind < 5:
            return choose([*VARIABLES, "x", "x", "0", "1", "3"])
        left, right = self.number(depth + 1), self.number(depth + 1)
        forms = [
            f"({left} + {right})",
            f"({left} * 3 - {right})",
            f"({left} if {self.condition(depth + 1)} else {right})",
            f"({left} {choose(['and', 'or'])} {right})",
            f"TABLE[{left} % 4]",
            f"p[{left} % 2]",
            f"{choose(self.helpers)}({left}, p, q)" if self.helpers else "pair[1]",
        ]
        return forms[kind - 5]

    def condition(self, depth=0):
        kind = self.random.randrange(8 if depth < 2 else 5)
        if kind == 0:
            return self.random.choice(["True", "False", "x > 3"])
        if kind < 5:
            return f"({self.number(depth + 1)} + x) % {self.random.randint(2, 4)} == 0"
        if kind == 5:
            return f"0 <= {self.number(depth + 1)} < {self.number(depth + 1)}"
        word = self.random.choice(["and", "or", "and not"])
        return f"({self.condition(depth + 1)} {word} {self.condition(depth + 1)})"

    def loop(self, depth, in_loop, leave):
        self.loops += 1
        count, index = f"n{self.loops}", self.random.choice(VARIABLES)
        lines = self.random.choice(
            [
                [f"for {index} in range({self.random.randrange(4)}):"],
                [f"for {index} in range(3):", f"    q[1] += TABLE[{index}]"],
                [f"for {index} in range({self.number(1)} % 4):"],
                [f"for {index} in range(x % 5, 0, -1 - x % 2):"],
                [f"for {index} in (2, x, 5):"],
                [
                    f"{count} = 0",
                    f"while {count} < 3 and {self.condition(1)}:",
                    f"    {count} += 1",
                ],
                [
                    *(f"{count} = 0", "while True:", f"    {count} += 1"),
                    *(f"    if {count} > 3:", f"        {self.random.choice(['break', leave()])}"),
                ],
            ]
        )
        lines += self.block(depth + 1, True, leave)
        if self.random.random() < 0.2:
            lines += ["else:", *self.block(depth + 1, in_loop, leave)]
        return lines

    def statement(self, depth, in_loop, leave):
        kind = self.random.randrange(12 if depth < 4 else 7)
        first, second = self.random.sample(VARIABLES, 2)
        if kind < 3:
            return [f"{first} = {self.number()} % 101"]
        if kind == 3:
            return [f"q[0] = (q[0] * 7 + {self.number()}) % 10007"]
        if kind == 4:
            swaps = ["p, q = q, p", f"pair = pair[1], {first}", f"{first}, {second} = pair"]
            return [self.random.choice(swaps)]
        if kind < 7:
            jump = self.random.choice(["break", "continue", leave()] if in_loop else [leave()])
            is_bare = depth > 1 and self.random.random() < 0.4
            return [jump] if is_bare else [f"if {self.condition()}:", f"    {jump}"]
        if kind > 9:
            return self.loop(depth, in_loop, leave)
        lines = [f"if {self.condition()}:", *self.block(depth + 1, in_loop, leave)]
        for word in (f"elif {self.condition()}:", "else:"):
            if self.random.random() < 0.4:
                lines += [word, *self.block(depth + 1, in_loop, leave)]
        return lines

    def block(self, depth, in_loop, leave):
        count = self.random.randint(1, 3 if depth else 5)
        statements = (self.statement(depth, in_loop, leave) for _ in range(count))
        return [f"    {line}" for lines in statements for line in lines]

    def function(self, header, leave, last):
        # Leaving a variable unassigned at first tests the reader's account of where it is assigned.
        unassigned = self.random.choice(self.may_be_unassigned)
        lines = [header, "    pair = x, 2"]
        lines += [f"    {name} = {at}" for at, name in enumerate(VARIABLES) if name != unassigned]
        lines += self.block(0, False, leave)
        return "\n".join([*lines, f"    {last}", "    a = b = c = d = 0", ""])

    def program(self):
        text = "TABLE = (5, -2, 9, 4)\n"
        for number in range(self.random.randrange(3)):
            header = f"def helper{number}(x, p, q):"
            text += self.function(header, lambda: f"return {self.number(1)}", "return a + b")
            self.helpers.append(f"helper{number}")
        return text + self.function("def main(x, p, q):", lambda: "return", "p[1] += c + 2 * d")


def assert_never_reads(text, error, x):
    """Python must not reach the read that was refused, through the calls that the error lists."""
    refused_calls = [int(line) for line in re.findall(r"called from .*:(\d+)", str(error))]

    def probe(value):
        stack = [frame.lineno for frame in traceback.extract_stack() if frame.filename == "probed"]
        assert stack[-2::-1] != refused_calls, text
        return value

    lines, (_, number, start, end) = text.split("\n"), error._span
    line = lines[number - 1]
    lines[number - 1] = f"{line[:start]}probe({line[start:end]}){line[end:]}"
    namespace = {"probe": probe}
    exec(compile("\n".join(lines), "probed", "exec"), namespace)
    namespace["main"](x, [1, 2], [3, 4])


def check_program(text):
    """Gives the number of inputs for which Python finished."""
    namespace = {}
    exec(text, namespace)
    kernel = lw.kernel_from_source(text)
    finished = 0
    for x in range(6):
        expected = [1, 2], [3, 4]
        actual = np.array([1, 2]), np.array([3, 4])
        try:
            namespace["main"](x, *expected)
        except UnboundLocalError:
            with pytest.raises(lw.Error, match="is read before it is assigned"):
                kernel[1](x, *actual)
            continue
        try:
            kernel[1](x, *actual)
        except UnboundLocalError as error:
            # A read that can only fail is refused even where this input avoids it.
            assert_never_reads(text, error, x)
            continue
        assert tuple(array.tolist() for array in actual) == expected, f"x = {x}\n{text}"
        finished += 1
    return finished


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_control_flow_means_what_python_means(sim, batch):
    seeds = range(batch * PROGRAMS_PER_BATCH, (batch + 1) * PROGRAMS_PER_BATCH)
    finished = sum(check_program(ProgramWriter(seed).program()) for seed in seeds)
    assert finished > 3 * PROGRAMS_PER_BATCH


IN_EACH_THREAD = """
def each_thread(P, Q):
    x = lw.thread_id(0)
    main(x, P + 2 * x, Q + 2 * x)
"""


@pytest.mark.parametrize("batch", range(BATCHES))
def test_threads_each_take_their_own_path(cpu, batch):
    for seed in range(batch * 5, batch * 5 + 5):
        text = ProgramWriter(seed, assigns_everything=True).program()
        namespace = {}
        exec(text, namespace)
        expected = [[[1, 2] for _ in range(20)] for _ in range(2)]
        actual = np.array(expected)
        for x in range(20):
            namespace["main"](x, expected[0][x], expected[1][x])
        grid = ((1,), (20,)) if seed % 2 else 20
        lw.kernel_from_source(text + IN_EACH_THREAD)[grid](*actual)
        assert actual.tolist() == expected, text
