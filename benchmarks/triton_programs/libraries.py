"""Operators of Liger Kernel and of flash-linear-attention, each with its plain PyTorch form."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F


class Operator(NamedTuple):
    library: Callable[..., Any]
    plain: Callable[..., Any]
    inputs: Sequence[Any]
    """Those that get a gradient."""
    others: Sequence[Any] = ()

    def seeds(self) -> list[Any]:
        """A gradient for each result."""
        with torch.no_grad():
            results = self.plain(*self.inputs, *self.others)
        random = torch.Generator().manual_seed(1)
        return [
            (torch.randn(each.shape, generator=random) if each.ndim else torch.ones(())).to(
                each.dtype
            )
            for each in (results if isinstance(results, tuple) else (results,))
        ]

    def prepare(self, form: Callable[..., Any], seeds: Sequence[Any]) -> Callable[[], Any]:
        """One step, which gives the results and then the gradients. Without seeds it has none.

        A library may overwrite the inputs and the seeds, so each step has copies of them.
        """
        inputs = [each.clone().requires_grad_(bool(seeds)) for each in self.inputs]
        given = [each.clone() for each in seeds]

        def step() -> tuple[Any, ...]:
            results = form(*inputs, *self.others)
            results = results if isinstance(results, tuple) else (results,)
            gradients = torch.autograd.grad(results, inputs, given) if given else ()
            return *(each.detach() for each in results), *gradients

        return step

    def expected(self, form: Callable[..., Any], seeds: Sequence[Any]) -> Any:
        """What a step gives in float32, from the same values."""

        def widen(tensors: Sequence[Any]) -> list[Any]:
            return [each.float() if each.is_floating_point() else each for each in tensors]

        wide = self._replace(inputs=widen(self.inputs), others=widen(self.others))
        return wide.prepare(form, widen(seeds))()


def _liger(module: str, name: str, *options: object) -> Callable[..., Any]:
    function = getattr(import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function")
    return lambda *arguments: function.apply(*arguments, *options)


def _rms_norm(x: Any, weight: Any) -> Any:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def _rope(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    def turn(x: Any) -> Any:
        low, high = x.transpose(1, 2).chunk(2, -1)
        return x.transpose(1, 2) * cos[:, None] + torch.cat((-high, low), -1) * sin[:, None]

    return turn(q), turn(k)


LIGER = (
    "rms_norm",
    "layer_norm",
    "rope",
    "swiglu",
    "geglu",
    "cross_entropy",
    "fused_linear_cross_entropy",
)


def liger(name: str, dtype: Any, tokens: int, width: int, vocabulary: int) -> Operator:
    """The width is a multiple of 128."""
    torch.manual_seed(0)

    def normal(*shape: int, scale: float = 1) -> Any:
        return (torch.randn(shape) * scale).to(dtype)

    x, targets = normal(tokens, width), torch.randint(vocabulary, (tokens,))
    if name == "rms_norm":
        return Operator(_liger(name, "RMSNorm", 1e-6), _rms_norm, (x, normal(width)))
    if name == "layer_norm":
        return Operator(
            _liger(name, "LayerNorm", 1e-6),
            lambda x, weight, bias: F.layer_norm(x, (width,), weight, bias, 1e-6),
            (x, normal(width), normal(width)),
        )
    if name == "rope":
        angles, rope = torch.randn(1, tokens, 32).repeat(1, 1, 2), _liger(name, "Rope")
        return Operator(
            lambda q, k, *waves: rope(q.transpose(1, 2), k.transpose(1, 2), *waves),
            _rope,
            (x.view(1, tokens, -1, 64), normal(1, tokens, width // 128, 64)),
            (angles.cos().to(dtype), angles.sin().to(dtype)),
        )
    if name == "swiglu":
        gated = normal(tokens, width * 11 // 4), normal(tokens, width * 11 // 4)
        return Operator(_liger(name, "SiLUMul"), lambda a, b: F.silu(a) * b, gated)
    if name == "geglu":
        return Operator(
            _liger(name, "GELUMul"),
            lambda a, b: F.gelu(a, approximate="tanh") * b,
            (normal(tokens, 2 * width), normal(tokens, 2 * width)),
        )
    if name == "cross_entropy":
        loss = _liger(name, "CrossEntropy", None)
        return Operator(
            lambda *arguments: loss(*arguments)[0],
            lambda logits, targets: F.cross_entropy(logits.float(), targets),
            (normal(tokens, vocabulary),),
            (targets,),
        )
    fused = _liger(name, "FusedLinearCrossEntropy")
    return Operator(
        lambda *arguments: fused(*arguments)[0],
        lambda x, weight, targets: F.cross_entropy((x @ weight.T).float(), targets),
        (x, normal(vocabulary, width, scale=width**-0.5)),
        (targets,),
    )


def _recurrence(q: Any, k: Any, v: Any, g: Any, beta: Any = None) -> Any:
    """A token at a time. With `beta` it is the gated delta rule, and without, gated attention."""
    q, k, v, g = (each.float() for each in (q, k, v, g))
    state, outputs = q.new_zeros(len(q), q.shape[2], q.shape[3], v.shape[3]), []
    for t in range(q.shape[1]):
        decay, value = g[:, t].exp(), v[:, t]
        state = state * (decay[..., None] if beta is None else decay[..., None, None])
        if beta is not None:
            value = (value - (state * k[:, t, :, :, None]).sum(2)) * beta[:, t, :, None]
        state = state + k[:, t, :, :, None] * value[:, :, None]
        outputs.append((state * q[:, t, :, :, None]).sum(2) * q.shape[3] ** -0.5)
    return torch.stack(outputs, 1)


def chunked_delta_rule(q: Any, k: Any, v: Any, g: Any, beta: Any, size: int = 64) -> Any:
    """The gated delta rule as products of chunks, which is how one would write it in PyTorch."""
    shape, dtype = v.shape, v.dtype
    q, k, v, g, beta = (
        each.float().transpose(1, 2).unflatten(2, (-1, size)) for each in (q, k, v, g, beta)
    )
    q, g = q * q.shape[-1] ** -0.5, g.cumsum(-1)
    decay = (g[..., :, None] - g[..., None, :]).tril().exp().tril()
    system = (k * beta[..., None] @ k.mT * decay).tril(-1)
    sides = torch.cat((v, k * g.exp()[..., None]), -1) * beta[..., None]
    solved = torch.linalg.solve_triangular(system, sides, upper=False, unitriangular=True)
    u, w = solved.split((v.shape[-1], k.shape[-1]), -1)
    rest = k * (g[..., -1:] - g).exp()[..., None]
    parts = u, w, q * g.exp()[..., None], q @ k.mT * decay, rest.mT, g[..., -1, None, None].exp()
    state, outputs = q.new_zeros(*q.shape[:2], k.shape[-1], v.shape[-1]), []
    for u, w, query, scores, keys, kept in zip(*(each.unbind(2) for each in parts), strict=True):
        new = u - w @ state
        outputs.append(query @ state + scores @ new)
        state = state * kept + keys @ new
    return torch.cat(outputs, 2).transpose(1, 2).reshape(shape).to(dtype)


FLA = {
    "chunk_gla": "gla",
    "fused_recurrent_gla": "gla",
    "chunk_gated_delta_rule": "gated_delta_rule",
    "fused_recurrent_gated_delta_rule": "gated_delta_rule",
}


def fla(name: str, dtype: Any, tokens: int, heads: int, width: int) -> Operator:
    torch.manual_seed(0)
    function = getattr(import_module(f"fla.ops.{FLA[name]}"), name)
    q, k, v = torch.randn(3, 1, tokens, heads, width).to(dtype).unbind()
    if FLA[name] == "gla":
        g = F.logsigmoid(torch.randn(q.shape) + 2).to(dtype)
        return Operator(lambda *arguments: function(*arguments)[0], _recurrence, (q, k, v, g))
    g, beta = F.logsigmoid(torch.randn(q.shape[:3]) + 3), torch.rand(q.shape[:3]).to(dtype)
    return Operator(
        lambda q, k, v, g, beta: function(q, k, v, g=g, beta=beta)[0],
        _recurrence,
        (q, F.normalize(k.float(), dim=-1).to(dtype), v, g, beta),
    )
