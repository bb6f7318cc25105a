"""What a long-lived process needs: threads, rest, fork, pickles, Ctrl-C and flat memory."""

import copy
import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import fusewright
from small_models import BUILD, dense_layer, dense_layer_result, explained, parse, random_floats, run_python

PLANS = BUILD.parent / "tests" / "python" / "plans"
X = random_floats(5, 16)


def test_many_threads_run_several_models_with_the_bits_of_one():
    wide = parse("(float[rows, 16] x) => (float[rows, 512] y) { y = MatMul(x, w) }", w=random_floats(16, 512))
    models = [fusewright.compile(model, threads=3) for model in (dense_layer(), wide)]
    calls = [(model, {"x": random_floats(rows, 16)}) for rows in (1, 2, 70, 900, 3000) for model in models]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda call: call[0].run(call[1])[0], calls * 20))
    for result, (model, feed) in zip(results, calls * 20, strict=True):
        np.testing.assert_array_equal(result, model.run(feed)[0])


def test_models_share_workers_that_come_to_rest():
    run_python("""
        import pathlib, time
        import fusewright
        from small_models import *

        for model in [fusewright.compile(dense_layer(), threads=3) for _ in range(4)]:
            model.run({"x": random_floats(20_000, 16)})
        tasks = pathlib.Path("/proc/self/task").iterdir()
        workers = [task for task in tasks if (task / "comm").read_text() == "fusewright\\n"]
        assert len(workers) == 2, workers

        def activity():
            lines = [line for worker in workers for line in (worker / "status").read_text().splitlines()]
            return [line for line in lines if line.startswith("State") or "switches" in line]

        while not all("sleeping" in line for line in activity()[::3]):
            time.sleep(0.01)
        time.sleep(0.05)
        before = activity()
        time.sleep(0.3)
        assert activity() == before
    """)


@pytest.mark.parametrize("forking", ["main", "other"])
def test_a_child_works_whatever_other_threads_were_doing(forking):
    """The main thread polls for signals as it compiles, and so needs the GIL that a forking thread has."""
    run_python(f"""
        import os, signal, threading
        import fusewright, numpy as np
        from small_models import *

        shared, done = fusewright.compile(dense_layer(), threads=2), threading.Event()

        def keep_running():
            while not done.is_set():
                shared.run({{"x": random_floats(np.random.randint(1, 2000), 16)}})

        def keep_compiling():
            width = 1
            while not done.is_set():
                fusewright.compile(chain(12, width := width + 1), cache=False)

        def fork_often():
            try:
                for round in range(8):
                    if (child := os.fork()) == 0:
                        signal.alarm(30)
                        x = random_floats(3000 + round, 16)
                        models = shared, fusewright.compile(dense_layer(len(x)), threads=2)
                        results = [model.run({{"x": x}})[0] for model in models]
                        os._exit(int(not np.allclose(results, dense_layer_result(x), atol=1e-4)))
                    statuses.append(os.waitpid(child, 0)[1])
            finally:
                done.set()

        statuses = []
        own, other = (fork_often, keep_compiling) if {forking == "main"} else (keep_compiling, fork_often)
        for job in (keep_running, other):
            threading.Thread(target=job).start()
        own()
        assert statuses == [0] * 8, statuses
    """)


def test_a_process_ends_cleanly_while_daemon_threads_run():
    run_python("""
        import threading, time
        import fusewright
        from small_models import *

        model, feed = fusewright.compile(dense_layer()), {"x": random_floats(500, 16)}

        def keep_running():
            while True:
                model.run(feed)

        def keep_compiling():
            for width in range(2, 1000):
                fusewright.compile(chain(12, width), cache=False)

        for job in (keep_running, keep_running, keep_compiling):
            threading.Thread(target=job, daemon=True).start()
        time.sleep(0.3)
    """)


