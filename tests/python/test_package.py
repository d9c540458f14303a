"""What the wheel promises, checked on the modules and programs that the same build makes in place."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import feedline
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PACKAGE = Path(feedline.__file__).parent
PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())["project"]
MODULES = [PACKAGE / f"_{name}.abi3.so" for name in ("core", "node", "iobench")]
PROGRAMS = [PACKAGE / "bin" / name for name in ("feedline", "feedline-node")]
RUNTIMES = re.compile(r"(libc|libm|libstdc\+\+|libgcc_s|ld-linux.*)\.so\.\d+")


@pytest.mark.parametrize("path", MODULES + PROGRAMS, ids=lambda path: path.name)
def test_it_needs_only_the_c_and_cpp_runtimes(path):
    dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert [name for name in needed if not RUNTIMES.fullmatch(name)] == []


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.name)
def test_a_module_exports_none_of_the_libraries_inside_it(path):
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=just-symbols", path], text=True)
    assert [name for name in symbols.split() if not name.startswith("_Z")] == [f"PyInit_{path.name.split('.')[0]}"]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_the_wheel_the_package_and_the_programs_have_one_version(path):
    assert feedline.__version__ == PROJECT["version"]
    assert subprocess.check_output([path, "--version"], text=True).split() == [path.name, PROJECT["version"]]


def test_numpy_is_the_only_package_that_the_loader_needs(tmp_path):
    assert [re.match(r"\w+", need)[0] for need in PROJECT["dependencies"]] == ["numpy"]
    pq.write_table(pa.table({"text": ["a", "bc"]}), tmp_path / "a.parquet", compression="zstd")
    script = """import sys
before = set(sys.modules)
import feedline
print(next(feedline.load(sys.argv[1]))["text"].tolist())
print(sorted({name.split(".")[0] for name in set(sys.modules) - before if name[0] != "_"} - sys.stdlib_module_names))"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True, timeout=60)
    assert output.splitlines() == ["['a', 'bc']", "['feedline', 'numpy']"]
