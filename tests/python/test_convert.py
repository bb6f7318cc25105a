"""`convert` and `overflow`, beyond the recorded runs."""

import json
import math
import struct
import uuid

import ml_dtypes
import numpy as np
import pytest

from bench.ascend_dumps import TIME, Stored, dump_name, write_dump
from comparing import Workspace, floats, fractal_nz, nano_dump, nc1hwc0

CODES = np.arange(256, dtype=np.uint8)
NAME = dump_name("a")


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def convert(work, tensor, *flags, status=0):
    """The array that it wrote, if any."""
    work.run("convert", "-d", work.dump("in", "a", tensor), *flags, status=status)
    arrays = [(np.load(path), path.unlink())[0] for path in work.out.glob("*.npy")]
    return arrays[0] if arrays else None


def hifloat8(code):
    bits, sign = f"{code & 127:07b}", -1 if code & 128 else 1
    if code & 127 in (0, 0x6F):
        return {0: 0, 128: np.nan}.get(code, sign * np.inf)
    for prefix, width in {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}.items():
        if bits.startswith(prefix):
            field, fraction = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if width else 0
            return sign * int("1" + fraction, 2) * 2.0 ** (exponent - len(fraction))
    return sign * 2.0 ** (int(bits, 2) - 23)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (Stored(CODES, type=33), np.float64([hifloat8(code) for code in range(256)])),
        (Stored(CODES, type=34), CODES.view(ml_dtypes.float8_e5m2).astype(np.float64)),
        (Stored(CODES, type=35), CODES.view(ml_dtypes.float8_e4m3fn).astype(np.float64)),
        (Stored(CODES[129:131], type=29, shape=[10]), np.uint8([1, 0, 0, 0, 0, 0, 0, 1, 1, 0])),
        (Stored(CODES[:3], type=0, shape=[9, 9]), np.int8([0, 1, 2])),
        (Stored(np.complex128([1j, 2])), np.complex128([1j, 2])),
    ],
)
def test_element_types(work, stored, expected):
    np.testing.assert_array_equal(convert(work, stored), expected, strict=True)


@pytest.mark.parametrize(("code", "name"), [(27, "128.bfloat16"), (33, "128.hifloat8"), (35, "128.float8_e4m3fn")])
def test_bin_keeps_narrow_types_narrow(work, code, name):
    convert(work, Stored(CODES, type=code, shape=[128]), "-t", "bin")
    assert (work.out / f"{NAME}.output.0.{name}.ND.bin").read_bytes() == CODES[: 256 if code == 27 else 128].tobytes()


@pytest.mark.parametrize(
    ("stored", "flags", "status"),
    [
        (Stored(CODES, shape=[257]), "", 11),
        (Stored(CODES, shape=[2**40, 2**40]), "", 11),
        (Stored(CODES, type=13), "", 21),
        (Stored(CODES, 28), "", 22),
        (Stored(CODES), "-f NCHW", 22),
        (Stored(CODES), "-f nchw", 6),
        (Stored(CODES), "-o 0", 6),
        (Stored(CODES), "-f ND -i 0", 12),
        (Stored(CODES), "-f ND -s 4,0", 23),
        (Stored(CODES.reshape(1, 1, 16, 16), "FRACTAL_NZ"), "-f ND -s 17,16", 6),
    ],
)
def test_exit_codes(work, stored, flags, status):
    assert convert(work, stored, *flags.split(), status=status) is None


def test_fractal_nz_keeps_its_leading_axes(work):
    x = floats(2, 3, 17, 20)
    np.testing.assert_array_equal(
        convert(work, Stored(fractal_nz(x), "FRACTAL_NZ", x.shape), "-f", "ND"), x, strict=True
    )


