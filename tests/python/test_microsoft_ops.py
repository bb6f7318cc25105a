"""The float ops of ONNX Runtime's own domain, against its results or, where it has no CPU kernel, NumPy's."""

import math
from functools import partial

import numpy as np
import pytest

import fusewright
from onnx_cases import each_engine, floats, integers, load
from single_nodes import MICROSOFT, assert_same_as_onnx_runtime, int32, normal, single_node

node = partial(single_node, domain=MICROSOFT)

X = normal(2, 5, 32)
VECTOR = normal(32)
OTHER = normal(33)[1:]
PADDED = int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
COS, SIN = np.cos(normal(20, 8)), np.sin(normal(20, 8))
IDS = int32([[1, 2, 3, 0, 6], [4, 4, 0, 1, 2]])
TABLES = [normal(7, 32), normal(9, 32), normal(2, 32)]


def attention(*rest, width=96, outputs=1, **attributes):
    inputs = [X, normal(32, width) / 4, normal(width), *rest]
    return node("Attention", inputs, outputs, constant=(1, 2), num_heads=4, **attributes)


def multi_head(*rest, outputs=1, **attributes):
    return node("MultiHeadAttention", [X, *rest], outputs, num_heads=4, **attributes)


def group_query(new, lengths, room, *rest, packed=False, **attributes):
    batch = len(lengths)
    query, key, value = np.split(normal(batch, new, 128), [64, 96], axis=2)
    fresh = [normal(batch, new, 128), None, None] if packed else [query, key, value]
    past = [None, None] if room is None else list(normal(2, batch, 2, room, 16))
    inputs = [*fresh, *past, int32(lengths) - 1, int32(max(lengths)), *rest]
    return node("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes)


def fused_conv(activation, *parameters, residual=()):
    extra = {"activation_params": parameters} if parameters else {}
    inputs = [normal(1, 3, 6, 6), normal(4, 3, 3, 3), normal(4), *residual]
    return node("FusedConv", inputs, constant=(1, 2), activation=activation, **extra)


def codes(*shape):
    return np.clip(normal(*shape) * 20 + 64, 0, 127).astype(np.uint8)


SCALE, ZERO = np.float32(0.02), np.uint8(64)
KEYS = list(normal(2, 2, 5, 32))
PAST = list(normal(2, 2, 4, 3, 8))
CASES = {
    "gelu": node("Gelu", [X]),
    "bias_gelu": node("BiasGelu", [X, VECTOR]),
    "fast_gelu": node("FastGelu", [X]),
    "fast_gelu_bias": node("FastGelu", [X, VECTOR]),
    "quick_gelu": node("QuickGelu", [X]),
    "fused_matmul": node("FusedMatMul", [normal(2, 32, 5), normal(7, 32)], transA=1, transB=1, alpha=0.5),
    "fused_matmul_batch": node(
        "FusedMatMul", [normal(5, 2, 3, 4), normal(6, 2, 3, 4)], transBatchA=1, transBatchB=1, transB=1
    ),
    "transpose_matmul": node("TransposeMatMul", [X, X], transB=1),
    "fused_gemm": node("FusedGemm", [X[0], normal(32, 6), normal(6)], activation="LeakyRelu", activation_alpha=0.3),
    "fused_gemm_sigmoid": node("FusedGemm", [X[0], normal(6, 32)], activation="Sigmoid", transB=1),
    "fused_conv_relu": fused_conv("Relu", residual=[normal(1, 4, 4, 4)]),
    "fused_conv_clip": fused_conv("Clip", 0.0, 2.0),
    "fused_conv_hard_sigmoid": fused_conv("HardSigmoid", 0.1, 0.4),
    "skip_norm": node("SkipLayerNormalization", [X, normal(5, 32), VECTOR, OTHER, VECTOR], ["y", "", "", "sum"]),
    "skip_norm_plain": node("SkipLayerNormalization", [X / 1000, X / 1000, VECTOR]),
    "skip_simplified": node("SkipSimplifiedLayerNormalization", [X, X[::-1], VECTOR, OTHER], ["y", "", "", "sum"]),
    "simplified": single_node("SimplifiedLayerNormalization", [X, VECTOR], epsilon=0.1),
    "embed": node("EmbedLayerNormalization", [IDS, PADDED, *TABLES, VECTOR, OTHER, np.sort(PADDED)[:, ::-1]], 3),
    "embed_positions": node("EmbedLayerNormalization", [IDS, None, *TABLES[:2], None, VECTOR, OTHER, None, IDS[:1]], 2),
    "rotary": node("RotaryEmbedding", [X, IDS.astype(np.int64), COS, SIN]),
    "rotary_offset": node("RotaryEmbedding", [normal(2, 3, 5, 16), integers(4), COS, SIN], interleaved=1),
    "rotary_part": node("RotaryEmbedding", [X, integers(0), COS, SIN], num_heads=1, rotary_embedding_dim=16),
    "attention": attention(),
    "attention_lengths": attention(int32([3, 0]), scale=0.2, mask_filter_value=-3.0),
    "attention_starts": attention(int32([5, 4, 2, 1])),
    "attention_mask": attention(PADDED),
    "attention_mask_3d": attention(int32(normal(2, 5, 5) > -0.5)),
    "attention_bias": attention(None, None, normal(1, 4, 5, 5)),
    "attention_sizes": attention(width=80, qkv_hidden_sizes=[32, 32, 16]),
    "attention_causal": attention(PADDED, outputs=2, unidirectional=1),
    "attention_past": attention(int32(normal(2, 8) > -1), np.stack(PAST), outputs=2, unidirectional=1),
    "attention_empty_past": attention(None, np.stack(PAST)[:, :, :, :0], outputs=2, unidirectional=1),
    "quantized_attention": node(
        "QAttention",
        [codes(2, 5, 32), codes(32, 96), normal(96), SCALE, SCALE, PADDED, ZERO, ZERO],
        constant=(1, 2, 4, 7),
        num_heads=4,
    ),
    "quantized_embed": node(
        "QEmbedLayerNormalization",
        [
            IDS,
            PADDED,
            codes(7, 32),
            codes(9, 32),
            codes(2, 32),
            codes(32),
            codes(32),
            PADDED[:1].repeat(2, 0),
            *[SCALE] * 5,
            *[ZERO] * 5,
        ],
        2,
    ),
    "quantized_pool": node(
        "QLinearAveragePool", [codes(1, 7, 7, 4), SCALE, ZERO, SCALE, ZERO], kernel_shape=[3, 3], channels_last=1
    ),
    "multi_head": multi_head(*KEYS, normal(96), PADDED, normal(2, 1, 5, 5)),
    "multi_head_cross": multi_head(normal(2, 7, 32), normal(2, 7, 16), None, int32([7, 2])),
    "multi_head_cached": multi_head(*PAST, normal(96)),
    "multi_head_past": multi_head(*KEYS, normal(96), None, None, *PAST, outputs=3, unidirectional=1),
    "group_query_prompt": group_query(5, [5, 5], None),
    "group_query_empty_past": group_query(5, [5, 5], 0, packed=True, softcap=2.0, scale=0.5),
    "group_query_step": group_query(1, [7, 4], 6, COS, SIN, do_rotary=1),
    "group_query_chunk": group_query(3, [7], 4, COS, SIN, do_rotary=1, rotary_interleaved=1),
    "group_query_roomy": group_query(1, [7, 4], 12),
    "group_query_window": group_query(5, [5], None, local_window_size=2),
    "group_query_ids": group_query(3, [3], None, COS, SIN, integers(4, 9, 2)[None], do_rotary=1),
    "group_query_sink": group_query(2, [6], 4, None, None, None, normal(1, 4, 2, 6), normal(4)),
    "group_query_smooth": group_query(4, [4], None, smooth_softmax=1),
}


@each_engine
@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, engine):
    assert_same_as_onnx_runtime(CASES[name], engine)


