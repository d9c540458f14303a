"""Decoded values, against pyarrow's reading of the same file."""

import os
import random
import re
import subprocess
import sys
from decimal import Decimal

import feedline
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_tools import assert_reads_as_pyarrow, collect, exact, read, servable_fields, write
from hypothesis import given, settings
from hypothesis import strategies as st

INTEGERS = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
STRINGS = ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]


def integer(kind):
    low = 0 if pa.types.is_unsigned_integer(kind) else -(2 ** (kind.bit_width - 1))
    return kind, lambda rng: low + rng.getrandbits(rng.choice([3, kind.bit_width])), INTEGERS


# A type, a random value of it, and its encodings beside plain and dictionary.
LEAVES = [
    *(integer(pa.type_for_alias(f"{sign}int{bits}")) for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *map(integer, [pa.date32(), pa.timestamp("us"), pa.timestamp("ns", "UTC")]),
    (pa.bool_(), lambda rng: rng.random() < 0.3, ["RLE"]),
    *(
        (kind, lambda rng: rng.choice([rng.gauss(0, 9), rng.random(), -0.0, np.nan, np.inf]), ["BYTE_STREAM_SPLIT"])
        for kind in (pa.float16(), pa.float32(), pa.float64())
    ),
    (pa.string(), lambda rng: "".join(rng.choices("aé語\0", k=rng.randrange(20))), STRINGS),
    (pa.large_binary(), lambda rng: rng.randbytes(rng.randrange(300)), STRINGS),
    (pa.binary(5), lambda rng: rng.randbytes(5), ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]),
    (pa.decimal128(9, 3), lambda rng: Decimal(rng.randrange(-(10**8), 10**8)).scaleb(-3), ["BYTE_STREAM_SPLIT"]),
    (pa.decimal128(30, 9), lambda rng: Decimal(rng.randrange(-(10**18), 10**18)).scaleb(-9), []),
]

WRITING = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["none", "snappy", "gzip", "brotli", "zstd", "lz4"]),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "data_page_size": st.sampled_from([1, 200, 1 << 20]),
        "write_batch_size": st.sampled_from([1, 7, 1024]),
        "dictionary_pagesize_limit": st.sampled_from([40, 1 << 20]),
        "row_group_size": st.sampled_from([1000, 37]),
        "write_page_checksum": st.booleans(),
        "write_page_index": st.booleans(),
        "write_statistics": st.booleans(),
        "store_schema": st.booleans(),
    }
)
NESTING = st.lists(st.tuples(st.sampled_from(["list", "struct"]), st.sampled_from([0, 0, 0.2, 0.9])), max_size=3)


def column(rng, leaf, make, nulls, nesting):
    """A field and a maker of its rows. A level without nulls is required."""
    if not nesting:
        pool = [make(rng) for _ in range(rng.choice([1, 2, 5, 40, 600]))]
        return pa.field("x", leaf, nulls > 0), lambda: None if rng.random() < nulls else rng.choice(pool)
    (kind, own_nulls), inner = nesting[0], nesting[1:]
    field, item = column(rng, leaf, make, nulls, inner)
    if kind == "struct":
        return pa.field("x", pa.struct([field])), lambda: {"x": item()}  # pyarrow can't write nulls above required
    longest = rng.choice([2, 4, 9 if inner else 40])

    def row():
        return None if rng.random() < own_nulls else [item() for _ in range(rng.randrange(longest))]

    return pa.field("x", pa.list_(field), own_nulls > 0), row


def read_in_two_runs(path, fields, rng):
    """All the rows in file order, from a loader with random settings that is resumed at a random step."""
    shuffle = rng.choice([False, True, {"windowRows": rng.randint(1, 60), "cursors": rng.randint(1, 4)}])
    options = {"batch_size": rng.choice([1, 9, 64]), "shuffle": shuffle, "threads": rng.randint(1, 3)}
    with feedline.load(path, fields=[*fields, "id"], **options) as loader:
        batches = [next(loader) for _ in range(rng.randrange(loader.steps))]
        state = loader.state_dict()
    with feedline.load(path, fields=[*fields, "id"], state=state, **options) as loader:
        found = collect([*batches, *loader])
    ids = found.pop("id")
    assert sorted(ids) == list(range(len(ids)))
    return {name: [exact(rows[at]) for at in np.argsort(ids)] for name, rows in found.items()}


