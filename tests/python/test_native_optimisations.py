"""That the native engine's optimisations happen, going by the launches that `explain` lists."""

import re

import numpy as np
import pytest

import fusewright
from native_cases import BEST, compile_for, each_instruction_set, launches, weights
from onnx_cases import build, integers, load
from small_models import parse, random_floats, relative_error


def test_a_convolution_applies_its_bias_and_relu():
    body = "c = Conv(x, f, b) r = Relu(c) y = Transpose<perm = [0, 2, 3, 1]>(r)"
    model = build(f"(float[1, 3, 20, 20] x) => (y) {{ {body} }}", f=weights(16, 3, 3, 3), b=weights(16))
    assert launches(model) == ["conv 324x27x16 + add,max"]


def test_attention_is_one_launch():
    body = "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)"
    model = build(f"(float[4, 64, 32] q, float[4, 32, 64] k, float[4, 64, 32] v) => (y) {{ {body} }}")
    (launch,) = [launch for launch in launches(model) if not launch.startswith("pack")]
    assert re.fullmatch(r"matmul [^|]+\| loop [^|]+exp[^|]+\| matmul [^|]+", launch)


def test_a_winograd_convolution_is_one_launch():
    body = """t = Transpose<perm = [0, 3, 1, 2]>(x) c = Conv<pads = [1, 1, 1, 1]>(t, f) r = Relu(c)
              y = Transpose<perm = [0, 2, 3, 1]>(r)"""
    (launch,) = launches(build(f"(float[1, 56, 56, 32] x) => (y) {{ {body} }}", f=weights(32, 32, 3, 3)))
    assert re.fullmatch(r"to F\(4,3\) \| products .+ \| from F\(4,3\) \+ max", launch)


def test_training_takes_winograd_for_weights_that_vary_and_for_their_gradient():
    inputs = "float[8, 16, 12, 12] x, float[16, 16, 3, 3] f, float[16, 8, 12, 12] u, float[16, 8, 12, 12] g"
    body = "y = Conv<pads = [1, 1, 1, 1]>(x, f) d = Conv<pads = [1, 1, 1, 1]>(u, g)"
    kernels = " ".join(launches(build(f"({inputs}) => (y, d) {{ {body} }}")))
    assert "from F(4,3)" in kernels
    assert "from F(3,4)" in kernels


@pytest.mark.parametrize("position", [0, -1])
def test_the_last_layer_computes_only_the_token_that_is_used(position):
    body = """q = MatMul(x, queries) k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(q, k) p = Softmax(s) a = MatMul(p, x)
              r = Add(a, x) h = LayerNormalization(r, scale) f = MatMul(h, widen) y = Gather<axis = 1>(f, position)"""
    constants = {
        "queries": weights(32, 32),
        "scale": weights(32),
        "widen": weights(32, 80),
        "position": np.array(position),
    }
    model = build(f"(float[n, tokens, 32] x) => (y) {{ {body} }}", **constants)
    compiled, reference = compile_for(BEST, model), load(model)
    for shape in [(3, 40, 32), (1, 1, 32), (2, 7, 32)]:
        feed = {"x": random_floats(*shape)}
        assert relative_error(compiled.run(feed)[0], reference.run(feed)[0]) < 2e-6
    assert "matmul 3x32x80" in compiled.explain({"x": random_floats(3, 40, 32)})


def test_a_transposed_operand_is_not_copied():
    model = build("(float[256, 256] x, float[256, 256] z) => (y) { t = Transpose(x) y = MatMul(t, z) }")
    assert [launch for launch in launches(model) if not launch.startswith("pack")] == ["matmul 256x256x256"]


def test_weights_that_vary_get_a_packed_copy_only_for_many_rows():
    def has_copy(rows):
        model = build(f"(float[{rows}, 300] x, float[300, 400] w) => (y) {{ y = MatMul(x, w) }}")
        return "pack" in " ".join(launches(model))

    assert [has_copy(rows) for rows in (20, 256, 257)] == [False, False, True]


def test_a_small_deep_product_is_cut_along_its_depth():
    model = build("(float[8192, 24] x, float[8192, 16] z) => (y) { t = Transpose(x) y = MatMul(t, z) }")
    assert "matmul 8*24x1024x16" in " ".join(launches(model))


