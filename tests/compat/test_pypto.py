"""The PyPTO alias, against PyTorch."""

import dataclasses

import pytest

import lanewise as lw
from lanewise.compat import pypto
from lanewise.compat.pypto import DT_BF16, DT_FP16, DT_FP32, DYNAMIC, STATIC, RunMode, Tensor
from optional import require

torch = require("torch")


@pytest.fixture(params=RunMode, ids=lambda mode: mode.name)
def jit(request):
    return pypto.frontend.jit(runtime_options={"run_mode": request.param})


on_sim = pypto.frontend.jit(runtime_options={"run_mode": RunMode.SIM})


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def evaluate(function, *tensors):
    return on_sim(function)(*tensors)


@pytest.mark.parametrize(
    ("mode", "current", "expected"),
    [(RunMode.NPU, "sim", "cpu"), (RunMode.SIM, "cpu", "sim"), (None, "sim", "sim")],
)
def test_the_run_mode_chooses_the_device(mode, current, expected):
    @pypto.frontend.jit(runtime_options={"run_mode": mode, "other": 1}, infer_controlflow_shape=max)
    def double(x):
        x[:] = x + x

    x, before = torch.ones(2), lw.Device(expected).stats()["launches"]
    with lw.device(current):
        double(x)
        assert lw.device() == current
    assert lw.Device(expected).stats()["launches"] == before + 1
    assert x.tolist() == [2, 2]


def test_an_unknown_run_mode_is_refused():
    with pytest.raises(ValueError, match=r"RunMode\.NPU or RunMode\.SIM, not 7"):
        pypto.frontend.jit(runtime_options={"run_mode": 7})


def test_a_dynamic_axis_is_traced_once_and_a_static_one_is_an_int(traces):
    @on_sim
    def kernel(x: Tensor([DYNAMIC, STATIC, 4], DT_FP32), y: Tensor([...], DT_FP32), out: Tensor):
        rows, columns, four = x.shape
        assert isinstance(x, Tensor) and rows > 1
        assert x.shape[1:] == [columns, 4] == list(x.shape[1:]) and x.shape[1:] == (columns, 4)
        assert type(columns) is type(four) is type(y.shape[-1]) is int
        out[:] = pypto.reshape(x, [rows, columns * 4]) + y

    for rows in (2, 5):
        x, y, out = random(rows, 3, 4), random(1, 12), torch.empty(rows, 12)
        kernel(x, y, out)
        torch.testing.assert_close(out, x.flatten(1) + y)
    kernel(random(9, 3, 4), y, torch.empty(9, 12))
    assert all(shapes[0][0] != 9 for shapes in traces)


def test_other_parameters_are_constants():
    @dataclasses.dataclass
    class Settings:
        sizes: list[int]

    class Plain:
        shift = 0.0

    @on_sim
    def kernel(x: Tensor, settings: Settings, plain, count: int = 2, scale: float = 0.5):
        assert (type(count), type(scale)) == (int, float)
        x[:] = sum(settings.sizes) * count * scale + plain.shift

    x, settings, plain = torch.zeros(1), Settings([1, 2]), Plain()
    kernel(x, settings, plain)
    assert x == 3
    settings.sizes.append(3)
    kernel(x, settings, plain, scale=2.0)
    assert x == 24
    plain.shift = 1.0
    kernel(x, settings, plain, scale=2.0)
    assert x == 25


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *zip(("FP32", "FP16", "BF16"), (torch.float32, torch.float16, torch.bfloat16), strict=True),
        *zip(("INT8", "INT32", "INT64"), (torch.int8, torch.int32, torch.int64), strict=True),
        ("BOOL", torch.bool),
    ],
)
def test_dtypes(name, dtype):
    ours = getattr(pypto, f"DT_{name}")

    def convert(x, model):
        assert model.dtype == ours
        return pypto.cast(x, ours), x.cast(model.dtype).cast(DT_FP32)

    x = torch.tensor([0, -2.7, 100.01, 1 / 3])
    converted, back = evaluate(convert, x, x.to(dtype))
    assert torch.equal(converted, x.to(dtype)) and torch.equal(back, x.to(dtype).float())


