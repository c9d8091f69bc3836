"""What the `target` of an export stands for."""

from __future__ import annotations

from typing import TypeAlias

from lanewise import _core
from lanewise._values.device import GPU_KINDS
from lanewise._values.errors import DeviceError

Targets: TypeAlias = list[_core.Target] | str
"""Widths of one architecture, the widest first, or a GPU's language."""

_FAMILIES = {"x86-64": ("avx512", "avx2", "sse"), "aarch64": ("neon",), "riscv": ("rvv128",)}
_SPELLINGS = {"x86_64": "x86-64", "arm64": "aarch64", "riscv64": "riscv"}


def _target_of(device: str) -> str:
    kind, _, number = device.partition(":")
    if kind == "riscv" and number:
        return "rvv256"
    return _core.cpu_target().name if kind in ("cpu", "sim") else kind


def find_targets(target: str | None, device: str) -> Targets:
    """Without a target, the code is for `device`."""
    if target is not None and not isinstance(target, str):
        raise TypeError(f"a target is a name such as 'avx2', not a {type(target).__name__}")
    if target is None or target == "cpu":
        target = _target_of(target or device)
    if target in GPU_KINDS:
        return target
    if "+" in target:
        return [_core.named_cpu_target(target)]
    widths = {each.name: each for each in _core.cpu_targets()}
    names = _FAMILIES.get(_SPELLINGS.get(target, target), (target,))
    if names[0] not in widths:
        choices = ", ".join([*_FAMILIES, *widths, *GPU_KINDS])
        raise DeviceError(
            f"there is no target {target!r:.60} to export for", mend=f"Choose one of: {choices}."
        )
    return [widths[name] for name in names]
