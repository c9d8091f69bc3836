"""Splits a function's bytecode into statements, and says what each reads, stores and calls.

A position is the index of an instruction, and an expression is the range of its instructions.
"""

from __future__ import annotations

import bisect
import dataclasses
import dis
import functools
import math
import re
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

Path = tuple[str, ...]
"""A variable, then attributes and items: `self.log["a"][i]` is `("self", "log", "[a", ITEM)`."""
ITEM = "[]"
COMPUTED: Path = ("",)
SUPER = "super()"
STORING_METHODS = frozenset(
    "__setitem__ append appendleft extend insert add update setdefault put".split()
)

_VARIABLES = re.compile(r"LOAD_(FAST|GLOBAL|NAME|DEREF|CLASSDEREF|CLOSURE)")
_IGNORED = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "RESUME", "NOT_TAKEN")
_ENDS = ("STORE_", "RETURN_", "PRINT_EXPR")
_ROTATIONS = {"ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}


def is_item(step: str) -> bool:
    return step.startswith("[")


class Value(NamedTuple):
    path: Path
    span: range


class Read(NamedTuple):
    position: int
    path: Path
    is_called: bool = False


class Store(NamedTuple):
    target: Path
    span: range
    """Of what it stores."""
    is_local: bool = False


class Call(NamedTuple):
    position: int
    callee: Value
    arguments: list[Value]
    keywords: tuple[str, ...]
    """The names of the last arguments."""
    is_discarded: bool
    is_starred: bool


@dataclasses.dataclass(eq=False)
class Statement:
    start: int
    end: int = 0
    reads: list[Read] = dataclasses.field(default_factory=list)
    """Whole paths only, without the shorter ones on the way."""
    stores: list[Store] = dataclasses.field(default_factory=list)
    calls: list[Call] = dataclasses.field(default_factory=list)
    returns: bool = False

    @functools.cached_property
    def names(self) -> set[str]:
        """The steps of all that it reads."""
        return {step for read in self.reads for step in read.path}


class Site(NamedTuple):
    """An instruction."""

    offset: int
    position: int
    statement: Statement
    operands: range


def _instructions(code: CodeType) -> Iterator[tuple[int, dis.Instruction]]:
    """With each that stands for two, such as `LOAD_FAST_LOAD_FAST`, as those two.

    Each comes with the offset of the ignored ones before it, since `PRECALL` may make the call.
    """
    start = None
    for each in dis.get_instructions(code):
        start = each.offset if start is None else start
        if each.opname.startswith(_IGNORED):
            continue
        parts = re.findall(r"(?:LOAD|STORE)_FAST", each.opname)
        if len(parts) == 2:
            for part, name in zip(parts, each.argval, strict=True):
                yield start, each._replace(opname=part, argval=name)
        elif each.opname == "KW_NAMES":
            yield start, each._replace(argval=code.co_consts[each.arg or 0])
        else:
            yield start, each
        start = None


class _Splitter:
    """Runs the instructions in their order, on a stack of values."""

    def __init__(self) -> None:
        self.statements = [Statement(0)]
        self.sites: list[Site] = []
        self._stack: list[Value] = []
        self._position = 0
        self._first = 0  # Where the operands of the instruction start.
        self._popped: list[Value] = []
        # After a branch, a value may come from anywhere in the statement.
        self._has_branched = False
        # The variables of the inlined comprehensions that are open, each with its loop's end.
        self._inlined: list[tuple[str, float]] = []
        self._outside: list[Value] = []  # The stack below those.

    def end_after(self, each: dis.Instruction, ends_line: bool) -> None:
        """What follows on the same line may be another target, or the rest of an expression."""
        name = each.opname
        if name == "LOAD_FAST_AND_CLEAR":
            if not self._inlined:
                self._outside = self._stack[:-2]
            self._inlined.append((each.argval, math.inf))
            self._has_branched = True
        elif name == "FOR_ITER":
            self._inlined = [
                (key, each.argval if end == math.inf else end) for key, end in self._inlined
            ]
        elif name == "STORE_FAST" and self._inlined:
            self._inlined = [
                (key, end) for key, end in self._inlined if key != each.argval or end > each.offset
            ]
            if not self._inlined:
                self._stack = [*self._outside, Value(COMPUTED, self._so_far())]
        self._position += 1
        self.statements[-1].end = self._position
        is_done = name.startswith(_ENDS) or (name.startswith("POP_JUMP") and not self._stack)
        if not self._inlined and (name == "POP_TOP" or (is_done and ends_line)):
            self.statements.append(Statement(self._position))
            self._stack.clear()
            self._has_branched = False

    def _so_far(self) -> range:
        return range(self.statements[-1].start, self._position)

    def _pop(self, count: int) -> list[Value]:
        unknown = Value(COMPUTED, self._so_far())
        self._popped = [self._stack.pop() if self._stack else unknown for _ in range(count)][::-1]
        self._first = min([self._first, *(each.span.start for each in self._popped)])
        return self._popped

    def _span_of(self, value: Value) -> range:
        return self._so_far() if self._has_branched else value.span

    def _push(self, path: Path = COMPUTED) -> None:
        self._stack.append(Value(path, range(self._first, self._position + 1)))

    def _read(self, path: Path) -> None:
        self._push(path)
        self.statements[-1].reads.append(Read(self._position, path))

    def _unread(self, value: Value) -> Path:
        """For what is only the way to an attribute or an item."""
        reads = self.statements[-1].reads
        if (read := Read(value.span.stop - 1, value.path)) in reads:
            reads.remove(read)
        return value.path

    def _item(self) -> Path:
        owner, key = self._pop(2)
        is_constant = len(key.path) == 1 and is_item(key.path[0]) and not self._has_branched
        return (*self._unread(owner), key.path[0] if is_constant else ITEM)

    def _call(
        self, each: dis.Instruction, previous: dis.Instruction, following: dis.Instruction
    ) -> None:
        statement, count = self.statements[-1], each.arg or 0
        if is_starred := each.opname.endswith("_EX"):
            count = 2 if count % 2 or previous.opname == "DICT_MERGE" else 1
        elif previous.opname == "GET_ITER":  # A comprehension.
            count = 1
        self._pop(each.opname.endswith("_KW"))
        keywords = previous.argval if "KW" in each.opname + previous.opname[:2] else ()
        callee, *arguments = self._pop(1 + count)
        arguments = [value._replace(span=self._span_of(value)) for value in arguments]
        is_discarded, path = following.opname == "POP_TOP", callee.path
        statement.calls.append(
            Call(self._position, callee, arguments, keywords, is_discarded, is_starred)
        )
        if path != COMPUTED:
            self._unread(callee)
            if path[1:][-1:] == ("get",) and arguments and is_item(arguments[0].path[0]):
                path = (*path[:-1], arguments[0].path[0])
            if not (is_discarded and path[-1] in STORING_METHODS):
                statement.reads.append(Read(callee.span.stop - 1, path, is_called=True))
        self._push((SUPER,) if path == ("super",) else COMPUTED)

    def _store(self, name: str, target: str) -> None:
        if name == "STORE_SUBSCR":
            path = self._item()
        elif name == "STORE_SLICE":
            path = (*self._unread(self._pop(3)[0]), ITEM)
        elif name == "STORE_ATTR":
            path = (*self._unread(self._pop(1)[0]), target)
        else:
            path = (target,)
        span = self._span_of(self._pop(1)[0])
        self.statements[-1].stores.append(Store(path, span, name == "STORE_FAST"))

    def _shuffle(self, name: str, count: int) -> None:
        if name == "SWAP":
            top = self._pop(count)
            self._stack += [top[-1], *top[1:-1], top[0]]
        elif name.startswith("ROT_"):
            top = self._pop(_ROTATIONS.get(name, count))
            self._stack += [top[-1], *top[:-1]]
        else:
            top = self._pop(count or 1 + name.endswith("TWO"))
            self._stack += top + (top[:1] if name == "COPY" else top)

    def _compute(self, each: dis.Instruction, previous: dis.Instruction) -> None:
        if each.opname == "UNPACK_SEQUENCE" and previous.opname == "BUILD_TUPLE":
            self._stack[-1:] = self._popped[::-1]
            return
        effect = dis.stack_effect(each.opcode, each.arg, jump=False)
        if effect > 0 and not each.opname.startswith(("LOAD_", "BUILD_")):
            self._first = self.statements[-1].start
        self._pop(max(1 - effect, 0))
        is_key = each.opname == "LOAD_CONST" and type(each.argval) is str
        for _ in range(max(effect, 1)):
            self._push((f"[{each.argval}",) if is_key else COMPUTED)

    def run(
        self,
        offset: int,
        each: dis.Instruction,
        previous: dis.Instruction,
        following: dis.Instruction,
    ) -> None:
        statement, name = self.statements[-1], each.opname
        self._first = self._position
        if _VARIABLES.match(name):
            self._read((each.argval,))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._read((*self._unread(self._pop(1)[0]), each.argval))
        elif name == "LOAD_SUPER_ATTR":
            self._pop(3)
            self._read((SUPER, each.argval))
        elif name == "BINARY_SUBSCR" or (name, each.argrepr) == ("BINARY_OP", ITEM):
            self._read(self._item())
        elif name.startswith("INPLACE_") or (name == "BINARY_OP" and each.argrepr.endswith("=")):
            target, value = self._pop(2)
            statement.stores.append(Store((*target.path, ITEM), self._span_of(value)))
            self._push()
        elif name in ("COPY", "SWAP") or name.startswith(("DUP_TOP", "ROT_")):
            self._shuffle(name, each.arg or 0)
        elif name.startswith("CALL") and "INTRINSIC" not in name:
            self._call(each, previous, following)
        elif name.startswith("STORE_"):
            self._store(name, each.argval)
        elif name.startswith(("POP_", "JUMP_", "END_FOR", "KW_NAMES")):
            self._pop(name.startswith(("POP_JUMP", "JUMP_FORWARD", "JUMP_IF")))
            self._has_branched |= "JUMP" in name and bool(statement.reads or self._stack)
        else:
            self._compute(each, previous)
        if isinstance(each.argval, CodeType) and each.argval.co_name.endswith(("comp>", "expr>")):
            statement.reads += [
                read._replace(position=self._position)
                for inner in statements_of(each.argval)
                for read in inner.reads
                if read.path[0] not in each.argval.co_varnames
            ]
        gives_value = not previous.opname.startswith("LOAD_CONST")
        statement.returns |= gives_value and name in ("RETURN_VALUE", "YIELD_VALUE")
        operands = self._span_of(Value(COMPUTED, range(self._first, self._position)))
        self.sites.append(Site(offset, self._position, statement, operands))


@functools.lru_cache(maxsize=512)
def _split(code: CodeType) -> _Splitter:
    offsets, instructions = zip(*_instructions(code), strict=True)
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    splitter, previous = _Splitter(), instructions[0]
    rest = [*instructions[1:], instructions[-1]]
    for offset, each, following in zip(offsets, instructions, rest, strict=True):
        splitter.run(offset, each, previous, following)
        splitter.end_after(each, lines.get(each.offset) != lines.get(following.offset))
        previous = each
    return splitter


def statements_of(code: CodeType) -> list[Statement]:
    """In their order. A condition that ends its line is a statement of its own."""
    return _split(code).statements


def site_at(code: CodeType, offset: int) -> Site:
    sites = _split(code).sites
    return sites[bisect.bisect(sites, offset, key=lambda each: each.offset) - 1]
