"""What stands for a `torch.Size`, which can have no subclass and would fix each size it holds."""

from __future__ import annotations

import math
import sys
from typing import Any

from lanewise._tracer.sizes import Size


class TorchSize(tuple[Any, ...]):
    """Of ints and sizes. It becomes a real one as it leaves the trace."""

    __slots__ = ()

    @staticmethod
    def of(parts: tuple[Any, ...]) -> Any:
        """PyTorch converts or refuses any other parts."""
        is_ours = all(type(each) is int or isinstance(each, Size) for each in parts)
        return TorchSize(parts) if is_ours else sys.modules["torch"].Size(parts)

    @staticmethod
    def _example() -> Any:
        return sys.modules["torch"].Size()

    def _value(self) -> Any:
        """The real one, under a guard that its sizes stay as they are."""
        return sys.modules["torch"].Size([int(each) for each in self])

    def numel(self) -> Any:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return TorchSize(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Any:
        return self.of((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, tuple):
            return NotImplemented
        is_size = hasattr(self._example(), "__radd__")  # Older releases give a tuple.
        return self.of((*other, *self)) if is_size else (*other, *self)

    def __mul__(self, count: Any) -> Any:
        return TorchSize(super().__mul__(count))

    __rmul__ = __mul__

    def __reduce__(self) -> Any:
        return self._value().__reduce__()

    def __repr__(self) -> str:
        shown = []
        for each in self:  # A comprehension would put its frame before the caller's.
            shown.append(each._shown() if isinstance(each, Size) else each)
        return f"torch.Size({shown})"