def test_the_narrow_operand_of_a_gradient_is_the_one_that_is_turned():
    model = build("(float[900, 96] x, float[900, 16] z) => (y) { t = Transpose(x) y = MatMul(t, z) }")
    assert "matmul 16x900x96" in " ".join(launches(model))
    feed = {"x": random_floats(900, 96), "z": random_floats(900, 16, seed=1)}
    (y,) = fusewright.compile(model.SerializeToString()).run(feed)
    np.testing.assert_allclose(y, feed["x"].T.astype(float) @ feed["z"], atol=1e-4)


def test_each_thread_has_its_own_sequences_in_a_recurrent_step():
    graph = "(float[30, 8, 16] x) => (y) { y = LSTM<hidden_size = 128>(x, w, r) }"
    kernels = launches(build(graph, w=weights(1, 512, 16), r=weights(1, 512, 128)))
    assert any(re.search(r"matmul 8x128x512[^|]*\| loop 8x128", launch) for launch in kernels)


def test_a_window_is_fed_band_by_band_across_other_work():
    body = """a = Conv(x, up) other = MatMul(z, z) d = Conv<group = 48, pads = [1, 1, 1, 1]>(a, f)
              y = Transpose<perm = [0, 2, 3, 1]>(d)"""
    inputs = "float[3, 8, 64, 64] x, float[99, 99] z"
    model = build(f"({inputs}) => (y, other) {{ {body} }}", up=weights(48, 8, 1, 1), f=weights(48, 1, 3, 3))
    assert any(re.search(r"conv [^|]+\| depthwise", launch) for launch in launches(model))


def test_a_product_that_is_summed_down_its_columns_is_not_stored():
    body = "p = MatMul(x, w) y = ReduceSum(p, zero) q = Mul(p, z) s = ReduceSum(q, zero)"
    inputs = "float[500, 32] x, float[500, 96] z"
    kernels = launches(build(f"({inputs}) => (y, s) {{ {body} }}", w=weights(32, 96), zero=integers(0)))
    assert kernels[0] == "matmul 500x32x96"


def test_padding_spares_the_next_reshape_its_copy():
    body = "t = Transpose<perm = [1, 0, 2]>(x) p = Pad(t, pads) r = Reshape(p, merged) y = ReduceSum(r, zero)"
    constants = {"pads": integers(0, 0, 0, 0, 1, 0), "merged": integers(30, 40), "zero": integers(0)}
    kernels = " ".join(launches(build(f"(float[5, 5, 40] x) => (y) {{ {body} }}", **constants)))
    assert kernels.count("copy") == 2  # The border and the inside.


def test_a_scatter_along_rows_needs_no_index_of_them():
    inputs = "float[1, 300, 50] x, int64[1, 300, 20] i, float[1, 300, 20] u"
    assert launches(build(f"({inputs}) => (y) {{ y = ScatterElements<axis = 2>(x, i, u) }}")) == ["scatter 1x300x50"]


def test_a_residual_and_layer_norm_are_one_loop():
    body = "s = Add(x, z) y = LayerNormalization(s, w, w)"
    (launch,) = launches(build(f"(float[20, 96] x, float[20, 96] z) => (y) {{ {body} }}", w=weights(96)))
    assert re.fullmatch(r"loop 20x96 [^|]+", launch)


def test_splitting_into_heads_costs_no_kernel():
    body = "r = Reshape(x, heads) t = Transpose<perm = [1, 0, 2]>(r) y = MatMul(t, w)"
    model = build(f"(float[20, 96] x) => (y) {{ {body} }}", heads=integers(20, 3, 32), w=weights(32, 16))
    assert launches(model) == ["matmul 60x32x16"]


@each_instruction_set
def test_products_are_paired_only_with_spare_adders_and_dense_weights(instruction_set):
    model = build(
        "(float[8, 192] x) => (y, z) { y = MatMul(x, dense) z = MatMul(x, sparse) }",
        dense=weights(192, 64),
        sparse=np.maximum(random_floats(192, 128), 0),
    )
    paired = re.findall(r"paired matmul (\w+)", " ".join(launches(model, instruction_set)))
    assert paired == (["8x192x64"] if instruction_set == "avx512-zen" else [])


def test_loops_that_differ_only_in_their_constants_share_code():
    x = random_floats(37)

    def run(scale, shift):
        graph = "(float[37] x) => (float[37] y) { scaled = Mul(x, scale) y = Sub(shift, scaled) }"
        (y,) = fusewright.compile(parse(graph, scale=np.float32(scale), shift=np.float32(shift))).run({"x": x})
        np.testing.assert_allclose(y, shift - x * scale, rtol=1e-5, atol=1e-6)
        return fusewright.generated_routine_count()

    assert run(3, 5) == run(-0.7, 1e9)