@pytest.mark.parametrize(
    ("shape", "groups"), [((20, 19, 2, 3), 1), ((12, 3, 2, 2), 2), ((48, 8, 1, 2), 6), ((40, 1, 3, 3), 40)]
)
def test_filters_go_to_fractal_z_and_back(work, shape, groups):
    x = floats(*shape)
    n, c, h, w = shape[0] // groups, *shape[1:]
    share = min(groups, math.lcm(math.lcm(c, 16) // c, math.lcm(n, 16) // n))
    slabs = np.zeros((-(-groups // share), -(-share * n // 16) * 16, -(-share * c // 16) * 16, h, w), np.float32)
    for group in range(groups):
        slab, place = divmod(group, share)
        slabs[slab, place * n : (place + 1) * n, place * c : (place + 1) * c] = x[group * n : (group + 1) * n]
    expected = np.concatenate([nc1hwc0(slab).transpose(1, 2, 3, 0, 4) for slab in slabs])
    stored = convert(work, Stored(x, "NCHW", x.shape, groups), "-f", "FRACTAL_Z")
    np.testing.assert_array_equal(stored, expected.reshape(-1, slabs.shape[1] // 16, 16, 16), strict=True)
    hwcn = convert(work, Stored(stored, "FRACTAL_Z", x.shape, groups), "-f", "HWCN")
    np.testing.assert_array_equal(hwcn, x.transpose(2, 3, 1, 0), strict=True)


def test_a_users_converter_replaces_ours(work):
    script = "scripts/format_convert/convert_NCHW_to_NHWC.py"
    x = Stored(floats(1, 2, 2, 2), "NCHW")
    work.write(script, "def convert(shape_from, shape_to, array): return -array.reshape(shape_from)")
    np.testing.assert_array_equal(convert(work, x, "-f", "NHWC", "-c", "scripts"), -x.array)
    work.write(script, "def convert(shape_from, shape_to, array): raise SystemExit")
    convert(work, x, "-f", "NHWC", "-c", "scripts", status=26)


def test_pt_files(work):
    torch = pytest.importorskip("torch")
    convert(work, floats(2, 3), "-t", "pt")
    np.testing.assert_array_equal(torch.load(work.out / f"{NAME}.output.0.pt").numpy(), floats(2, 3))


def test_names_stay_inside_the_output_folder_and_long_ones_are_replaced(work):
    long = dump_name("x" * 300)
    for number in "12":
        write_dump(work.path / "in" / number, [CODES], op_name="../../scope/last")
    work.write("in/mapping.csv", f"1,../../escape\n2,{long}\n")
    work.run("convert", "-d", "in/1,in/2")
    stored = uuid.uuid3(uuid.NAMESPACE_DNS, f"{long}.output.0.npy").hex + ".npy"
    assert work.outputs().keys() == {".._.._escape.output.0.npy", stored, "mapping.csv"}
    assert (work.out / "mapping.csv").read_text() == f"{stored},{long}.output.0.npy\n"
    work.run("convert", "-d", "in/2", "-t", "msnpy")
    assert f"{dump_name('last')}.output.0.ND.npy" in work.outputs()


def test_the_list_of_failures_names_the_tensors(work):
    work.dump("in", "a", CODES, Stored(CODES, type=13), inputs=[Stored(CODES, shape=[999])])
    work.run("convert", "-d", "in", status=11)
    assert (work.out / "convert_failed_file_list.txt").read_text() == f"in/{NAME},input:0,output:1\n"
    assert f"{NAME}.output.0.npy" in work.outputs()


def test_nano_dumps(work):
    x = floats(2, 3)
    whole = nano_dump(x, -x)
    (work.path / NAME).write_bytes(whole)
    work.run("convert", "-d", NAME)
    np.testing.assert_array_equal([np.load(work.out / f"{NAME}.{role}.0.npy") for role in ("input", "output")], [x, -x])
    (work.path / NAME).write_bytes(whole + b"\0")
    work.run("convert", "-d", NAME, status=39)


def record_overflow(work, unit, *fields, version=0):
    """Of task 1 on stream 1."""
    record = struct.pack(f"<6I{4 + len(fields)}Q", 0x5A5A5A5A, version, 1, unit, 0, 0, 1, 1, 1, 0, *fields)
    write_dump(work.path / f"in/deep/Opdebug.Node_OpDebug.9.1.{TIME}", [np.frombuffer(record, np.uint8)])


@pytest.mark.parametrize(
    ("unit", "version", "fields", "line"),
    [
        (1, 1, [7, 2, 0, 0, 0, 0, 0, 8, 0, 0], "[AIV][TaskId:1][StreamId:1][Status:[0, 8, 0, 0]]"),
        (2, 0, [7, 0, 2, 5], "[AICPU][TaskId:1][StreamId:1][Status:5]"),
        (3, 0, [7, 2, 16, 32, 0, 5], "[SDMA][TaskId:1][StreamId:1][Status:5]"),
    ],
)
def test_an_overflow_finds_the_dump_of_its_context_and_thread(work, unit, version, fields, line):
    record_overflow(work, unit, *fields, version=version)
    for thread in (1, 2):
        write_dump(work.path / f"in/deep/{dump_name(f'thread{thread}')}.0.7.{thread}.0", [np.float32([0.1, 1e20])])
    text = work.run("overflow", "-d", "in").stdout
    assert f"[Op] thread2\n {line}\n" in text and "[Max: 1e+20] [Min: 0.1] [Mean: 5e+19]" in text
    (record,) = work.out.glob("*.json")
    assert json.loads(record.read_text())["acc_list"]["data"]["thread_id"] == 2


def test_overflow_records_that_say_nothing(work):
    work.run("overflow", "-d", ".")
    assert not work.outputs()
    record_overflow(work, 2, 0, 0, 0, 0)
    work.run("overflow", "-d", "in", status=36)
    record_overflow(work, 4)
    work.run("overflow", "-d", "in", status=35)
    record_overflow(work, 0, 1)
    work.run("overflow", "-d", "in", status=11)
