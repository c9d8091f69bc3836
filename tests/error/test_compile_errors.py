"""Each kind of bad kernel gives an error of the class that a user would catch, at its line."""

import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise._arrays import elementwise, language

PREAMBLE = """\
import numpy as np
TABLE, SETTINGS = np.ones(3), {}
def helper(a, b=1): return a + b
def sometimes(a):
    if a > 0: return a
def forever(a): return forever(a)
def bad(X, I, n: int, x: float):
    block, matrix = lw.arange(4), lw.simdgroup_matrix(0.0)
"""

# The text between » and « is what the carets must mark.
CASES = [
    ("y = »[1, 2]«", SyntaxError, "a list is not supported"),
    ("y = sum»(i for i in range(3))«", SyntaxError, "generator expression"),
    ("y = »lambda: 1«", SyntaxError, "`lambda`"),
    ("»import os«", SyntaxError, "`import`"),
    ("»def inner(): return lambda: n«", SyntaxError, "nested function"),
    ("»with X: pass«", SyntaxError, "`with`"),
    ("»raise ValueError«", SyntaxError, "Use `assert`"),
    ("»global TABLE«", SyntaxError, "`global`"),
    ("»yield n«", SyntaxError, "`yield`"),
    ("y = (»z := 1«)", SyntaxError, "`:=`"),
    ("»lw.reduce_sum(X, x)«", TypeError, "takes the value first"),
    ("y = »1j«", SyntaxError, "complex"),
    ("»X.size« = 1", SyntaxError, "attribute"),
    ("X[0] = »blocks«", NameError, "'blocks' is not defined\nDid you mean 'block'"),
    ("»barrier«()", NameError, "Did you mean lw.barrier"),
    ("»y« += 1", UnboundLocalError, "read before it is assigned"),
    ("for i in range(n): »y« += 1", UnboundLocalError, "read before it is assigned"),
    ("while »y«: y = 0", UnboundLocalError, "read before it is assigned"),
    ("»lw.lod«(X)", AttributeError, "Did you mean 'load'"),
    ("y = »X.T«", AttributeError, "no attribute 'T'"),
    ("y = »X[0].to«(lw.Int8)", AttributeError, "lw.cast"),
    ("y = »X[n / 2]«", TypeError, "must be an integer, not a float"),
    ("y = »X + x«", TypeError, "offset must be an integer"),
    ("y = »X * 2«", TypeError, "does not apply to a pointer to 'X' and an int"),
    ("y = »X - I«", TypeError, "no distance"),
    ("y = »X[0] & 1«", TypeError, "& needs integers, not a Float32"),
    ("y = »1.5 << 2«", TypeError, "<< needs integers"),
    ("y = »~(n > 0)«", TypeError, "Use `not`"),
    ("y = »n + 'a'«", TypeError, "an int and a str"),
    ("y = »n is x«", TypeError, "Use =="),
    ("y = »matrix @ matrix«", TypeError, "simdgroup_mac"),
    ("y = »matrix + 1«", TypeError, "not a Float32 matrix"),
    ("y = »TABLE[n]«", TypeError, "Pass the array to the kernel"),
    ("y = »X[0][1]«", TypeError, "all of a tensor's indices at once"),
    ("y = »X[0, 1, 2]«", TypeError, "'X' has 2 axes, but 3 indices"),
    ("y = »X[1:3]«", TypeError, "cannot be sliced"),
    ("y = »(X + 1).shape«", TypeError, "has no shape"),
    ("»X[0]« = X", TypeError, "must be a number, not a pointer"),
    ("»X[0]« = block", TypeError, "block of 4 elements cannot be stored to one"),
    ("»(1, 2)[0]« = 1", TypeError, "cannot be assigned"),
    ("y = »block + lw.arange(5)«", TypeError, "blocks of 4 and 5"),
    ("if »block > 1«: pass", TypeError, "neither true nor false"),
    ("if »X«: pass", TypeError, "not a pointer"),
    ("y = »X if n else 1«", TypeError, "a pointer on one path and an int on another"),
    ("y = None\n    if n: y = 1\n    X[0] = »y«", TypeError, "an int on one path and None"),
    ("X[0] = »sometimes(n)«", TypeError, "'sometimes' ends with no `return`"),
    ("for i in »X«: pass", TypeError, "range or a tuple"),
    ("for i in »range(x)«: pass", TypeError, "must be an integer"),
    ("»return 1«", TypeError, "cannot return a value"),
    ("»lw.load(3)«", TypeError, "must be a pointer"),
    ("»lw.load(X, maks=1)«", TypeError, "no keyword 'maks'"),
    ("»lw.store(X)«", TypeError, "missing the argument 'value'"),
    ("»helper(1, 2, 3)«", TypeError, "at most 2 positional arguments, but is given 3"),
    ("»helper(1, a=2)«", TypeError, "'a' twice"),
    ("»abs(1, 2)«", TypeError, "at most 1 positional"),
    ("»np.exp(x)«", TypeError, "Use lw.exp"),
    ("»np.sum(x)«", TypeError, "Use lw.sum"),
    ("»lw.empty(3)«", TypeError, "cannot be called in a kernel"),
    ("»n(1)«", TypeError, "an int cannot be called"),
    ("»math.gamma(x)«", TypeError, "known at compile time"),
    ("»lw.cast(x, 'f')«", TypeError, "a dtype such as"),
    ("»lw.bitcast(X[0], lw.Int64)«", TypeError, "has 32 bits, but Int64 has 64"),
    ("»lw.shared_memory(n)«", TypeError, "known at compile time"),
    ("»lw.arange(n, n + 4)«", TypeError, r"start \+ lw.arange"),
    ("»lw.simd_sum(block)«", TypeError, "must be one number"),
    ("»lw.atomic_add(lw.shared_memory(1, bool), 1)«", TypeError, "holds Bool"),
    ("»lw.simdgroup_mac(matrix, matrix, x)«", TypeError, "a matrix is needed"),
    ("»lw.simdgroup_matrix_load_device(I, 8)«", TypeError, "'I' holds Int32"),
    ("»lw.simdgroup_matrix_load(lw.local_array(64), 0, 8)«", TypeError, "to one thread"),
    ("»print(block)«", TypeError, "must be one number"),
    ("print(»f'{x:.2f}'«)", TypeError, "without a format"),
    (
        "y = X\n    »for i in range(n): y[0] = 1; y = lw.local_array(2)«",
        TypeError,
        "before the loop",
    ),
    ("»lw.program_id(3)«", ValueError, "0, 1 or 2"),
    ("»lw.shared_memory(0)«", ValueError, "at least 1 element"),
    ("»lw.arange(3, 3)«", ValueError, "not 0"),
    ("»a, b« = 1, 2, 3", ValueError, "3 values cannot be unpacked into 2"),
    ("»X[2**64]« = 1", ValueError, "does not fit"),
    ("y = »n // 2**70«", ValueError, "does not fit"),
    ("y = »X.shape[2]«", IndexError, "index 2 is out of range for a tuple of 2"),
    ("y = »SETTINGS['a']«", KeyError, "no key 'a'"),
    ("»assert X.ndim == 1, 'flat only'«", AssertionError, "flat only"),
    ("for i in »range(0, 5, 0)«: pass", AssertionError, "step of a range is zero"),
]


