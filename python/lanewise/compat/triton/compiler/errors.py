"""Triton's names for Lanewise's compile errors."""

from lanewise._values.errors import CompileAssertionError, CompileError, CompileSyntaxError

CompilationError = CompileError
CompileTimeAssertionFailure = CompileAssertionError
UnsupportedLanguageConstruct = CompileSyntaxError
