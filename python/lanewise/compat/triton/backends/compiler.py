"""The description of a target."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class GPUTarget:
    backend: str
    arch: int | str
    warp_size: int
