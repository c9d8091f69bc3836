"""Stand-ins for NumPy's and PyTorch's arrays, whose methods and operators mean what theirs do."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._arrays import elementwise, reductions
from lanewise._arrays.methods import has_array_index, is_array_index
from lanewise._arrays.spellings import axis_or_dim
from lanewise._tracer import modes, sizes
from lanewise._tracer.casts import wrap_to_integer
from lanewise._tracer.float_errors import CheckingBuilder
from lanewise._tracer.torch_size import TorchSize
from lanewise._tracer.traced import Traced
from lanewise._values.containers import is_array
from lanewise._values.device import Device
from lanewise._values.dtypes import (
    BY_CODE,
    FLOAT8,
    BFloat16,
    DType,
    Float8E4M3FN,
    Float64,
    Int64,
    UInt8,
    as_dtype,
    find_dtype,
    is_floating,
    is_integer,
)
from lanewise._values.errors import CompileError, CompileTypeError, CompileValueError

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_LIBRARIES = ("builtins", "numpy", "torch", "jax", "jaxlib")
_NUMBERS = (bool, int, float)
_LARGEST_E4M3 = 448
_REDUCTIONS = "sum mean var std max min argmax argmin any all".split()
_UNARY = ("__neg__", "__pos__", "__abs__", "__invert__")


def is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_numpys(array: object) -> bool:
    """Or is an export's example of one."""
    return isinstance(array, np.ndarray) or getattr(array, "_is_numpys", False)


def torch_records() -> bool:
    """It does by default, and so from the moment that it is imported."""
    torch: Any = sys.modules.get("torch")
    return not hasattr(torch, "is_grad_enabled") or bool(torch.is_grad_enabled())


def _torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype._spelling)


class Foreign(Traced):
    """Lanewise's own operations are given the same array as a plain `Traced`."""

    __slots__ = ()

    def _like(self, value: _core.ArrayValue) -> Foreign:
        return type(self)(self._tracer, value)

    def _permuted(self, order: list[int]) -> Traced:
        if order != sorted(order):
            self._tracer.aliases.note_permuted(self._native)
        return super()._permuted(order)

    def astype(self, dtype: object, /, *, copy: bool = True) -> Any:
        is_same = as_dtype(dtype) is BY_CODE[self._native.dtype]
        if is_same and not copy:
            return self
        saturated = elementwise.astype(self, dtype)  # NumPy's errors are found here.
        if not self._wraps_to(as_dtype(dtype)):
            return saturated
        return self._like(wrap_to_integer(self._tracer.locate(), self._value, as_dtype(dtype)))

    def __setitem__(self, key: object, value: object) -> None:
        dtype = BY_CODE[self._native.dtype]
        if isinstance(value, float | np.floating) and is_integer(dtype):
            sample: Any = self._sample(dtype, has_axes=True)
            sample[0] = value  # It raises what the library would.
            value = sample.item()
        elif is_integer(dtype) and (isinstance(value, Traced | sizes.Formula) or is_array(value)):
            source = self._like(self._tracer.value(value))
            self._check_number(value, source._native, dtype)
            value = source.astype(dtype) if source._wraps_to(dtype) else value
        super().__setitem__(key, value)

    def _check_number(self, given: object, value: _core.ArrayValue, dtype: DType) -> None:
        """An array is cast as it is assigned, but a number must fit."""
        source, builder = BY_CODE[value.dtype], self._tracer.locate()
        is_scalar = isinstance(given, Traced) and is_numpy_scalar(given)
        is_checked = is_floating(source) if value.weak else is_scalar and dtype.name[0] != "U"
        may_not_fit = source is BFloat16 or not np.can_cast(source.numpy, dtype.numpy)
        if is_checked and may_not_fit and isinstance(builder, CheckingBuilder):
            builder.check_fits(value, dtype, is_numpys=type(self) is NumpyTraced)

    def _as_term(self, options: Mapping[str, object]) -> Any:
        """For a sum in the `dtype` that the options name."""
        dtype = options.get("dtype")
        return self.astype(dtype) if dtype is not None and self._wraps_to(as_dtype(dtype)) else self

    def _wraps_to(self, dtype: DType) -> bool:
        """Whether its library wraps a cast that Lanewise would saturate."""
        return is_integer(dtype) and is_floating(BY_CODE[self._native.dtype])

    @staticmethod
    def _sample(dtype: DType, has_axes: bool) -> object:
        """An array of the library's, to ask it for the type of a result."""
        raise NotImplementedError

    def _finished(self, result: Any) -> Any:
        """The result of an operator or a reduction."""
        return result


