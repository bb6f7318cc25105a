"""The disk cache and `fusewright warm`. Each start is a new process, since a process keeps the code that it has."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusewright
from small_models import BUILD, parse, random_floats, relative_error, run_program, save

START = """
import sys, numpy as np, fusewright
model = fusewright.compile(sys.argv[1], precision=sys.argv[3] or None)
(y,) = model.run({"x": np.load(sys.argv[2])})
is_mapped = any(line.rstrip().endswith(".pack") for line in open("/proc/self/maps"))
sys.stdout.buffer.write(np.append(y, np.float32([fusewright.generated_routine_count(), is_mapped])).tobytes())
"""
NOBODY = 65534


@dataclass
class Start:
    y: np.ndarray
    generated: int
    is_mapped: bool
    stderr: str

    @property
    def is_warm(self):
        return self.generated == 0 and self.is_mapped


class Site:
    """A model of one layer, its input and a cache, in a folder that all users can enter."""

    def __init__(self, folder):
        self.folder, self.cache, self.model = folder, folder / "cache", folder / "model.onnx"
        self.x = random_floats(2, 256)
        np.save(folder / "x.npy", self.x)
        self.write(random_floats(256, 512, seed=1))

    def write(self, w, **options):
        self.w = w
        graph = "(float[2, 256] x) => (float[2, n] y) { product = MatMul(x, w) y = Tanh(product) }"
        onnx.save(onnx.load_from_string(parse(graph, w=w / 16)), self.model, **options)

    def environment(self, **variables):
        return {"PYTHONPATH": BUILD / "python", "FUSEWRIGHT_CACHE_DIR": self.cache} | variables

    def launch(self, precision="", env=None, **options):
        command = [sys.executable, "-c", START, self.model, self.folder / "x.npy", precision]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.environment(**env or {}), **pipes, **options)

    def finish(self, process, tolerance=1e-5):
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr.decode()
        numbers = np.frombuffer(stdout, np.float32)
        assert relative_error(numbers[:-2], np.tanh(self.x @ self.w.astype(np.float64) / 16).ravel()) < tolerance
        return Start(numbers[:-2], int(numbers[-2]), bool(numbers[-1]), stderr.decode())

    def start(self, tolerance=1e-5, **options):
        """Also checks the result."""
        return self.finish(self.launch(**options), tolerance)

    def warm(self, *arguments, env=None):
        return run_program("warm", self.model, *arguments, env=self.environment(**env or {}))

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Site(Path(folder))


def test_a_second_start_generates_nothing_and_gives_the_same_bits(site):
    cold = site.start()
    stored = {path: path.stat().st_ino for path in site.files()}
    warm = site.start()
    assert cold.generated > 0 and warm.is_warm
    np.testing.assert_array_equal(warm.y, cold.y)
    assert {path: path.stat().st_ino for path in site.files()} == stored
    assert all(path.stat().st_mode & 0o077 == 0 for path in [site.cache, *site.cache.rglob("*")])


@pytest.mark.parametrize("variable, place", [("XDG_CACHE_HOME", "fusewright"), ("HOME", ".cache/fusewright")])
def test_the_default_place_follows_xdg(site, variable, place):
    site.start(env={"FUSEWRIGHT_CACHE_DIR": "", variable: site.cache})
    assert {path.parents[1] for path in site.files()} == {site.cache / place}


@pytest.mark.parametrize("place", ["", "/dev/null/cache", "/proc/cache"])
def test_a_cache_that_cannot_be_written_is_done_without(site, place):
    assert site.start(env={"FUSEWRIGHT_CACHE_DIR": place}).stderr == ""
    assert site.warm(env={"FUSEWRIGHT_CACHE_DIR": place}).returncode == 1


@pytest.mark.parametrize("external", [False, True])
def test_one_changed_weight_is_seen_under_the_same_path_size_and_time(site, external):
    options = {"save_as_external_data": True, "location": "data"} if external else {}
    holder = site.folder / "data" if external else site.model
    site.write(site.w, **options)
    site.start()
    before = holder.stat()
    content = holder.read_bytes()
    old = (site.w[200, 300] / 16).tobytes()
    site.w[200, 300] = 32
    with holder.open("r+b") as file:
        file.write(content.replace(old, np.float32(2).tobytes()))
    os.utime(holder, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert site.start().generated == 0
    assert len(site.files()) == 2


def test_the_same_bytes_in_another_shape_are_other_weights(site):
    site.start()
    site.x = site.x.reshape(1, 512)
    np.save(site.folder / "x.npy", site.x)
    site.w = site.w.reshape(512, 256)
    graph = "(float[1, 512] x) => (float[1, 256] y) { product = MatMul(x, w) y = Tanh(product) }"
    save(parse(graph, w=site.w / 16), site.folder)
    site.start()
    assert len({path.parent for path in site.files()}) == 1


def test_precisions_and_instruction_sets_do_not_mix(site):
    settings = [{"precision": "int16", "tolerance": 1e-2}, {}]
    settings += [{"env": {"FUSEWRIGHT_ISA": name}} for name in fusewright.runnable_instruction_sets()[1:]]
    if site.launch("int16", env={"FUSEWRIGHT_CACHE_DIR": ""}).wait() != 0:
        del settings[0]
    cold = [site.start(**setting) for setting in settings]
    assert all(start.generated > 0 for start in cold)
    for setting, start in zip(settings, cold, strict=True):
        np.testing.assert_array_equal(site.start(**setting).y, start.y)


@pytest.mark.parametrize("place", [0, 100, 200_000, -100], ids=["header", "index", "weights", "code"])
def test_damage_is_found_and_mended(site, place):
    cold = site.start()
    (pack,) = site.files()
    content = np.fromfile(pack, np.uint8)
    content[place:][:64] ^= 0x40
    content.tofile(pack)
    np.testing.assert_array_equal(site.start().y, cold.y)
    assert site.start().is_warm


def test_a_full_disk_leaves_nothing_behind(site):
    site.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert site.files() == []


def test_a_writer_that_is_killed_harms_no_later_start(site):
    site.write(random_floats(256, 1 << 15))
    process = site.launch()
    while process.poll() is None and not site.files():
        pass
    process.kill()
    process.communicate()
    site.start()
    assert site.start().is_warm
    assert {path.suffix for path in site.files()} == {".pack"}


def test_eight_processes_start_at_once(site):
    first, *others = [site.finish(process) for process in [site.launch() for _ in range(8)]]
    for other in others:
        np.testing.assert_array_equal(other.y, first.y)
    assert len(site.files()) == 1
    assert site.start().is_warm


def test_the_model_unused_longest_is_evicted_and_other_files_stay(site):
    site.cache.mkdir(0o700)
    foreign = site.cache / "notes.pack"
    foreign.write_bytes(bytes(2 << 20))

    def start(seed, columns=384):
        site.write(random_floats(256, columns, seed=seed))
        return site.start(env={"FUSEWRIGHT_CACHE_MB": "1"})

    assert [start(seed).is_warm for seed in (1, 2, 1, 3, 1, 2)] == [False, False, True, False, True, False]
    start(4, columns=2048)
    assert sum(path.stat().st_size for path in site.files() if path != foreign) <= 1 << 20
    assert foreign.exists()


@pytest.mark.parametrize("depth", range(3), ids=["pack", "model", "cache"])
def test_what_other_users_can_write_is_not_trusted(site, depth):
    site.start()
    (pack,) = site.files()
    opened = [pack, *pack.parents][depth]
    opened.chmod(opened.stat().st_mode | 0o020)
    start = site.start()
    assert start.generated > 0 and not start.is_mapped
    if opened == site.cache:
        assert "other users can write" in start.stderr
        assert "other users can write" in site.warm().stderr


def test_a_tiny_model_is_stored_only_by_warm(site):
    save(parse("(float[4] x) => (float[4] y) { y = Relu(x) }"), site.folder)
    assert run_program("run", site.model, env=site.environment()).returncode == 0
    assert not site.cache.exists()
    assert site.warm().returncode == 0
    assert len(site.files()) == 1


def test_tuning_stores_only_the_plan_that_it_chose(site, monkeypatch):
    monkeypatch.setenv("FUSEWRIGHT_CACHE_DIR", str(site.cache))
    site.write(random_floats(256, 1 << 15))
    fusewright.compile(site.model, tolerance=1e-5, samples=[{"x": site.x}, {"x": -site.x}])
    assert 1 < sum(path.stat().st_size for path in site.files()) / site.w.nbytes < 1.1


def test_a_warmed_cache_serves_a_copy_and_is_open_to_all(site):
    site.start()
    assert site.warm().returncode == 0
    assert all(path.stat().st_mode & 0o066 == 0o044 for path in [site.cache, *site.cache.rglob("*")])
    site.cache = shutil.copytree(site.cache, site.folder / "copy", copy_function=shutil.copy)
    site.model = shutil.copy(site.model, site.folder / "renamed.onnx")
    assert site.start().is_warm


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_reads_what_root_warmed_but_not_the_reverse(site):
    if not all(path.stat().st_mode & 0o001 for path in [*BUILD.parents, *Path(sys.prefix).parents]):
        pytest.skip("other users cannot reach the build")
    assert site.warm().returncode == 0
    assert site.start(user=NOBODY, group=NOBODY).is_warm
    for path in [site.cache, *site.cache.rglob("*")]:
        os.chown(path, NOBODY, NOBODY)
    assert not site.start().is_mapped


def test_a_bad_limit_is_an_error(site):
    assert "FUSEWRIGHT_CACHE_MB must be a whole number" in site.warm(env={"FUSEWRIGHT_CACHE_MB": "1GB"}).stderr
    assert "raise FUSEWRIGHT_CACHE_MB" in site.warm(env={"FUSEWRIGHT_CACHE_MB": "0"}).stderr
