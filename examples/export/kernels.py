"""A thread kernel and a fused function, for `lanewise export`. See docs/guide/export.md."""

import lanewise as lw


@lw.kernel
def scale(X: lw.Tensor, O: lw.Tensor, factor: float) -> None:
    i = lw.program_id(0)
    O[i] = X[i] * factor


@lw.fuse
def rms_norm(x: lw.Tensor, weight: lw.Tensor) -> lw.Tensor:
    normalized: lw.Tensor = x * lw.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight
    return normalized


# The examples fix dtypes and ranks. Other sizes work too. Each export is named after its global.
scale_floats = scale[4096].compile(lw.empty(4096), lw.empty(4096), 2.0)
normalize_rows = rms_norm.compile(lw.empty((64, 512)), lw.empty(512))
