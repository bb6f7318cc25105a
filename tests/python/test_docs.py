"""The docs' examples run, their links lead somewhere, and the README's figures are those of the benchmarks."""

import os
import re
import subprocess
import sys

import pytest

from bench.chart import updated_files
from doc_examples import PAGES, ROOT, examples, furnish
from small_models import BUILD

BRIEF_BENCH = """fusewright() {
  if [[ $1 == bench ]]; then set -- "$@" --seconds 0.02 --rounds 1; fi
  command fusewright "$@"
}
"""
CPP_NAMES = """
const std::filesystem::path feeds = "samples";
const std::string path = std::getenv("OPENVINO_LIBRARY");
"""


def run(command, folder, **variables):
    variables |= {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": f"{BUILD / 'python'}:{folder}"}
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def prepare(example, folder):
    if obstacle := example.obstacle():
        pytest.skip(f"{example} {obstacle}")
    furnish(folder, example.page)


@pytest.mark.parametrize("example", list(examples("python")), ids=str)
def test_python(example, tmp_path):
    prepare(example, tmp_path)
    (tmp_path / "example.py").write_text(example.script())
    run([sys.executable, "example.py"], tmp_path)


@pytest.mark.parametrize("example", list(examples("sh")), ids=str)
def test_shell(example, tmp_path):
    prepare(example, tmp_path)
    # msaccucmp gives 2 for a rule file's Data op, which never has a dump.
    code = re.sub(r"(?m)^msaccucmp .* -advisor .*", r"\g<0> || (($? == 2))", example.code)
    run(["bash", "-ec", BRIEF_BENCH + code], tmp_path, FUSEWRIGHT_PYTHON=sys.executable)


def test_cpp(tmp_path):
    """Those that are no excerpts of the sources are the blocks of one program."""
    sources = "".join(path.read_text() for path in ROOT.glob("src/ops/*.cpp"))
    blocks = [example.code for example in examples("cpp") if example.code not in sources]
    include = re.compile(r"(?m)^#include .*\n")
    body = "".join(f"{{\n{include.sub('', block)}}}\n" for block in blocks)
    (tmp_path / "main.cpp").write_text(f"{''.join(include.findall(''.join(blocks)))}int main() {{{CPP_NAMES}{body}}}")
    furnish(tmp_path, "cpp.md")
    lib = BUILD / "python/fusewright/lib"
    run(["g++", "-std=c++20", "-Iinclude", "main.cpp", f"-L{lib}", "-lfusewright", f"-Wl,-rpath,{lib}"], tmp_path)
    [library, *_] = (
        path for folder in map(ROOT.joinpath, sys.path) for path in folder.glob("openvino/libs/libopenvino_c.so*")
    )
    run(["./a.out"], tmp_path, OPENVINO_LIBRARY=str(library))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere_and_reach_every_page():
    broken, linked = [], set()
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / file).resolve() if file else page
            linked |= {target} if page.name == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
    assert set(PAGES[1:]) - linked == set()


def test_the_readme_has_the_benchmarks_figures():
    stale = [path.name for path, content in updated_files().items() if path.read_text() != content]
    assert stale == [], "run python -m bench.chart"
