import inspect

import numpy as np
import pytest

import lanewise as lw
import optional


@lw.kernel
def scale(X: lw.Float32, Out: lw.Tensor, factor: float = 2.0, *, N: lw.constexpr = 1):
    i = lw.program_id(0)
    Out[i] = X[i] * factor * N


@lw.kernel
def scalars(count: int = 0, flag: bool = False, anything=0):
    pass


x = np.ones(4, np.float32)
read_only = np.broadcast_to(np.float32(0), (4,))


class _Refuses:
    def __dlpack__(self, **options):
        raise BufferError("not today")


class _Lies:
    def __dlpack__(self, **options):
        return 7


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: scale(x, x), r"no grid\nWrite scale\[grid\]"),
        (lambda: scale[4](x), "'Out' got no value"),
        (lambda: scale[4](x, x, 1.0, 1), "takes 3 positional arguments, but got 4"),
        (lambda: scale[4](x, x, X=x), "'X' got two values"),
        (lambda: scale[4](x, x, M=1), "no parameter 'M'\nIts parameters are: X, Out, factor, N"),
        (lambda: scale[4]([1.0], x), "'X' needs a tensor, but got a list"),
        (lambda: scale[4](x, "out"), "'Out' needs a tensor, but got .*str"),
        (lambda: scale[4](x, 3), r"'Out' needs a tensor, but got 3 \(an int\)"),
        (lambda: scale[4](x, lw.Tensor), "'Out' needs a tensor"),
        (lambda: scale[4](np.ones(4), x), "'X' needs a tensor of Float32, but got one of Float64"),
        (lambda: scale[4](x, read_only), "'Out' needs a writable array"),
        (lambda: scale[4](x, np.ones(4, np.complex64)), "'Out' needs .* one of complex64"),
        (lambda: scale[4](x, np.ones(4, object)), "'Out' needs .* one of object"),
        (lambda: scale[4](x, np.ones(4, np.longdouble)), "'Out' needs .* one of float128"),
        (lambda: scale[4](x.astype(">f4"), x), "'X' needs .* byte-swapped"),
        (lambda: scale[4](x, np.zeros(17, np.uint8)[1:].view("f4")), "'Out' .*\nA misaligned"),
        (lambda: scale[4](np.zeros(4, "f4,u1")["f0"], x), "'X' needs .* misaligned"),
        (lambda: scale[4](x.reshape((1,) * 16 + (4,)), x), "'X' needs .* at most 16 axes"),
        (lambda: scale[4](_Refuses(), x), "'X' needs .* not today"),
        (lambda: scale[4](_Lies(), x), "'X' needs a DLPack capsule"),
        (lambda: scale[4](x, x, "2"), "'factor' needs a float, but got a str"),
        (lambda: scale[4](x, x, x[:1]), "'factor' needs a float, but got an? ndarray"),
        (lambda: scale[4](x, x, 10**400), "'factor' needs a float, but got an int too large"),
        (lambda: scale[4](x, x, N=[1]), "'N' needs a constant.* a list\nPass a tuple"),
        (lambda: scale[4](x, x, N=(1, [1])), "'N' needs a constant"),
        (lambda: scale[4](x, x, N=lw.zeros(1)), "'N' needs a constant"),
        (lambda: scalars[1](1.5), r"'count' needs an int, but got 1.5 \(a float\)"),
        (lambda: scalars[1](2**63), r"'count' needs an int from -2\*\*63"),
        (lambda: scalars[1](flag=2), "'flag' needs a bool"),
        (lambda: scalars[1](anything=1j), "'anything' needs a tensor or a number"),
        (lambda: scale[-1](x, x), "negative extent: -1"),
        (lambda: scale[8 / 2](x, x), "whole numbers, but got 4.0 .*\nTo divide and round up"),
        (lambda: scale[True](x, x), "whole numbers, but got True"),
        (lambda: scale[:](x, x), "whole numbers, but got a slice"),
        (lambda: scale[()](x, x), "one to three extents, but got 0"),
        (lambda: scale[1, 1, 1, 1](x, x), "one to three extents, but got 4"),
        (lambda: scale[2**64](x, x), "does not fit in 64 bits"),
        (lambda: scale[2**32, 2**32](x, x), r"more than 2\*\*62 threads"),
        (lambda: scale[(1,), (1025,)](x, x), "1 to 1024 threads"),
        (lambda: scale[(1,), (2**32, 2**32)](x, x), "1 to 1024 threads"),
        (lambda: scale[(1,), (8, 0)](x, x), "1 to 1024 threads"),
        (lambda: scale[lambda meta: None](x, x), "whole numbers, but got None"),
        (
            lambda: scale[2, 2](x, x),
            r"never reads program_id\(1\)\n.*\[\(blocks,\), \(threads,\)\]",
        ),
        (lambda: scale[4].compile(x), "'Out' got no value"),
        (lambda: scale[4].enqueue(x, read_only), "'Out' needs a writable array"),
    ],
)
def test_a_bad_launch_names_the_cause_and_the_callers_line(launch, message):
    with pytest.raises(lw.LaunchError, match=message) as caught:
        launch()
    assert (caught.value.file, caught.value.line) == (__file__, launch.__code__.co_firstlineno)
    assert caught.value.kernel in ("scale", "scalars")


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(lw.LaunchError, match=r"'Out' needs a tensor on 'cpu', like 'X'.* 'sim'"):
        scale[4](lw.ones(4, device="cpu"), lw.ones(4, device="sim"))


def test_a_grid_functions_own_error_passes_through():
    with pytest.raises(KeyError, match="BLOCK"):
        scale[lambda meta: meta["BLOCK"]](x, x)


def test_pytorch_tensors_without_plain_elements_are_refused():
    torch = optional.require("torch")
    for tensor in (
        torch.ones(4, device="meta"),
        torch.ones(4).to_sparse(),
        torch.ones(4, dtype=torch.complex64),
        torch.ones(4, dtype=torch.complex64).conj().imag,
        torch.ones(4, dtype=torch.float8_e5m2),
    ):
        with pytest.raises(lw.LaunchError, match="'X' needs"):
            scale[4](tensor, x)


@pytest.mark.parametrize("options", [{"math": "quick"}, {"bounds": False}])
def test_an_unknown_option_is_refused_where_it_is_written(options):
    with pytest.raises(lw.CompileError, match="Choose one of") as caught:
        lw.kernel(**options)
    assert caught.value.line == inspect.currentframe().f_lineno - 1


def test_a_kernel_cannot_be_iterated_over():
    with pytest.raises(TypeError):
        list(scale)


def test_a_kernel_that_is_written_as_a_method_says_how_to_pass_the_object():
    class Filler:
        value = 3

        @lw.kernel
        def fill(self: lw.constexpr, O):
            O[0] = self.value

    filler, out = Filler(), np.zeros(1)
    with pytest.raises(lw.LaunchError, match="nothing is passed for 'self'"):
        filler.fill[1](out)
    filler.fill[1](filler, out)
    assert out[0] == 3
