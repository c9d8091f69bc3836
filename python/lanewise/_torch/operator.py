"""`lw.torch.op`, which registers three operators.

The user's own is composite. On plain tensors it calls a fused function or a kernel, which joins
PyTorch's graph as any call does. Otherwise it becomes `name__forward`, which a compiler can hold in
a graph. That also returns a token, by which `name__backward` finds what the forward pass saved.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import keyword
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Union, get_origin

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("lw.torch needs PyTorch: pip install torch", name="torch") from error

from lanewise import _core
from lanewise._arrays import tape
from lanewise._launch.fused import FusedFunction
from lanewise._reader.definition import OPTIONAL
from lanewise._torch import dynamo as torch_dynamo, tensors as _torch
from lanewise._torch.function import OperatorFunction
from lanewise._torch.graph import refuse_second_derivative
from lanewise._torch.links import guard_links
from lanewise._values.errors import GradientError

_SCALAR_TYPES = ("bool", "int", "float", "str")
_names_in_use: set[str] = set()


def _schema_type(parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    written = str(annotation)
    if get_origin(annotation) is not Union:
        written = getattr(annotation, "__name__", written)
    required = re.sub(OPTIONAL, r"\1", written)
    candidates = required, type(parameter.default).__name__
    otherwise = "int" if "constexpr" in written.lower() else "Tensor"
    name = next((each for each in candidates if each in _SCALAR_TYPES), otherwise)
    is_optional = parameter.default is None or required != written
    return name + ("?" if is_optional else "")


def _schema_default(parameter: inspect.Parameter) -> str:
    default = parameter.default
    if default is parameter.empty:
        return ""
    is_plain = re.fullmatch(r"[\w.+-]*", str(default), re.ASCII) is not None
    is_plain &= not isinstance(default, float) or math.isfinite(default)
    if not isinstance(default, bool | int | float | str | None) or not is_plain:
        tape.refuse(f"an operator's parameter '{parameter.name}' cannot default to {default!r:.40}")
    return f'="{default}"' if isinstance(default, str) else f"={default!r}"


def _unused_name(function: object, name: str | None) -> str:
    """PyTorch lets a second operator take a name over, and the first would then run its code."""
    if name is None:
        stem = re.sub(r"\W", "_", str(getattr(function, "__name__", "op")), flags=re.ASCII)
        stem = stem.strip("_")
        # A compiled graph spells the name in Python, where "lambda" would be a syntax error.
        stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else "op"
        numbered = (f"lanewise::{stem}_{count}" for count in itertools.count(2))
        candidates = itertools.chain([f"lanewise::{stem}"], numbered)
        name = next(each for each in candidates if each not in _names_in_use)
    elif not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", str(name), re.ASCII):
        tape.refuse(f"an operator's name is like 'namespace::name', not {name!r:.60}")
    elif name in _names_in_use:
        tape.refuse(f"there is an operator named '{name}' already")
    _names_in_use.add(name)
    return name


def _packed(results: Sequence[torch.Tensor]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _schema_results(count: int) -> str:
    return "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"


def _new_token() -> torch.Tensor:
    return torch.zeros(1, dtype=torch.uint8, device="cpu")


def _is_plain(tensor: torch.Tensor) -> bool:
    kinds = torch.Tensor, torch.nn.Parameter
    return type(tensor) in kinds and tensor.is_cpu and not _torch.is_transformed(tensor)


def _is_traced() -> bool:
    return bool(torch._C._len_torch_dispatch_stack()) or torch._C._get_tracing_state() is not None


def _pull_back(
    token: torch.Tensor, seeds: list[torch.Tensor | None], models: list[torch.Tensor]
) -> list[torch.Tensor]:
    pullback = getattr(token.untyped_storage(), "pullback", None)
    if pullback is None:
        tape.refuse(
            "what this operator's forward pass saved has not reached its backward pass",
            "Call it outside torch.vmap and hooks that copy saved tensors.",
        )
    return [
        model.new_zeros(model.shape) if gradient is None else gradient
        for model, gradient in zip(models, pullback.run(seeds), strict=True)
    ]


def _register_gradient(name: str, forward: Any) -> None:
    backward = torch.library.custom_op(
        f"{name}__backward",
        _pull_back,
        mutates_args=(),
        device_types="cpu",
        schema="(Tensor token, Tensor?[] seeds, Tensor[] models) -> Tensor[]",
    )
    backward.register_fake(lambda _, __, models: [each.new_empty(each.shape) for each in models])

    def save(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        wanted, _, *arguments = inputs
        ctx.save_for_backward(output[-1])
        ctx.forms = {at: (arguments[at].shape, arguments[at].dtype) for at in wanted}

    def differentiate(ctx: Any, *seeds: torch.Tensor | None) -> tuple[Any, ...]:
        refuse_second_derivative()
        (token,) = ctx.saved_tensors
        needs = ctx.needs_input_grad[2:]
        if any(is_needed and at not in ctx.forms for at, is_needed in enumerate(needs)):
            tape.refuse(
                f"'{name}' was traced or batched as if an argument needed no gradient, but it does",
                "Call it outside torch.vmap, and trace it on arguments that require gradients.",
            )
        models = [
            token.new_empty((), dtype=dtype).expand(shape) for shape, dtype in ctx.forms.values()
        ]
        dense = [None if seed is None else seed.to_dense() for seed in seeds[:-1]]
        found = dict(zip(ctx.forms, backward(token, dense, models), strict=True))
        return None, None, *(found.get(at) for at in range(len(needs)))

    forward.register_autograd(differentiate, setup_context=save)


def _register_forward(name: str, function: OperatorFunction, types: Sequence[str]) -> Any:
    has_gradient = function.returns > 0 and not function.written

    def run(wanted: list[int], records: bool, *arguments: Any) -> Any:
        results, pullback = function.run(arguments, wanted, records)
        if has_gradient:
            results.append(_new_token())
            results[-1].untyped_storage().pullback = pullback
        return _packed(results)

    def infer(wanted: list[int], records: bool, *arguments: Any) -> Any:
        results = function.infer(arguments, records) + ([_new_token()] if has_gradient else [])
        is_meta = any(torch.is_tensor(each) and each.is_meta for each in arguments)
        return _packed([each.to("meta") for each in results] if is_meta else results)

    declared = "".join(f", {kind} argument{at}" for at, kind in enumerate(types))
    returned = _schema_results(function.returns + has_gradient)
    forward = torch.library.custom_op(
        f"{name}__forward",
        run,
        mutates_args=[f"argument{at}" for at, kind in enumerate(types) if "!" in kind],
        device_types="cpu",
        schema=f"(int[] wanted, bool records{declared}) -> {returned}",
    )
    forward.register_fake(infer)
    if has_gradient:
        _register_gradient(name, forward)
    return forward


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def _call(function: OperatorFunction, forward: Any, /, *given: Any, **named: Any) -> Any:
    # PyTorch leaves out the last arguments if they equal their defaults.
    rest = function.parameters[len(given) :]
    arguments = [*given, *(named.get(each.name, each.default) for each in rest)]
    tensors = filter(torch.is_tensor, arguments)
    if function.joins_graph and all(map(_is_plain, tensors)) and not _is_traced():
        return _packed(function.run_in_graph(arguments))
    if not torch_dynamo.is_reading():
        return _call_forward(function, forward, arguments)
    try:
        function.check_for_pending_writes()
        return _call_forward(function, forward, arguments)
    except GradientError as error:
        # Dynamo answers this by ending its graph, and the plain call that follows may be right.
        raise NotImplementedError(str(error)) from error


def _call_forward(function: OperatorFunction, forward: Any, arguments: Sequence[Any]) -> Any:
    tensors = {at: each for at, each in enumerate(arguments) if torch.is_tensor(each)}
    for tensor in tensors.values():
        _torch.refuse_derivative(tensor)
    records = torch.is_grad_enabled()
    wanted = [at for at, tensor in tensors.items() if records and tensor.requires_grad]
    if wanted and function.written:
        tape.refuse(
            f"'{function.name}' writes tensors and got one that requires a gradient, but PyTorch "
            "gives such an operator no gradient",
            "Return the results instead, or call it under torch.no_grad().",
        )
    returned = forward(wanted, records, *arguments)
    if wanted and function.returns > 1 and _is_plain(returned[-1]) and not _is_traced():
        guard_links(returned, returned[-1].untyped_storage().pullback.links)
    return _packed(returned[: function.returns]) if isinstance(returned, tuple) else returned


def op(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    returns: int | None = None,
    mutates: Sequence[str] = (),
    grid: object = None,
    like: Callable[..., Any] | None = None,
) -> Any:
    """Registers a fused function, a kernel or a function on Tensors as a PyTorch operator.

    `returns` counts the results: by default one, or none if `mutates` names the parameters that are
    written. A kernel needs its `grid`, or a function from its arguments to that. A function that is
    not fused needs `like`, from its arguments to tensors with the shapes and dtypes of its results.
    `name` is `"namespace::name"`, and by default the function's own name under `lanewise::`.
    """
    if function is None:
        return functools.partial(
            op, name=name, returns=returns, mutates=mutates, grid=grid, like=like
        )
    if not callable(function):
        tape.refuse(f"lw.torch.op takes a function or a kernel, not a {type(function).__name__}")
    written = [mutates] if isinstance(mutates, str) else list(mutates)
    returns = (0 if written else 1) if returns is None else returns
    if type(returns) is not int or not 0 <= returns <= 64:
        tape.refuse(f"returns is a count from 0 to 64, not {returns!r:.40}")
    if isinstance(function, _core.Kernel):
        if grid is None or not written:
            tape.refuse("a kernel's operator needs grid= and mutates=, the tensors that it writes")
    elif returns and like is None and not isinstance(function, FusedFunction):
        tape.refuse(
            "the shapes of this function's results cannot be inferred",
            "Decorate it with @lw.fuse, or pass like=, such as `lambda x, w: x`.",
        )
    implementation = OperatorFunction(function, returns, written, grid, like)
    types = {}
    declared: list[str] = []
    for at, parameter in enumerate(implementation.parameters):
        kind = _schema_type(parameter)
        if parameter.name in written:
            kind = kind.replace("Tensor", f"Tensor(a{at}!)")
        types[parameter.name] = kind
        # In a schema, only what is passed by name may lack a default after one that has it.
        follows_default = any("=" in each for each in declared)
        if follows_default and parameter.default is parameter.empty and "*" not in declared:
            declared.append("*")
        declared.append(f"{kind} {parameter.name}{_schema_default(parameter)}")
    for each in written:
        if not types.get(each, "").startswith("Tensor"):
            tape.refuse(f"mutates names {each!r:.40}, which is not a tensor parameter")

    name = _unused_name(function, name)
    forward = _register_forward(name, implementation, list(types.values()))
    schema = f"({', '.join(declared)}) -> {_schema_results(returns)}"
    torch.library.define(name, schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(
        name, "CompositeImplicitAutograd", functools.partial(_call, implementation, forward)
    )
    namespace, _, own_name = name.partition("::")
    return getattr(getattr(torch.ops, namespace), own_name).default