class NumpyTraced(Foreign):
    """Where NumPy gives a scalar, this is a copy that no operator changes in place."""

    __slots__ = ("_body", "_is_spent")

    def __init__(self, *fields: Any) -> None:
        super().__init__(*fields)
        self._body: list[object] | None = None  # Of a scalar: the open bodies, as it was made.
        self._is_spent = False

    @property
    def _value(self) -> _core.ArrayValue:
        if self._is_spent:
            self._tracer.fail(
                CompileError,
                "this value is also known by a name that a chunks loop has updated",
                "Give the loop a copy() of it.",
            )
        return super()._value

    @property
    def dtype(self) -> Any:
        return BY_CODE[self._native.dtype].numpy

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return self._sample(Float64, True).__array_namespace__(api_version=api_version)  # type: ignore[attr-defined]

    def __getitem__(self, key: object) -> Traced:
        view = super().__getitem__(key)
        if view.ndim > 0 or any(each is ... for each in (key if isinstance(key, tuple) else [key])):
            return view
        return self._finished(view._snapshot())  # type: ignore[no-any-return]

    def _snapshot(self) -> Traced:
        copy = super()._snapshot()
        return copy if self._body is None else self._finished(copy)

    def astype(self, dtype: object, /, *, copy: bool = True) -> Any:
        with checked(self):
            cast = super().astype(dtype, copy=copy)
        return cast if self._body is None else self._finished(cast)

    def __setitem__(self, key: object, value: object) -> None:
        has_axes = isinstance(value, NumpyTraced | np.ndarray) and value.ndim > 0
        if has_axes or isinstance(value, list | tuple):
            if self.dtype != bool and not has_array_index(key) and is_numpy_scalar(self[key]):
                cause = "NumPy does not set one element with a sequence"
                self._tracer.fail(CompileValueError, cause, "Index the value down to a number.")
        with checked(self):
            super().__setitem__(key, value)

    def flatten(self) -> Traced:  # type: ignore[override]
        return self._like(self._tracer.locate().reshape(self._value, [_core.Size(-1)]))._snapshot()

    def transpose(self, *axes: Any) -> Any:  # type: ignore[override]
        return self.T if not axes or axes[0] is None else self.permute(*axes)

    @staticmethod
    def _sample(dtype: DType, has_axes: bool) -> object:
        return np.ones(1, dtype.numpy)

    def _finished(self, result: Any) -> Any:
        if isinstance(result, NumpyTraced) and result.ndim == 0:
            result._body = list(self._tracer.bodies)
        return result

    def _carry(self, result: Any) -> Any:
        """To reach the next chunk, an immutable value's successor takes its place."""
        is_alike = isinstance(result, type(self)) and result.shape == self.shape
        if not is_alike or result.dtype != self.dtype or self._body == self._tracer.bodies:
            return result
        self._tracer.assign(self._tracer.array(self), result)
        successor = type(self)(self._tracer, self._native)
        successor._body, self._is_spent = self._body, True
        return successor


class JaxTraced(NumpyTraced):
    """NumPy's methods, with other result types and no errors. Nothing changes it in place."""

    __slots__ = ()

    def astype(self, dtype: object, /, *, copy: bool = True) -> Any:
        narrowed = sys.modules["jax"].dtypes.canonicalize_dtype(as_dtype(dtype).numpy)
        return super().astype(narrowed, copy=copy)

    def __setitem__(self, key: object, value: object) -> None:
        self._tracer.fail(CompileTypeError, "JAX's arrays cannot be assigned into")

    def _view(self, value: _core.ArrayValue, method: str, argument: object) -> Traced:
        return self._like(value)._snapshot()

    def _pick(self, indices: tuple[Any, ...]) -> Traced:
        return super()._pick(indices)._snapshot()

    def _wraps_to(self, dtype: DType) -> bool:
        return False

    @staticmethod
    def _sample(dtype: DType, has_axes: bool) -> object:
        return sys.modules["jax"].numpy.asarray(np.ones(1, dtype.numpy))

    def _finished(self, result: Any) -> Any:
        return result


