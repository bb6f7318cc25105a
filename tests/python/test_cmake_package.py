"""`cmake --install`, and another project that finds the result."""

import subprocess

import numpy as np

from small_models import BUILD, dense_layer, dense_layer_result, random_floats, save


def output_of(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_another_project_builds_on_a_moved_installation(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    project = tmp_path / "project"
    output_of("cmake", "-G", "Ninja", "-S", BUILD.parent / "examples", "-B", project, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", project)

    model, x = save(dense_layer(), tmp_path), random_floats(1, 16)
    printed = np.array(output_of(project / "embed", model, *x[0]).split(), float)
    np.testing.assert_allclose(printed, dense_layer_result(x)[0], atol=1e-4)
    assert output_of(prefix / "bin" / "fusewright", "run", model).startswith("y: float32[1,24]")
    for program in (project / "embed", prefix / "bin" / "fusewright"):
        assert str(BUILD) not in output_of("ldd", program.resolve())
