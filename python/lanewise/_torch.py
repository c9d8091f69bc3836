"""What a launch needs of PyTorch. It is imported only once a PyTorch tensor has been seen."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

_torch: Any = sys.modules["torch"]


def _find_version_bumper() -> Callable[[tuple[object, ...]], None]:
    # The public function wraps this native one in Python, and both took one tensor before 2.5.
    native: Callable[[tuple[object, ...]], None] = _torch._C._increment_version
    try:
        native(())
    except TypeError:
        return lambda tensors: _torch.autograd.graph.increment_version(*tensors)
    return native


is_negated: Callable[[object], bool] = _torch.Tensor.is_neg
bump_versions = _find_version_bumper()
