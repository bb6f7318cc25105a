"""`check` and `dump`: honest models pass, and planted faults are traced to their nodes."""

import csv
import io
import json
import re

import numpy as np
import onnx
import pytest

import fusewright
from browser import needs_browser, visit
from comparing import column, read_rows
from planted_faults import check_command, lying_engine, overflow_in_half, scale_initializer
from python_engines import Recorder, only
from small_models import dense_layer, parse, random_floats, relative_error, run_program, run_python, save

IMAGE = {"x": random_floats(1, 16, 24, 24)}
TOKENS = {"x": random_floats(1, 96, 64)}


def residual_network(blocks=3):
    steps = "".join(
        f"""a{i} = Conv(x{i}, narrow{i}) b{i} = Relu(a{i})
            c{i} = Conv<pads = [1, 1, 1, 1]>(b{i}, wide{i}) d{i} = Add(c{i}, x{i}) x{i + 1} = Relu(d{i})
        """
        for i in range(blocks)
    )
    weights = {f"narrow{i}": random_floats(32, 16, 1, 1, seed=i) / 4 for i in range(blocks)}
    weights |= {f"wide{i}": random_floats(16, 32, 3, 3, seed=i) / 16 for i in range(blocks)}
    body = f"x0 = Identity(x) {steps} y = GlobalAveragePool(x{blocks})"
    return parse(f"(float[n, 16, 24, 24] x) => (y) {{ {body} }}", **weights)


def transformer(blocks=2):
    steps = "".join(
        f"""size{i} = Shape(x{i}) q{i} = MatMul(x{i}, query{i}) k{i} = Transpose<perm = [0, 2, 1]>(x{i})
            s{i} = MatMul(q{i}, k{i}) p{i} = Softmax(s{i}) m{i} = MatMul(p{i}, x{i}) r{i} = Reshape(m{i}, size{i})
            f{i} = MatMul(r{i}, dense{i}) g{i} = Add(f{i}, x{i}) x{i + 1} = LayerNormalization(g{i}, gain)
        """
        for i in range(blocks)
    )
    weights = {f"query{i}": random_floats(64, 64, seed=i) / 40 for i in range(blocks)}
    weights |= {f"dense{i}": random_floats(64, 64, seed=9 + i) / 8 for i in range(blocks)}
    body = f"x0 = Identity(x) {steps} y = Tanh(x{blocks})"
    return parse(f"(float[1, n, 64] x) => (y) {{ {body} }}", gain=np.ones(64, np.float32), **weights)


def saved(model, feed, folder):
    """The arguments that name the model and its inputs."""
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
    return save(model, folder), "--inputs", folder


def quantised_detector(scale=0.02, output_scale=0.02):
    """The float model, and one that rounds its hidden layer and its output, which joins large boxes to small scores."""
    tail = """b = MatMul(h, box) l = MatMul(h, score) s = Sigmoid(l) j = Concat<axis = 1>(b, s)"""
    weights = {"w": random_floats(16, 32) / 4, "box": random_floats(32, 4) / 8, "score": random_floats(32, 4) / 8}
    header = "(float[64, 16] x) => (float[8, 64] y)"
    original = parse(f"{header} {{ p = MatMul(x, w) h = Relu(p) {tail} y = Transpose(j) }}", **weights)
    # As ONNX Runtime writes it, the quantiser stands for the Relu.
    rounded = f"""{header} {{
        h = MatMul(x, w) codes = QuantizeLinear(h, scale, zero) back = DequantizeLinear(codes, scale, zero)
        {tail.replace("(h,", "(back,")} t = Transpose(j)
        u = QuantizeLinear(t, output_scale, middle) y = DequantizeLinear(u, output_scale, middle) }}"""
    numbers = {"scale": np.float32(scale), "output_scale": np.float32(output_scale)}
    numbers |= {"zero": np.uint8(0), "middle": np.uint8(128)}
    return original, parse(rounded, **weights, **{name: np.array(value) for name, value in numbers.items()})