def run(case, engine):
    model, feed = case
    return load(model, engine).run(feed)


@each_engine
@pytest.mark.parametrize("channels_last", [0, 1])
def test_skip_group_norm(channels_last, engine):
    x, skip, (gamma, beta, bias) = normal(2, 3, 4, 6), normal(2, 6), normal(3, 6)
    total = x + skip[:, None, None] + bias
    groups = total.reshape(2, 12, 2, 3)
    standard = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    y = standard.reshape(x.shape) * gamma + beta
    order = (0, 1, 2, 3) if channels_last else (0, 3, 1, 2)
    inputs = [x.transpose(order), gamma, beta, skip, bias]
    outputs = run(node("SkipGroupNorm", inputs, 2, groups=2, activation=1, channels_last=channels_last), engine)
    np.testing.assert_allclose(outputs, [(y / (1 + np.exp(-y))).transpose(order), total.transpose(order)], atol=1e-5)


@each_engine
def test_ops_of_diffusion_models(engine):
    left, right = np.split(X + VECTOR, 2, axis=2)
    gated = left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2
    np.testing.assert_allclose(run(node("BiasSplitGelu", [X, VECTOR]), engine)[0], gated, atol=1e-5)
    np.testing.assert_allclose(run(node("BiasAdd", [X, VECTOR, X]), engine)[0], 2 * X + VECTOR, atol=1e-5)
    weights = normal(32, 32)
    (fused,) = run(node("GemmFastGelu", [X, weights, VECTOR]), engine)
    z = X @ weights + VECTOR
    np.testing.assert_allclose(fused, z * (1 + np.tanh(0.7978846 * (z + 0.044715 * z**3))) / 2, atol=1e-4)
    image, weights = normal(1, 4, 5, 3), normal(2, 1, 1, 3)
    convolved = run(node("NhwcConv", [image, weights]), engine)[0]
    np.testing.assert_allclose(convolved, image @ weights[:, 0, 0].T, atol=1e-5)


@each_engine
@pytest.mark.parametrize(
    ("case", "message"),
    [
        (attention(past_present_share_buffer=1), "'past_present_share_buffer' is not supported"),
        (attention(int32([1, 2, 3])), "a mask of rank 1 must have shape"),
        (fused_conv("Transpose"), "activation 'Transpose' is not supported"),
        (group_query(2, [7, 1], 6), "out of range"),
        (node("EmbedLayerNormalization", [IDS + 1, None, *TABLES[:2], None, VECTOR, OTHER]), "index 7 is out of range"),
        (node("BeamSearch", [floats([1])]), "op BeamSearch of domain 'com.microsoft' is not supported"),
    ],
)
def test_refuses(case, message, engine):
    with pytest.raises(fusewright.Error, match=message):
        run(case, engine)