def test_loop_unroll_takes_the_largest_size_that_fits(jit):
    @jit
    def kernel(out: Tensor([DYNAMIC, 2], DT_FP32)):
        loop = pypto.loop_unroll(1, out.shape[0], 1, name="a", idx_name="i", unroll_list=[2, 8, 4])
        for index, size in loop:
            pypto.assemble(pypto.full([size, 1], size, DT_FP32), [index, 0], out)
            pypto.assemble(pypto.full([size, 1], index, DT_FP32), [index, 1], out)

    out = torch.zeros(20, 2)
    kernel(out)
    assert out.T.tolist() == [[0] + [8] * 16 + [2, 2, 1], [0] + [1] * 8 + [9] * 8 + [17, 17, 19]]


@pytest.mark.parametrize("bounds", [(5,), (2, 7), (1, 9, 3), (8, 0, -3), (4, 4, 2), (6, 2, 2)])
def test_loop_yields_the_indices_of_range(bounds):
    def mark(out):
        for index in pypto.loop(*bounds, name="marks", idx_name="index"):
            out[index : index + 1] += 1

    out = torch.zeros(9)
    evaluate(mark, out)
    assert out.tolist() == [index in range(*bounds) for index in range(9)]
    assert list(pypto.loop(*bounds)) == list(range(*bounds))


def test_a_tail_tile_has_a_valid_shape(jit):
    @jit
    def kernel(x: Tensor([DYNAMIC, 3], DT_FP32), out: Tensor([DYNAMIC, 3], DT_FP32)):
        for index in pypto.loop(0, x.shape[0], 4):
            valid = [(x.shape[0] - index).min(4), 3]
            tile = pypto.view(x, [4, 3], [index, 0], valid_shape=valid)
            out[index:, :] = tile + pypto.full([4, 3], 1, DT_FP32, valid_shape=valid)

    x, out = random(10, 3), torch.zeros(10, 3)
    kernel(x, out)
    torch.testing.assert_close(out, x + 1)


def test_an_open_slice_at_an_index_takes_one_row_and_any_other_broadcasts():
    def kernel(out):
        one = pypto.full([1], 1, DT_FP32)
        out[out.shape[0] - 2 :] = one * 2
        for index in pypto.loop(2):
            out[2 * index :] = one

    out = torch.zeros(6)
    evaluate(kernel, out)
    assert out.tolist() == [1, 0, 1, 0, 2, 2]


def test_a_sum_is_carried_in_place_but_not_by_rebinding():
    def in_place(x):
        total = pypto.full([1, 3], 0, DT_FP32)
        for index in pypto.loop(x.shape[0]):
            total += x[index : index + 1]
            total[:] = total + 1
        return total

    def rebinding(x):
        total = pypto.full([1, 3], 0, DT_FP32)
        for index in pypto.loop(x.shape[0]):
            total = total + x[index : index + 1]

    x = random(5, 3)
    torch.testing.assert_close(evaluate(in_place, x), x.sum(0, keepdim=True) + 5)
    with pytest.raises(lw.CompileError, match=r"(?s)'total' escapes.*body of a loop.*total \+= x"):
        evaluate(rebinding, x)


def test_reshape_leaves_its_source_and_shares_memory_only_in_place():
    def kernel(x, y):
        pypto.reshape(x, [6])[:] = 1
        pypto.reshape(y, [3, -1], inplace=True)[1:] = 1
        assert x.shape == y.shape == [2, 3]

    x, y = torch.zeros(2, 3), torch.zeros(2, 3)
    evaluate(kernel, x, y)
    assert not x.any() and y.tolist() == [[0, 0, 1], [1, 1, 1]]


# Each is the operation's name, its arguments, and PyTorch's form where that differs.
X, ROW = random(2, 3, 4), random(1, 4, seed=1)
OPERATIONS = [
    *((name, (X, other), None) for name in ("add", "sub", "mul", "div") for other in (ROW, 2.5)),
    *((name, (X.abs(),), None) for name in ("exp", "sqrt", "rsqrt", "log")),
    *((name, (X,), None) for name in ("abs", "neg", "sigmoid", "tanh")),
    ("maximum", (X, ROW), None),
    ("minimum", (X, 0.5), lambda x, top: x.clamp(max=top)),
    ("where", (X > 0, ROW, 2.0), None),
    *((name, (X, *rest), None) for name in ("sum", "amax", "amin") for rest in ([-3], [1, True])),
    ("sum", ((X * 9).int(), -1), lambda x, dim: x.sum(dim).int()),
    ("transpose", (X, 0, -1), None),
    ("unsqueeze", (X, 1), None),
    ("reshape", (X, [4, -1]), None),
    ("expand_clone", (ROW, [3, 4]), torch.broadcast_to),
    ("view", (X, [1, 2, 3], [1, 1, 0]), lambda x, *_: x[1:, 1:, :3]),
]