@settings(max_examples=400)
@given(st.sampled_from(LEAVES), st.sampled_from([0, 0.05, 0.6, 1]), NESTING, WRITING, st.integers(0, 2**32))
def test_any_column_reads_as_pyarrow_reads_it(tmp_path, leaf, nulls, nesting, writing, seed):
    rng = random.Random(seed)
    field, row = column(rng, leaf[0], leaf[1], nulls, nesting)
    count = rng.randint(1, 200)
    table = pa.table([[row() for _ in range(count)], range(count)], schema=pa.schema([field, ("id", pa.int64())]))
    path = write(tmp_path / "a.parquet", table, **writing)
    if encoding := rng.choice([None, None, "PLAIN", *leaf[2]]):
        stored = pq.read_metadata(path).schema.column(0).path
        write(path, table, use_dictionary=False, column_encoding={stored: encoding}, **writing)
    fields, expected = servable_fields(pq.read_table(path, columns=["x"]))
    if fields:
        assert read_in_two_runs(path, fields, rng) == expected


def shaped(value, shape, real=False):
    """A model of pad -1, fill -2 and truncate. With `real`, of the mask."""
    if not shape:
        return value is not None if real else -2 if value is None else value
    if value is None:
        return [] if shape[0] < 0 else np.full(shape, False if real else -2).tolist()
    items = [shaped(item, shape[1:], real) for item in value]
    padding = np.full([max(0, shape[0] - len(items)), *shape[1:]], False if real else -1).tolist()
    return items if shape[0] < 0 else items[: shape[0]] + padding


@settings(max_examples=200)
@given(
    st.sampled_from([[], [1], [5], [33], [-1], [3, 2], [-1, 3], [2, 1, 4]]),
    st.sampled_from(["int16", "int64", "uint32", "float32", "float64"]),
    st.sampled_from(["i8", "i16", "i32", "i64", "f16", "f32", "f64"]),
    st.sampled_from([0, 0.2]),
    WRITING,
    st.integers(0, 2**32),
)
def test_rows_are_converted_padded_cut_filled_and_masked(tmp_path, shape, stored, dtype, nulls, writing, seed):
    rng = random.Random(seed)
    field, row = column(
        rng, pa.type_for_alias(stored), lambda r: r.randrange(128), nulls, [("list", nulls)] * len(shape)
    )
    rows = [row() for _ in range(rng.randint(1, 120))]
    path = write(tmp_path / "a.parquet", {"x": pa.array(rows, field.type), "id": range(len(rows))}, **writing)
    config = {"name": "x", "dtype": dtype, "shape": shape, "pad": -1, "fill": -2, "truncate": True, "mask": "real"}
    found = read_in_two_runs(path, [config], rng)
    as_dtype = np.vectorize(float if dtype[0] == "f" else int, otypes=[object])
    assert found["x"] == [exact(as_dtype(shaped(row, shape)).tolist()) for row in rows]
    assert found["real"] == [shaped(row, shape, real=True) for row in rows]


@pytest.mark.parametrize("bits", range(19))
def test_dictionary_indices_of_each_width(tmp_path, bits):
    rng = np.random.default_rng(bits)
    values = rng.permutation(np.resize(np.arange(2**bits) * 7919, max(4096, 2**bits)))
    values[100:160] = values[100]
    lists = pa.FixedSizeListArray.from_arrays(values, 64)
    table = {"wide": lists, "narrow": lists.cast(pa.list_(pa.int32()))}
    path = write(tmp_path / "a.parquet", table, dictionary_pagesize_limit=1 << 23)
    (batch,) = feedline.load(
        path, 1 << 12, fields=["wide", "narrow", {"name": "f", "from": "wide", "dtype": "f64", "shape": [8, 8]}]
    )
    assert all(np.array_equal(array.ravel(), values) for array in batch.values())


