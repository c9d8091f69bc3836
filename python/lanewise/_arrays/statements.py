"""Splits a function's bytecode into statements, and says what each reads, stores and calls."""

from __future__ import annotations

import dataclasses
import dis
import functools
import itertools
import math
import re
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

Path = tuple[str, ...]
"""A variable, and then attributes and `ITEM`s: `self.log[0]` is `("self", "log", ITEM)`."""
ITEM = "[]"
COMPUTED: Path = ("",)

_VARIABLES = re.compile(r"LOAD_(FAST|GLOBAL|NAME|DEREF|CLASSDEREF|CLOSURE)")
_IGNORED = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "RESUME", "NOT_TAKEN")
_ENDS = ("STORE_", "RETURN_", "PRINT_EXPR")


class Call(NamedTuple):
    callee: Path
    arguments: list[Path]
    keywords: tuple[str, ...]
    """The names of the last arguments."""
    is_discarded: bool


@dataclasses.dataclass(eq=False)
class Statement:
    start: int
    reads: list[Path] = dataclasses.field(default_factory=list)
    """Each time that it does, and with the shorter paths on the way."""
    variables: set[str] = dataclasses.field(default_factory=set)
    """The locals that it assigns."""
    shared: set[str] = dataclasses.field(default_factory=set)
    """The globals and cells that it assigns, and the attributes, each after a dot."""
    changed: list[Path] = dataclasses.field(default_factory=list)
    """What it assigns an item of, or updates in place."""
    calls: list[Call] = dataclasses.field(default_factory=list)
    returns: bool = False


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With each that stands for two, such as `LOAD_FAST_LOAD_FAST`, as those two."""
    for each in dis.get_instructions(code):
        parts = re.findall(r"(?:LOAD|STORE)_FAST", each.opname)
        if len(parts) == 2:
            for part, name in zip(parts, each.argval, strict=True):
                yield each._replace(opname=part, argval=name)
        elif each.opname == "KW_NAMES":
            yield each._replace(argval=code.co_consts[each.arg or 0])
        elif not each.opname.startswith(_IGNORED):
            yield each


class _Splitter:
    """Runs the instructions in their order, on a stack of paths."""

    def __init__(self) -> None:
        self.statements = [Statement(0)]
        self._stack: list[Path] = []
        # The variables of the inlined comprehensions that are open, each with its loop's end.
        self._inlined: list[tuple[str, float]] = []

    def end_after(self, each: dis.Instruction, following: int, ends_line: bool) -> None:
        """What follows on the same line may be another target, or the rest of an expression."""
        name = each.opname
        if name == "LOAD_FAST_AND_CLEAR":
            self._inlined.append((each.argval, math.inf))
        elif name == "FOR_ITER":
            self._inlined = [
                (key, each.argval if end == math.inf else end) for key, end in self._inlined
            ]
        elif name == "STORE_FAST":
            self._inlined = [
                (key, end) for key, end in self._inlined if key != each.argval or end > each.offset
            ]
        is_done = name.startswith(_ENDS) or (name.startswith("POP_JUMP") and not self._stack)
        if not self._inlined and (name == "POP_TOP" or (is_done and ends_line)):
            self.statements.append(Statement(following))
            self._stack.clear()

    def _pop(self, count: int) -> list[Path]:
        popped = [self._stack.pop() if self._stack else COMPUTED for _ in range(count)]
        return popped[::-1]

    def _read(self, path: Path) -> None:
        self._stack.append(path)
        self.statements[-1].reads.append(path)

    def _call(
        self, each: dis.Instruction, previous: dis.Instruction, following: dis.Instruction
    ) -> None:
        count = each.arg or 0
        if each.opname.endswith("_EX"):
            count = 1 + count % 2
        elif previous.opname == "GET_ITER":  # A comprehension.
            count = 1
        self._pop(each.opname.endswith("_KW"))
        keywords = previous.argval if "KW" in each.opname + previous.opname[:2] else ()
        callee, *arguments = self._pop(1 + count)
        is_discarded = following.opname == "POP_TOP"
        self.statements[-1].calls.append(Call(callee, arguments, keywords, is_discarded))
        self._stack.append(COMPUTED)

    def _store(self, name: str, target: str) -> None:
        statement = self.statements[-1]
        if name in ("STORE_SUBSCR", "STORE_SLICE"):
            statement.changed.append(self._pop(2 if name == "STORE_SUBSCR" else 3)[0])
        elif name == "STORE_FAST":
            statement.variables.add(target)
        else:
            statement.shared.add(f".{target}" if name == "STORE_ATTR" else target)

    def run(
        self, each: dis.Instruction, previous: dis.Instruction, following: dis.Instruction
    ) -> None:
        statement, name = self.statements[-1], each.opname
        if _VARIABLES.match(name):
            self._read((each.argval,))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._read((*self._pop(1)[0], each.argval))
        elif name == "BINARY_SUBSCR" or (name, each.argrepr) == ("BINARY_OP", ITEM):
            self._stack.append((*self._pop(2)[0], ITEM))
        elif name.startswith("INPLACE_") or (name == "BINARY_OP" and each.argrepr.endswith("=")):
            statement.changed.append(self._pop(2)[0])
            self._stack.clear()
        elif name in ("COPY", "DUP_TOP", "DUP_TOP_TWO"):
            top = self._pop(each.arg or 1 + name.endswith("TWO"))
            self._stack += top + (top[:1] if name == "COPY" else top)
        elif name.startswith("CALL") and "INTRINSIC" not in name:
            self._call(each, previous, following)
        elif name.startswith("STORE_"):
            self._store(name, each.argval)
        elif name.startswith(("POP_", "JUMP_", "END_FOR", "KW_NAMES")):
            self._pop(name.startswith("POP_JUMP"))
        else:
            effect = dis.stack_effect(each.opcode, each.arg, jump=False)
            self._pop(max(1 - effect, 0))
            self._stack += [COMPUTED] * max(effect, 1)
        if isinstance(each.argval, CodeType) and each.argval.co_name.endswith(("comp>", "expr>")):
            for inner in statements_of(each.argval):
                own = each.argval.co_varnames
                statement.reads += [path for path in inner.reads if path[0] not in own]
        gives_value = not previous.opname.startswith("LOAD_CONST")
        statement.returns |= gives_value and name in ("RETURN_VALUE", "YIELD_VALUE")


@functools.lru_cache(maxsize=512)
def statements_of(code: CodeType) -> list[Statement]:
    """In the order of their offsets. A condition that ends its line is a statement of its own."""
    instructions = list(_instructions(code))
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    splitter, previous = _Splitter(), instructions[0]
    for each, following in itertools.pairwise([*instructions, instructions[-1]]):
        splitter.run(each, previous, following)
        ends_line = lines.get(each.offset) != lines.get(following.offset)
        splitter.end_after(each, following.offset, ends_line)
        previous = each
    return splitter.statements
