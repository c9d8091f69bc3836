"""`lw.nn` against `torch.nn.functional` in Float64."""

import numpy as np
import pytest

import lanewise as lw
import optional

torch = optional.require("torch")
F = torch.nn.functional

TOLERANCES = {torch.float64: 1e-11, torch.float32: 3e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}


@pytest.fixture(params=["sim", "cpu"], autouse=True)
def _on_each_device(request):
    torch.manual_seed(0)
    with lw.device(request.param):
        yield


def widen(value):
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def assert_close(result, expected, dtype=torch.float32):
    assert result.dtype == dtype
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(
        result.double(), expected, rtol=tolerance, atol=tolerance, equal_nan=True
    )


def compare(name, *arguments, theirs=None, **keywords):
    wide = {key: widen(value) for key, value in keywords.items()}
    expected = (theirs or getattr(F, name))(*map(widen, arguments), **wide)
    dtype = next(each.dtype for each in arguments if each.is_floating_point())
    assert_close(getattr(lw.nn, name)(*arguments, **keywords), expected, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_activations(dtype):
    x = torch.cat([torch.randn(37) * 3, torch.tensor([0, -60, 60, torch.nan])]).to(dtype)
    for name in ("relu", "silu", "gelu"):
        compare(name, x)
    compare("gelu", x, approximate="tanh")


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((1,), 0), ((3, 100), -1), ((2, 5, 19), 1), ((0, 4), 1), ((4, 0), 1)],
    ids=str,
)
def test_softmax(name, shape, dim):
    compare(name, torch.randn(shape) + 100, dim=dim)


def test_softmax_of_masked_halves():
    x = torch.randn(3, 33).half()
    x[0, 1:], x[1] = -torch.inf, -torch.inf
    compare("softmax", x, dim=-1)


@pytest.mark.parametrize(("shape", "axes"), [((7,), 1), ((3, 100), 1), ((2, 3, 5, 9), 2)], ids=str)
def test_norms(shape, axes):
    x, (weight, bias) = torch.randn(shape) + 5, torch.randn(2, *shape[-axes:])
    compare("rms_norm", x, weight.shape, weight, 1e-3)
    compare("layer_norm", x, weight.shape, weight, bias)
    assert_close(lw.nn.layer_norm(x), F.layer_norm(x.double(), shape[-1:]))
    assert_close(lw.nn.rms_norm(x, weight=weight), F.rms_norm(x, weight.shape, weight).double())


def test_a_norm_of_halves_does_not_overflow():
    compare("rms_norm", (torch.randn(2, 50) * 1000).half(), (50,))


@pytest.mark.parametrize("shape", [(3, 12), (2, 6, 5, 7)], ids=str)
def test_group_norm(shape):
    compare("group_norm", torch.randn(shape), 3, *torch.randn(2, shape[1]))


@pytest.mark.parametrize("shape", [(19,), (2, 3, 19)], ids=str)
def test_linear(shape):
    compare("linear", torch.randn(shape), torch.randn(21, 19), torch.randn(21))


@pytest.mark.parametrize("rows", [1, 9])
def test_quantised_weights(rows):
    x, scales, bias = torch.randn(rows, 96), torch.rand(7, 3) / 8, torch.randn(7)
    each_scale = scales.double().repeat_interleave(32, 1)
    levels = torch.randint(0, 16, (7, 96), dtype=torch.uint8)
    packed = levels[:, ::2] | levels[:, 1::2] << 4
    expected = F.linear(x.double(), (levels.double() - 8) * each_scale, bias.double())
    assert_close(lw.nn.linear_int4(x, packed, scales, bias), expected)

    zeros = torch.randint(0, 16, (7, 3), dtype=torch.uint8)
    weight = (levels.double() - zeros.repeat_interleave(32, 1)) * each_scale
    assert_close(lw.nn.linear_int4(x, packed, scales, zeros=zeros), x.double() @ weight.T)

    levels, x = torch.randint(-128, 128, (7, 96), dtype=torch.int8), x.half()
    expected = x.double() @ (levels * scales[:, :1].double()).T
    assert_close(lw.nn.linear_int8(x, levels, scales[:, 0]), expected, torch.float16)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_multiplies_pairs_as_complex_numbers(interleaved):
    x, angles = torch.randn(2, 3, 5, 14), torch.randn(5, 7)
    pairs = x.unflatten(-1, (7, 2)) if interleaved else x.unflatten(-1, (2, 7)).mT
    turned = torch.view_as_complex(pairs.double().contiguous()) * torch.exp(1j * angles.double())
    expected = torch.view_as_real(turned) if interleaved else torch.view_as_real(turned).mT
    result = lw.nn.rope(x, angles.cos(), angles.sin(), interleaved=interleaved)
    assert_close(result, expected.flatten(-2))


