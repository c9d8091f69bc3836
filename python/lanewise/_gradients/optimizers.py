"""The definitions behind `lanewise.optim`. A parameter's whole update is one pass over memory."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import tensor, zeros_like
from lanewise._arrays.elementwise import SHARED
from lanewise._arrays.function import Array, Operand, elementwise
from lanewise._arrays.tensor import Tensor
from lanewise._values.containers import is_array
from lanewise._values.dtypes import Float32, Float64, Int64


@elementwise
def _sgd_update(
    weights: Array,
    gradient: Array,
    velocity: Array,
    rate: Operand,
    momentum: Operand,
    decay: Operand,
    decays: bool,
    is_nesterov: bool,
) -> None:
    change = gradient + decay * weights if decays else gradient
    if velocity is not None:
        speed = momentum * velocity + change
        change = change + momentum * speed if is_nesterov else speed
        velocity[...] = speed
    weights[...] = weights - rate * change


@elementwise
def _adamw_update(
    weights: Array,
    gradient: Array,
    mean: Array,
    squares: Array,
    beta1: Operand,
    beta2: Operand,
    eps: Operand,
    kept: Operand,
    step_size: Operand,
    correction: Operand,
) -> None:
    new_mean = beta1 * mean + (1 - beta1) * gradient
    new_squares = beta2 * squares + (1 - beta2) * gradient * gradient
    spread = SHARED["sqrt"](new_squares) * correction + eps
    weights[...] = kept * weights - step_size * new_mean / spread
    mean[...] = new_mean
    squares[...] = new_squares


_MAX_DEPTH = 32
_OPTIONS = (
    *(("_momentum", "momentum"), ("_is_nesterov", "nesterov"), ("_decay", "weight_decay")),
    *(("_betas", "betas"), ("_eps", "eps")),
)


def _setting(name: str, value: Any, limit: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        bound = "" if limit == math.inf else f" and below {limit}"
        tape.refuse(f"{name} must be a finite number of at least 0{bound}, not {value!r:.40}")
    return float(value)


def _rate(value: Any) -> float:
    return value if type(value) is float and value >= 0 else _setting("lr", value)


def _new_state(parameter: Tensor) -> Tensor:
    return zeros_like(parameter, Float64 if parameter.dtype is Float64 else Float32)


def _is_group(value: object, options: Mapping[str, object]) -> bool:
    """A dict of parameters may have a key "params" too, but then it has nothing but arrays."""
    if not isinstance(value, Mapping) or "params" not in value:
        return False
    others = (key for key in value if key != "params")
    return any(key in options or not tape.tensors_in(value[key]) for key in others)


def _find_parameters(
    value: Any, group: Mapping[str, Any], options: Mapping[str, object], depth: int = 0
) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Each array, with the dict of its group, or an empty one."""
    if depth > _MAX_DEPTH:
        tape.refuse(f"an optimizer's parameters are nested more than {_MAX_DEPTH} deep")
    if is_array(value):
        yield value, group
        return
    members = _core.list_members(value)
    # A group that has no options yet may be given some between steps.
    is_bare_group = not group and isinstance(value, Mapping) and list(value) == ["params"]
    if is_bare_group or _is_group(value, options):
        if group:
            tape.refuse("a parameter group cannot hold another")
        group, parts = value, [value["params"]]
    elif members is not None:
        parts = [member for _, member in members]
    else:
        is_loose = isinstance(value, Iterator) or (depth == 0 and isinstance(value, Iterable))
        is_loose |= isinstance(value, Iterable) and value is group.get("params")
        parts = list(value) if is_loose and not isinstance(value, str) else []
    for part in parts:
        yield from _find_parameters(part, group, options, depth + 1)


