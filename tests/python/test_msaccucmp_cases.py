"""Runs recorded from Huawei's msaccucmp. msaccucmp_cases/README.md has the rules."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from small_models import run_program

CASES = Path(__file__).with_name("msaccucmp_cases")
NUMBER = re.compile(r"-?\d+\.\d+")

RELATIVE = ["AccumulatedRelativeError", "MaxRelativeError", "MeanRelativeError"]
CORRECTED = {
    "sum_scalar": {"CosineSimilarity": "-1.000000"},
    "nan_in_mine": {"OverFlow": "YES"},
    "nan_in_golden": dict.fromkeys(RELATIVE, "nan"),
    "zero_golden": dict.fromkeys([*RELATIVE, "RelativeEuclideanDistance"], "inf"),
}
"""The right values of the cells that the original gets wrong, by op."""


def assert_same_text(given, expected, absolute=5e-6, relative=1e-4):
    assert NUMBER.sub("#", given) == NUMBER.sub("#", expected)
    for a, b in zip(*(map(float, NUMBER.findall(text)) for text in (given, expected)), strict=True):
        assert abs(a - b) <= absolute + relative * abs(b), (given, expected)


def assert_same_table(given, expected):
    assert given.count("\r\n") == expected.count("\r\n")
    (titles, *rows), (expected_titles, *expected_rows) = (csv.reader(text.splitlines()) for text in (given, expected))
    assert titles == expected_titles
    for row, expected_row in zip(rows, expected_rows, strict=True):
        corrected = CORRECTED.get(row[2], {})
        for title, cell, wanted in zip(titles, row, expected_row, strict=True):
            if title == "CompareFailReason":
                assert bool(cell) == bool(wanted), row
            elif cell != wanted or title in corrected:
                assert_same_text(cell, corrected.get(title, wanted), 0.0011 if title == "StandardDeviation" else 5e-6)


def assert_same_file(given, expected, folder):
    if given.suffix == ".npy":
        a, b = np.load(given), np.load(expected)
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    elif given.suffix == ".bin":
        assert given.read_bytes() == expected.read_bytes()
    elif given.suffix == ".json":
        assert json.dumps(json.loads(given.read_text())) == json.dumps(json.loads(expected.read_text()))
    else:
        texts = [
            re.sub("(Expert Advice: ).+", r"\1", path.read_bytes().decode().replace(f"{folder}/", ""))
            for path in (given, expected)
        ]
        (assert_same_table if given.suffix == ".csv" else assert_same_text)(*texts)


def files_in(folder):
    return {re.sub(r"_\d{14}", "", str(path.relative_to(folder))): path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("case", sorted(path.parent.name for path in CASES.glob("*/cmd")))
def test_a_recorded_run(case, tmp_path):
    folder = shutil.copytree(CASES / case, tmp_path / case)
    done = run_program(*(folder / "cmd").read_text().split(), program="msaccucmp", cwd=folder)
    assert done.returncode == int((folder / "exit_code").read_text()), done.stderr
    given, expected = files_in(folder / "out"), files_in(folder / "expected")
    if "h5" in case:  # The original saves empty arrays; test_compare_pytorch.py checks ours.
        given, expected = ({k: v for k, v in files.items() if v.suffix != ".npy"} for files in (given, expected))
    assert given.keys() == expected.keys()
    for name, path in given.items():
        assert_same_file(path, expected[name], folder)
