"""Steps through frames one instruction at a time, beside any debugger or coverage tool."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeAlias

from lanewise._observer.watch import Activation

TraceFunction: TypeAlias = Callable[[FrameType, str, Any], Any]

# Python 3.12 reports instructions only if some frame has ever asked for them. This one never runs.
_idle: Any = (each for each in "")
_idle.gi_frame.f_trace_opcodes = True
_idle.gi_frame.f_trace_opcodes = False


class Stepper:
    def __init__(self) -> None:
        self._activations: dict[FrameType, Activation] = {}
        self._other: Any = None
        """The trace function that was there before, or None."""

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        raise NotImplementedError

    def _on_instruction(self, activation: Activation, offset: int) -> None:
        raise NotImplementedError

    def _on_other_event(self, activation: Activation, event: str, argument: Any) -> None:
        raise NotImplementedError

    def _start(self) -> None:
        self._other = sys.gettrace()
        sys.settrace(self._on_call)

    def _stop(self) -> None:
        self._stop_instructions()
        installed = sys.gettrace()
        if installed is None or installed == self._on_call:
            sys.settrace(self._other)

    def _stop_instructions(self) -> None:
        """Python 3.12 crashes in a frame that asks for them, if only another thread is tracing."""
        for frame in self._activations:
            frame.f_trace_opcodes = False

    def _fail(self, error: BaseException) -> None:
        """Python turns tracing off once a trace function has raised."""
        self._stop_instructions()

    def _forward(
        self, function: TraceFunction | None, frame: FrameType, event: str, argument: Any
    ) -> TraceFunction | None:
        """A debugger or a coverage tool still sees the user's lines."""
        if function is None or self._other is None:
            return None
        following: TraceFunction | None = function(frame, event, argument)
        if sys.gettrace() != self._on_call:
            self._other = sys.gettrace()
            sys.settrace(self._on_call)
        return following

    def _follow(self, activation: Activation, other: TraceFunction | None) -> TraceFunction:
        """`other` is the other tool's function for that frame."""

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            """Giving None leaves it in place."""
            nonlocal other
            try:
                if event == "opcode":
                    self._on_instruction(activation, frame.f_lasti)
                else:
                    other = self._forward(other, frame, event, argument)
                    self._on_other_event(activation, event, argument)
            except BaseException as error:
                self._fail(error)
                raise

        frame = activation.frame
        frame.f_trace = on_event
        frame.f_trace_lines = self._other is not None
        frame.f_trace_opcodes = True
        return on_event
