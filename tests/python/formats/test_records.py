"""JSONL and MessagePack."""

import gzip
import json
import math
import random
import struct

import feedline
import msgpack
import pyarrow as pa
import pytest
from format_tools import collect, exact, read, servable_fields, write
from hypothesis import given, settings
from hypothesis import strategies as st

SUFFIXES = ["jsonl", "jsonl.gz", "JSONL.ZST", "msgpack", "msgpack.zst", "msgpack.zstf"]


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def encode(records, suffix):
    suffix = suffix.lower()
    parts = [json.dumps(r).encode() + b"\n" if suffix.startswith("jsonl") else msgpack.packb(r) for r in records]
    if suffix.endswith("zstf"):
        return b"".join(struct.pack(">Q", len(frame)) + frame for frame in map(zstd, parts))
    compress = gzip.compress if suffix.endswith("gz") else zstd if suffix.endswith("zst") else bytes
    whole = b"".join(parts)
    return compress(whole[:1001]) + compress(whole[1001:])  # as `cat` and parallel compressors leave them


def make_records(first, count):
    rng = random.Random(first)
    return [
        {
            "id": 2**60 + i,
            "text": 'é"\n' + rng.randbytes(150_000 if i % 400 == 5 else rng.randrange(300)).hex(),
            "tokens": list(range(i % 7)),
            "meta": {"score": i / 4, "keep": i % 2 == 0, "tags": ["a"] * (i % 3)},
            "grid": [[i, 1], [2, 3]],
        }
        for i in range(first, first + count)
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_records_come_as_from_parquet_in_the_same_order_and_resume(tmp_path, suffix):
    (tmp_path / "r").mkdir()
    for first, count in [(0, 1200), (1200, 0), (1201, 35), (1300, 300)]:
        records = make_records(first, count)
        (tmp_path / f"r/{first:04}.{suffix}").write_bytes(encode(records, suffix))
        write(tmp_path / f"p/{first:04}.parquet", pa.Table.from_pylist(records))
    window = {"windowRows": 90, "cursors": 2}
    for shuffle, version in [(False, 2), (window, 1), (window | {"runRows": 40}, 2)]:
        options = {"batch_size": 50, "shuffle": shuffle, "epochs": 2, "rank": 1, "world_size": 2}
        options["order_version"] = version
        with feedline.load(tmp_path / "r", **options) as loader:
            batches = [next(loader) for _ in range(9)]
            state = loader.state_dict()
        batches += feedline.load(tmp_path / "r", state=state, **options)
        assert batches[0]["grid"].shape == (50, 2, 2)
        assert collect(batches) == read(tmp_path / "p", **options)


def test_the_encoding_may_be_named_and_bytes_are_served(tmp_path):
    (tmp_path / "shard").write_bytes(encode([{"image": b"\0\xff"}], "msgpack.zstf"))
    assert read(tmp_path / "shard", encoding="msgpack.zstf") == {"image": [b"\0\xff"]}


def test_a_bom_crlf_blank_lines_and_no_last_newline(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'\xef\xbb\xbf{"a": 1}\r\n\r\n  \n{"a": 2.5}\r\n{"a": 3}')
    assert read(tmp_path) == {"a": [1, 2.5, 3]}


def test_missing_keys_and_nulls_are_filled(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"t": [1, null, 3]}\n{"t": null, "o": {"s": "x"}}\n{"o": null}\n')
    fields = [{"name": "t", "shape": [2], "truncate": True, "fill": 9, "mask": "m"}, {"name": "o.s", "fill": "-"}]
    assert read(tmp_path, fields=fields) == {
        "t": [[1, 9], [9, 9], [9, 9]],
        "m": [[True, False], [False, False], [False, False]],
        "o.s": ["-", "x", "-"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"a": 1', "can't be parsed"),
        (b'{"a": 1} {"a": 2}', "can't be parsed"),
        (b'{"a": 1, "b": "\xff"}', "can't be parsed"),
        (b"[1]", "must be an object"),
        (b'{"a": "1"}', "a string, but the dtype"),
        (b'{"b": 1}', "no value for this key"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a": 1, "b": ' + b"[" * 99, "nested more than 32"),
    ],
)
@pytest.mark.filterwarnings("ignore:A null is an error")
def test_a_bad_record_names_its_file_and_line_after_the_rows_before_it(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_bytes(b'{"a": 0}\n\n{"a": 1}\n' + line + b'\n{"a": 3}\n')
    with feedline.load(tmp_path, 2, fields=["a"]) as loader:
        assert next(loader)["a"].tolist() == [0, 1]
        with pytest.raises(feedline.DataError, match=f"a.jsonl, line 4.*{message}"):
            next(loader)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_long_records_cut_files_and_wrong_counts_are_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(encode(make_records(0, 9), suffix))
    with pytest.raises(feedline.DataError, match=r'(line 6|record 5).*"maxRecordBytes"'):
        read(path, max_record_bytes=10_000)
    with pytest.raises(feedline.DataError, match="maxShardRows"):
        read(path, max_shard_rows=8)
    for rows in (8, 10):
        with pytest.raises(feedline.DataError, match='"rows"'):
            read([{"uri": path, "rows": rows}])
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(feedline.DataError, match=f"a.{suffix}.*(cut short|can't be parsed)"):
        read(path)


def test_a_length_that_lies_is_refused_at_once(tmp_path):
    (tmp_path / "a.msgpack").write_bytes(b"\x81\xa1a\xdd\xff\xff\xff\xff\x01")
    with pytest.raises(feedline.DataError, match=r"a.msgpack, record 0"):
        read(tmp_path)


def write_lines(path, records, **options):
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r, **options)) + "\n" for r in records), "utf-8")
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "msgpack"])
def test_lists_of_objects_come_as_from_parquet(tmp_path, suffix):
    turns = [{"role": "user", "content": "hi", "spans": [{"at": 1}, {"at": 2}]}, {"content": "yo", "spans": None}, None]
    records = [{"messages": turns[: row % 4], "meta": {"tags": [{"k": row}] * 2}} for row in range(9)] + [{}]
    (tmp_path / f"a.{suffix}").write_bytes(encode(records, suffix))
    fields, expected = servable_fields(pa.Table.from_pylist(records))
    assert list(expected) == ["messages.role", "messages.content", "messages.spans.at", "meta.tags.k"]
    assert read(tmp_path, fields=fields) == expected


