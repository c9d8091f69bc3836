"""The single operations, each with a `name`."""

from collections.abc import Callable as _Callable

from lanewise.compat.kohakutpu import _functions
from lanewise.compat.kohakutpu._array import Array as _Array


class _Operation:
    def __init__(self, name: str, function: _Callable[..., _Array]) -> None:
        self.name = self.__name__ = name
        self.__doc__ = function.__doc__
        self._function = function

    def __call__(self, *operands: object, **options: object) -> _Array:
        return self._function(*operands, **options)

    def __repr__(self) -> str:
        return f"<kohakutpu operation {self.name}>"


neg = _Operation("neg", _functions.neg)
absolute = _Operation("absolute", _functions.abs)
exp2 = _Operation("exp2", _functions.exp2)
log2 = _Operation("log2", _functions.log2)
recip = _Operation("recip", _functions.recip)
rsqrt = _Operation("rsqrt", _functions.rsqrt)
relu = _Operation("relu", _functions.relu)
silu = _Operation("silu", _functions.silu)
gelu = _Operation("gelu", _functions.gelu)
residual = _Operation("residual", _functions.add)
sub = _Operation("sub", _functions.sub)
mul = _Operation("mul", _functions.mul)
div = _Operation("div", _functions.div)
maximum = _Operation("maximum", _functions.maximum)
minimum = _Operation("minimum", _functions.minimum)
where = _Operation("where", _functions.where)
row_sum = _Operation("row_sum", _functions.row_sum)
row_max = _Operation("row_max", _functions.row_max)
matmul = _Operation("matmul", _functions.matmul)
softmax = _Operation("softmax", _functions.softmax)
rmsnorm = _Operation("rmsnorm", _functions.rmsnorm)
layernorm = _Operation("layernorm", _functions.layernorm)
