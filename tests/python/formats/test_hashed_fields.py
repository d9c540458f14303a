"""`hash`, against the definition in the manual."""

import json
import re
from pathlib import Path

import feedline
import pyarrow as pa
import pyarrow.feather
import pytest
from feedline.loader import config_for
from format_tools import read, run_within_bound, write

MANUAL = (Path(__file__).resolve().parents[3] / "docs" / "data.md").read_text()
DEFINED = {}
exec(re.search(r"```python\n(def bucket.*?)```", MANUAL, re.S)[1], DEFINED)
bucket = DEFINED["bucket"]


def test_the_hash_never_changes(tmp_path):
    path = write(tmp_path / "0.parquet", {"s": ["", "a", "feedline", "straße 12345"], "n": [0, 1, -1, 2**40]})
    found = read(path, fields=[{"name": name, "hash": 1_000_000} for name in "sn"])
    assert found == {"s": [883310, 382539, 149391, 652067], "n": [883310, 893942, 867345, 495162]}


@pytest.mark.parametrize("shuffle", [False, {"windowRows": 3000}])
def test_strings_and_integers_of_any_width_stay_in_their_rows(tmp_path, shuffle):
    ids = range(20_000)
    texts = [None if n % 50 == 0 else "é" * (n % 13) + str(n) for n in ids]
    columns = {"id": ids, "text": texts, "pair": [[n, -n][: n % 3] for n in ids]}
    kinds = {name: pa.type_for_alias(name) for name in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]}
    columns |= {name: pa.array([n % 100 - 50 * (name[0] == "i") for n in ids], kind) for name, kind in kinds.items()}
    fields = [
        "id",
        {"name": "text", "hash": 2**40, "fill": "none", "mask": "has_text"},
        {"name": "pair", "hash": 97, "shape": [2], "pad": 5},
        *({"name": name, "hash": 1000} for name in kinds),
    ]
    found = read(write(tmp_path / "0.parquet", columns, row_group_size=1500), 9000, fields=fields, shuffle=shuffle)
    order = found["id"]
    assert sorted(order) == list(ids)
    assert found["text"] == [bucket((texts[n] or "none").encode(), 2**40) for n in order]
    assert found["has_text"] == [n % 50 != 0 for n in order]
    assert found["pair"] == [[bucket(value, 97) for value in [*columns["pair"][n], 5, 5][:2]] for n in order]
    small = {value: bucket(value, 1000) for value in range(-50, 100)}
    for name in kinds:
        assert found[name] == [small[n % 100 - 50 * (name[0] == "i")] for n in order]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize(
    "options", [{}, {"rename": {"items": "history"}, "shuffle": True, "filters": [("id", ">", 9)]}]
)
def test_a_history_of_strings_has_the_buckets_of_single_strings(tmp_path, suffix, options):
    rows = [None if n % 17 == 5 else [None if k == 4 else f"é{n + k}" for k in range(n % 7)] for n in range(3000)]
    table = pa.table({"id": range(3000), "items" if options else "history": rows})
    path = tmp_path / f"0.{suffix}"
    if suffix == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif suffix == "arrow":
        pyarrow.feather.write_feather(table, path, chunksize=700)
    else:
        write(path, table, row_group_size=700)
    common = {"from": "history", "hash": 1000, "fill": "none"}
    fields = [
        "id",
        {"name": "last", "shape": [3], "pad": "", "truncate": "left", "mask": "seen"} | common,
        {"name": "first", "shape": [2], "pad": "", "truncate": True} | common,
        {"name": "all"} | common,
    ]
    found = read(path, fields=fields, **options)

    def hashed(items):
        return [bucket(("none" if item is None else item).encode(), 1000) for item in items]

    assert sorted(found["id"]) == list(range(10 if options else 0, 3000))
    for n, last, seen, first, every in zip(
        *(found[name] for name in ("id", "last", "seen", "first", "all")), strict=True
    ):
        items, filler = rows[n] or [], [None if rows[n] is None else ""] * 3
        assert (last, first, every) == (hashed((items[-3:] + filler)[:3]), hashed((items + filler)[:2]), hashed(items))
        assert seen == ([item is not None for item in items[-3:]] + [False] * 3)[:3]


def test_long_strings_are_held_inside_the_bound_and_never_copied_into_a_batch(tmp_path):
    path = write(tmp_path / "0.parquet", {"text": [f"{n:04}" * 5000 for n in range(3000)]}, row_group_size=100)
    hashed, plain = (config_for(path, 500, fields=[{"name": "text"} | more]) for more in ({"hash": 10}, {}))
    figures = run_within_bound(hashed)
    assert (figures["rows"], figures["lean_restarts"]) == (3000, 0)
    assert figures["field_transform_seconds"] > 0
    assert figures["bound"] < feedline.plan(plain)["memory_bound"] - 4 * 500 * 20_000


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"name": "real", "hash": 5}, r'fields\[0\]: "hash" takes strings or integers, but the column is f64'),
        ({"name": "list", "hash": 5}, r'the shape is \[-1\]. Give a fixed "shape"'),
        ({"name": "id", "hash": 0}, r"fields\[0\].hash: expected a whole number from 1"),
        ({"name": "id", "hash": 5, "dtype": "u8"}, "it gives i64, but the field's dtype is u8"),
    ],
)
def test_what_cannot_be_hashed_is_refused_at_open(tmp_path, field, message):
    path = write(tmp_path / "0.parquet", {"id": [1, 2], "real": [0.5, 1.0], "list": [[1], [2, 3]]})
    with pytest.raises(feedline.ConfigError, match=message):
        feedline.load(path, 2, fields=[field])
