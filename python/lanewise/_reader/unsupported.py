"""What to tell a user about each piece of Python that kernels lack."""

from __future__ import annotations

import ast

_USE_ARRAY = "Use a tuple, or lw.local_array for elements that change."
_USE_LOOP = "Write a `for` loop."
_USE_ASSERT = "Use `assert` to stop a launch."
_MOVE_OUT = "Move it out of the kernel."
_USE_TENSOR = "Outer variables are constants. Write results to a tensor."

_EXPLANATIONS = {
    "AsyncFunctionDef": ("a nested function", _MOVE_OUT),
    "ClassDef": ("a class definition", _MOVE_OUT),
    "Delete": ("`del`", ""),
    "Dict": ("a dict", _USE_ARRAY),
    "DictComp": ("a comprehension", _USE_LOOP),
    "FunctionDef": ("a nested function", "Define the helper outside, and pass it what it needs."),
    "GeneratorExp": ("a generator expression", _USE_LOOP),
    "Global": ("`global`", _USE_TENSOR),
    "Import": ("`import`", _MOVE_OUT),
    "ImportFrom": ("`import`", _MOVE_OUT),
    "Lambda": ("`lambda`", "Define the helper outside, and pass it what it needs."),
    "List": ("a list", _USE_ARRAY),
    "ListComp": ("a comprehension", _USE_LOOP),
    "Match": ("`match`", "Use `if` and `elif`."),
    "NamedExpr": ("`:=`", "Assign on a line of its own."),
    "Nonlocal": ("`nonlocal`", _USE_TENSOR),
    "Raise": ("`raise`", _USE_ASSERT),
    "Set": ("a set", _USE_ARRAY),
    "SetComp": ("a comprehension", _USE_LOOP),
    "Try": ("`try`", ""),
    "TryStar": ("`try`", ""),
    "With": ("`with`", ""),
    "Yield": ("`yield`", ""),
    "YieldFrom": ("`yield`", ""),
}


def explain(node: ast.AST) -> tuple[str, str]:
    """The cause and the mend."""
    name = type(node).__name__
    subject, mend = _EXPLANATIONS.get(name, (f"this syntax ({name})", ""))
    return f"{subject} is not supported in a kernel", mend
