"""A function as the implementation of a PyTorch operator: its run, and its backward pass."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from lanewise import _core
from lanewise._arrays import tape
from lanewise._gradients.transforms import as_leaf
from lanewise._launch.fused import FusedFunction
from lanewise._launch.unfused import as_one_node
from lanewise._torch.dynamo import find_reachable, may_read_pending_write
from lanewise._torch.graph import to_torch
from lanewise._torch.shapes import infer_results, is_input_of_graph
from lanewise._values.errors import LaunchError, ReadOnlyError
from lanewise._values.records import Record


class Pullback(Record):
    run: Callable[[Sequence[Any]], Sequence[torch.Tensor | None]]
    """From a gradient or None for each result, to one for each argument that was wanted."""
    links: dict[int, list[int]]
    """For `guard_links`. A fused function guards its own, and a compiled graph has none."""


def _versions(tensors: Sequence[Any]) -> list[int | None]:
    is_counted = (torch.is_tensor(each) and not each.is_inference() for each in tensors)
    return [
        each._version if counts else None for each, counts in zip(tensors, is_counted, strict=True)
    ]


def _unshared(results: Sequence[Any], arguments: Sequence[Any]) -> list[torch.Tensor]:
    """An operator's results are contiguous, and share memory with nothing that PyTorch knows."""
    seen = {each.untyped_storage().data_ptr() for each in arguments if torch.is_tensor(each)}
    tensors = []
    for result in results:
        is_ours = tape.is_tensor(result)
        tensor = to_torch(result) if is_ours else torch.as_tensor(result)
        is_shared = is_ours and _core.is_borrowed(result)
        is_whole = tensor.is_contiguous() and tensor.storage_offset() == 0
        if is_shared or not is_whole or tensor.untyped_storage().data_ptr() in seen:
            tensor = tensor.clone(memory_format=torch.contiguous_format)
        seen.add(tensor.untyped_storage().data_ptr())
        tensors.append(tensor)
    return tensors


def _find_leaves(results: Sequence[torch.Tensor]) -> set[int]:
    """The ids of the tensors that their gradients would reach."""
    leaves = {id(each) for each in results if each.grad_fn is None}
    pending: list[Any] = [each.grad_fn for each in results if each.grad_fn is not None]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            leaves.add(id(node.variable))
        following = {edge for edge, _ in node.next_functions if edge is not None} - seen
        pending += following
        seen |= following
    return leaves


def _apart_from_hooks() -> Any:
    """A checkpoint counts what is saved, and may skip an operator when it computes again."""
    if torch._C._autograd._top_saved_tensors_default_hooks(False) is None:
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)