class _SizeOrMethod(sizes.Size):
    """The number of elements, as for any stand-in. Called, it is PyTorch's method."""

    __slots__ = ("_shape",)

    def __init__(self, array: TorchTraced) -> None:
        super().__init__(array._tracer, array._tracer.size(array.numel()))
        self._shape = array.shape

    def __call__(self, dim: int | None = None) -> Any:
        return self._shape if dim is None else self._shape[dim]


class TorchTraced(Foreign):
    __slots__ = ()
    _takes_ints_first = True

    @property
    def __array_namespace__(self) -> Any:
        raise AttributeError("a PyTorch tensor has no __array_namespace__")

    def _pick(self, indices: tuple[Any, ...]) -> Traced:
        _refuse_odd_indices(self, indices)
        return super()._pick(indices)

    @property
    def dtype(self) -> Any:
        return _torch_dtype(BY_CODE[self._native.dtype])

    @property
    def shape(self) -> tuple[Any, ...]:
        return TorchSize(super().shape)

    def _view(self, value: _core.ArrayValue, method: str, argument: object) -> Traced:
        view = super()._view(value, method, argument)
        return view.detach() if self._tracer.is_paused() else view

    def __setitem__(self, key: object, value: object) -> None:
        if isinstance(value, list | tuple | np.ndarray | NumpyTraced):
            check_borrowing(self, "this assignment", TypeError)
        _refuse_odd_indices(self, key if isinstance(key, tuple) else (key,))
        is_exact = find_dtype(getattr(value, "dtype", None)) is Float8E4M3FN
        is_small = type(value) in _NUMBERS and -_LARGEST_E4M3 <= value <= _LARGEST_E4M3  # type: ignore[operator]
        if BY_CODE[self._native.dtype] is Float8E4M3FN and not (is_exact or is_small):
            cause = "PyTorch's versions differ on whether a float8_e4m3fn saturates"
            mend = "Clip the value, and convert it with lw.astype."
            self._tracer.fail(CompileTypeError, cause, mend)
        super().__setitem__(key, value)

    def __pos__(self) -> Any:
        return self

    def __imatmul__(self, other: object) -> Any:  # type: ignore[misc]
        return self @ other

    @property
    def size(self) -> Any:
        return _SizeOrMethod(self)

    def numel(self) -> Any:
        return super().size

    def dim(self) -> int:
        return self.ndim

    def double(self) -> Any:
        return self.astype(Float64, copy=False)

    def squeeze(self, axis: Any = None, *, dim: Any = None) -> Any:
        return super().squeeze(dim=axis if dim is None else dim)

    def sum(self, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
        autocast_of(self, "sum")
        dim = axis_or_dim(options.pop("axis", None), dim)
        total = reductions.sum(self._as_term(options), dim=dim, keepdim=keepdim, **options)
        is_unsigned = BY_CODE[total._native.dtype].name.startswith("U")
        return total.astype(Int64) if is_unsigned and options.get("dtype") is None else total

    def mean(self, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
        dim = axis_or_dim(options.pop("axis", None), dim)
        return reductions.mean(self, dim=dim, keepdim=keepdim, **options)

    @staticmethod
    def _sample(dtype: DType, has_axes: bool) -> object:
        return sys.modules["torch"].ones((1,) * has_axes, dtype=_torch_dtype(dtype), device="cpu")


def _refuse_odd_indices(stand_in: TorchTraced, indices: tuple[Any, ...]) -> None:
    if any(find_dtype(getattr(each, "dtype", None)) is UInt8 for each in indices):
        cause = "PyTorch takes indices of uint8 for a mask, which it has deprecated"
        stand_in._tracer.fail(CompileTypeError, cause, "Convert them with bool() or long().")
    ranks = {getattr(each, "ndim", 1) > 0 for each in indices if is_array_index(each)}
    if len(ranks) > 1:
        cause = "PyTorch places the axes of a subscript otherwise if one tensor in it has none"
        stand_in._tracer.fail(CompileTypeError, cause, "Index in two steps, as in x[k][:, i].")
    if len(indices) == 1 and isinstance(indices[0], list) and np.ndim(indices[0]) > 1:
        cause = "PyTorch may take a list of lists for a tuple of indices"
        stand_in._tracer.fail(CompileTypeError, cause, "Write a tuple, or index by a tensor.")


def _as_in_pytorch(reduction: Callable[..., Any]) -> Callable[..., Any]:
    """Naming `keepdim` asks for PyTorch's meaning."""

    def method(self: Traced, axis: Any = None, keepdim: Any = False, **options: Any) -> Any:
        return reduction(self, axis, keepdim=keepdim, **options)

    def spread(self: Traced, dim: Any = None, *unbiased: Any, **options: Any) -> Any:
        given = dict(zip(("unbiased", "keepdim"), unbiased, strict=False))
        dim = axis_or_dim(options.pop("axis", None), dim)
        return reduction(self, dim=dim, **{"keepdim": False, **given, **options})

    def truth(self: Traced, *arguments: Any, **options: Any) -> Any:
        result = method(self, *arguments, **options)
        return result.astype(UInt8) if BY_CODE[self._native.dtype] is UInt8 else result

    name = reduction.__name__
    return spread if name in ("var", "std") else truth if name in ("any", "all") else method


@functools.lru_cache(maxsize=1024)
def _their_dtype(
    library: Any, function: Callable[..., Any], operands: tuple[Any, ...], default: object
) -> DType | str | None:
    """Each operand is a dtype with whether it has axes, or the class of a Python number.

    A string is the library's reason for refusing them.
    """
    torch = sys.modules.get("torch")
    try:
        with contextlib.ExitStack() as stack:
            if torch:  # Neither what PyTorch is tracing nor its autocast has a part in this.
                stack.enter_context(torch._C._DisableTorchDispatch())
                stack.enter_context(torch._C._DisableAutocast())
            samples = [each(1) if each in _NUMBERS else library._sample(*each) for each in operands]
            return find_dtype(getattr(function(*samples), "dtype", None))
    except (TypeError, ValueError, RuntimeError) as error:
        return str(error)


def describe_operand(library: type[Foreign], operand: object) -> object:
    """None for one that brings in Lanewise's rules."""
    if isinstance(operand, sizes.Symbolic) or (
        isinstance(operand, Traced) and operand._native.weak
    ):
        operand = example_of(operand)
    if isinstance(operand, Traced):
        dtype = BY_CODE[operand._native.dtype]
        is_known = type(operand) is library and (
            library is not NumpyTraced or dtype is not BFloat16
        )
        return (dtype, operand.ndim > 0) if is_known else None
    return next((kind for kind in _NUMBERS if isinstance(operand, kind)), None)


def dtype_of_result(
    stand_in: Foreign, function: Callable[..., Any], operands: Iterable[object]
) -> DType | None:
    """What its library's function gives. None if that refuses them, or one is not of its own."""
    answer = _ask(stand_in, function, operands)
    return None if isinstance(answer, str) else answer


def note_weakness(result: Traced, operands: Sequence[object]) -> None:
    """JAX's result is weak if a Python number, or a weak array, has chosen its dtype."""
    dtype, weak = BY_CODE[result._native.dtype], result._tracer.weak_in_jax
    strong = [BY_CODE[each._native.dtype] for each in operands if isinstance(each, JaxTraced)]
    if strong and dtype not in strong and (len(strong) < len(operands) or weak & {*strong}):
        weak.add(dtype)


def check_not_weak(left: Foreign, right: Foreign) -> None:
    """A weak array of JAX's takes the type of another of its kind. Stand-ins are never weak."""
    first, second = (BY_CODE[each._native.dtype] for each in (left, right))
    is_alike = all(test(first) == test(second) for test in (is_integer, is_floating))
    if first is not second and is_alike and left._tracer.weak_in_jax & {first, second}:
        cause = f"in JAX, where {left.dtype} meets {right.dtype} a weak type may decide the result"
        left._tracer.fail(CompileTypeError, cause, "Convert one to the other's dtype with astype.")


def check_not_float8(stand_in: Foreign, operands: Iterable[object]) -> None:
    """Each library has rules of its own for them, or none."""
    if any(
        isinstance(each, Foreign) and BY_CODE[each._native.dtype] in FLOAT8 for each in operands
    ):
        cause = f"{_name_of(stand_in)}'s floats of 8 bits are only storage in a fused function"
        stand_in._tracer.fail(CompileTypeError, cause, "Convert them with astype first.")


def check_accepted(
    stand_in: Foreign, function: Callable[..., Any], operands: Sequence[object]
) -> None:
    """Lanewise has a rule for more types than its library has."""
    check_not_float8(stand_in, operands)
    if isinstance(reason := _ask(stand_in, function, operands), str):
        stand_in._tracer.fail(CompileTypeError, f"{_name_of(stand_in)} refuses this: {reason}")


def is_borrowed(holder: object, name: str) -> bool:
    """Whether it is a stand-in that has that from a Tensor, though its own library lacks it."""
    if not isinstance(holder, Foreign) or not hasattr(type(holder), name):
        return False
    return not hasattr(holder._tracer.class_of(holder), name)


def check_borrowing(stand_in: Foreign, what: str, raised: type[Exception]) -> None:
    """A Tensor's spellings serve every array, unless the function waits for its library's error."""
    observer = stand_in._tracer.observer
    if observer is not None and observer.would_catch(raised):
        cause = f"{_name_of(stand_in)} lacks {what}, and the function would catch its error"
        stand_in._tracer.fail(CompileError, cause, "Choose with isinstance or hasattr instead.")


def _name_of(stand_in: Foreign) -> str:
    return {TorchTraced: "PyTorch", JaxTraced: "JAX"}.get(type(stand_in), "NumPy")


def _ask(
    stand_in: Foreign, function: Callable[..., Any], operands: Iterable[object]
) -> DType | str | None:
    library: Any = type(stand_in)
    observer = stand_in._tracer.observer
    described = tuple(describe_operand(library, each) for each in operands)
    if None in described:
        return None
    if library is NumpyTraced:
        return _their_dtype(library, function, described, None)
    default = _has_jax_x64 if library is JaxTraced else sys.modules["torch"].get_default_dtype
    floats = (each for each in described if isinstance(each, tuple) and is_floating(each[0]))
    if observer is not None and (library is JaxTraced or not any(floats)):
        observer.watch.guards.result(default)
    return _their_dtype(library, function, described, default())


def _has_jax_x64() -> bool:
    return bool(sys.modules["jax"].config.jax_enable_x64)


def autocast_of(stand_in: Foreign, name: str) -> DType | None:
    """The dtype that `torch.autocast` gives the operands of a product. It guards the trace."""
    tracer, device = stand_in._tracer, stand_in.device.type
    if tracer.observer is None or (device == "cpu" and name != "matmul"):
        return None
    tracer.observer.watch.guards.result(modes.autocast_dtype, device)
    dtype = modes.autocast_dtype(device)
    if dtype is not None and device != "cpu":
        cause = f"a fused function follows torch.autocast on the CPU, but not on '{device}'"
        tracer.fail(CompileError, cause, "Call it under torch.autocast(..., enabled=False).")
    return None if dtype is None else as_dtype(dtype)


def checked(
    stand_in: Foreign, *others: object, is_power: bool = False
) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """Around an operation on these: if NumPy would run it, it has NumPy's errors."""
    tracer = stand_in._tracer
    # PyTorch leaves an operator to NumPy's array.
    is_left_to_numpy = type(stand_in) is TorchTraced and any(
        type(each) is NumpyTraced and not is_numpy_scalar(each) for each in others
    )
    is_its_own = (type(stand_in) is NumpyTraced or is_left_to_numpy) and not any(
        type(each) is Traced and not each._native.weak for each in others
    )
    # Other libraries of the array API have the same stand-ins.
    has_numpy = is_its_own and any(is_numpys(array) for array, _ in tracer.arrays)
    if not has_numpy or not isinstance(tracer.builder, CheckingBuilder):
        return contextlib.nullcontext(lambda: None)
    arrays = (each for each in (stand_in, *others) if isinstance(each, NumpyTraced))
    exponent = others[0] if is_power and is_floating(BY_CODE[stand_in._native.dtype]) else None
    return tracer.builder.as_numpy(all(map(is_numpy_scalar, arrays)), exponent)


def _numpy_method(name: str) -> Callable[..., Any]:
    def method(self: NumpyTraced, *arguments: object, **keywords: object) -> Any:
        for keyword in keywords.keys() & {"dim", "keepdim", "unbiased"}:
            check_borrowing(self, f"'{keyword}='", TypeError)
        if "ddof" in keywords:
            keywords["correction"] = keywords.pop("ddof")
        with checked(self):
            return self._finished(
                getattr(Traced, name)(self._as_term(keywords), *arguments, **keywords)
            )

    return method


def _with_librarys_types(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    theirs = operator.methodcaller("mean" if name in ("var", "std") else name)  # Those would warn.

    def asking(self: Foreign, *arguments: object, **keywords: object) -> Any:
        result = method(self, *arguments, **keywords)
        check_accepted(self, theirs, [self])
        if type(self) is type(result) is JaxTraced:
            is_chosen = keywords.get("dtype") is not None
            wanted = result.dtype if is_chosen else dtype_of_result(self, theirs, [self])
            return result.astype(wanted, copy=False)
        return result

    return asking


for _name in (*_REDUCTIONS, *_UNARY):
    setattr(NumpyTraced, _name, _numpy_method(_name))
for _name in ("var", "std", "max", "min", "any", "all"):
    setattr(TorchTraced, _name, _as_in_pytorch(getattr(reductions, _name)))
for _class in (NumpyTraced, TorchTraced):
    for _name in (*_REDUCTIONS, *_UNARY):
        setattr(_class, _name, _with_librarys_types(getattr(_class, _name), _name))


def library_of(array: object) -> type[Traced]:
    """The class of its stand-in."""
    if is_torch_tensor(array):
        return TorchTraced
    if isinstance(array, getattr(sys.modules.get("jax"), "Array", ())):
        return JaxTraced
    if hasattr(array, "__array_namespace__") and not isinstance(array, _core.Tensor):
        return NumpyTraced
    return getattr(array, "_library", Traced)


def find_override(cls: type, library: type[Traced]) -> str | None:
    """An operator or a method of the stand-in's that a user's subclass has given a new meaning."""
    own = (base for base in cls.__mro__ if base.__module__.partition(".")[0] not in _LIBRARIES)
    for base in own if library is not Traced and not hasattr(cls, "_library") else ():
        for name, member in vars(base).items():
            is_operator = name.strip("_").removeprefix("r").removeprefix("i") in ARITHMETIC
            if callable(member) and (is_operator or (name[0] != "_" and hasattr(library, name))):
                return name
    return None


def recast(stand_in: Traced, library: type[Traced]) -> Traced:
    """The same array, with another library's methods. A run-time scalar belongs to none."""
    if type(stand_in) is library or stand_in._native.weak:
        return stand_in
    result = library(stand_in._tracer, stand_in._value, stand_in._argument)
    result._origin = stand_in._origin
    return result


def is_numpy_scalar(stand_in: Traced) -> bool:
    return isinstance(stand_in, NumpyTraced) and stand_in._body is not None


def example_of(value: Traced | sizes.Symbolic | TorchSize) -> object:
    """An object of the class that the plain function would have there."""
    if isinstance(value, TorchSize):
        return value._example()
    if isinstance(value, sizes.Symbolic):
        return sizes.example_of(value)
    real, dtype = value._tracer.array_behind(value), BY_CODE[value._native.dtype]
    if real is not None and not hasattr(real, "_library"):
        return real
    if value._native.weak or is_numpy_scalar(value):
        scalar = dtype.numpy.type(0)
        return scalar.item() if value._native.weak else scalar
    if isinstance(value, Foreign):
        return value._sample(dtype, has_axes=True)
    return _core.allocate([0], dtype._code, "cpu", False)


def device_of(stand_in: Traced, arrays: Iterable[Any]) -> Any:
    """That of the first of the graph's arrays that is of its library."""
    library = type(stand_in) if isinstance(stand_in, Foreign) else Traced
    for array in arrays:
        if library_of(array) is library and hasattr(array, "device"):
            return array.device
    if library is not Traced:
        return sys.modules["torch"].device("cpu") if library is TorchTraced else "cpu"
    if stand_in._tracer.observer is not None:
        stand_in._tracer.observer.watch.guards.result(_core.current_device)
    return Device(_core.current_device())


def convert(result: Any, stand_in: Traced, device: object) -> object:
    """A launch's results are all of one library, which need not be this stand-in's."""
    library = type(stand_in) if isinstance(stand_in, Foreign) else Traced
    if isinstance(result, np.generic):
        return result
    if library is JaxTraced:
        return sys.modules["jax"].numpy.asarray(np.asarray(result))
    if library_of(result) is not library and not getattr(result, "requires_grad", False):
        if not isinstance(result, _core.Tensor):
            result = _core.share_array(result, str(device) if library is Traced else "cpu")
        if library is not Traced:
            is_torch = library is TorchTraced
            result = sys.modules["torch"].from_dlpack(result) if is_torch else result.numpy()
    return result[()] if is_numpy_scalar(stand_in) and isinstance(result, np.ndarray) else result
