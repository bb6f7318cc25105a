"""The emulator, on hand-written PTX. What a real GPU defines is checked on one too, which keeps the two alike."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p

import ml_dtypes
import numpy as np
import pytest

THREADS = 256
WORDS = 16
# Each thread has a row of WORDS words: %a0.. are loaded from it, and stored back afterwards.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 scratch[];
.const .align 4 .b8 table[8] = {{7, 1}};
.visible .entry probe(.param .u64 rows)
{{
.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %a<16>; .reg .b32 %t; .reg .b64 %d<4>; .reg .b64 %row;
ld.param.b64 %row, [rows];
mov.u32 %t, %tid.x;
mad.wide.u32 %row, %t, 64, %row;
{loads}
{body}
{stores}
ret;
}}
"""
ROW = [(f"{{{', '.join(f'%a{i + j}' for j in range(4))}}}", f"[%row+{4 * i}]") for i in range(0, WORDS, 4)]
LOADS = " ".join(f"ld.global.v4.b32 {registers}, {address};" for registers, address in ROW)
STORES = " ".join(f"st.global.v4.b32 {address}, {registers};" for registers, address in ROW)


class LaunchConfig(ctypes.Structure):
    _fields_ = (("shape", c_uint * 7), ("stream", c_void_p), ("attributes", c_void_p), ("attribute_count", c_uint))


@pytest.fixture
def run(gpu):
    """Runs a body on columns of 32-bit words, and gives the columns afterwards."""

    def call(name, *arguments):
        if status := getattr(gpu.driver, name)(*arguments):
            gpu.driver.cuGetErrorString(status, byref(text := c_char_p()))
            raise RuntimeError(text.value.decode())

    def run(body, *columns):
        rows = np.zeros((THREADS, WORDS), np.uint32)
        for index, column in enumerate(columns):
            rows[:, index] = np.resize(column, THREADS).view(np.uint32)
        host, size = c_uint64(rows.ctypes.data), c_size_t(rows.nbytes)
        call(
            "cuModuleLoadData",
            byref(module := c_void_p()),
            KERNEL.format(loads=LOADS, body=body, stores=STORES).encode(),
        )
        call("cuModuleGetFunction", byref(function := c_void_p()), module, b"probe")
        call("cuMemAlloc_v2", byref(device := c_uint64()), size)
        call("cuMemcpyAsync", device, host, size, None)
        config = LaunchConfig((1, 1, 1, THREADS, 1, 1, 8 * THREADS))
        call("cuLaunchKernelEx", byref(config), function, (c_void_p * 1)(ctypes.addressof(device)), None)
        call("cuMemcpyAsync", host, device, size, None)
        call("cuStreamSynchronize", None)
        call("cuMemFree_v2", device)
        call("cuModuleUnload", module)
        return rows.T.copy()

    call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), 0)
    call("cuCtxPushCurrent_v2", context)
    yield run
    call("cuCtxPopCurrent_v2", byref(context))