def test_a_chat_needs_no_fields(tmp_path):
    chat = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]
    assert read(write_lines(tmp_path / "a.jsonl", [{"messages": []}, {"messages": chat}])) == {
        "messages.role": [[], ["user", "assistant"]],
        "messages.content": [[], ["hi", "yo"]],
    }


def test_a_key_may_hold_dots(tmp_path):
    records = [{"ids": [1], "ids.count": 1, "a": {"b.c": 2}}, {"a.b": {"c": 3}, "ids.count": 0, "ids": []}]
    assert read(write_lines(tmp_path / "a.jsonl", records)) == {"ids": [[1], []], "ids.count": [1, 0], "a.b.c": [2, 3]}


@settings(max_examples=25)
@given(
    rows=st.lists(
        st.tuples(st.text(), st.floats(), st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**64 - 1)), min_size=1
    ),
    ensure_ascii=st.booleans(),
)
def test_strings_and_numbers_are_those_of_json_loads(tmp_path_factory, rows, ensure_ascii):
    records = [dict(zip("sfiu", row, strict=True)) | {"long": row[0] * 9 + "x" * 17} for row in rows]
    found = read(write_lines(tmp_path_factory.mktemp("j") / "a.jsonl", records, ensure_ascii=ensure_ascii))
    assert {key: exact(found[key]) for key in found} == {key: exact([r[key] for r in records]) for key in records[0]}


def test_nan_infinity_and_numbers_at_the_edges(tmp_path):
    texts = ["NaN", "Infinity", "-Infinity", "1e-999", "-0.0", "1E+2", "100000000000000000000", "5e-324"]
    found = read(write_lines(tmp_path / "a.jsonl", [f'{{"x": {text}}}' for text in texts]))["x"]
    assert exact(found) == exact([math.nan, math.inf, -math.inf, 0.0, -0.0, 100.0, 1e20, 5e-324])


@pytest.mark.parametrize(
    "value",
    [
        *[
            "01",
            "1.",
            ".5",
            "-",
            "1e",
            "+1",
            "1e999",
            "nul",
            "nan",
            "[1,]",
            "[,1]",
            '{"a"}',
            '{"a":1,}',
            "'a'",
            '"a',
            '"\t"',
        ],
        *[r'"\x"', r'"\u12"', r'"\ud800"', r'"\udc00\ud800"', '"\0"', "1\0"],
        *[b'"\xc0\x80"', b'"\xed\xa0\x80"', b'"\xe0\x80\x80"', b'"\xf4\x90\x80\x80"', b'"\\n\xe2\x82"'],
    ],
)
def test_what_is_not_json_is_refused_even_in_a_key_that_is_not_read(tmp_path, value):
    (tmp_path / "a.jsonl").write_bytes(
        b'{"a": 1}\n{"a": 2, "b": %b}' % (value if isinstance(value, bytes) else value.encode())
    )
    with pytest.raises(feedline.DataError, match="line 2: the record can't be parsed"):
        read(tmp_path, fields=["a"])


