"""examples/ as a project of its own, on a feedline installed from the build at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import feedline
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parents[3]


def run(*command, status=0):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}  # for cmake and ninja
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", ROOT / "build/dev", "--component", "library", "--prefix", folder / "staged")
    prefix = (folder / "staged").rename(folder / "moved")
    strict = "-Wall -Wextra -Wpedantic -Werror"
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS=-std=c99 {strict}", f"-DCMAKE_CXX_FLAGS={strict}"]
    run("cmake", "-G", "Ninja", "-S", ROOT / "examples", "-B", folder / "build", *flags)
    run("cmake", "--build", folder / "build")
    return folder / "build"


@pytest.fixture
def config(tmp_path):
    pq.write_table(pa.table({"id": range(100), "tokens": [[i] * (i % 3) for i in range(100)]}), tmp_path / "a.parquet")
    stage = {"sources": [{"files": "a.parquet"}], "batchSize": 8, "shuffle": True}
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"fields": ["id", {"name": "tokens", "shape": [-1]}], "stages": [stage]}))
    return path


def test_a_project_that_asks_for_release_0_1_finds_this_one(programs):
    assert "find_package(feedline 0.1 REQUIRED)" in (ROOT / "examples" / "CMakeLists.txt").read_text()
    assert f"feedline_DIR:PATH={programs.parent / 'moved'}/" in (programs / "CMakeCache.txt").read_text()


def test_the_cpp_program_sums_a_column_across_a_resume(programs, config):
    expected = sum(i * (i % 3) for i in range(100))
    assert run(programs / "column_sum", config, "tokens").stdout == f"100 rows, sum {expected}\n"


def test_the_cpp_program_catches_the_librarys_errors(programs, config):
    assert "tokns" in run(programs / "column_sum", config, "tokns", status=1).stderr


def test_the_c_program_counts_the_rows_after_a_python_checkpoint(programs, config):
    loader = feedline.Loader(config)
    next(loader)
    lines = run(programs / "count_rows", config, json.dumps(loader.state_dict())).stdout.splitlines()
    assert lines[:3] == ["id: l", "tokens: +L", "92 rows"]
    assert json.loads(lines[3])["ended"]


def test_the_c_program_reports_the_last_error(programs, tmp_path):
    assert "absent.json" in run(programs / "count_rows", tmp_path / "absent.json", status=1).stderr
