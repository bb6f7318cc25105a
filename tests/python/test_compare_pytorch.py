"""`compare` on the HDF5 dumps of PyTorch."""

import h5py
import numpy as np
import pytest

from comparing import Workspace, column, floats

CPU, GPU, NPU = 0, 1, 10
X = floats(2, 3)


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def write(path, device, tensors, strides=(3, 1)):
    with h5py.File(path, "w") as file:
        for name, array in tensors.items():
            file.create_dataset(name, data=array).attrs.update(Type=0, DeviceType=device, DataType=1, Stride=strides)


def compare(work, *flags, **options):
    return work.compare("-m", "my.h5", "-g", "golden.h5", *flags, **options)


def test_ops_pair_under_their_other_names_in_the_order_that_they_ran(work):
    mine = [
        "NpuConvolutionBackward/9/input/input",
        "NpuConvolutionBackward/10/input/input",
        "NativeBatchNormBackward/11/input/eps",
    ]
    golden = [
        "ThnnConvDepthwise2DBackward/2/input/self",
        "CudnnConvolutionBackward/30/input/self",
        "CudnnBatchNormBackward/31/input/epsilon",
    ]
    write(work.path / "my.h5", NPU, dict.fromkeys(mine, X))
    write(work.path / "golden.h5", GPU, dict.fromkeys(golden, X))
    assert column(compare(work, "--fail-above", 0), "GroundTruthPath") == [f"/{name}" for name in golden]


def test_without_inputs_the_order_must_match(work):
    write(work.path / "my.h5", NPU, {"NpuAdd/2/output/y": X})
    write(work.path / "golden.h5", CPU, {"ThnnAdd/1/output/y": -X, "ThnnAdd/2/output/y": X, "ThnnAdd/2/input/x": X})
    assert column(compare(work), "CosineSimilarity") == ["1.000000", "NaN"]


def test_poor_tensors_are_saved_as_read_through_their_strides(work):
    write(work.path / "my.h5", NPU, {"Add/0/output/y": -X, "../1/output/../../../y": X})
    write(work.path / "golden.h5", CPU, {"Add/0/output/y": X.T.reshape(2, 3), "../1/output/../../../y": -X}, (1, 2))
    compare(work, "-p", 1)
    (folder,) = work.out.glob("*_filtered")
    np.testing.assert_array_equal(np.load(folder / "my_dump/Add/0/output/y.npy"), -X)
    np.testing.assert_array_equal(np.load(folder / "gold_dump/Add/0/output/y.npy"), X)
    assert len(list((folder / "my_dump").rglob("*.npy"))) == 2 and len(list(work.path.rglob("*.npy"))) == 4


def test_bad_files_and_flags(work):
    for name in ("my.h5", "golden.h5"):
        write(work.path / name, GPU, {"Add/0/output/y": X})
    compare(work, status=11)
    compare(work, "-v", 1, status=6)
    work.write("my.h5", "junk")
    compare(work, status=11)
    assert "my.h5" in work.done.stderr