def test_every_record_of_every_shard_decides_the_types_and_shapes(tmp_path):
    early = {"x": 1, "y": 1, "id": 2**62, "list": [1, 2], "late": []}
    write_lines(tmp_path / "a.jsonl", [early] * 1500 + [early | {"x": 0.5, "list": [3], "late": ["a"]}])
    write_lines(tmp_path / "b.jsonl", [early | {"y": 0.25, "id": 2**63}])
    assert {key: rows[-2:] for key, rows in read(tmp_path).items()} == {
        "x": [0.5, 1],
        "y": [1, 0.25],
        "id": [2**62, 2**63],
        "list": [[3], [1, 2]],
        "late": [["a"], []],
    }


def test_a_late_key_is_named_and_is_served_with_a_fill(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"t": 1}] * 1500 + [{"t": 1, "o": {"label": 7}}])
    with pytest.warns(UserWarning, match='"o.label"'):
        assert list(read(path)) == ["t"]
    assert read(path, fields=[{"name": "o.label", "fill": -1}])["o.label"][-2:] == [-1, 7]


def test_a_change_of_type_is_named_at_open(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"t": 1, "id": row if row < 1500 else "x"} for row in range(2000)])
    with pytest.warns(UserWarning, match=r"\"id\".*500 of its values aren't i64.*a.jsonl, line 1501"):
        assert list(read(path)) == ["t"]


@pytest.mark.parametrize("numbers", [[2**70 + 1], [2**53 + 1, 0.5], [-1, 2**63]])
def test_numbers_are_rounded_only_when_asked(tmp_path, numbers):
    path = write_lines(tmp_path / "a.jsonl", [{"x": number} for number in numbers])
    with pytest.raises(feedline.DataError, match=r'column x: .*"dtype": "f64"'):
        read(path)
    assert read(path, fields=[{"name": "x", "dtype": "f64"}]) == {"x": list(map(float, numbers))}


def test_an_object_whose_keys_are_data_gives_one_warning(tmp_path):
    records = [{"id": row, "counts": {"a": 1, f"w{row}": 1} if row else {"a": 1}} for row in range(3000)]
    with pytest.warns(UserWarning, match=r'"counts\.\*"') as caught:
        assert list(read(write_lines(tmp_path / "a.jsonl", records))) == ["id", "counts.a"]
    assert len(caught) == 1


def test_json_names_are_told_from_notes_and_configs(tmp_path, cli):
    write_lines(tmp_path / "part-0.json", [{"id": 0}, {"id": 1}])
    write_lines(tmp_path / "part-1.json", [{"id": 2}])
    (tmp_path / "dataset_info.json").write_text('{"id": 9}')
    assert read(tmp_path) == read(tmp_path / "*.json") == read(tmp_path, encoding="jsonl") == {"id": [0, 1, 2]}
    for path, rows in [("part-0.json", 2), ("part-1.json", 1), ("part-*.json", 3)]:
        assert json.loads(cli("inspect", tmp_path / path, "--json").stdout)["sources"][0]["rows"] == rows
    write_lines(tmp_path / "z.jsonl", [{"id": 3}])
    (tmp_path / "job.json").write_text(json.dumps({"stages": [{"sources": [{"files": "z.jsonl"}], "batchSize": 1}]}))
    with pytest.warns(UserWarning, match=r"1 of the \.json files .* left out.*job\.json"):
        assert read(tmp_path) == {"id": [0, 1, 2, 3]}
    assert json.loads(cli("inspect", tmp_path / "job.json", "--json").stdout)["sources"][0]["rows"] == 1


def test_a_resume_seeks_to_its_line_and_still_knows_its_number(tmp_path):
    records = [{"id": row, "text": "x" * 999} for row in range(4000)]
    path = write_lines(tmp_path / "a.jsonl", [records[0], "", *records[1:], "{"])
    with feedline.load(path, 100, fields=["id"]) as loader:
        for _ in range(39):
            next(loader)
        state = loader.state_dict()
    with feedline.load(path, 100, fields=["id"], state=state) as loader:
        assert next(loader)["id"].tolist() == list(range(3900, 4000))
        assert loader.stats()["read_bytes"] < path.stat().st_size / 8
        with pytest.raises(feedline.DataError, match="line 4002"):
            next(loader)


def test_a_zstd_window_over_the_limit_is_not_called_damage(tmp_path):
    line = b'{"id": 1}\n'
    block = (len(line) << 3 | 1).to_bytes(3, "little") + line  # the last, and not compressed
    for name, window_bits in ("fits", 27), ("long", 31):
        (tmp_path / f"{name}.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3]) + block)
    assert read(tmp_path / "fits.jsonl.zst") == {"id": [1]}
    with pytest.raises(feedline.DataError, match=r"window over the limit of 128 MiB\. Compress it again"):
        read(tmp_path / "long.jsonl.zst")
