"""`@triton.jit`. A launch whose arguments are plain goes straight to the native one."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import operator
import sys
import textwrap
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, Final, Generic, NoReturn, TypeVar

from lanewise._compile.cache import digest
from lanewise._reader import sources
from lanewise._reader.syntax import syntax_of
from lanewise._values.containers import is_array
from lanewise._values.errors import CompileTypeError, LaunchError
from lanewise._values.lines import find_caller
from lanewise._values.references import closure_of
from lanewise.compat.triton import knobs
from lanewise.compat.triton._arguments import (
    CONSTANT,
    PLAIN,
    KernelParam as KernelParam,
    MockTensor as MockTensor,
    TensorWrapper as TensorWrapper,
    address_of,
    flatten,
    reinterpret as reinterpret,
)
from lanewise.compat.triton._dialect import Helper
from lanewise.compat.triton._kernel import Form, NativeKernel
from lanewise.compat.triton.compiler.compiler import CompiledKernel
from lanewise.compat.triton.language._constexpr import ConstexprFunction as ConstexprFunction
from lanewise.compat.triton.language._reading import NeedsViews, View

T = TypeVar("T")

# The options of Triton's back ends that tell how to use a GPU, and change no result.
_HINTS: Final = frozenset(
    """num_warps num_stages num_ctas maxnreg launch_pdl launch_cooperative_grid sanitize_overflow
    extern_libs ptx_options ir_override cluster_dims enable_reflect_ftz waves_per_eu kpack
    matrix_instr_nonkdim schedule_hint grf_mode threads_per_warp num_threads""".split()
)
_OPTIONS: Final = _HINTS | {"debug", "enable_fp_fusion"}


class KernelInterface(Generic[T]):
    """`kernel[grid](...)` calls `kernel.run(..., grid=grid, warmup=False)`."""

    __iter__ = None

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles without launching. A `torch.dtype` stands for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            # The launch is a break in PyTorch's graph.
            launch: Callable[..., Any] = torch.compiler.disable(
                lambda *args, **kwargs: self[grid](*args, **kwargs)
            )
            return launch
        return functools.partial(self.run, grid=grid, warmup=False)


class JITFunction(KernelInterface[T], Helper):
    """A kernel, which other kernels may also call."""

    def __init__(
        self,
        fn: Any,
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: object = None,
        launch_metadata: object = None,
    ) -> None:
        function = inspect.unwrap(fn.fn if isinstance(fn, JITFunction) else fn)
        if not isinstance(function, FunctionType):
            cause = f"triton.jit needs a Python function, not a {type(function).__name__}"
            raise CompileTypeError(cause, find_caller())
        sources.snapshot(function)
        self.fn, self.module, self.signature = function, fn.__module__, inspect.signature(function)
        for name in ("__name__", "__qualname__", "__module__", "__doc__", "__globals__"):
            setattr(self, name, getattr(function, name))
        self.version, self.debug, self.noinline = version, debug, noinline
        self.launch_metadata = launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        lists = self.do_not_specialize, self.do_not_specialize_on_alignment
        self.params = [
            KernelParam(at, each, *(at in names or each.name in names for names in lists))
            for at, each in enumerate(self.signature.parameters.values())
        ]
        self.arg_names = [each.name for each in self.params]
        self.constexprs = [each.num for each in self.params if each.is_constexpr]
        self.pre_run_hooks: list[Callable[..., object]] = []
        self._ignored = _HINTS.difference(self.arg_names)
        self._options = _OPTIONS.difference(self.arg_names)
        self._forget()

    def _forget(self) -> None:
        self._kernels: dict[Form, NativeKernel] = {}
        self._views: dict[object, tuple[View, ...]] = {}
        self._usual: NativeKernel | None = None
        """The kernel of the latest launch, if that needed no more than the native one does."""

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        self.pre_run_hooks.append(hook)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> CompiledKernel:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if self._usual is not None and not warmup:
            named = kwargs
            if not self._options.isdisjoint(kwargs):
                named = {name: each for name, each in kwargs.items() if name not in self._ignored}
            launcher = self._usual[grid]
            try:
                launcher(*args, **named)
            except (LaunchError, NeedsViews):
                pass  # Nothing has run. The general way says what is wrong, if anything is.
            else:
                given = args, named
                return CompiledKernel(self, launcher, given, given)
        return self._run_in_general(args, kwargs, grid, warmup)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = {name: each for name, each in kwargs.items() if name not in self._options}
        try:
            bound = self.signature.bind(*args, **named)
        except TypeError as error:
            mend = f"Its parameters are: {', '.join(self.arg_names)}."
            raise LaunchError(str(error), find_caller(), mend, self.fn.__name__) from None
        bound.apply_defaults()
        return bound.arguments

    def _run_in_general(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, warmup: bool
    ) -> CompiledKernel:
        values, plain = self._bind(args, kwargs), list[Any]()
        layouts = tuple(
            flatten(values[each.name], each.is_constexpr, plain) for each in self.params
        )
        options = {name: kwargs[name] for name in self._options & kwargs.keys()}
        debug = options.get("debug", knobs.runtime.debug if self.debug is None else self.debug)
        extents = grid(dict(values)) if callable(grid) else grid
        if isinstance(extents, tuple | list):
            extents = tuple(operator.index(n) if hasattr(n, "__index__") else n for n in extents)
        while True:
            views = self._views.get(layouts, ())
            form = Form(layouts, views, bool(debug), not options.get("enable_fp_fusion", True))
            if form not in self._kernels:
                self._kernels[form] = NativeKernel(self.fn, self.params, form)
            arguments = [*plain, *(_view_of(plain[at], dtype is None) for at, dtype in views)]
            launcher = self._kernels[form][(1,) if extents is None and warmup else extents]
            try:
                (launcher.compile if warmup else launcher)(*arguments)
                break
            except NeedsViews as request:
                self._views[layouts] = (*views, *request.views)
        declared = tuple(CONSTANT if each.is_constexpr else PLAIN for each in self.params)
        is_usual = layouts == declared and not views and options.keys() <= _HINTS
        self._usual = self._kernels[form] if is_usual else None
        return CompiledKernel(self, launcher, (args, kwargs), (arguments, {}))

    @property
    def src(self) -> str:
        """The function's text, from its `def` on."""
        syntax = syntax_of(self.fn)
        lines = syntax.lines[syntax.node.lineno - 1 : syntax.node.end_lineno]
        return textwrap.dedent("\n".join(lines)) + "\n"

    @src.setter
    def src(self, text: str) -> None:
        self._unsafe_update_src(text)

    def _unsafe_update_src(self, text: str) -> None:
        """Gives the function another body."""
        file = f"<{self.fn.__name__}-{digest(text.encode()).hex()[:8]}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        codes = compile(text, file, "exec", dont_inherit=True).co_consts
        code = next(each for each in codes if inspect.iscode(each) and each.co_name[0] != "<")
        closure = closure_of(self.fn)
        scope = self.fn.__globals__ | closure if closure else self.fn.__globals__
        made = FunctionType(code, scope, self.fn.__name__, self.fn.__defaults__)
        made.__annotations__ = self.fn.__annotations__
        sources.snapshot(made)
        self.fn = made
        self._forget()

    def parse(self) -> ast.Module:
        return ast.parse(self.src)

    @property
    def cache_key(self) -> str:
        return digest(self.src.encode()).hex()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return MethodType(self, instance) if isinstance(instance, tuple) else self

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self.fn.__name__
        mend = f"Launch it with {name}[grid](...), or call it from another kernel."
        raise LaunchError(
            "a @triton.jit function was called on the host", find_caller(), mend, name
        )

    def __reduce__(self) -> str:
        return str(self.fn.__qualname__)

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.fn.__qualname__})"


def _view_of(value: Any, is_address: bool) -> Any:
    if not is_array(value):
        return None
    return address_of(value) if is_address else value


def jit(fn: Any = None, **options: Any) -> Any:
    """Makes a function a kernel. The options are those of `JITFunction`."""
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    return ConstexprFunction(fn)