@pytest.mark.parametrize("stored", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("edge", [0, -1, 2**16 - 1, 2**16, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**64 - 1])
def test_a_dictionary_is_converted_or_refused_whatever_type_holds_its_entries(tmp_path, stored, edge):
    def holds(kind):
        return np.iinfo(kind).min <= edge <= np.iinfo(kind).max

    values = [*range(3000), edge if holds(stored) else 7, *[5] * 100, *range(50)]
    path = write(tmp_path / "a.parquet", {"x": pa.array([values], pa.list_(pa.type_for_alias(stored)))})
    for dtype, kind in [("u16", "uint16"), ("i32", "int32"), ("u32", "uint32"), ("i64", "int64"), ("u64", "uint64")]:
        fields = [{"name": "x", "dtype": dtype, "shape": [len(values)]}]
        if holds(kind) or not holds(stored):
            assert read(path, fields=fields) == {"x": [values]}
        else:
            with pytest.raises(feedline.DataError, match=f"{edge} doesn't fit in {dtype}"):
                read(path, fields=fields)


@settings(max_examples=30)
@given(st.sampled_from([64, 1000, 4099]), st.integers(1, 3), st.integers(1, 2), st.integers(0, 2**32))
def test_a_table_of_many_scalars_keeps_its_rows_whole_in_a_large_window(tmp_path, batch, cursors, lanes, seed):
    rng = np.random.default_rng(seed)
    ids = np.arange(rng.integers(50_000, 70_000))
    columns = {"id": ids, "f": ids.astype("f4"), "i": (ids % 999).astype("i4"), "d": ids / 4, "b": ids % 3 == 0}
    columns |= {"holes": np.where(ids % 7 == 0, -1, ids), "pair": np.stack([ids, -ids], 1).astype("i4")}
    table = columns | {"holes": pa.array(ids, mask=ids % 7 == 0), "pair": columns["pair"].tolist()}
    path = write(tmp_path / "a.parquet", table, row_group_size=rng.integers(900, 9000), data_page_size=3000)
    fields = [
        *"fidb",
        "id",
        {"name": "holes", "fill": -1, "mask": "real"},
        {"name": "pair", "dtype": "i32", "shape": [2]},
    ]
    shuffle = {"windowRows": int(rng.integers(17_000, 24_000)), "cursors": cursors, "runRows": 700}
    options = {"batch_size": batch * lanes, "shuffle": shuffle, "lanes": lanes, "seed": seed}
    with feedline.load(path, fields=fields, **options) as loader:
        batches = [next(loader) for _ in range(rng.integers(loader.steps))]
        loader.load_state_dict(loader.state_dict())
        batches += loader
    order = np.array(read(path, fields="id", **options)["id"])
    for name, values in (columns | {"real": ids % 7 != 0}).items():
        assert np.array_equal(np.concatenate([batch[name] for batch in batches]), values[order]), name


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_levels_in_the_deprecated_bit_packed_encoding_start_at_the_high_bit(tmp_path, depth):
    """No current writer has this encoding, so the one page of a file is rewritten in place."""
    levels = [at * at % 11 % (depth + 2) for at in range(13)]
    rows, kind = [at if level == depth + 1 else None for at, level in enumerate(levels)], pa.int32()
    expected = [-1 if row is None else row for row in rows]
    for outer in range(depth, 0, -1):
        rows = [{"x": row} if level >= outer else None for row, level in zip(rows, levels, strict=True)]
        kind = pa.struct([("x", kind)])
    options = {"compression": "none", "use_dictionary": False, "data_page_version": "1.0", "write_statistics": False}
    path = write(tmp_path / "a.parquet", {"x": pa.array(rows, kind)}, **options)
    data = path.read_bytes()
    encodings = data.index(b"\x15\x00\x15\x06\x15\x06")  # plain values, and two kinds of RLE levels
    body = re.compile(rb"\x00([^\x00])\x00\x00\x00").search(data, encodings + 6)
    end = 4 + pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    bits = [int(bit) for level in levels for bit in f"{level:0{(depth + 1).bit_length()}b}"]
    page = (np.packbits(bits).tobytes() + data[body.end() + body[1][0] : end]).ljust(end - body.start(1), b"\0")
    path.write_bytes(data[: encodings + 3] + b"\x08" + data[encodings + 4 : body.start(1)] + page + data[end:])
    assert read(path, fields=[{"name": "x", "from": "x" + ".x" * depth, "fill": -1}]) == {"x": expected}


def test_a_resume_in_a_long_row_group_passes_over_the_pages_before_it(tmp_path):
    lists = pa.FixedSizeListArray.from_arrays(np.arange(4_000_000, dtype="i4"), 1000)
    path = write(
        tmp_path / "a.parquet", {"x": lists}, data_page_version="2.0", data_page_size=1 << 16, compression="none"
    )
    with feedline.load(path, 1, threads=1) as loader:
        loader.load_state_dict(loader.state_dict() | {"step": 3990})
        assert [batch["x"][0, 0] for batch in loader] == list(range(3_990_000, 4_000_000, 1000))
        assert loader.stats()["read_bytes"] < path.stat().st_size / 8


@pytest.mark.parametrize("simd", ["scalar", "avx2"])
def test_the_other_kernels_give_the_same_values(simd):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "width or converted"]
    child = subprocess.run(command, env=os.environ | {"FEEDLINE_SIMD": simd}, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout


def test_max_bytes_cuts_at_whole_characters_and_items_or_refuses(tmp_path):
    path = write(tmp_path / "a.parquet", {"s": ["ab", "aé語"], "l": [[1], [1, 2, 3]]})
    fields = [{"name": "s", "maxBytes": 4}, {"name": "l", "maxBytes": 17}]
    assert read(path, fields=[f | {"truncate": True} for f in fields]) == {"s": ["ab", "aé"], "l": [[1], [1, 2]]}
    for field in fields:
        with pytest.raises(feedline.DataError, match=rf'a.parquet, row 1, column {field["name"]}: .*"maxBytes"'):
            read(path, fields=[field])


@pytest.mark.parametrize(
    ("rows", "field", "message"),
    [
        ([1, 300], {"dtype": "u8"}, "300 doesn't fit in u8"),
        ([1.0, 0.5], {"dtype": "i32"}, "0.5 doesn't fit in i32"),
        ([[1], [2**40]], {"dtype": "i32", "shape": [1]}, "doesn't fit in i32"),
        ([1, None], {}, 'a null. Set "fill"'),
        ([[1, 2], [1]], {"shape": [2]}, '1 value, but the shape is .2.. Set "pad"'),
        ([[1], [1, 2]], {"shape": [1]}, '2 values, but the shape is .1.. Set "truncate"'),
    ],
)
def test_a_row_that_does_not_fit_is_named(tmp_path, rows, field, message):
    with pytest.raises(feedline.DataError, match=f"a.parquet, row 1, column x: .*{message}"):
        read(write(tmp_path / "a.parquet", {"x": rows}), fields=[{"name": "x"} | field])


def test_every_servable_column_of_the_public_samples(samples):
    paths, failures = sorted((samples / "parquet").glob("*.parquet")), {}
    assert paths
    for path in paths:
        try:
            if "corrupt" in path.name:
                with pytest.raises(feedline.DataError, match="CRC"):
                    read(path)
            elif path.name == "int96_from_spark.parquet":  # with a year that pyarrow wraps around
                with pytest.raises(feedline.DataError, match=r'row 2, .*"unit": "us"'):
                    read(path)
            elif pq.read_metadata(path).num_rows > 0:
                assert_reads_as_pyarrow(path)
        except (AssertionError, feedline.Error) as error:
            failures[path.name] = str(error)[:400]
    assert not failures


QUERY = """
select i, i::utinyint % 3 as tiny, i % 3 = 0 as flag, (i / 7)::float as f, (i / 8)::decimal(9, 3) as small,
  (i * 1001 / 8)::decimal(18, 3) as medium, (-i / 8)::decimal(38, 3) as large, (2::ubigint << 62) + i::ubigint as big,
  case when i % 5 > 0 then repeat('é', i % 40) || i end as text, ('v' || i % 4)::blob as blob, md5(i::text)::uuid as id,
  date '2020-01-01' + i::int as day, timestamp '2020-01-01' + to_seconds(i) as moment, range(i % 6) as tokens,
  [[i, null], [], null] as nested, {'a': i, 'b': {'c': ['x', null]}} as record, map {'k': i} as lookup,
  [i, 1, 2]::float[3] as vector, [{'p': i}, null] as points
from range(5000) t(i)
""".replace("i::utinyint % 3", "(i % 3)::utinyint")


@pytest.mark.parametrize("options", ["", ", parquet_version v2, compression zstd, row_group_size 2048"])
def test_files_from_duckdb(tmp_path, options):
    import duckdb

    duckdb.sql(f"copy ({QUERY}) to '{tmp_path}/a.parquet' (format parquet{options})")
    assert_reads_as_pyarrow(tmp_path / "a.parquet")


@pytest.mark.parametrize("options", [{}, {"compression": "lz4", "data_page_size": 999, "row_group_size": 1500}])
def test_files_from_polars(tmp_path, options):
    import duckdb
    import polars

    frame = polars.from_arrow(pa.table(duckdb.sql(QUERY)))
    frame.with_columns(kind=frame["id"].cast(polars.Categorical)).write_parquet(tmp_path / "a.parquet", **options)
    assert_reads_as_pyarrow(tmp_path / "a.parquet")