class Optimizer:
    """What SGD and AdamW share. `lr` may be assigned between steps, and compiles nothing.

    `parameters` may hold groups, as in PyTorch: `{"params": [w], "lr": 0.1}`. Each step reads a
    group's dict again.
    """

    def __init__(self, parameters: object, lr: float, **options: object) -> None:
        self.lr = _setting("lr", lr)
        found = list(_find_parameters(parameters, {}, {"lr": lr, **options}))
        self.parameters: tuple[Tensor, ...] = tuple(parameter for parameter, _ in found)
        self._groups = [group for _, group in found]
        self._defaults = options
        self._default_options = self._read_options(**options)
        self._read_groups()
        if not self.parameters:
            tape.refuse("an optimizer needs at least one Tensor to update")
        if len(set(map(id, self.parameters))) < len(self.parameters):
            tape.refuse("a parameter is listed twice, so each step would update it twice")
        for position, parameter in enumerate(self.parameters):
            if not isinstance(parameter, Tensor):
                kind = type(parameter).__name__
                tape.refuse(f"parameter {position} must be a Tensor, not a {kind}")
            tape.require_floats(parameter, f"parameter {position}")
            if parameter.requires_grad and not _core.is_leaf(parameter):
                cause = f"parameter {position} is computed from another, so it gets no .grad"
                tape.refuse(cause, "Make a leaf of it: lw.tensor(x, requires_grad=True).")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before parameter groups has an attribute for each option."""
        vars(self).update(state)
        if "_groups" in state:
            return
        self._groups = [{}] * len(self.parameters)
        self._defaults = {new: vars(self).pop(old) for old, new in _OPTIONS if old in state}
        self._default_options = self._read_options(**self._defaults)
        if "_velocities" in state:
            pairs = enumerate(state["_velocities"])
            self._velocities = {at: each for at, each in pairs if each is not None}

    def zero_grad(self) -> None:
        """Sets each parameter's `.grad` to None."""
        for parameter in self.parameters:
            _core.set_gradient(parameter, None)

    def step(self, gradients: object = None) -> None:
        """Updates, in place, each parameter that has a `.grad`.

        Or it takes `gradients`, as `lw.grad` gives them: one for each parameter, in their order.
        """
        tape.refuse_in_trace("an optimizer")
        _core.refuse_while_recording("an optimizer's step")
        settings = self._read_groups()
        if gradients is not None:
            found = list(self._match(gradients))
        elif any(map(_core.is_tracked, self.parameters)):
            found = list(map(_core.get_gradient, self.parameters))
        else:
            tape.refuse(
                "no parameter requires a gradient, so the step would change nothing",
                "Make them with requires_grad=True, or pass step their gradients.",
            )
        with tape.recording(False):
            for position, gradient in enumerate(found):
                if gradient is not None:
                    self._update(position, gradient, *settings[id(self._groups[position])])

    def state_dict(self) -> dict[str, Tensor]:
        """What its steps have gathered, and each `lr`. A checkpoint holds this."""
        state = {"lr": tensor(self.lr, Float64, "cpu")}
        for position in range(len(self.parameters)):
            state |= {f"{position}.{name}": each for name, each in self._state_of(position).items()}
            if (rate := self._groups[position].get("lr")) is not None:
                state[f"{position}.lr"] = tensor(rate, Float64, "cpu")
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copies in what `state_dict` gave, for an optimizer of this kind and like parameters."""
        own = self.state_dict()
        if own.keys() != state.keys():
            names = ", ".join(sorted(own.keys() ^ state.keys())[:4])
            tape.refuse(f"the state does not suit this optimizer: only one of them has {names}")
        for name, each in own.items():
            if tuple(state[name].shape) != each.shape:
                tape.refuse(f"'{name}' must be {each.shape}, not {tuple(state[name].shape)}")
        for name, each in own.items():
            each[...] = tensor(state[name], device=each.device)
        self.lr = own["lr"].item()
        for position, group in enumerate(self._groups):
            if isinstance(group, MutableMapping) and f"{position}.lr" in own:
                group["lr"] = own[f"{position}.lr"].item()
        self._adopt(own)

    def _state_of(self, position: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def _adopt(self, state: Mapping[str, Tensor]) -> None:
        """Takes over what it does not keep in those Tensors themselves."""

    def _read_groups(self) -> dict[int, tuple[float, tuple[Any, ...]]]:
        """The rate and the other options of each group, by its id."""
        settings = {}
        for key, group in {id(each): each for each in self._groups}.items():
            options = self._default_options
            if given := group.keys() - {"params", "name", "lr"}:
                for name in given - self._defaults.keys():
                    tape.refuse(
                        f"a parameter group of {type(self).__name__} has no option {name!r:.40}",
                        f"Its options are: lr, {', '.join(self._defaults)}.",
                    )
                options = self._read_options(**self._defaults | {at: group[at] for at in given})
            settings[key] = _rate(group.get("lr", self.lr)), options
        return settings

    def _match(self, gradients: object) -> Iterator[Any]:
        found = tape.tensors_in(gradients)
        if len(found) != len(self.parameters):
            tape.refuse(f"step got {len(found)} gradients for {len(self.parameters)} parameters")
        for position, (parameter, gradient) in enumerate(zip(self.parameters, found, strict=True)):
            if tuple(gradient.shape) != parameter.shape:
                shapes = f"{parameter.shape}, not {tuple(gradient.shape)}"
                tape.refuse(f"the gradient of parameter {position} must have the shape {shapes}")
            yield gradient

    def _read_options(self, **options: Any) -> tuple[Any, ...]:
        """Checks those of one parameter, and gives them as `_update` wants them."""
        raise NotImplementedError

    def _update(self, position: int, gradient: Tensor, rate: float, options: Any) -> None:
        raise NotImplementedError


class SGD(Optimizer):
    """Stochastic gradient descent, with the momentum and weight decay of `torch.optim.SGD`."""

    def __init__(
        self,
        parameters: object,
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            parameters, lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )
        self._velocities: dict[int, Tensor] = {}

    def _read_options(self, **options: Any) -> tuple[Any, ...]:
        momentum = _setting("momentum", options["momentum"])
        decay = _setting("weight_decay", options["weight_decay"])
        if options["nesterov"] and not momentum:
            tape.refuse("nesterov=True needs a momentum above 0")
        return momentum, decay, decay > 0, bool(options["nesterov"])

    def _velocity_of(self, position: int) -> Tensor:
        if position not in self._velocities:
            self._velocities[position] = _new_state(self.parameters[position])
        return self._velocities[position]

    def _state_of(self, position: int) -> dict[str, Tensor]:
        momentum = self._groups[position].get("momentum", self._defaults["momentum"])
        return {"velocity": self._velocity_of(position)} if momentum else {}

    def _update(self, position: int, gradient: Tensor, rate: float, options: Any) -> None:
        arrays = (
            self.parameters[position],
            gradient,
            self._velocity_of(position) if options[0] else None,
        )
        _sgd_update(*arrays, rate, *options)


class AdamW(Optimizer):
    """Adam with decoupled weight decay, as `torch.optim.AdamW`."""

    def __init__(
        self,
        parameters: object,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(parameters, lr, betas=betas, eps=eps, weight_decay=weight_decay)
        self._moments = [(_new_state(each), _new_state(each)) for each in self.parameters]
        self._step_counts = [0] * len(self.parameters)

    def _read_options(self, **options: Any) -> tuple[Any, ...]:
        betas = options["betas"]
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            tape.refuse(f"betas must be a pair of numbers, not {betas!r:.40}")
        return (
            *(_setting("each of betas", beta, limit=1) for beta in betas),
            _setting("eps", options["eps"]),
            _setting("weight_decay", options["weight_decay"]),
        )

    def _state_of(self, position: int) -> dict[str, Tensor]:
        steps = tensor(self._step_counts[position], Int64, "cpu")
        return {
            "steps": steps,
            **dict(zip(("mean", "squares"), self._moments[position], strict=True)),
        }

    def _adopt(self, state: Mapping[str, Tensor]) -> None:
        self._step_counts = [state[f"{at}.steps"].item() for at in range(len(self.parameters))]

    def _update(self, position: int, gradient: Tensor, rate: float, options: Any) -> None:
        count = self._step_counts[position] + 1
        beta1, beta2, eps, decay = options
        arrays = self.parameters[position], gradient, *self._moments[position]
        step_size, correction = rate / (1 - beta1**count), (1 - beta2**count) ** -0.5
        _adamw_update(*arrays, beta1, beta2, eps, 1 - rate * decay, step_size, correction)
        self._step_counts[position] = count