@pytest.mark.parametrize(
    ("body", "operands", "result"),
    [
        ("mul.hi.s32 %a0, %a0, %a1;", [-3, 1 << 30], -1),
        ("mul.wide.s32 %d0, %a0, %a1; mul.hi.u64 %d0, %d0, 10; cvt.u32.u64 %a0, %d0;", [-1, 1], 9),
        ("div.s32 %a0, %a0, %a1;", [-7, 2], -3),
        ("rem.s32 %a0, %a0, %a1;", [-7, 2], -1),
        ("shr.s32 %a0, %a0, %a1;", [-8, 40], -1),
        ("shr.u32 %a0, %a0, %a1;", [-8, 28], 15),
        ("shl.b32 %a0, %a0, %a1;", [1, 32], 0),
        ("min.u32 %a0, %a0, %a1;", [-1, 5], 5),
        ("bfe.s32 %a0, %a0, 4, 4;", [0xE0], -2),
        ("bfi.b32 %a0, %a0, %a1, 8, 4;", [0xFF, 1], 0xF01),
        ("prmt.b32 %a0, %a0, %a1, 0x4991U;", [0x8000, 0x12], 0x12FFFF80),
        ("shf.l.wrap.b32 %a0, %a0, %a1, 36;", [0x70000000, 1], 0x17),
        ("clz.b32 %a0, %a0;", [255], 24),
        ("mov.b32 {%h0, %h1}, %a0; mov.b32 %a0, {%h1, %h0};", [0x10002], 0x20001),
        ("ld.const.s16 %a0, [table];", [], 263),
        ("cvt.rzi.s32.f32 %a0, %a0;", [-3e9], -(1 << 31)),
        ("cvt.rzi.s32.f32 %a0, %a0;", [np.nan], 0),
        ("cvt.rzi.s64.f32 %d0, %a0; mov.b64 {%a1, %a0}, %d0;", [np.nan], -(1 << 31)),
        ("cvt.rni.f32.f32 %a0, %a0;", [2.5], 2.0),
        ("cvt.rn.f32.s32 %a0, %a0;", [(1 << 24) + 3], 2.0**24 + 4),
        ("cvt.rm.f32.s32 %a0, %a0;", [-(1 << 24) - 1], -(2.0**24) - 2),
        ("cvt.rz.f16.f32 %h0, %a0; cvt.f32.f16 %a0, %h0;", [1e9], 65504.0),
        ("cvt.rna.tf32.f32 %a0, %a0;", [1 + 2.0**-11], 1 + 2.0**-10),
        ("cvt.sat.u8.s32 %a0, %a0;", [300], 255),
        ("add.rn.f32 %a0, %a0, %a1;", [np.inf, -np.inf], 0x7FFFFFFF),
        ("max.f32 %a0, %a0, %a1;", [np.nan, 1.0], 1.0),
        ("max.NaN.f32 %a0, %a0, %a1;", [1.0, np.nan], 0x7FFFFFFF),
        ("min.f32 %a0, %a0, %a1;", [0.0, -0.0], -0.0),
        ("copysign.f32 %a0, %a0, %a1;", [-1.0, 3.0], -3.0),
        ("mul.rn.ftz.f32 %a0, %a0, %a1;", [1e-40, 1e10], 0.0),
        ("setp.ltu.f32 %p0, %a0, %a1; selp.b32 %a0, 5, 6, %p0;", [np.nan, 1.0], 5),
        ("cvt.f64.f32 %d0, %a0; fma.rn.f64 %d0, %d0, %d0, 0d3FF0000000000000; cvt.rn.f32.f64 %a0, %d0;", [3.0], 10.0),
    ],
)
def test_an_instruction_gives_its_defined_result(run, body, operands, result):
    def word(value):
        return np.array([value], np.float32 if isinstance(value, float) else np.int32).view(np.uint32)

    assert run(body, *map(word, operands))[0, 0] == word(result)


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_short_floats_round_like_numpy(run, name, dtype):
    random = np.random.default_rng(0)
    x = (random.integers(-8192, 8192, (2, THREADS)) * 2.0 ** random.integers(-36, 6, (2, THREADS))).astype(np.float32)
    body = f"cvt.rn.{name}x2.f32 %a0, %a1, %a0; mov.b32 {{%h0, %h1}}, %a0; cvt.f32.f16 %a2, %h0;"
    result = run(body, *x)
    with np.errstate(over="ignore"):
        expected = x.astype(dtype)
    np.testing.assert_array_equal(result[0].view(dtype).reshape(-1, 2).T, expected)
    np.testing.assert_array_equal(result[2].view(np.float32), expected[0].view(np.float16))


def test_diverged_lanes_meet_at_shuffles_and_barriers(run):
    # The loop lies after the shuffle, as LLVM places unlikely blocks.
    body = """and.b32 %a1, %t, 3; setp.ne.b32 %p0, %a1, 0; @%p0 bra $loop;
    $join: shfl.sync.bfly.b32 %a2, %a0, 1, 31, -1; shfl.sync.down.b32 %a3, %t, 4, 0x181f, -1; bra.uni $rest;
    $loop: add.s32 %a0, %a0, 10; sub.s32 %a1, %a1, 1; setp.gt.s32 %p1, %a1, 0; @%p1 bra $loop; bra.uni $join;
    $rest: vote.sync.ballot.b32 %a4, %p0, -1;
    mov.u32 %a5, scratch; mad.lo.s32 %a6, %t, 4, %a5; st.shared.b32 [%a6], %t; bar.sync 0;
    xor.b32 %a6, %t, 255; mad.lo.s32 %a6, %a6, 4, %a5; ld.shared.b32 %a5, [%a6];"""
    result, thread = run(body), np.arange(THREADS)
    np.testing.assert_array_equal(result[2], (thread ^ 1) % 4 * 10)
    np.testing.assert_array_equal(result[3], thread | 4)
    np.testing.assert_array_equal(result[4], 0xEEEEEEEE)
    np.testing.assert_array_equal(result[5], thread[::-1])