@pytest.mark.parametrize(("name", "arguments", "reference"), OPERATIONS)
def test_each_operation_is_a_function_and_a_method(name, arguments, reference):
    def both(first, *rest):
        return getattr(pypto, name)(first, *rest), getattr(first, name)(*rest)

    expected = (reference or getattr(torch, name))(*arguments)
    torch.testing.assert_close(evaluate(both, *arguments), (expected, expected))


def test_operators_slices_and_keywords():
    def formula(x, row, library):
        part = (1 - x[:, 1:, 2:]) * (2 / row[:, 2:]) + -x[0:1, :2, 1:3] / x.shape[-1]
        joined = library.concat([part, part * part], dim=-1)
        return library.sum(library.where(joined >= 0, joined, 3 * joined), dim=-2, keepdim=True)

    result = evaluate(lambda x, row: formula(x, row, pypto), X, ROW)
    torch.testing.assert_close(result, formula(X, ROW, torch))


@pytest.mark.parametrize(("a_trans", "b_trans"), [(False, False), (False, True), (True, True)])
def test_matmul_rounds_only_to_its_out_dtype(jit, a_trans, b_trans):
    a, b = random(5, 33).bfloat16(), random(33, 7, seed=1).bfloat16()

    @jit
    def kernel(a, b):
        options = {"a_trans": a_trans, "b_trans": b_trans}
        return pypto.matmul(a, b, DT_FP32, **options), a.matmul(b, out_dtype=DT_BF16, **options)

    wide, narrow = kernel(a.T.contiguous() if a_trans else a, b.T.contiguous() if b_trans else b)
    torch.testing.assert_close(wide, a.float() @ b.float())
    torch.testing.assert_close(narrow, wide.bfloat16())


def test_a_product_of_bytes_does_not_wrap(jit):
    a = torch.full((3, 40), -128, dtype=torch.int8)
    product = jit(lambda a: pypto.matmul(a, a, pypto.DT_INT32, b_trans=True))(a)
    assert torch.equal(product, torch.full((3, 3), 40 * 128 * 128, dtype=torch.int32))


def test_hints_take_anything_and_a_kernel_may_call_another():
    @on_sim
    def inner(x: Tensor([DYNAMIC], DT_FP32)) -> tuple[Tensor, Tensor]:
        pypto.set_vec_tile_shapes(x.shape[0], 8)
        pypto.set_cube_tile_shapes([1, 1], [2, 2], [3, 3], anything=True)
        pypto.set_pass_options(anything={1: 2})
        pypto.experimental.set_operation_options(anything=None)
        return x.neg(), x.amax(0, True)

    assert evaluate(lambda x: pypto.add(*inner(x)), torch.tensor([1.0, 3.0])).tolist() == [2, 0]


