"""`compare` on plain arrays: pairing by name, --fail-above, hostile names and the web page."""

import re

import ml_dtypes
import numpy as np
import pytest

from browser import needs_browser, visit
from comparing import Workspace, column, floats, save_safetensors


@pytest.fixture
def work(tmp_path):
    for side in ("my", "golden"):
        (tmp_path / side).mkdir()
    return Workspace(tmp_path)


def test_arrays_pair_by_name_whatever_holds_them(work):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    work.save("my/layer10.npy", np.asfortranarray(x + 1))
    work.save("my/深い folder/y.npy", x.astype(">f8"))
    save_safetensors(work.path / "my/model.safetensors", {"layer2": x.astype(ml_dtypes.bfloat16), "layer1": x + 3})
    np.savez_compressed(work.path / "golden/all.npz", layer1=x, layer2=x, layer10=x, **{"深い folder/y": x})
    rows = work.compare()
    assert column(rows, "NPUDump") == ["layer1", "layer2", "layer10", "深い folder/y"]
    assert column(rows, "MaxAbsoluteError") == ["3.000000", "0.000000", "1.000000", "0.000000"]
    assert re.search(r"4 compared, 0 missing.*\n.*\n +0 +9.91e-01 +layer1\n", work.done.stdout)
    assert all(path.stat().st_mode & 0o77 == 0 for path in [work.out, *work.out.iterdir()])


def test_archives_with_the_same_members_are_told_apart(work):
    for side in ("my", "golden"):
        for sample in range(2):
            np.savez(work.path / side / f"sample{sample}.npz", x=np.float32([sample, 1]))
    assert column(work.compare("--fail-above", 0), "NPUDump") == ["sample0/x", "sample1/x"]
    assert "1 compared" in work.run("compare", "-m", "my/sample0.npz", "-g", "golden/sample1.npz").stdout


def test_fail_above_judges_errors_that_six_decimals_hide_and_missing_tensors(work):
    work.save("my/x.npy", np.float64([1 + 1e-9]))
    work.save("golden/x.npy", np.float64([1]))
    work.compare("--fail-above", "1e-8")
    work.compare("--fail-above=1e-10", status=1)
    assert "'x' is the first with an error above" in work.done.stderr
    work.save("golden/y.npy", floats(2))
    work.compare(status=2)
    work.compare("--fail-above", 1, status=1)
    work.save("my/y.npy", np.float32([np.nan, 0]))
    work.compare("--fail-above", 1e9, status=1)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors"])
def test_a_truncated_file_is_named_and_the_others_are_compared(work, name):
    for side in ("my", "golden"):
        work.save(f"{side}/z.npy", floats(4))
        path = work.path / side / name
        {".npy": np.save, ".npz": np.savez}.get(path.suffix, lambda to, x: save_safetensors(to, {"a": x}))(
            path, floats(99)
        )
    path.write_bytes(path.read_bytes()[:-30])
    rows = work.compare(status=11)
    assert f"golden/{name}" in rows[0]["CompareFailReason"] and f"golden/{name}" in work.done.stderr
    assert rows[-1]["CosineSimilarity"] == "1.000000"


def test_two_files_are_logged_and_must_have_one_shape(work):
    work.write("a.txt", "\ufeff# title\r\n1 +2.5\r\n\r\n3\t-4e0\r\n")
    work.save("b.npy", np.float32([[1, 2.5], [3, -3]]))
    done = work.run("compare", "-m", "a.txt", "-g", "b.npy", "-alg", "MaxAbsoluteError,1,nonsense")
    assert done.stderr.split()[-2:] == ["MaxAbsoluteError", "1.000000"] and not work.out.exists()
    work.write("a.txt", "1 2\n3,4\n")
    assert "line 2: '3,4'" in work.run("compare", "-m", "a.txt", "-g", "b.npy", status=11).stderr
    work.save("a.npy", floats(4))
    work.run("file_compare", "-m", "a.npy", "-g", "b.npy", status=23)
    work.run("file_compare", "-m", "a.txt", "-g", "b.npy", status=24)


def test_a_name_becomes_no_formula_and_steers_no_terminal(work):
    names = ["=cmd|'/c calc'!A0", "+1+1", "-2+3", "@SUM(1)", '\t=1,"2"', "\x1b[2Jx"]
    for side in ("my", "golden"):
        save_safetensors(work.path / side / "a.safetensors", dict.fromkeys(names, floats(3)))
    rows = work.compare()
    assert set(column(rows, "NPUDump")) == {"'" + name for name in names[:-1]} | {names[-1]}
    assert "\x1b" not in work.done.stdout + work.done.stderr


VISIT = """
const seen = { dots: [...document.querySelectorAll("circle")].map((dot) => dot.getBoundingClientRect().top) };
seen.bad = document.querySelectorAll("tr.bad").length;
seen.markup = document.querySelectorAll("img").length;
document.querySelectorAll("th")[3].click();
seen.sorted = [...document.querySelectorAll("tbody tr")].map((row) => row.cells[1].textContent);
$("circle").dispatchEvent(new Event("click"));
seen.marked = $("tr.marked").cells[1].textContent;
$("#search").value = "IMG";
$("#search").dispatchEvent(new Event("input"));
seen.shown = [...document.querySelectorAll("tbody tr")].filter((row) => row.offsetHeight).length;
"""


@needs_browser
def test_the_page_plots_the_error_and_shows_names_as_text(work):
    hostile = "d</script><img src=x onerror=alert(1)>"
    x = np.float32([1, 2])
    save_safetensors(work.path / "my/a.safetensors", {"a": x, "b": x * 1.001, "c": x * np.inf, hostile: x * 2})
    save_safetensors(work.path / "golden/a.safetensors", dict.fromkeys(["a", "b", "c", hostile, "e"], x))
    work.compare("--html", "page.html", "--fail-above", 0.1, status=1)
    seen = visit((work.path / "page.html").read_text(), VISIT, work.path)
    a, b, c, d = seen.pop("dots")
    assert a > b > d > c
    assert seen == {"bad": 3, "markup": 0, "sorted": ["c", hostile, "b", "a", "e"], "marked": "a", "shown": 1}
