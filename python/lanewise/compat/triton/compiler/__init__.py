"""`triton.compiler`."""

from lanewise.compat.triton.compiler import compiler, errors
from lanewise.compat.triton.compiler.compiler import CompiledKernel
from lanewise.compat.triton.compiler.errors import CompilationError

__all__ = ["CompilationError", "CompiledKernel", "compiler", "errors"]