def test_a_label_names_what_follows_in_dumps_and_in_explain(tmp_path, monkeypatch):
    @pypto.frontend.jit
    def kernel(x, out):
        y = pypto.sqrt(x)
        pypto.set_semantic_label('the "second"\nstep')
        out[:] = pypto.abs(y - 2)

    monkeypatch.setenv("LANEWISE_DUMP", str(tmp_path))
    compiled = kernel.compile(torch.ones(5), torch.ones(5))
    labelled = {each.line for each in compiled.explain().remarks if each.kind == "label"}
    assert labelled == {kernel.__wrapped__.__code__.co_firstlineno + 4}
    assert 'the "second"' in compiled.explain()
    for text in (compiled.source("ir"), min(tmp_path.glob("*.ir")).read_text()):
        lines = text.splitlines()
        assert any("= abs " in line and "second" in line for line in lines)
        assert any("= sqrt " in line and "second" not in line for line in lines)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda x: pypto.view(x, [2, 3], [1, 0]), IndexError, r"\[2, 3\] at \[1, 0\] is not"),
        (lambda x: pypto.view(x, [1, 1], [-2, 0]), IndexError, "is not within"),
        (lambda x: pypto.view(x, [1, 1], [x.shape[0] - 4, 0]), IndexError, "is not within"),
        (lambda x: pypto.view(x, [1], [0, 0]), ValueError, "'shape' must list 2 sizes"),
        (lambda x: pypto.assemble(x, [0, 1], x), IndexError, "assemble: a window"),
        (lambda x: pypto.assemble(x.sum(0), [0, 0], x), ValueError, "differ in rank"),
        (lambda x: x + x.transpose(0, 1), ValueError, r"\(2, 3\) and \(3, 2\)"),
        (lambda x: x.transpose(0, 2), ValueError, "has no axis 2"),
        (lambda x: x.expand_clone([4, 3]), ValueError, "expand_clone"),
        (lambda x: pypto.matmul(x, x, DT_FP32), ValueError, "matmul"),
        (lambda x: x.cast(torch.float16), TypeError, "a dtype such as DT_FP32"),
        (lambda x: 1 if x.sum(0) > 0 else 2, TypeError, r"pypto\.where"),
        (lambda x: x & x, TypeError, "DT_FP32"),
        (lambda x: list(pypto.loop(2)), RuntimeError, "only a `for` statement"),
    ],
)
def test_a_mistake_is_told_in_pyptos_words_at_the_users_line(mistake, kind, message):
    with pytest.raises(kind, match=message) as caught:
        evaluate(mistake, torch.ones(2, 3))
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)


def test_a_window_past_the_edge_in_a_loop_writes_nothing(jit):
    @jit
    def kernel(out):
        for index in pypto.loop(0, out.shape[0], 2):
            pypto.assemble(pypto.full([2], 1, DT_FP32), [index], out)

    out = torch.zeros(5)
    with pytest.raises(lw.BoundsError, match=r"pypto\.assemble\(pypto"):
        kernel(out)
    assert not out.any()


def test_what_the_alias_lacks_says_so():
    with pytest.raises(AttributeError, match=r"does not implement 'pypto\.Tensor\.mean'"):
        evaluate(lambda x: x.mean(0), X)
    with pytest.raises(lw.CompileError, match=r"pypto\.exp works only while a kernel is traced"):
        pypto.exp(X)


@dataclasses.dataclass
class Scaling:
    factors: list


def make_scale(scaling, bias=0, dtype=DT_FP32):
    @on_sim
    def scale(x: Tensor([DYNAMIC], dtype), added=bias):
        x[:] = x * scaling.factors[0] + added

    return scale


def scaled_by(kernel):
    x = torch.ones(1)
    kernel(x)
    return x.item()


def test_print_runs_as_the_kernel_is_compiled(capsys):
    @on_sim
    def kernel(x: Tensor([DYNAMIC], DT_FP32)):
        for index in pypto.loop(x.shape[0]):
            print(x.shape, f"{index}", x)
            x[index : index + 1] += 1

    for size in (2, 3):
        kernel(torch.ones(size))
    assert capsys.readouterr().out == "[2] 0 pypto.Tensor([2], DT_FP32)\n"


def test_a_factorys_kernels_share_a_trace_when_they_are_made_of_equal_values(traces):
    for factor, bias in [(2, 0), (3, 0), (2, 5)] * 3:
        assert scaled_by(make_scale(Scaling([factor]), bias)) == factor + bias
    assert len(traces) == 3
    with pytest.raises(lw.LaunchError, match="DT_FP16"):
        scaled_by(make_scale(Scaling([2]), dtype=DT_FP16))


@pytest.mark.parametrize("changed", [0, 1])
def test_a_factorys_kernel_follows_its_own_closure(changed):
    scalings = [Scaling([7 + changed]), Scaling([7 + changed])]
    kernels = list(map(make_scale, scalings))
    assert list(map(scaled_by, kernels)) == [7 + changed] * 2
    scalings[changed].factors[0] = 11
    assert list(map(scaled_by, kernels)) == [each.factors[0] for each in scalings]


def test_a_factorys_kernel_that_is_kept_gets_a_trace_of_its_own(traces):
    first, second = (make_scale(Scaling([13])) for _ in range(2))
    assert {scaled_by(kernel) for kernel in [first] + [second] * 20} == {13}
    assert len(traces) == 2
