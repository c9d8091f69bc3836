"""What to offer in place of a name that Lanewise lacks, on the host or in a kernel."""

from __future__ import annotations

from collections.abc import Collection

from lanewise import _core

# Other libraries' names for each of ours.
_SPELLINGS = {
    "abs": "absolute fabs",
    "acos": "arccos",
    "asin": "arcsin",
    "atan": "arctan",
    "atan2": "arctan2",
    "barrier": "syncthreads debug_barrier",
    "bitwise_invert": "bitwise_not invert",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
    "concat": "cat concatenate",
    "divide": "div true_divide",
    "equal": "eq",
    "expand_dims": "unsqueeze",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "matmul": "mm bmm",
    "max": "amax",
    "min": "amin",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "num_groups": "num_programs",
    "permute_dims": "permute",
    "pow": "power",
    "remainder": "mod",
    "round": "rint around",
    "sigmoid": "expit logistic",
    "subtract": "sub",
    "sync": "synchronize",
    "take": "index_select",
    "take_along_axis": "gather",
    "tensor": "array asarray as_tensor from_numpy",
    "trunc": "fix",
}
_OUR_NAMES = {other: ours for ours, others in _SPELLINGS.items() for other in others.split()}

_FORMULAS = {
    "relu": "lw.maximum(x, 0)",
    "silu": "x * lw.sigmoid(x)",
    "gelu": "0.5 * x * (1 + lw.erf(x * 0.5**0.5))",
    "reciprocal": "1 / x",
    "cdiv": "(a + b - 1) // b",
}
_IN_KERNELS = {
    **{name: f"Write {formula}." for name, formula in _FORMULAS.items()},
    "softmax": "For a block, write e = lw.exp(x - lw.max(x)), and then e / lw.sum(e).",
    "empty": "Declare an array with lw.local_array or lw.shared_memory.",
}
_FOR_METHODS = {
    name: f"Write {formula}."
    for formula, names in {
        "lw.positive(x)": "clone",
        "x.reshape(shape)": "view_as reshape_as ravel unflatten",
        "x.astype(dtype)": "to type type_as",
        "x.T": "t",
        "x.transpose(a, b)": "swapaxes swapdims",
        "lw.broadcast_to(x, shape)": "expand expand_as",
        "lw.where(mask, value, x)": "masked_fill",
        "lw.where(condition, x, y)": "where",
        "slices, as in x[..., :n]": "chunk split narrow select unbind",
        "x[...] = value": "fill fill_ zero_ copy_",
    }.items()
    for name in names.split()
}
_OUTSIDE = "Use it outside the fused function."
# Lanewise's function of the same name, or the other library's method, would mean something else.
_FOR_NUMPY = {
    "view": _OUTSIDE,
    "select": "Use lw.where.",
}
_FOR_PYTORCH = {
    "view": "For a new shape, write x.reshape(shape). View as another dtype outside the function.",
    "repeat": "Use lw.tile.",
    "split": "Write lw.split(x, size, dim=0).",
    "take": "Write lw.take(x.flatten(), indices, axis=0).",
    "equal": "Write (x == y).all().",
}
_NOT_FOR_ARRAYS = "device tensor reduce".split()
_BETTER_AS_METHODS = "var std max min transpose flatten squeeze clamp copy".split()
_FOR_ASSIGNMENTS = {
    "data": "To change its elements, write x[...] = value.",
    "shape": "Write x = x.reshape(shape).",
}


def _spelled_like(name: str, known: Collection[str]) -> str:
    import difflib

    by_letters = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_letters, n=1, cutoff=0.7)
    return f"Did you mean '{by_letters[close[0]]}' from lanewise?" if close else ""


def on_the_host(name: str) -> str:
    """A sentence, or nothing, for an attribute that the package does not have."""
    package = _core.hooks.package
    if name in _OUR_NAMES:
        return f"Use lw.{_OUR_NAMES[name]}."
    for module in ("nn", "optim"):
        if name in getattr(package, module).__all__:
            return f"Use lw.{module}.{name}."
    if name in _FORMULAS:
        return f"Write {_FORMULAS[name]}."
    if hasattr(package.Tensor, name):
        return f"Use a Tensor's own x.{name}."
    return _spelled_like(name, package.__all__)


def for_a_method(name: str, is_numpy: bool) -> str:
    """A sentence for a method of NumPy's or PyTorch's array, which its stand-in does not have."""
    package, ours = _core.hooks.package, _OUR_NAMES.get(name, name)
    if found := (_FOR_NUMPY if is_numpy else _FOR_PYTORCH).get(name) or _FOR_METHODS.get(name):
        return found
    if name.endswith("_"):
        return "To change an array in place, write x += y, or x[...] = value."
    if ours in package.__all__ and ours not in _NOT_FOR_ARRAYS:
        return f"Use lw.{ours}."
    if name in package.nn.__all__:
        return f"Use lw.nn.{name}."
    return f"Write {_FORMULAS[name]}." if name in _FORMULAS else _OUTSIDE


def for_a_function(name: str, is_numpy: bool) -> str:
    """The same for a function of that library's."""
    if name in _BETTER_AS_METHODS:
        return f"Use the array's own method, x.{name}."
    return for_a_method(name, is_numpy)


def for_an_assignment(name: str) -> str:
    """The same for an assignment to an array's attribute."""
    return _FOR_ASSIGNMENTS.get(name, "Assign it outside the fused function.")


def in_a_kernel(name: str, own: Collection[str], of_math: Collection[str]) -> str:
    """The same for any function that a kernel cannot call. It can call those of `own` from the
    package, and those of `of_math` from `math`."""
    package, name = _core.hooks.package, _OUR_NAMES.get(name, name)
    if name in own:
        return f"Use lw.{name}."
    if (in_math := name.replace("arc", "a", 1)) in of_math:
        return f"Use math.{in_math}."
    if name in _IN_KERNELS:
        return _IN_KERNELS[name]
    if name in (*package.__all__, *package.nn.__all__):
        return "It works on whole arrays. Call it outside the kernel, or write it as a loop."
    return _spelled_like(name, own)
