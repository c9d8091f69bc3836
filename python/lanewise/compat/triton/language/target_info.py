"""`tl.target_info`. A kernel is read once for all devices, so it is for no vendor's."""

from __future__ import annotations

from lanewise.compat.triton.language._constexpr import ConstexprFunction


def _no(*version: int) -> bool:
    return False


is_cuda = is_hip = is_hip_cdna3 = is_hip_cdna4 = cuda_capability_geq = ConstexprFunction(_no)
