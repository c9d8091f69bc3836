"""What a launch and `warmup` give."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from lanewise import _core
from lanewise._compile import compiled


class _Listings(Mapping[str, str]):
    def __init__(self, source: Callable[[str], str]) -> None:
        self._source = source

    def __iter__(self) -> Iterator[str]:
        return iter(("ir", "llvm", "asm"))

    def __len__(self) -> int:
        return 3

    def __getitem__(self, name: str) -> str:
        if name not in list(self):
            raise KeyError(f"Lanewise makes no {name!r}. It has: {', '.join(self)}")
        return self._source(name)


class CompiledKernel(compiled.CompiledKernel):
    """It also has `source`, `explain` and `export`, as Lanewise's own does."""

    # Programs divide by these to find how many of them fit a multiprocessor.
    n_regs, n_spills = 32, 0

    def __init__(self, function: Any, launcher: _core.Launcher, given: Any, plain: Any) -> None:
        """`given` and `plain` are arguments and keywords: the caller's, and the launcher's."""
        self._function, self._launcher, self._given, self._plain = function, launcher, given, plain

    def _bind(self) -> _core.BoundLaunch:
        return self._launcher._bind(*self._plain[0], **self._plain[1])

    @functools.cached_property
    def _launch(self) -> _core.BoundLaunch:  # type: ignore[override]
        return self._launcher.compile(*self._plain[0], **self._plain[1])._launch

    @property
    def name(self) -> str:
        return self._launch.name

    @property
    def asm(self) -> Mapping[str, str]:
        return _Listings(self.source)

    @property
    def metadata(self) -> SimpleNamespace:
        scratch = self._inspection.variant.plan[0] if self._launch.device == "cpu" else 0
        return SimpleNamespace(name=self.name, shared=max(scratch, 1), num_warps=1, num_ctas=1)

    def _init_handles(self) -> None:
        """The code is loaded as it is compiled."""

    def __getitem__(self, grid: object) -> Callable[..., None]:
        """A launch takes every argument, or all but the constexprs."""
        function, (earlier, keywords) = self._function, self._given
        kept = dict(zip(function.arg_names, earlier, strict=False)) | keywords
        variable = [each.name for each in function.params if not each.is_constexpr]

        def launch(*arguments: Any, stream: object = None) -> None:
            names = variable if len(arguments) <= len(variable) else function.arg_names
            function[grid](**kept | dict(zip(names, arguments, strict=False)))

        return launch