class OperatorFunction:
    """Its methods take a value for each parameter, by position."""

    def __init__(
        self,
        function: Any,
        returns: int,
        written: Sequence[str],
        grid: Any,
        like: Callable[..., Any] | None,
    ) -> None:
        self._function = function
        self._grid = grid
        self._like = like
        self.name = str(getattr(function, "__name__", type(function).__name__))
        self.returns = returns
        self.written = written
        self.parameters = list(inspect.signature(function).parameters.values())
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in self.parameters):
            tape.refuse(f"'{self.name}' cannot be an operator: it has *args or **kwargs")

    @property
    def joins_graph(self) -> bool:
        """Whether a plain call on PyTorch's tensors does right by autograd."""
        return isinstance(self._function, FusedFunction | _core.Kernel)

    def check_for_pending_writes(self) -> None:
        """While Dynamo reads the caller."""
        if may_read_pending_write((self._function, self._grid)):
            tape.refuse(
                f"'{self.name}' captures something that the compiled function has changed, and "
                "PyTorch would make that change only after the operator had run",
                "Pass it as an argument, or change it outside the compiled function.",
            )

    def run_in_graph(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Such a plain call."""
        with tape.recording(torch.is_grad_enabled()):
            results = self._run(arguments)
        if any(tape.is_tensor(each) and each.requires_grad for each in results):
            self._refuse_capture()
        return _unshared(results, arguments)

    def run(
        self, arguments: Sequence[Any], wanted: Sequence[int], records: bool
    ) -> tuple[list[torch.Tensor], Pullback | None]:
        """A call that autograd does not see. The pullback has its own copy of all that it reads."""
        run = self._run_fused if isinstance(self._function, FusedFunction) else self._run_on_tape
        with tape.recording(records), torch.set_grad_enabled(records):
            results, pullback = run(arguments, wanted)
        return _unshared(results, arguments), pullback if wanted else None

    def infer(self, arguments: Sequence[Any], records: bool) -> list[torch.Tensor]:
        """The results' shapes and dtypes, from tensors that have no memory."""
        like = self._like if self.returns else None
        if like is not None or not isinstance(self._function, FusedFunction):
            if any(map(is_input_of_graph, find_reachable(self._function)[0].values())):
                self._refuse_input_of_graph()
            models = [] if like is None else self._listed(self._call(like, arguments))
            return [model.new_empty(model.shape) for model in models]
        inferred = infer_results(self._function, self._run, arguments)
        for position in inferred.written_arguments:
            self._check_write(position)
        if inferred.writes_captured_array:
            tape.refuse(
                f"'{self.name}' writes an array that it captures, unseen by a compiled graph",
                "Pass it as an argument, and name it in mutates=.",
            )
        if inferred.has_effect:
            tape.refuse(
                f"'{self.name}' changes Python's state, and a graph may drop or merge its calls",
                "Make that change outside the operator.",
            )
        if records and inferred.captures_gradient:
            self._refuse_capture()
        if inferred.captures_input_of_graph:
            self._refuse_input_of_graph()
        return inferred.results

    def _run_fused(
        self, arguments: Sequence[Any], wanted: Sequence[int]
    ) -> tuple[list[Any], Pullback]:
        inputs = [each.detach() if torch.is_tensor(each) else each for each in arguments]
        if wanted:
            # A compiled graph uses the arguments' memory again before the backward pass.
            layout = torch.contiguous_format
            inputs = [
                each.clone(memory_format=layout) if torch.is_tensor(each) else each
                for each in inputs
            ]
        leaves = [inputs[position].requires_grad_() for position in wanted]
        versions = _versions(inputs)
        # Within an operator, PyTorch would not record the views that the function returns.
        keys, include = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
        with (
            _apart_from_hooks(),
            include(keys.AutogradFunctionality, False),
            include(keys.ADInplaceOrView, False),
        ):
            results = self._run(inputs)
        for position, (before, after) in enumerate(zip(versions, _versions(inputs), strict=True)):
            if before != after:
                self._check_write(position)
        recorded = [at for at, each in enumerate(results) if getattr(each, "requires_grad", False)]
        if not _find_leaves([results[at] for at in recorded]) <= set(map(id, leaves)):
            self._refuse_capture()

        def pull_back(seeds: Sequence[Any]) -> Sequence[torch.Tensor | None]:
            seeded = [at for at in recorded if seeds[at] is not None]
            if not seeded:
                return [None] * len(leaves)
            outputs, given = [results[at] for at in seeded], [seeds[at] for at in seeded]
            found = torch.autograd.grad(
                outputs, leaves, given, retain_graph=True, allow_unused=True
            )
            fresh = iter(_unshared([each for each in found if each is not None], given))
            return [None if each is None else next(fresh) for each in found]

        return [
            each.detach() if at in recorded else each for at, each in enumerate(results)
        ], Pullback(pull_back, {})

    def _run_on_tape(
        self, arguments: Sequence[Any], wanted: Sequence[int]
    ) -> tuple[list[Any], Pullback]:
        inputs = list(map(self._share, self.parameters, arguments))
        for position in wanted:
            inputs[position] = as_leaf(inputs[position], f"argument {position}")
        try:
            results = self._run(inputs, arguments)
        except ReadOnlyError as error:
            mend = "An operator may write only the tensors that its mutates= names."
            raise LaunchError(error.cause, error._span, mend, error.kernel) from None
        if any(map(tape.is_recorded_by_torch, results)):
            self._refuse_capture()
        tensors = [
            each if tape.is_tensor(each) else _core.share_array(each, "cpu") for each in results
        ]
        derivation = _core.Derivation(tensors, [inputs[position] for position in wanted])
        if derivation.has_other_sources() if wanted else any(map(_core.is_tracked, tensors)):
            self._refuse_capture()
        devices = [each._device for each in tensors]

        def pull_back(seeds: Sequence[Any]) -> Sequence[torch.Tensor | None]:
            given = [
                None if seed is None else _core.copy_array(seed.resolve_neg(), device)
                for seed, device in zip(seeds, devices, strict=True)
            ]
            found, _ = derivation.run(given, retains=True)
            return [None if each is None else to_torch(each) for each in found]

        links = {at: sources for at, sources in enumerate(derivation.find_links()) if sources}
        return [each.detach() for each in tensors], Pullback(pull_back, links)

    def _share(self, parameter: inspect.Parameter, argument: Any) -> Any:
        if not torch.is_tensor(argument):
            return argument
        shared = _core.share_array(argument, _core.current_device() if self.joins_graph else "cpu")
        return shared if parameter.name in self.written else shared._as_read_only()

    def _check_write(self, position: int) -> None:
        name = self.parameters[position].name
        if name not in self.written:
            tape.refuse(
                f"'{self.name}' writes '{name}', which its operator does not declare",
                f"Register it with mutates={[*self.written, name]}.",
            )

    def _refuse_input_of_graph(self) -> NoReturn:
        tape.refuse(
            f"'{self.name}' captures a tensor that the compiled graph also uses, and the graph "
            "may put off its writes until its end",
            "Pass that tensor as an argument.",
        )

    def _refuse_capture(self) -> NoReturn:
        tape.refuse(
            f"'{self.name}' captures a tensor that requires a gradient, which would not reach it",
            "Pass that tensor as an argument, or detach() it.",
        )

    def _call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        pairs = zip(self.parameters, values, strict=True)
        named = {each.name: value for each, value in pairs if each.kind is each.KEYWORD_ONLY}
        return function(*values[: len(values) - len(named)], **named)

    def _listed(self, returned: Any) -> list[Any]:
        many = isinstance(returned, tuple | list)
        results = list(returned) if many else [] if returned is None else [returned]
        if len(results) != self.returns:
            tape.refuse(
                f"'{self.name}' returned {len(results)} results, but its operator has "
                f"{self.returns}",
                f"Register it with returns={len(results)}.",
            )
        return results

    def _run(self, arguments: Sequence[Any], originals: Sequence[Any] = ()) -> list[Any]:
        """A kernel's grid is computed from the `originals`, if there are any."""
        function = self._function
        if isinstance(function, _core.Kernel):
            grid = (
                self._call(self._grid, originals or arguments)
                if callable(self._grid)
                else self._grid
            )
            function = self._function[grid]
        with as_one_node():
            return self._listed(self._call(function, arguments))