def test_a_pickle_needs_none_of_the_files(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    onnx.save(onnx.load(PLANS / "model.onnx"), folder / "model.onnx", save_as_external_data=True, size_threshold=0,
              all_tensors_to_one_file=False)  # fmt: skip
    fusewright.compile(folder / "model.onnx", precision="int16").plan.save(folder / "plan.json")
    model = fusewright.compile(folder / "model.onnx", plan=folder / "plan.json", threads=3)
    feed = {info.name: random_floats(*(a if isinstance(a, int) else 4 for a in info.shape)) for info in model.inputs}
    expected, pickled = model.run(feed), pickle.dumps(model)
    assert len(list(folder.iterdir())) > 2
    shutil.rmtree(folder)

    twice = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    np.testing.assert_array_equal(twice.run(feed)[0], expected[0])
    assert explained(twice, feed, "threads")[0].startswith("3,")


def test_a_pickle_keeps_the_plan_and_the_options():
    samples = [{"x": random_floats(4, 16, seed=seed)} for seed in range(4)]
    for options in ({"tolerance": 1e-2, "samples": samples}, {"precision": "int16"}, {"engines": ["reference"]}):
        model = fusewright.compile(dense_layer(), **options)
        for same in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            assert repr(same.plan) == repr(model.plan)
            np.testing.assert_array_equal(same.run({"x": X})[0], model.run({"x": X})[0])

    noise = fusewright.compile(parse("(float[5, 16] x) => (float[5, 16] y) { y = RandomUniformLike(x) }"), seed=7)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(noise)).run({"x": X})[0], noise.run({"x": X})[0])


def test_a_file_that_was_overwritten_is_not_pickled(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(dense_layer())
    model = fusewright.compile(path)
    path.write_bytes(dense_layer(rows=100))
    with pytest.raises(fusewright.Error, match=r"model\.onnx"):
        pickle.dumps(model)


def run_both(model, session, x):
    return model.run({"x": x}) + session.run(None, {"x": x})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_models_and_sessions_go_to_other_processes(method):
    model, session = fusewright.compile(dense_layer()), fusewright.InferenceSession(dense_layer())
    inputs = [random_floats(rows, 16) for rows in (3, 2000)]
    expected = [run_both(model, session, x) for x in inputs]
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.starmap_async(run_both, [(model, session, x) for x in inputs]).get(timeout=120)
    for x, result, own in zip(inputs, results, expected, strict=True):
        np.testing.assert_array_equal(result, own)
        np.testing.assert_allclose(result[0], dense_layer_result(x), atol=1e-4)


CTRL_C = """
        import os, signal, threading, time
        import fusewright, numpy as np
        from small_models import *

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupted(call, once=lambda: True):
            def press():
                time.sleep(0.2)
                while not once():
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=press).start()
            try:
                call()
            except KeyboardInterrupt:
                return True
"""


def test_ctrl_c_stops_a_loop_and_the_model_goes_on():
    run_python(f"""{CTRL_C}
        model = fusewright.compile(endless_loop())
        assert interrupted(lambda: model.run({{"trips": np.array(2**62)}}))
        assert model.run({{"trips": np.array(3)}})[0] == 3
    """)


def test_ctrl_c_stops_a_compilation_part_way():
    run_python(f"""{CTRL_C}
        source = chain(1000, 2)
        assert interrupted(lambda: fusewright.compile(source, cache=False), once=fusewright.generated_routine_count)
        assert fusewright.generated_routine_count() < 500
        assert fusewright.compile(dense_layer()).run({{"x": random_floats(2, 16)}})[0].shape == (2, 24)
    """)


def test_memory_stays_flat_while_shapes_change():
    """`python -m bench.memory` makes the same check over 100,000 calls."""
    script = """
        from bench.memory import resident_megabytes_during
        print(*resident_megabytes_during(12_000))
    """
    megabytes = [float(word) for word in run_python(script).split()]
    assert megabytes[-1] - megabytes[2] < 2, megabytes
