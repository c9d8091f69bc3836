"""`triton.backends`. It lists none, so PyTorch's compiler writes no Triton for Lanewise to run."""

from lanewise.compat.triton.backends import compiler as compiler

backends: dict[str, object] = {}