def launch(line):
    kernel = lw.kernel_from_source(f"{PREAMBLE}    {line}\n")
    kernel[1](np.zeros((2, 2), "f4"), np.zeros(2, "i4"), 1, 1.0)


@pytest.mark.parametrize(("marked", "python_class", "message"), CASES, ids=[c[0] for c in CASES])
def test_a_bad_kernel_is_refused_with_a_caret(sim, marked, python_class, message):
    with pytest.raises(python_class, match=message) as caught:
        launch(marked.replace("»", "").replace("«", ""))
    error = caught.value
    assert isinstance(error, lw.CompileError)
    assert error.line == PREAMBLE.count("\n") + 1 + marked.count("\n")
    heading, line, carets = str(error).split("\n")[:3]
    assert heading == f"{error.file}:{error.line}: in kernel 'bad'"
    underlined = line[carets.index("^") : len(carets)]
    assert underlined == marked[marked.index("»") + 1 : marked.index("«")]


def test_an_error_in_a_helper_shows_its_line_and_its_caller(sim):
    with pytest.raises(TypeError, match=r"(?s)return a \+ b.*'helper' is called from .*:9$"):
        launch("helper(X, X)")


def test_recursion_is_refused(sim):
    with pytest.raises(lw.CompileError, match="'forever' is recursive"):
        launch("forever(n)")


def test_carets_line_up_under_wide_and_accented_characters(sim):
    with pytest.raises(NameError) as caught:
        launch("é = 数 = 1; y = é + 数 + 未知")
    assert str(caught.value).split("\n")[2] == " " * 29 + "^^^^"


def test_launching_again_gives_the_same_error_and_other_kernels_work(device):
    @lw.kernel
    def broken(O):
        O[0] = missing  # noqa: F821

    @lw.kernel
    def sound(O):
        O[0] = 1

    out, messages = np.zeros(1), set()
    for _ in range(2):
        with pytest.raises(lw.CompileError) as caught:
            broken[1](out)
        messages.add(str(caught.value))
    sound[1](out)
    assert (len(messages), out[0]) == (1, 1)


@pytest.mark.parametrize("line", ["y = [1]", "y = z", "X[9] = 1", "X[x] = 1", "assert n == 0"])
def test_errors_survive_pickling(sim, line):
    with pytest.raises(lw.Error) as caught:
        launch(line)
    error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(error), str(error))
    assert (copy.cause, copy.line, copy.kernel) == (error.cause, 9, "bad")


@pytest.mark.parametrize(
    ("text", "python_class", "message"),
    [
        ("def k(*tensors): pass", SyntaxError, r"\*args"),
        ("def k(X: str): pass", TypeError, "parameter 'X' is annotated"),
        ("def k(X:\n", SyntaxError, "never closed"),
        ("x = 1", SyntaxError, "defines no function"),
        ("def k(X): pass\0", SyntaxError, "null"),
    ],
)
def test_a_bad_definition_is_refused_at_once(text, python_class, message):
    with pytest.raises(python_class, match=message) as caught:
        lw.kernel_from_source(text)
    assert isinstance(caught.value, lw.CompileError)


def test_only_a_function_can_be_a_kernel():
    with pytest.raises(TypeError, match="must be a Python function, not a str"):
        lw.kernel("strict")


def test_every_builtin_but_those_on_arrays_says_that_it_needs_a_kernel():
    builtins = [
        each for each in vars(lw).values() if getattr(each, "__module__", "") == language.__name__
    ]
    builtins.remove(lw.constexpr)
    on_arrays = {*elementwise.SHARED, *"arange sum max min pow fma clamp step where".split()}
    builtins = [each for each in builtins if each.__name__ not in on_arrays]
    assert len(builtins) > 35
    for builtin in builtins:
        with pytest.raises(lw.Error, match=f"lw.{builtin.__name__} can be called only in a kernel"):
            builtin(*[0] * builtin.__code__.co_argcount)
