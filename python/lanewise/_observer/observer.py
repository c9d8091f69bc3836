"""The trace function: it chooses the frames to observe, and gives each instruction its action."""

from __future__ import annotations

import abc
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from inspect import CO_GENERATOR
from types import FrameType, GeneratorType
from typing import Any

from lanewise import _core
from lanewise._arrays.function import TRACEABLE_MODULES
from lanewise._observer import kinds
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.stepper import Stepper, TraceFunction
from lanewise._observer.watch import Activation, Use, Watch
from lanewise._values.errors import Error
from lanewise._values.instructions import LEAVE, listing_of
from lanewise._values.lines import span_of
from lanewise._values.references import is_installed

# What a Tensor's own Python does in a trace without reading its elements or its gradient.
_TRACEABLE_ON_TENSORS = frozenset(
    """dtype device detach item contiguous reshape __getitem__ __setitem__ __bool__ __int__
    __float__ __class_getitem__""".split()
)
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INERT = (kinds.VALUE, kinds.STAND_IN)
# With such operands alone, these run no code but Lanewise's and that of numbers and strings.
_PLAIN_ACTIONS = frozenset(("operate", "compare", "update", "open", "measure", "load_item"))
_ARRAY_ACTIONS = frozenset(
    ("operate", "compare", "update", "load_attribute", "load_item", "store_item")
)


