"""The page of `explain --html`, in Chromium."""

import json
import re

import onnx

import fusewright
from browser import needs_browser, visit
from python_engines import Recorder, only
from small_models import dense_layer, parse, run_program, save

VISIT = """
const seen = { nodes: document.querySelectorAll("#graph g").length, legend: $("#legend").innerText };
seen.places = new Set([...document.querySelectorAll("#graph g")].map((g) => g.getAttribute("transform"))).size;
$("#search").value = "sin";
$("#search").dispatchEvent(new Event("input"));
const box = $("#graph .marked").getBoundingClientRect();
Object.assign(seen, { found: $("#details").innerText, shown: box.top > 0 && box.bottom < innerHeight });
$("th[data-key=seconds]").click();
seen.times = [...document.querySelectorAll("tbody tr")].map((row) => Number(row.cells[1].innerText));
$("tbody tr").click();
seen.kernel = $("#details").innerText;
$("#colouring").value = "precision";
$("#colouring").dispatchEvent(new Event("change"));
seen.precisions = $("#legend").innerText;
"""


@needs_browser
def test_a_page_of_two_thousand_nodes(tmp_path):
    steps = [f"a{i} = Neg(x{i}) x{i + 1} = Max(a{i}, x{i})" for i in range(1000)]
    model = onnx.load_from_string(parse(f"(float[8] x0) => (y) {{ {' '.join(steps)} y = Sin(x1000) }}"))
    model.graph.node[-1].name = "</script><b>last"
    engine = Recorder(only("Sin"))
    page = fusewright.compile(model.SerializeToString(), engines=[engine.name, "reference"]).explain_html()
    seen = visit(page, VISIT, tmp_path)
    assert seen["nodes"] == seen["places"] == 2001
    assert "reference: 2000" in seen["legend"] and seen["precisions"] == "fp32: 2001"
    assert seen["shown"] and seen["found"].startswith(f"Sin '</script><b>last'\nOn {engine.name}, cluster 1")
    assert seen["times"] == sorted(seen["times"], reverse=True) and "against a floor of" in seen["kernel"]


def test_the_command_writes_a_page_that_needs_no_other_file(tmp_path):
    done = run_program("explain", save(dense_layer(), tmp_path), "--html", tmp_path / "page.html")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "page.html").read_text()
    report = json.loads(re.search('type="application/json">(.*)</script>', page)[1])
    assert [(node["op"], node["producers"]) for node in report["nodes"]] == [("MatMul", []), ("Relu", [0])]
    assert not re.search("src=|href=|url\\(|https?:", page)
