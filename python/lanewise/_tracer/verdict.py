"""Gathers a graph's checks into the number of the first that failed.

For a call, that begins the last result, and Python raises. Elsewhere a kernel asserts it. A bit for
each warning follows that number.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from lanewise import _core
from lanewise._arrays import elementwise
from lanewise._arrays.reductions import MIN
from lanewise._tracer import modes
from lanewise._tracer.flow import FlowBuilder
from lanewise._values.dtypes import Int32, Int64
from lanewise._values.errors import CompileError, Error, Span

_Value: TypeAlias = _core.ArrayValue
_Raise: TypeAlias = tuple[type[Exception] | None, str, Span, str]
"""NumPy's exception, None if the function would catch it, or CompileError if the error is only
possible; its message; and where it arises."""

_plain = _core.ArrayBuilder
_NO_FAILURE = 2**31 - 1
_DOUBT = "with these numbers, a kernel cannot rule out an "
_WORD_BITS = 63
_WORDS_FOR_LOOPS = 8


class Verdict(NamedTuple):
    errors: Sequence[_Raise]
    """What each number stands for."""
    restores: bool
    """Whether a failure must put back what the call has written, which takes copies."""
    shown: Sequence[tuple[modes.Site, Span]]
    """What each bit stands for."""


def _have_one_shape(a: _Value, b: _Value) -> bool:
    pairs = zip(a.shape, b.shape, strict=True)
    return a.rank == b.rank and all(left.sub(right).constant() == 0 for left, right in pairs)


class VerdictBuilder(FlowBuilder):
    def __init__(self, name: str, math: int, policy: modes.ErrorPolicy, /) -> None:
        super().__init__(name, math)
        self._policy = policy
        self._name = name
        self._errors: list[_Raise] = []
        self._failed: list[_Value] | None = None  # While an operation of NumPy's lasts.
        self._unreduced: list[_Value] = []  # One for each shape, since reductions compile slowly.
        self._first: _Value | None = None
        self._stops_writes = False
        self._restores = False
        self._shown: list[tuple[modes.Site, Span]] = []
        self._unshown: list[tuple[modes.Site, Span, _Value]] = []  # As long as `_failed`.
        self._words: list[_Value] = []

    @contextlib.contextmanager
    def _gathering(self) -> Iterator[Callable[[], None]]:
        if self._failed is not None:
            yield lambda: None
            return

        def forget() -> None:
            self._failed, self._unshown = [], []

        self._failed, self._unshown = [], []
        try:
            yield forget
            for numbers in self._failed:
                self._keep(numbers)
            for each in self._unshown:
                self._set_bit(*each)
        finally:
            self._failed = None

    def _set_bit(self, site: modes.Site, span: Span, fails: _Value) -> None:
        at, bit = divmod(len(self._shown), _WORD_BITS)
        if self._open_loops and at == len(self._words):
            cause = "a chunks loop has too many operations to show a warning for each"
            raise CompileError(cause, span, 'Drop the filter for "always".', self._name)
        self._reserve_words(1)
        lowest = self._least(self._op("select", fails, self.constant(Int32._code, 0), 1), 1)
        flag = self._op("select", self._op("eq", lowest, 0), self.constant(Int64._code, 2**bit), 0)
        _plain.assign(self, self._words[at], self._op("or", self._words[at], flag))
        self._shown.append((site, span))

    def _reserve_words(self, count: int) -> None:
        while len(self._words) < len(self._shown) // _WORD_BITS + count:
            self._words.append(_plain.full(self, [], self._number(0), Int64._code))

    def _keep(self, numbers: _Value) -> None:
        alike = (each for each in self._unreduced if _have_one_shape(each, numbers))
        if (earlier := next(alike, None)) is not None:
            self._unreduced.remove(earlier)
            numbers = self._op("min", earlier, numbers)
        self._unreduced.append(numbers)

    def _make_totals(self) -> None:
        """They must be older than a loop that updates them, and no part of a gradient's rule."""
        self._first_failure()
        if not self._open_loops:
            self._reserve_words(_WORDS_FOR_LOOPS)

    def begin_chunks(self, *arguments: Any) -> Any:
        self._make_totals()
        return super().begin_chunks(*arguments)

    def begin_rule(self, *arguments: Any) -> Any:
        self._make_totals()
        return super().begin_rule(*arguments)

    def assign(self, target: _Value, value: _Value, /) -> None:
        if self._stops_writes and _core.current_tracer().aliases.is_argument(target):
            has_failed = self._op("ne", self._first_failure(), _NO_FAILURE)
            choices = [has_failed, target, super().astype(value, target.dtype)]
            value = super().apply("select", choices, "")
        super().assign(target, value)

    def scatter(self, target: _Value, axis: int, indices: _Value, value: _Value, /) -> None:
        if self._stops_writes and _core.current_tracer().aliases.is_argument(target):
            has_failed = self._op("ne", self._first_failure(), _NO_FAILURE)
            old = super().take_along(target, indices, axis)
            value = super().apply(
                "select", [has_failed, old, super().astype(value, target.dtype)], ""
            )
        super().scatter(target, axis, indices, value)

    def end_body(self) -> None:
        if self._unreduced:
            self._first_failure()
        super().end_body()

    def add_verdict(self) -> Verdict | None:
        """After all other results."""
        if not self._errors and not self._shown:
            return None
        first = self._first_failure()
        if self._policy.runs_now:
            words = self._words[: -(-len(self._shown) // _WORD_BITS)]
            parts = [_plain.reshape(self, each, [_core.Size(1)]) for each in (first, *words)]
            self.add_result(_plain.concat(self, parts, 0) if words else parts[0])
            return Verdict(self._errors, self._restores, self._shown)
        for number, (raised, message, span, _) in enumerate(self._errors):
            self.locate(span, "")
            cause = _DOUBT + message if raised is CompileError else message
            self.require(self._op("ne", first, number), cause)
        return None

    def _first_failure(self) -> _Value:
        self._first = self._first or _plain.full(self, [], self._number(_NO_FAILURE), Int32._code)
        while self._unreduced:
            least = self._least(self._unreduced.pop(), _NO_FAILURE)
            _plain.assign(self, self._first, self._op("min", self._first, least))
        return self._first

    def _least(self, value: _Value, if_empty: float) -> _Value:
        if any(map(self.differs_by_chunk, value.shape)):  # Only the kernel knows if it is empty.
            pad = _plain.full(self, [_core.Size(1)], self._number(if_empty), value.dtype)
            value = _plain.concat(self, [_plain.reshape(self, value, [_core.Size(-1)]), pad], 0)
        elif _core.current_tracer().wrap(value).size == 0:
            return self._number(if_empty)
        for _ in range(value.rank):  # One axis at a time, to fuse with the function's reductions.
            value = _plain.reduce(self, MIN, value, [-1], False)
        return value

    def _add_check(self, fails: _Value, raised: type[Exception], message: str) -> None:
        """Its failure has all of the call's writes put back."""
        assert self._failed is not None
        self._restores = True
        self._stops_writes |= not self._policy.runs_now  # A kernel cannot put them back.
        self._failed.append(self._number_error(fails, raised, message))

    def _add_stop(self, fails: _Value, raised: type[Exception], message: str) -> None:
        """Its failure stops the writes that follow."""
        self._stops_writes = True
        # The next chunk would repeat a write that came before the check.
        self._restores |= bool(self._open_loops and self._writes)
        self._keep(self._number_error(fails, raised, message))

    def _number_error(self, fails: _Value, raised: type[Exception], message: str) -> _Value:
        """Gives the new error's number wherever it arises."""
        number = self.constant(Int32._code, len(self._errors))
        is_caught = raised is not CompileError and _core.current_tracer().observer.would_catch(
            raised
        )
        self._errors.append((None if is_caught else raised, message, self._span, self._name))
        return self._op("select", fails, number, _NO_FAILURE)

    # Arithmetic that is itself neither checked nor part of any gradient.

    def _number(self, value: float) -> _Value:
        if isinstance(value, int):
            return _plain.integer(self, _core.Size(value))
        return _plain.floating(self, value)

    def _op(self, opcode: str, *operands: _Value | float) -> _Value:
        values = [each if isinstance(each, _Value) else self._number(each) for each in operands]
        return _plain.apply(self, opcode, values, "")


def error_watcher(
    verdict: Verdict | None, graph: _core.ArrayGraph, input_count: int
) -> Callable[[Sequence[Any]], Callable[[Any], None]] | None:
    """See `Trace::watch_errors`."""
    if verdict is None:
        return None
    errors, restores, shown = verdict
    written = [at for at in range(input_count) if restores and graph.writes(at)]

    def watch(inputs: Sequence[Any]) -> Callable[[Any], None]:
        arrays = [
            inputs[at].detach() if hasattr(inputs[at], "detach") else inputs[at] for at in written
        ]
        saved = list(map(elementwise.positive, arrays))

        def report(result: Any) -> None:
            number, *words = (result if hasattr(result, "tolist") else result.numpy()).tolist()
            if number != _NO_FAILURE:
                for array, old in zip(arrays, saved, strict=True):
                    elementwise.assign(array, old)
                raised, message, span, name = errors[number]
                if raised is CompileError:
                    kind = message.split()[0].removesuffix("flow")
                    mend = f'Call the function under np.errstate({kind}="ignore").'
                    raise CompileError(_DOUBT + message, span, mend, name)
                if raised is not None:
                    raise raised(message) from Error(message, span, "", name)
                cause = f"{message}, and a kernel cannot go on to the handler around this line"
                mend = "Catch the error outside the fused function, or choose with lw.where."
                raise CompileError(cause, span, mend, name)
            for at, (site, span) in enumerate(shown):
                if words[at // _WORD_BITS] >> at % _WORD_BITS & 1:
                    where = span.file, span.line, site.module
                    warnings.warn_explicit(site.message, RuntimeWarning, *where)

        return report

    return watch
