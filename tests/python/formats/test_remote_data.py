"""The loader on MinIO, a GCS emulator and Azurite, through a proxy that counts and breaks requests."""

import json
import signal
import subprocess
import sys
import time
import urllib.parse

import feedline
import numpy as np
import pyarrow as pa
import pytest
from feedline.loader import config_for
from format_tools import collect, read, run_within_bound, with_manifest, write
from support import stores

FIELDS = ["id", "tokens", "text"]
SHUFFLE = {"windowRows": 200, "cursors": 3, "runRows": 500}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    rng = np.random.default_rng(0)
    for n in range(3):
        table = {
            "id": range(1000 * n, 1000 * n + 1000),
            "tokens": pa.FixedSizeListArray.from_arrays(rng.integers(0, 999, 64_000), 64),
            "unused": [rng.bytes(2000) for _ in range(1000)],
            "text": [f"row {i}" for i in range(1000)],
        }
        write(folder / f"day={n}/café {n}.parquet", table, row_group_size=500, data_page_size=2000, write_batch_size=64)
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture(scope="module")
def uri(s3, local):
    return s3.upload(local, "formats/shards")


@pytest.fixture(params=["s3", "gcs", "azure"])
def remote(request, local):
    """A store, a proxy before it, and the shards in it."""
    store = request.getfixturevalue(request.param)
    return store, request.getfixturevalue(f"{request.param}_proxy"), store.upload(local, "formats/shards")


def is_data(request):
    return request.method == "GET" and request.range is not None


def test_a_store_gives_what_the_folder_gives_and_only_the_columns_in_use(local, remote):
    store, proxy, uri = remote
    options = {"fields": FIELDS, "shuffle": SHUFFLE}
    assert read(uri, storage=store.settings(proxy), **options) == read(local, **options)
    fetched = sum(request.range[1] for request in proxy.log if request.range)
    assert fetched < 0.1 * sum(path.stat().st_size for path in local.rglob("*.parquet"))
    assert sum(map(is_data, proxy.log)) <= 2 * 3 * (1 + 2 * len(FIELDS))  # of some hundred pages


def wide_table(rows, columns):
    noise = np.random.default_rng(0)
    return {f"c{n}": noise.integers(0, 2**31, rows, dtype=np.int32) for n in range(columns)}


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_file_of_50_columns_takes_at_most_12_requests(tmp_path, s3, s3_proxy, shuffle):
    path = write(tmp_path / "a.parquet", wide_table(10_000, 50), row_group_size=1000)
    assert path.stat().st_size > 2.7e6
    uri = s3.put("formats/wide.parquet", path.read_bytes())
    assert read(uri, shuffle=shuffle, storage=s3.settings(s3_proxy)) == read(path, shuffle=shuffle)
    assert s3_proxy.requests <= 12


@pytest.mark.parametrize("shuffle", [False, {"windowRows": 2000, "cursors": 8, "runRows": 1000}])
def test_the_narrow_columns_of_a_large_source_take_a_request_a_row_group(tmp_path, s3, s3_proxy, shuffle):
    path = write(tmp_path / "a.parquet", wide_table(60_000, 50), row_group_size=1000)
    uri = s3.put("formats/wide-and-long.parquet", path.read_bytes())
    s3_proxy.inject("503", "cut", every=9, times=4)
    assert read(uri, 1000, shuffle=shuffle, storage=s3.settings(s3_proxy)) == read(path, 1000, shuffle=shuffle)
    assert s3_proxy.requests <= 1.5 * 60
    assert s3_proxy.body_bytes < 1.5 * path.stat().st_size


def test_faults_leave_the_output_unchanged(local, remote):
    store, proxy, uri = remote
    faults = ["503", "cut", "reset", "500", "stall", "stall-body"]
    proxy.inject(*faults, every=2, times=len(faults))
    storage = store.settings(proxy) | {"requestTimeoutSeconds": 1}
    assert read(uri, fields=FIELDS, shuffle=SHUFFLE, storage=storage) == read(local, fields=FIELDS, shuffle=SHUFFLE)
    assert set(proxy.faults) == set(faults)