@pytest.mark.parametrize(
    ("model", "feed"), [(residual_network(), IMAGE), (transformer(), TOKENS)], ids=["conv", "text"]
)
def test_an_honest_model_passes_with_a_row_for_each_layer(model, feed):
    compiled = fusewright.compile(model)
    report = compiled.check(feed)
    assert report and report.verdict.startswith("Passed") and "not measured" not in report.verdict
    assert all(row.error < 1e-5 and row.own_error < 1e-5 for row in report.rows)
    nodes = onnx.load_from_string(model).graph.node
    assert [row.layers for row in report.rows if row.layers] == [
        [node.output[0]] for node in nodes if node.op_type in ("Conv", "MatMul")
    ]
    assert len(report.rows) < len(nodes) and compiled.variant_count == 1
    exact = fusewright.compile(model, engines="reference").run(feed)[0]
    assert report.error == pytest.approx(relative_error(compiled.run(feed)[0].astype(float), exact), rel=0.2)


@pytest.mark.parametrize(
    ("model", "feed", "fault", "node"),
    [
        (residual_network(), IMAGE, "kernel", "Conv 'c1'"),
        (residual_network(), IMAGE, "overflow", "Conv 'a1'"),
        (residual_network(), IMAGE, "rewrite", "Add 'd1'"),
        (transformer(), TOKENS, "kernel", "MatMul 'f1'"),
        (transformer(), TOKENS, "overflow", "MatMul 'q1'"),
        (transformer(), TOKENS, "rewrite", "Add 'g0'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_of_the_native_engine_is_traced_and_reduced(tmp_path, model, feed, fault, node):
    reduced = tmp_path / "reduced"
    report = check_command(*saved(model, feed, tmp_path), "--reduce", reduced, status=1, fault=fault, at=node)
    assert (report["node"], report["nodes"]) == (node, [node]) and node in report["verdict"]
    assert report["rewrite"] == ("drop-operand" if fault == "rewrite" else "")
    assert bool(report["first_special"]) == (fault == "overflow")
    # Later kernels inherit the error, but have none of their own.
    assert [row for row in report["rows"] if row["is_wrong"]] == [report["rows"][report["row"]]]
    assert float(report["rows"][-1]["error"]) > 1e-3

    onnx.checker.check_model(reduced / "model.onnx", full_check=True)
    again = (reduced / "model.onnx", "--inputs", reduced / "inputs")
    assert check_command(*again, status=1, fault=fault, at=node)["node"] == node
    assert check_command(*again, status=0)["passed"]


@pytest.mark.parametrize("tensor", ["q0", "p0", "r1", "x2", "y"])
def test_a_lying_engine_is_bisected(tensor):
    report = fusewright.compile(transformer(), engines=lying_engine(tensor)).check(TOKENS)
    assert not report and len(report.rows) == 1 and report.rows[0].kernel == "cluster"
    assert report.nodes == [report.node] and report.node.endswith(f"'{tensor}'")


def test_a_second_fault_shows_behind_a_nan():
    model = fusewright.compile(transformer(), engines=lying_engine("q0", "g1", factor=np.nan), cluster_maximum_nodes=2)
    report = model.check(TOKENS)
    assert report.node == "MatMul 'q0'" and report.first_special.startswith("NaN")
    wrong = [row.nodes for row in report.rows if row.is_wrong]
    assert len(wrong) == 2 and "Add 'g1'" in wrong[1]


def test_a_second_fault_shows_behind_zeros():
    model = parse("(float[8] x) => (y) { a = Exp(x) b = Sin(a) y = Abs(b) }")
    engine = Recorder(only("Exp", "Abs"), change=np.zeros_like)
    report = fusewright.compile(model, engines=engine.name).check()
    assert [row.nodes for row in report.rows if row.is_wrong] == [["Exp 'a'"], ["Abs 'y'"]]


def test_a_fault_that_needs_two_nodes_keeps_both():
    class Fuser(Recorder):
        def check(self, cluster):
            ops = [node.op_type for node in onnx.load_from_string(cluster.onnx).graph.node]
            factors.append(2 if "Sin" in ops and "Abs" in ops else 1)

    factors = []
    engine = Fuser(change=lambda result: result * factors[-1], experimental=True)
    model = parse("(float[8] x) => (y) { a = Neg(x) b = Cos(a) c = Sin(b) d = Abs(c) e = Exp(d) y = Tanh(e) }")
    assert fusewright.compile(model, engines=engine.name).check().nodes == ["Sin 'c'", "Abs 'd'"]


@pytest.mark.parametrize("engine", ["native", "reference"])
def test_an_overflow_of_the_model_itself_is_named(engine):
    model = onnx.load_from_string(residual_network())
    overflow_in_half(model, "b1")
    report = fusewright.compile(model.SerializeToString(), engines=engine).check(IMAGE)
    assert (
        not report and report.first_special == "fp16 overflow at Cast 'too_large'" and report.node == "Cast 'too_large'"
    )


def test_an_overflow_that_fusion_hides_is_noted():
    model = parse("(float16[4] x) => (y) { square = Mul(x, x) y = Sqrt(square) }")
    report = fusewright.compile(model).check({"x": np.float16([1, 2, 300, 4])})
    assert report and "fp16 overflow at Mul 'square' reaches no output" in report.verdict


def test_cancellation_is_not_taken_for_a_wrong_kernel():
    model = parse("(float[4096] x) => (y) { mean = ReduceMean(x) centred = Sub(x, mean) y = ReduceSum(centred) }")
    report = fusewright.compile(model).check({"x": random_floats(4096) + 3})
    assert not report and "differs from reference" in report.verdict and not any(row.is_wrong for row in report.rows)


def test_a_last_bit_that_no_input_moves_is_not_a_wrong_kernel():
    graph = "(float[4, 64] x) => (y) { p = Softmax(x) total = ReduceSum(p, axes) y = Sub(total, one) }"
    report = fusewright.compile(parse(graph, axes=np.array([1]), one=np.float32([1]))).check()
    assert not any(row.is_wrong for row in report.rows)


def test_an_overflow_to_negative_infinity_fails_in_an_output():
    model = fusewright.compile(parse("(float16[3] x) => (y) { y = Mul(x, c) }", c=np.float16([-300])))
    report = model.check({"x": np.float16([1, 2, 300])})
    assert not report and report.first_special == "fp16 overflow at Mul 'y'"


def test_inputs_that_rounding_moves_onto_a_pole_accuse_no_kernel():
    model = parse("(float[8] x, float[8] z) => (y) { a = Abs(x) y = Div(z, a) }")
    # Abs loses one tiny element, and Div gives what the reference's own run has there.
    x, z = np.ones((2, 8), np.float32)
    x[0], z[0] = 1e-7, 0
    engine = Recorder(change=lambda result: np.where(result > 1e-6, result, 0))
    with np.errstate(invalid="ignore"):
        report = fusewright.compile(model, engines=engine.name, cluster_maximum_nodes=1).check({"x": x, "z": z})
    assert report and len(report.rows) == 2


def test_one_wrong_label_fails():
    engine = Recorder(change=lambda labels: np.where(np.arange(64)[:, None] == 5, labels + 1, labels))
    model = parse("(float[64, 16] x) => (y) { p = MatMul(x, w) y = ArgMax<axis = 1>(p) }", w=random_floats(16, 9))
    report = fusewright.compile(model, engines=engine.name).check()
    assert not report and report.error == 1 / 64


def test_a_reduction_keeps_inputs_apart_and_overwrites_only_a_reduction(tmp_path):
    model = onnx.load_from_string(parse("(float[4] a, float[4] b) => (y) { y = Sub(a, b) }"))
    for index, name in enumerate(["输入", "权重"]):
        model.graph.input[index].name = model.graph.node[0].input[index] = name
    compiled = fusewright.compile(model.SerializeToString(), engines=lying_engine("y"))
    for _ in range(2):
        assert not compiled.check(reduce=tmp_path / "bug")
    assert len(list((tmp_path / "bug/inputs").iterdir())) == 2
    report = check_command(tmp_path / "bug/model.onnx", "--inputs", tmp_path / "bug/inputs", status=0)
    assert "not measured" not in report["verdict"]
    with pytest.raises(fusewright.Error, match="other files"):
        compiled.check(reduce=tmp_path)


@pytest.mark.parametrize("items", [0, 3])
def test_a_reduction_with_a_sequence_reads_back(tmp_path, items):
    model = parse("""(seq(float[4]) parts, float[4] x, bool turn) => (y) { y = If<
        then_branch = a () => (float[n] p) {
            s = SequenceInsert(parts, x) c = ConcatFromSequence<axis = 0>(s) p = Sqrt(c) },
        else_branch = b () => (float[n] q) { q = Abs(x) }>(turn) }""")
    parts = [np.full(4, item, np.float32) for item in range(items)]
    feed = {"parts": parts, "x": np.float32([1, 2, 3, -4]), "turn": np.array(True)}
    assert not fusewright.compile(model).check(feed, reduce=tmp_path)
    report = check_command(tmp_path / "model.onnx", "--inputs", tmp_path / "inputs", status=1)
    assert "random" not in report["verdict"] and report["rows"][-1]["type"] == f"float32[{4 * items + 4}]"


def test_a_dump_that_fails_can_be_repeated(tmp_path):
    model = fusewright.compile(parse("(float[3] x, int64[1] i) => (y) { y = Gather(x, i) }"))
    with pytest.raises(fusewright.Error, match="Gather"):
        model.dump({"x": random_floats(3), "i": np.array([7])}, tmp_path)
    assert model.dump({"x": random_floats(3), "i": np.array([1])}, tmp_path) == 3


def test_masks_pass_and_nan_does_not():
    masked = parse(
        "(float[4, 64] x) => (y, m) { low = Less(x, zero) m = Where(low, never, x) y = Softmax(m) }",
        zero=np.float32([0]),
        never=np.float32([-np.inf]),
    )
    model = fusewright.compile(masked)
    assert model.check({"x": random_floats(4, 64)})
    assert model.check({"x": -np.ones((4, 64), np.float32)}).node == "Softmax 'y'"
    report = model.check({"x": np.full((4, 64), np.nan, np.float32)})
    assert not report and "NaN in input 'x'" in report.verdict


def test_the_verdict_says_what_was_not_measured(tmp_path):
    assert "its own judge" in fusewright.compile(dense_layer()).check(against="native").verdict
    assert "'x' was random" in fusewright.compile(dense_layer()).check().verdict
    assert "'x' was random" in check_command(save(dense_layer(), tmp_path), status=0)["verdict"]
    zeros = {"x": np.zeros((3, 16), np.float32)}
    assert "output 'y', which is all zero" in fusewright.compile(dense_layer()).check(zeros).verdict
    assert "needs the golden" in fusewright.compile(quantised_detector()[1]).check({"x": random_floats(64, 16)}).verdict
    noisy = parse("(float[8] x) => (y) { n = RandomNormalLike(x) y = Add(x, n) }")
    report = fusewright.compile(noisy).check({"x": random_floats(8)})
    assert report and "RandomNormalLike 'n', which draws random numbers" in report.verdict


def test_lower_precisions_are_judged_by_their_own_bounds():
    model = fusewright.compile(transformer(), precision="int8-weights")
    report = model.check(TOKENS)
    assert report and report.error > 1e-3 and {row.precision for row in report.rows} == {"", "int8-weights"}
    strict = model.check(TOKENS, tolerance=1e-4)
    assert not strict and strict.node.startswith("MatMul") and "largest own error" in strict.verdict


def test_a_quantised_file_is_compared_with_its_original(tmp_path):
    x = random_floats(64, 16)
    original, rounded = quantised_detector()
    golden = save(original, tmp_path)
    report = fusewright.compile(rounded).check({"x": x}, golden=golden)
    assert report and "not measured" not in report.verdict

    model = onnx.load_from_string(rounded)
    scale_initializer(model, "scale", 0.2)
    report = fusewright.compile(model.SerializeToString()).check({"x": x}, golden=golden)
    assert not report and report.node == "MatMul 'p'"
    [row] = (row for row in report.rows if row.tensor == "h")
    assert row.to_pin == ["p", "h", "b", "l"]
    hidden = np.maximum(x @ random_floats(16, 32) / 4, 0)
    assert row.clipped == pytest.approx(np.mean(hidden > 255.5 * 0.004), abs=1e-3)
    assert row.zeroed == pytest.approx(np.mean(hidden[hidden > 0] < 0.002), abs=1e-3)


def test_large_boxes_do_not_hide_lost_scores(tmp_path):
    original, rounded = map(onnx.load_from_string, quantised_detector(output_scale=4))
    for model in (original, rounded):
        scale_initializer(model, "box", 200)
    feed, golden = {"x": random_floats(64, 16)}, save(original.SerializeToString(), tmp_path)
    model = fusewright.compile(rounded.SerializeToString())
    assert relative_error(model.run(feed)[0], fusewright.compile(golden).run(feed)[0]) < 0.05
    report = model.check(feed, golden=golden)
    assert not report and report.error == pytest.approx(1) and report.rows[report.row].zeroed > 0.45
    assert report.node == "Transpose 'y'" and report.rows[report.row].own_error == pytest.approx(1)


STAGED = parse(
    """(float[n, 4] x, int64 trips, bool turn) => (y, kept) {
        positive = Greater(x, zero) places = NonZero(positive) rows = Gather(places, first) kept = Gather(x, rows)
        e = Exp(kept)
        looped = Loop<body = step (int64 i, bool go, float[m, 4] before) => (bool again, float[m, 4] after) {
            again = Identity(go) sine = Sin(before) after = Add(sine, e)
        }>(trips, yes, kept)
        y = If<then_branch = a () => (float[m, 4] p) { c = Cos(looped) p = Neg(c) },
               else_branch = b () => (float[m, 4] q) { q = Abs(looped) }>(turn)
    }""",
    zero=np.float32([0]),
    first=np.array(0),
    yes=np.array(True),
)


@pytest.mark.parametrize(
    ("op", "place"),
    [(None, ""), ("Exp", "Exp 'e'"), ("Sin", "Sin 'sine' in Loop 'looped'"), ("Cos", "Cos 'c' in If 'y'")],
)
def test_stages_and_regions(op, place):
    engine = Recorder(only(op), change=lambda result: result * 1.5)
    feed = {"x": random_floats(9, 4), "trips": np.array(3), "turn": np.array(True)}
    report = fusewright.compile(STAGED, engines=engine.name).check(feed)
    assert report.passed == (op is None) and place in report.verdict
    assert {"places", "kept", "looped", "y"} <= {row.tensor for row in report.rows}


def test_sequences_pass_between_stages():
    model = parse(
        "(float[6, 4] x) => (y, parts) { e = Exp(x) parts = SplitToSequence(e) y = ConcatFromSequence<axis=1>(parts) }"
    )
    report = fusewright.compile(model).check()
    assert report and [row.type for row in report.rows] == ["float32[6,4]", "sequence of 6", "float32[1,24]"]


def test_memory_does_not_grow_with_the_number_of_layers():
    script = """
        import resource, numpy as np, fusewright
        from small_models import parse
        steps = " ".join(f"t{i} = Softmax<axis = {i % 2}>(x{i}) x{i + 1} = Add(t{i}, x{i})" for i in range(96))
        model = fusewright.compile(parse(f"(float[512, 512] x0) => (x96) {{ {steps} }}"))
        model.run({"x0": np.ones((512, 512), np.float32)})
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(len(model.check().rows), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    rows, kilobytes = map(int, run_python(script).split())
    assert rows >= 48 and kilobytes < 48 * 1024  # Each tensor has 1 MB on either side.


def test_another_engine_can_be_the_judge():
    report = fusewright.compile(transformer()).check(TOKENS, against=lying_engine("f1"))
    assert report.node == "MatMul 'f1'"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "positive"),
        ({"against": "nothing"}, "unknown engine"),
        ({"golden": "missing.onnx"}, "missing.onnx"),
        ({"golden": "a", "reduce": "b"}, "golden"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fusewright.Error, match=message):
        fusewright.compile(dense_layer()).check(**options)


def hostile_report():
    model = onnx.load_from_string(transformer())
    [node] = (node for node in model.graph.node if node.output[0] == "f1")
    node.name = "</script><b>\x1b[2J"
    model.graph.node[-1].output[0] = model.graph.output[0].name = "=cmd()"
    engines = [lying_engine("f1"), "native"]
    return fusewright.compile(model.SerializeToString(), engines=engines, cluster_maximum_nodes=3).check(TOKENS)


def test_the_forms_of_a_report_agree_and_show_names_as_text():
    report = hostile_report()
    assert "\x1b" not in str(report) and len(str(report).splitlines()) == len(report.rows) + 2
    rows = list(csv.DictReader(io.StringIO(report.csv())))
    assert rows[-1]["tensor"] == "'=cmd()"
    errors = [row.own_error for row in report.rows]
    assert [float(row["own_error"]) for row in rows] == errors
    assert [row["own_error"] for row in json.loads(report.json())["rows"]] == errors


VISIT = """
const seen = { verdict: $("#verdict").textContent, dots: document.querySelectorAll("circle").length };
seen.shown = $("footer").textContent;
const height = (dot) => dot.getBoundingClientRect().top;
const own = [...document.querySelectorAll("circle.second")];
seen.culpritIsHighest = own.every((dot) => height(dot) >= height($("circle.bad")));
document.querySelectorAll("th")[2].click();
seen.worst = $("tbody tr").className;
$("#search").value = "SOFTMAX";
$("#search").dispatchEvent(new Event("input"));
seen.found = document.querySelectorAll("tbody tr:not([hidden])").length;
"""


@needs_browser
def test_the_page(tmp_path):
    report = hostile_report()
    assert not re.search("src=|href=|url\\(|https?:", report.html())
    seen = visit(report.html(), VISIT, tmp_path)
    assert seen["verdict"] == report.verdict and seen["dots"] == 2 * len(report.rows)
    assert (
        "</script><b>" in seen["shown"] and seen["culpritIsHighest"] and "bad" in seen["worst"] and seen["found"] == 2
    )


def test_the_command_writes_every_form(tmp_path):
    model = saved(transformer(), TOKENS, tmp_path)
    done = run_program("check", *model, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html")
    assert done.returncode == 0 and done.stdout.splitlines()[-1].startswith("Passed")
    assert len(read_rows(tmp_path / "a.csv")) == len(done.stdout.splitlines()) - 2
    assert "Passed" in (tmp_path / "a.html").read_text()
    assert run_program("check", *model, "--tolerance", "1e-12").returncode == 1


def test_dumps_hold_the_shipped_values_and_compare_reads_them(tmp_path):
    model = saved(residual_network(), IMAGE, tmp_path)
    for side, flags in {"my": [], "golden": ["--engines", "reference"]}.items():
        assert run_program("dump", *model, *flags, "-o", tmp_path / side).returncode == 0
    assert np.array_equal(np.load(tmp_path / "my/y.npy"), fusewright.compile(model[0]).run(IMAGE)[0])
    listed = {entry["tensor"]: entry for entry in json.loads((tmp_path / "my/kernels.json").read_text())["tensors"]}
    assert listed["x2"]["nodes"] == ["Conv 'c1'", "Add 'd1'", "Relu 'x2'"] and "d0" not in listed
    assert (tmp_path / "golden/d0.npy").exists()

    compare = ("compare", "-m", "my", "-g", "golden", "--fail-above", "1e-5")
    assert run_program(*compare, cwd=tmp_path).returncode == 0
    rows = read_rows(next(tmp_path.glob("result_*.csv")))
    assert column(rows, "TensorIndex") == list(listed) and "Conv 'c1',Add 'd1',Relu 'x2'" in column(rows, "NPUDump")
    (tmp_path / "my/x1.npy").unlink()
    assert run_program(*compare, cwd=tmp_path).returncode == 1


def test_a_dump_stays_in_its_folder_and_replaces_only_a_dump(tmp_path):
    model = onnx.load_from_string(parse("(float[4] x) => (a, b) { a = Exp(x) b = Cast<to = 16>(x) }"))
    for node, output, name in zip(model.graph.node, model.graph.output, ["../up", "..:up"], strict=True):
        node.output[0] = output.name = name
    feed, folder = {"x": random_floats(4)}, tmp_path / "dump"
    assert fusewright.compile(model.SerializeToString()).dump(feed, folder) == 3
    assert len(list(folder.glob("*.npy"))) == 3 and list(tmp_path.iterdir()) == [folder]
    other = fusewright.compile(parse("(float[4] x) => (y) { y = Neg(x) }"))
    other.dump(feed, folder)
    assert {path.name for path in folder.iterdir()} == {"x.npy", "y.npy", "kernels.json"}
    with pytest.raises(fusewright.Error, match="other files"):
        other.dump(feed, tmp_path)