@pytest.mark.parametrize(("name", "dtype"), [("tf32", np.float32), ("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_matrix_fragments_have_their_documented_layout(run, name, dtype):
    packed = 4 // np.dtype(dtype).itemsize
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-9, 9, shape) for shape in [(16, 8 * packed), (8 * packed, 8), (16, 8)])
    group, place = np.divmod(np.arange(32), 4)

    def words(matrix, rows, half):
        return matrix.astype(dtype, order="C").view(np.uint32)[rows, place + 4 * half]

    def sums(matrix):
        return [matrix[group + 8 * (i // 2), 2 * place + i % 2].astype(np.float32) for i in range(4)]

    left = [words(a, group + 8 * (i % 2), i // 2) for i in range(4)]
    right = [words(b.T, group, half) for half in range(2)]
    body = f"""mma.sync.aligned.m16n8k{8 * packed}.row.col.f32.{name}.{name}.f32
    {{%a0, %a1, %a2, %a3}}, {{%a4, %a5, %a6, %a7}}, {{%a8, %a9}}, {{%a0, %a1, %a2, %a3}};"""
    result = run(body, *sums(c), *left, *right)
    np.testing.assert_array_equal(result[:4, :32].view(np.float32), sums(a @ b + c))


def test_one_thread_draws_the_last_ticket(run):
    tickets = run("ld.param.b64 %d0, [rows]; bar.sync 0; atom.global.inc.u32 %a0, [%d0+60], 255; bar.sync 0;")[0]
    assert sorted(tickets) == list(range(THREADS))


def test_a_copy_lands_at_the_wait_for_its_group(gpu, run):
    body = """mov.u32 %a5, scratch; mad.lo.s32 %a5, %t, 8, %a5;
    cp.async.ca.shared.global [%a5], [%row+4], 4; cp.async.commit_group;
    cp.async.ca.shared.global [%a5+4], [%row+4], 4, %a0; cp.async.commit_group;
    cp.async.wait_group 1; ld.shared.v2.b32 {%a2, %a3}, [%a5]; cp.async.wait_all; ld.shared.b32 %a4, [%a5+4];"""
    result = run(body, np.uint32([0, 4]), np.uint32(7))
    assert result[2, :2].tolist() == [7, 7]
    assert result[4, :2].tolist() == [0, 7]
    assert not gpu.is_emulated or np.isnan(result[3].view(np.float32)).all()


def test_fresh_shared_memory_holds_nan(emulator, run):
    assert np.isnan(run("ld.shared.f32 %a0, [scratch];")[0].view(np.float32)).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.b32 %a0, [%row+64];", "kernel probe, block 0: line 13: 4 bytes at offset 16384 are outside"),
        ("st.global.b32 [%row+-4], %a0;", "offset -4 are outside an allocation of 16384"),
        ("ld.global.v2.b32 {%a0, %a1}, [%row+4];", "line 13: .* is misaligned for 8 bytes"),
        ("ld.shared.b32 %a0, [scratch+2048];", "outside the 2048 of shared memory"),
        ("setp.lt.u32 %p0, %t, 32; @%p0 ret; bar.sync 0;", "line 13: not all warps reach the barrier"),
        ("setp.eq.u32 %p0, %t, 1; @%p0 ret; shfl.sync.idx.b32 %a0, %a0, 0, 31, -1;", "only the lanes 0xfffffffd"),
        ("sad.u32 %a0, %a0, %a1, %a2;", "line 13: 'sad.u32 .*': the instruction is unknown"),
        ("add.rz.f32 %a0, %a0, %a1;", "the modifier .rz is unknown"),
    ],
)
def test_a_fault_is_reported_with_its_place(emulator, run, body, message):
    with pytest.raises(RuntimeError, match=message):
        run(body)