def test_a_lasting_failure_meets_the_deadline_and_the_loader_goes_on_after_it(local, uri, s3, s3_proxy):
    with feedline.load(uri, fields=FIELDS, storage=s3.settings(s3_proxy) | {"deadlineSeconds": 1}) as loader:
        s3_proxy.inject("503", only=lambda request: "day=2" in request.path)
        batches = []
        start = time.monotonic()
        with pytest.raises(feedline.StorageError, match=r"2.parquet") as caught:
            batches.extend(loader)
        assert time.monotonic() - start < 20
        shown = json.dumps([str(caught.value), loader.state_dict(), loader.stats(), loader.plan()])
        for secret in (stores.ACCESS_KEY, stores.SECRET_KEY, urllib.parse.quote(stores.SECRET_KEY, safe="")):
            assert secret not in shown
        s3_proxy.heal()
        assert collect([*batches, *loader]) == read(local, fields=FIELDS)


def test_an_object_that_changes_to_the_same_size_is_refused(tmp_path, s3):
    old, new = (write(tmp_path / "a", {"id": range(n, n + 99)}, compression="none").read_bytes() for n in (0, 1))
    assert len(old) == len(new)
    with feedline.load(s3.put("formats/changing.parquet", old), storage=s3.settings()) as loader:
        s3.put("formats/changing.parquet", new)
        with pytest.raises(feedline.StorageError, match=r"changing.parquet.*changed"):
            next(loader)


def test_index_in_a_store_takes_few_requests_and_tightens_the_bound(cli, local, s3, s3_proxy):
    uri = s3.upload(local, "formats/indexed")
    cli("index", uri, env=s3.environment(s3_proxy))
    assert s3_proxy.requests < 60
    options = {"fields": FIELDS, "shuffle": SHUFFLE, "storage": s3.settings(s3_proxy)}
    s3_proxy.reset_counts()
    with feedline.Loader(with_manifest(f"{uri}/_manifest.json", **options)) as loader:
        assert all("_manifest.json" in request.path for request in s3_proxy.log)
        assert loader.memory_bound < feedline.load(uri, **options).memory_bound
        assert collect(loader) == read(local, fields=FIELDS, shuffle=SHUFFLE)


@pytest.mark.parametrize("rows", [None, 3000])
def test_records_in_a_store_take_few_requests(s3, s3_proxy, rows):
    uri = s3.put(
        "formats/a.jsonl", "".join(json.dumps({"id": i, "s": "x" * 3000}) + "\n" for i in range(3000)).encode()
    )
    assert read([{"uri": uri, "rows": rows}], fields=["id"], storage=s3.settings(s3_proxy)) == {"id": list(range(3000))}
    assert sum(map(is_data, s3_proxy.log)) <= 12


def test_the_bound_holds(remote):
    store, _, uri = remote
    assert run_within_bound(config_for(uri, 64, SHUFFLE, epochs=3, storage=store.settings()))["rows"] == 9000


def python(code, *args, **options):
    return subprocess.Popen([sys.executable, "-c", code, *args], stdout=subprocess.PIPE, text=True, **options)


FORK = """
import os, sys, feedline
loader = feedline.load(sys.argv[1], fields=["id"])
if sys.argv[2] == "reading":
    next(loader)
if os.fork() == 0:
    print(sum(len(batch["id"]) for batch in loader), flush=True)
    os._exit(0)
os.wait()
print(sum(len(batch["id"]) for batch in loader))
"""


@pytest.mark.parametrize(("when", "outcome"), [("open", "3000 3000"), ("reading", "2936 2936")])
def test_a_forked_child_reads_on(uri, s3, when, outcome):
    with python(FORK, uri, when, env=s3.environment()) as child:
        assert " ".join(child.communicate(timeout=60)[0].split()) == outcome


INTERRUPTED = """
import sys, time, feedline
try:
    list(feedline.load(sys.argv[1], fields=["id"]))
except KeyboardInterrupt:
    print(time.monotonic())
"""


@pytest.mark.parametrize("when", ["open", "read"])
def test_ctrl_c_ends_a_stall_within_a_second(uri, s3, s3_proxy, when):
    s3_proxy.inject("stall", only=lambda request: when == "open" or (is_data(request) and request.range[0] == 4))
    with python(INTERRUPTED, uri, env=s3.environment(s3_proxy)) as child:
        assert s3_proxy.stalled.wait(60)
        sent = time.monotonic()
        child.send_signal(signal.SIGINT)
        assert float(child.communicate(timeout=10)[0]) - sent < 1
    assert child.returncode == 0
