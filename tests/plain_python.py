"""Compares a kernel with the same function run by Python itself."""

import numpy as np

import lanewise as lw


def assert_means_what_python_means(function, inputs, outputs=1, dtype=np.int64):
    """Calls `function(x, O)` for each input in Python, and in one thread each of a kernel.

    `O` has `outputs` elements, which start as zero.
    """
    expected = []
    for value in inputs:
        expected.append([0] * outputs)
        function(value, expected[-1])

    @lw.kernel
    def each_input(X, O):
        i = lw.local_id(0)
        function(X[i], O + i * outputs)

    actual = np.zeros((len(inputs), outputs), dtype)
    each_input[(1,), (len(inputs),)](np.array(inputs), actual)
    np.testing.assert_array_equal(actual, np.array(expected, dtype))


def evaluate(expression, dtype, **arrays):
    """The kernel's value of an expression for each element of the named arrays."""
    loads = "".join(f"    {name} = {name}_array[i]\n" for name in arrays)
    parameters = "".join(f"{name}_array, " for name in arrays)
    kernel = lw.kernel_from_source(
        f"def expression({parameters}O):\n"
        f"    i = lw.program_id(0)\n{loads}    O[i] = {expression}\n",
        {"np": np},
    )
    count = max((len(array) for array in arrays.values()), default=1)
    results = np.zeros(count, dtype)
    kernel[count](*arrays.values(), results)
    return results


def all_pairs(left, right):
    """Two arrays that together hold every combination."""
    return np.repeat(left, len(right)), np.tile(right, len(left))
