"""The state of one translation, which every part of the reader shares."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Final, NoReturn

from lanewise import _core
from lanewise._reader import limits
from lanewise._reader.dialect import Dialect
from lanewise._reader.interface import Dependency
from lanewise._reader.values import (
    NUMBERS,
    UNASSIGNED,
    UNUSED,
    Buffer,
    Conflict,
    Number,
    Pointer,
    describe,
)
from lanewise._values.errors import (
    CompileAssertionError,
    CompileError,
    CompileRecursionError,
    CompileSyntaxError,
    CompileTypeError,
    CompileValueError,
    Span,
)

if TYPE_CHECKING:
    from lanewise._reader.calls import Builtin
    from lanewise._reader.liveness import LoopFacts
    from lanewise._reader.loops import OpenLoop
    from lanewise._reader.shapes import Shape
    from lanewise._reader.syntax import Syntax

# The IR has no jumps, so `break`, `continue` and a helper's `return` set these variables.
SKIP: Final = ".skip"  # Skip the rest of this iteration, or of this helper.
BREAK: Final = ".break"  # Leave the innermost loop.
RETURN: Final = ".return"  # Leave every loop of this helper.
RESULT: Final = ".result"

NONE_MEND: Final = "If an argument may be None, use it only under `if ... is not None`."

Node = ast.expr | ast.stmt
Handlers = Mapping[type, Callable[["Reader", Any], object]]


def mend_for_types(*values: object) -> str:
    """For values that stand where numbers should."""
    if any(value is None for value in values):
        return NONE_MEND
    if any(isinstance(value, Pointer) for value in values):
        return "Read an element with X[i] or lw.load(X + i)."
    is_array = any(hasattr(type(value), "__dlpack__") for value in values)
    return "Pass the array to the kernel as an argument." if is_array else ""


class Unreachable(Exception):
    """The thread has exited, so the rest of this branch or loop body is not read."""


class Frame:
    """The kernel, or one call of a helper."""

    def __init__(self, function: FunctionType, syntax: Syntax, file: int, path: object) -> None:
        self.function = function
        self.liveness = syntax.liveness
        self.file = file
        self.variables: dict[str, Any] = dict.fromkeys(syntax.liveness.bits, UNASSIGNED)
        self.variables.update({SKIP: False, BREAK: False, RETURN: False, RESULT: UNUSED})
        self.journal: dict[str, object] = {}
        """What the variables that this side of a branch has assigned held before it."""
        self._first_journal = self.journal
        self.call_path = path
        self.path = path
        """The calls and unrolled iterations that lead here. With a node, it names one place."""
        self.loop: LoopFacts | None = None
        self.has_broken = False
        """Whether a `break` of the innermost loop has been read."""
        self.live_after_jumps = 0
        """The variables that threads which have set SKIP may yet read."""
        self.dropped: set[ast.stmt] = set()
        """The statements that a condition known at compile time has left unread."""

    def is_in_branch(self) -> bool:
        """Whether a run-time choice within the function has led here."""
        return self.journal is not self._first_journal

    def assign(self, name: str, value: object) -> None:
        if name not in self.journal:
            self.journal[name] = self.variables[name]
        self.variables[name] = value


class Reader:
    """`expressions`, `statements` and `builtins` say what each node and each call means."""

    frame: Frame
    node: Node

    def __init__(
        self,
        build: _core.Builder,
        expressions: Handlers,
        statements: Handlers,
        builtins: Mapping[int, Builtin],
        dialect: Dialect,
    ) -> None:
        self.build = build
        self.dialect = dialect
        self.expressions = expressions
        self.statements = statements
        self.builtins = builtins
        self.frames: list[Frame] = []
        self.files: list[str] = []
        self.buffers: list[Buffer] = []
        self.arrays: dict[object, Buffer] = {}
        self.variable_names: dict[Node, str] = {}
        """The variable that each expression is assigned to, after which an array is named."""
        self.dependencies: dict[tuple[int, str], Dependency] = {}
        self.answers: dict[tuple[int, ...], Any] = {}
        """What `questions` has asked so far, by the identities of the function and its subjects."""
        self.adopted: dict[int, tuple[object, object]] = {}
        """Each tuple and list met so far, and the reader's form of it, under both their ids."""
        self.constexprs: list[object] = []

        self.open_loops: list[OpenLoop] = []
        self.loop_shapes: dict[object, dict[str, Shape | None]] = {}
        self.unrolled: set[ast.stmt] = set()
        self.doubts: list[CompileError] = []
        """Errors that stand unless a loop around them is read again."""

        self.retypings: list[tuple[Sequence[Number], bool]] = []
        """The joins that give a number another type, each as a `front::Retyping`."""

        self.may_have_exited = False
        self.depth = 0
        self.steps_left = limits.MAX_EXPANSION

    def enter(self, function: FunctionType, syntax: Syntax, path: object) -> Frame:
        file = function.__code__.co_filename
        if file not in self.files:
            self.files.append(file)
            self.build.add_file(file)
        self.frame = Frame(function, syntax, self.files.index(file), path)
        self.frames.append(self.frame)
        return self.frame

    def leave(self) -> None:
        self.frames.pop()
        self.frame = self.frames[-1]

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that comes back here after an exception. It leaves variables alone."""
        frame, depth = self.frame, self.depth
        frames, loops = len(self.frames), len(self.open_loops)
        saved = frame.journal, frame.path, frame.loop, frame.has_broken, frame.live_after_jumps

        def restore() -> None:
            self.frame, self.depth = frame, depth
            del self.frames[frames:], self.open_loops[loops:]
            frame.journal, frame.path, frame.loop, frame.has_broken, frame.live_after_jumps = saved

        return restore

    def evaluate(self, node: ast.expr) -> Any:
        value = self.visit(self.expressions, node)
        if type(value) is Conflict:
            self.at(node)
            self.refuse_conflict(value)
        return value

    def refuse_conflict(self, value: object, subject: str = "this") -> None:
        if type(value) is Conflict:
            mend = "Where paths join, each must give numbers, pointers, or one and the same value."
            self.fail(CompileTypeError, f"{subject} is {value.reason}", mend)

    def visit(self, handlers: Handlers, node: Node) -> Any:
        handler = handlers.get(type(node))
        self.steps_left -= 1
        self.depth += 1
        if handler is None or self.depth > limits.MAX_NESTING:
            self._refuse(node, is_known=handler is not None)
        value = handler(self, node)
        self.depth -= 1
        return value

    def _refuse(self, node: Node, *, is_known: bool) -> NoReturn:
        from lanewise._reader.unsupported import explain

        self.at(node)
        if not is_known:
            self.fail(CompileSyntaxError, *explain(node))
        self.fail(
            CompileRecursionError,
            f"the kernel is nested more than {limits.MAX_NESTING} levels deep",
            "Each `elif` counts as a level. Split the chain or the expression.",
        )

    def at(self, node: Node) -> None:
        """Makes the ops and errors that follow point to `node`."""
        self.node = node
        end = node.end_col_offset if node.end_lineno == node.lineno else 0
        self.build.locate(self.frame.file, node.lineno, node.col_offset, end or 0)

    def span(self) -> Span:
        node = self.node
        end = node.end_col_offset if node.end_lineno == node.lineno else 0
        return Span(self.files[self.frame.file], node.lineno, node.col_offset, end or 0)

    def fail(self, kind: type[CompileError], cause: str, mend: str = "") -> NoReturn:
        raise kind(cause, self.span(), mend) from None

    def fail_type(self, role: str, needed: str, value: object) -> NoReturn:
        cause = f"{role} must be {needed}, not {describe(value)}"
        self.fail(CompileTypeError, cause, mend_for_types(value))

    def number(self, value: Any, role: str) -> Number:
        if type(value) not in NUMBERS:
            self.fail_type(role, "a number", value)
        number: Number = value
        return number

    def check_expansion(self) -> None:
        """Called wherever some code is about to be read once more."""
        if self.steps_left < 0:
            self.fail(
                CompileValueError,
                "inlining and unrolling pass the limit of "
                f"{limits.MAX_EXPANSION:,} expressions and statements",
                "Call helpers from a `range` loop, which is not unrolled.",
            )

    def require(self, condition: Number, message: str) -> None:
        """Makes the launch fail unless the bool `condition` holds."""
        if condition is True:
            return
        if condition is False and self.build.is_outermost() and not self.may_have_exited:
            self.fail(CompileAssertionError, message)
        self.build.effect("assert", [condition], message)
        if condition is False:
            self.exit()

    def exit(self) -> NoReturn:
        self.may_have_exited = True
        if not self.build.is_outermost():
            self.effect("exit")
        raise Unreachable

    def effect(self, op: str, operands: Sequence[Number] = ()) -> None:
        self.build.effect(op, operands, "")

    def depend(
        self, holder: object, key: str, value: object, kind: type[Dependency] = Dependency
    ) -> None:
        if (id(holder), key) not in self.dependencies:
            self.dependencies[id(holder), key] = kind(holder, key, value)