def test_embedding():
    table = torch.randn(10, 17)
    compare("embedding", torch.tensor([[0, 9], [3, 3]]), table)
    for outside in (10, -1):
        with pytest.raises(lw.BoundsError):
            lw.nn.embedding(torch.tensor([[0, 1], [outside, 2]]), table)


def compare_attention(*arrays, **keywords):
    compare("attention", *arrays, theirs=F.scaled_dot_product_attention, **keywords)


@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (37, 37), (70, 5), (3, 0)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention(queries, keys, is_causal):
    arrays = torch.randn(2, 3, queries, 8), torch.randn(2, 3, keys, 8), torch.randn(2, 3, keys, 5)
    compare_attention(*arrays, is_causal=is_causal)


def test_attention_over_heads_of_no_width_is_the_mean_of_the_values():
    compare_attention(torch.randn(1, 2, 3, 0), torch.randn(1, 2, 5, 0), torch.randn(1, 2, 5, 4))


def test_attention_with_masks_and_shared_heads():
    query, (key, value) = torch.randn(2, 4, 6, 8), torch.randn(2, 2, 4, 9, 8)
    allowed = torch.rand(6, 9) < 0.5
    allowed[0] = False
    compare_attention(query, key, value, allowed, scale=0.3)
    compare_attention(query, key, value, torch.randn(2, 1, 6, 9))
    compare_attention(query, key[:, :2], value[:, :2], enable_gqa=True)
    compare_attention(*(each[0, 0].bfloat16() for each in (query, key, value)))


@pytest.mark.parametrize(("keys", "values"), [(2, 3), (1, 2), (6, 2), (2, 6), (3, 1)])
def test_keys_and_values_may_have_different_numbers_of_heads(keys, values):
    arrays = torch.randn(2, 6, 3, 4), torch.randn(2, keys, 5, 4), torch.randn(2, values, 5, 2)
    compare_attention(*arrays, torch.randn(6, 3, 5), enable_gqa=True)


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_memory_of_attention_does_not_grow_as_the_scores_do(is_causal):
    def memory(length):
        x = np.zeros((2, length, 16), np.float32)
        lw.device().empty_cache()
        compiled = lw.nn.attention.compile(x, x, x, is_causal=is_causal)
        return compiled.scratch_bytes + lw.device().stats()["pooled"]

    _, short, long = map(memory, (1024, 4096, 8192))
    assert 0 < short <= long < 2.5 * short
    lw.device().empty_cache()


def test_causal_attention_serves_lengths_that_change():
    for length in (16, 21, 70):
        query, key, value = torch.randn(3, length, 4)
        compare_attention(query, key, value, is_causal=True)
    bias = torch.randn(length)
    both = bias + torch.full((length, length), -torch.inf).triu(1)
    expected = F.scaled_dot_product_attention(query, key, value, both).double()
    assert_close(lw.nn.attention(query, key, value, bias, is_causal=True), expected)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(reduction):
    logits, target = torch.randn(5, 11, 3), torch.randint(0, 11, (5, 3))
    target[0, 0] = -100
    compare("cross_entropy", logits[..., 0], target[:, 0], reduction=reduction)
    options = {"reduction": reduction, "label_smoothing": 0.1}
    compare("cross_entropy", logits, target, torch.rand(11), **options)
    compare("cross_entropy", logits, torch.randn(5, 11, 3).softmax(1), **options)


@pytest.mark.parametrize("outside", [11, -1])
def test_a_class_out_of_range_is_an_error(outside):
    with pytest.raises(lw.BoundsError):
        lw.nn.cross_entropy(torch.randn(2, 11), torch.tensor([0, outside]), reduction="sum")


@pytest.mark.parametrize(
    "options",
    [{}, {"padding": (1, 2), "stride": 2}, {"padding": "same", "dilation": 2}, {"groups": 2}],
    ids=str,
)
def test_conv2d(options):
    weight = torch.randn(6, 4 // options.get("groups", 1), 3, 2)
    compare("conv2d", torch.randn(2, 4, 9, 20), weight, torch.randn(6), **options)


def test_conv2d_without_a_batch():
    compare("conv2d", torch.randn(3, 5, 5), torch.randn(2, 3, 1, 1))


def test_softmax_takes_an_array_with_no_axes(sim):
    assert lw.nn.softmax(lw.tensor(3.0)).item() == 1
    assert lw.nn.log_softmax(lw.tensor(3.0), 0).item() == 0


def test_quantised_weights_of_several_shapes_keep_their_groups_known(cpu):
    @lw.fuse
    def layer(x, weight, scales):
        return lw.nn.linear_int4(x, weight, scales)

    for inputs in (64, 128, 192):
        given = (
            lw.ones((1, inputs)),
            lw.ones((8, inputs // 2), lw.UInt8),
            lw.ones((8, inputs // 32)),
        )
        assert layer(*given).numpy().tolist() == [[-7.5 * inputs] * 8]
    assert " gather" not in layer.compile(*given).kernels[0].source("llvm").replace(".", " ")