def call_observed(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """How Lanewise calls the user's function, so that the observer can tell it from our own."""
    return function(*arguments, **keywords)


class Observer(Stepper):
    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch = watch
        self.refusal: Error | None = None
        """The first that reached the function, which the plain function would not have seen."""
        self._running: list[Activation] = []
        self._unobserved: FrameType | None = None

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        # A finalizer that the collector ran would be taken for the function's own work.
        was_collecting = gc.isenabled()
        gc.disable()
        self._start()
        try:
            yield
        finally:
            self._stop()
            if was_collecting:
                gc.enable()
            if self._running and self.refusal is None:
                span = span_of(self._running[0].frame)
                self.watch.obstruct("ran under a debugger, and so was not observed", span)
            self._release_frames()

    def _fail(self, error: BaseException) -> None:
        super()._fail(error)
        if isinstance(error, Error):
            self.refusal = self.refusal or error

    def _release_frames(self) -> None:
        """They lead to the call's arguments, which must not wait for the collector."""
        for frame in self._activations:
            frame.f_trace = None
        self._activations.clear()
        self._running.clear()
        self.watch.read_generators.clear()
        vars(self.watch).pop("current", None)

    # Frames.

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._unobserved is not None:
            return None
        caller = self._activations.get(frame.f_back)  # type: ignore[arg-type]
        if caller is None and frame.f_code.co_filename.startswith(_OUR_FOLDER):
            return None
        try:
            return self._enter(frame, str(frame.f_globals.get("__name__")), caller)
        except BaseException as error:
            self._fail(error)
            raise

    def _enter(self, frame: FrameType, module: str, caller: Activation | None) -> Any:
        watch, package = self.watch, kinds.package_of_frame(frame)
        if caller is not None:
            watch.current = caller
        if package == "lanewise":
            if caller is not None:
                self._enter_lanewise(frame, module)
            return None
        is_beyond_reach = caller is not None and caller.use is Use.EXPOSE
        # What a checkpoint counts belongs to PyTorch's graph, which no undoing takes back.
        is_hook = package == "torch" and _packs_saved_tensors(frame)
        if (
            module == "abc"
            or "importlib" in module
            or is_hook
            or (is_beyond_reach and is_installed(frame))
        ):
            if caller is not None and module == "abc":
                watch.guards.result(abc.get_cache_token)
            elif caller is not None:
                watch.obstruct("saves a tensor through a hook" if is_hook else "imports a module")
            self._unobserved, frame.f_trace_lines = frame, False
            return self._on_unobserved
        is_expected = caller is not None or frame.f_back.f_code is call_observed.__code__  # type: ignore[union-attr]
        if package in kinds.UNOBSERVED_PACKAGES:
            return None
        if not is_expected and (kinds.is_standard(module) or not watch.guards.knows(frame.f_code)):
            return None
        return self._observe(frame, None if caller is None else caller.use)

    def _on_unobserved(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "return":
            self._unobserved = None

    def _enter_lanewise(self, frame: FrameType, module: str) -> None:
        name = frame.f_code.co_name
        is_text = name == "__repr__" or (module, name) == ("lanewise._tracer.traced", "__format__")
        if is_text and module.startswith(tuple(TRACEABLE_MODULES)):
            (subject,) = _core.read_slots(frame, 0, 1, MISSING)
            if kind_of(subject) is kinds.STAND_IN:
                self.watch.refuse(
                    "Python needs the text of an array, whose contents are unknown while the "
                    "function is traced",
                    "Use print(x), which waits for them, or show x.shape.",
                )
        if module == "lanewise._arrays.tensor" and name in ("__copy__", "__deepcopy__"):
            (tensor,) = _core.read_slots(frame, 0, 1, MISSING)
            self.watch.guards.mark(tensor)
            self.watch.read_array(tensor)
            return
        if module == "lanewise._arrays.tensor":
            is_traceable = name in _TRACEABLE_ON_TENSORS
        else:
            is_traceable = module == "lanewise" or module.startswith(tuple(TRACEABLE_MODULES))
            is_traceable |= module == "lanewise._values.device" and name in (
                "__eq__",
                "__ne__",
                "__str__",
            )
        if module == "lanewise._arrays.tensor" and name in ("numpy", "__array__", "__dlpack__"):
            self.watch.arrays.keep_for_undo(*_core.read_slots(frame, 0, 1, MISSING))
        if name == "backward":
            self.watch.note_lasting("calls backward")
        if not is_traceable:
            self.watch.expose(f"calls Lanewise's {name}", frame.f_locals.values(), _core.Tensor)

    def _observe(self, frame: FrameType, caller_use: Use | None) -> TraceFunction | None:
        guards, code = self.watch.guards, frame.f_code
        listing = listing_of(code)
        if listing is None:
            self.watch.obstruct("is in bytecode that Lanewise cannot follow", span_of(frame))
            return None
        activation = self._activations.get(frame)
        if activation is None:
            activation = self._activations[frame] = Activation(frame, listing)
            if not guards.knows(code) and code.co_argcount > 0:
                # Native code may have called a special method, such as `__hash__`.
                first = frame.f_locals.get(code.co_varnames[0])
                guards.cls(first if kinds.is_class(first) else type(first))
                guards.cls(type(first))
            if not guards.knows(code):
                self.watch.obstruct("is in a function that no guard covers", span_of(frame))
            if code.co_flags & CO_GENERATOR and caller_use is Use.EXPOSE:
                for value in activation.slots(0, len(listing.variables)):
                    guards.mark(value)  # The generator was made before the call.
            guards.code(code)
            guards.mark(frame.f_globals)
        self._running.append(activation)
        return self._follow(activation, self._forward(self._other, frame, "call", None))

    # Instructions.

    def _check_order(self, activation: Activation, step: int) -> None:
        """From 3.13 on, another thread that runs the same code can turn its reports off."""
        if activation.expected is not None and step not in activation.expected:
            self.watch.obstruct("ran in part unobserved", span_of(activation.frame))

    def _on_instruction(self, activation: Activation, offset: int) -> None:
        watch, step = self.watch, activation.listing.steps.get(offset)
        if activation.afterwards:
            watch.current = activation
            activation.finish(offset)
        activation.step, activation.use = step, Use.KEEP
        if step is None:
            return
        self._check_order(activation, offset)
        activation.expected = activation.listing.following[offset]
        if step.action == "use_variables" and not (watch.loops.open or watch.loops.bindings):
            return
        operands = activation.operands()
        if step.action in _PLAIN_ACTIONS and _are_inert(operands):
            return
        from lanewise._observer.actions import ACTIONS  # Arithmetic on stand-ins needs none.

        watch.current = activation
        if step.action in _ARRAY_ACTIONS and watch.lift_written(operands):
            operands = activation.operands()
        try:
            ACTIONS[step.action](watch, operands, step.argument)
        except (TypeError, ValueError, AttributeError, LookupError) as error:
            if isinstance(error, Error):
                raise
            # The instruction is about to raise too, or else is one that the rules did not foresee.
            watch.obstruct(f"does what Lanewise cannot follow ({error})")
            watch.expect_changes(operands)

    def _on_other_event(self, activation: Activation, event: str, argument: Any) -> None:
        if event != "line" and activation.afterwards:
            self.watch.current = activation
            activation.finish(None)
        if event == "exception":
            activation.expected = None
            # A mistake in shapes or indices is one to the plain function too.
            error = argument[1]
            if isinstance(error, Error) and not isinstance(error, ValueError | IndexError):
                self.refusal = self.refusal or error
        elif event == "return":
            self._check_order(activation, LEAVE)
            if self._running and self._running[-1] is activation:
                self._running.pop()
            self._give_back(activation, argument)

    def _give_back(self, activation: Activation, value: object) -> None:
        frame, watch = activation.frame, self.watch
        caller = self._activations.get(frame.f_back)  # type: ignore[arg-type]
        if caller is None and frame.f_back.f_code is call_observed.__code__:  # type: ignore[union-attr]
            return
        use = Use.READ if caller is None or frame in watch.read_generators else caller.use
        if use is Use.KEEP or kind_of(value) in _INERT:
            return
        # The instruction that gets the value is under way, so its operands are out of reach.
        watch.current = Activation(frame, activation.listing)
        if use is Use.OPEN:
            watch.open(value)
        else:
            from lanewise._observer.reading import read

            read(watch, [value], is_library=use is Use.EXPOSE)
        if caller is not None:
            caller.afterwards += watch.current.afterwards

    # Chunks.

    def begin_body(self) -> None:
        """As the body of a loop in an observed frame begins."""
        from lanewise._tracer.chunks import NOT_A_FOR_STATEMENT

        values: list[object] = []
        is_through_generators = True
        for activation in reversed(self._running):
            step, count = activation.step, len(activation.listing.variables)
            values += activation.slots(0, count)
            is_advancing = step is not None and step.action == "advance"
            if step is not None and is_advancing:
                values += activation.slots(count, step.begin)
            # A generator may pass the chunks on, but only to a `for` statement.
            if is_through_generators:
                if not is_advancing or not isinstance(activation.operands()[0], GeneratorType):
                    self.watch.current = activation
                    self.watch.refuse(*NOT_A_FOR_STATEMENT)
                is_through_generators = bool(activation.frame.f_code.co_flags & CO_GENERATOR)
        self.watch.loops.begin_body([each.frame for each in self._running], values)

    def would_catch(self, error: type[Exception]) -> bool:
        """Whether the function may handle it, if the running operation were to raise it."""
        from lanewise._observer import handlers

        return any(
            handlers.may_catch(
                each.frame, each.slots(0, each.step.begin if each.step else 0), error
            )
            for each in self._running
        )

    def observes(self, frame: FrameType) -> bool:
        return frame in self._activations


def _packs_saved_tensors(frame: FrameType) -> bool:
    hooks = sys.modules["torch"]._C._autograd._top_saved_tensors_default_hooks(False)
    return hooks is not None and getattr(hooks[0], "__code__", None) is frame.f_code


def _are_inert(operands: Sequence[object]) -> bool:
    return all(kind_of(each) in _INERT for each in operands)
