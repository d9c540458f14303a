"""Files as older, newer and faulty writers make them, and footers that are damaged or past the limits."""

import gzip
import random
import struct
import zlib
from datetime import date, datetime, time
from decimal import Decimal
from itertools import pairwise

import feedline
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_tools import assert_reads_as_pyarrow, read, write
from support import thrift
from support.thrift import BINARY, I32, I64, LIST, MAP, STRUCT, TRUE, chunks_of, edit_footer, edit_pages, nodes_of

PLAIN = {"compression": "none", "use_dictionary": False, "data_page_version": "1.0", "store_schema": False}
NUMBERS = list(range(-300, 9000, 3))


def required(path, values, **options):
    table = pa.table([values], schema=pa.schema([pa.field("x", pa.array(values).type, nullable=False)]))
    return write(path / "a.parquet", table, **PLAIN | options)


def test_converted_types_alone_mean_what_the_logical_types_do(cli, tmp_path):
    columns = {f"{u}int{bits}": pa.array([1, 100], f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)}
    columns |= {"big": pa.array([2**32 - 1, 0], "uint32"), "text": ["é", ""], "day": [date(2020, 1, 2)] * 2}
    columns |= {f"at_{unit}": pa.array([datetime(2020, 1, 2)] * 2, pa.timestamp(unit, "UTC")) for unit in ("ms", "us")}
    columns |= {"ms": pa.array([time(1)] * 2, pa.time32("ms")), "us": pa.array([time(1)] * 2, pa.time64("us"))}
    columns |= {"price": [Decimal("1.25")] * 2, "list": [[1], []], "json": pa.array(["{}", "1"], pa.json_())}
    columns["map"] = pa.array([{"k": 1}, {}], pa.map_(pa.string(), pa.int8()))
    path = write(tmp_path / "a.parquet", columns, store_schema=False, write_time_adjusted_to_utc=True)
    before = read(path), cli("inspect", path).stdout
    edit_footer(path, lambda footer: [node.pop(10, None) for node in nodes_of(footer)])
    assert_reads_as_pyarrow(path)
    assert read(path) == before[0]
    assert all(name in cli("inspect", path).stdout for name in ("time[ms]", "timestamp[us]", "decimal(3, 2)", "u16"))


def hadoop_lz4(page):
    blocks = [page[at : at + 1000] for at in range(0, len(page), 1000)]
    stored = [pa.compress(block, "lz4_raw", asbytes=True) for block in blocks]
    return b"".join(struct.pack(">II", len(a), len(b)) + b for a, b in zip(blocks, stored, strict=True))


def hadoop_lz4_in_chunks(page):
    chunks = [pa.compress(page[at : at + 1000], "lz4_raw", asbytes=True) for at in range(0, len(page), 1000)]
    assert len(chunks) > 1
    return struct.pack(">I", len(page)) + b"".join(struct.pack(">I", len(chunk)) + chunk for chunk in chunks)


def test_a_block_of_hadoops_lz4_may_have_several_chunks(tmp_path):
    """Hadoop writes them for a page that is larger than its buffer. pyarrow can't read these."""
    assert read(edit_pages(required(tmp_path, NUMBERS), lambda _, page: hadoop_lz4_in_chunks(page), 5))["x"] == NUMBERS


@pytest.mark.parametrize(
    ("codec", "compress"),
    [
        (5, hadoop_lz4),
        (5, lambda page: pa.compress(page, "lz4_raw", asbytes=True)),
        (2, lambda page: gzip.compress(page[:99]) + gzip.compress(page[99:])),
        (2, zlib.compress),
        (6, lambda page: b"".join(pa.compress(part, "zstd", asbytes=True) for part in (page[:99], page[99:]))),
    ],
    ids=["Hadoop's LZ4", "bare LZ4 under Hadoop's number", "gzip members", "zlib", "zstd frames"],
)
def test_each_framing_of_a_codec(tmp_path, codec, compress):
    path = edit_pages(required(tmp_path, NUMBERS), lambda _, page: compress(page), codec)
    assert read(path)["x"] == pq.read_table(path)["x"].to_pylist() == NUMBERS
    with pytest.raises(feedline.DataError, match="compressed data is damaged"):
        read(edit_pages(required(tmp_path, NUMBERS), lambda _, page: compress(page[:-8]), codec))


@pytest.mark.parametrize(("codec", "name"), [(3, "LZO"), (77, "number 77"), (256, "number 255")])
def test_a_codec_that_is_not_supported_is_named(tmp_path, codec, name):
    with pytest.raises(feedline.DataError, match=f"column x: its codec, {name}, isn't supported"):
        read(edit_pages(required(tmp_path, NUMBERS), lambda _, page: page, codec))


def test_old_parquet_mr_leaves_the_dictionarys_header_out_of_a_chunks_size(tmp_path):
    def as_written_by(writer):
        def edit(footer):
            footer[6] = [BINARY, writer]
            chunks_of(footer)[0][3][1][7][1] -= 13

        return edit_footer(write(tmp_path / "a.parquet", {"x": NUMBERS}), edit)

    for writer in (b"parquet-mr", b"parquet-mr version 1.2.8 (build abc)", b"parquet-mr version 1.2.5-cdh4"):
        assert read(as_written_by(writer))["x"] == NUMBERS
    with pytest.raises(feedline.DataError, match="runs past the end"):
        read(as_written_by(b"parquet-mr version 1.12.0"))


def test_old_parquet_cpp_calls_compressed_pages_uncompressed(tmp_path):
    def compress(header, page):
        header[8][1][7] = [thrift.FALSE, b""]
        return pa.compress(page, "snappy", asbytes=True)

    path = edit_pages(required(tmp_path, NUMBERS, data_page_version="2.0"), compress, codec=1)
    edit_footer(path, lambda footer: footer.update({6: [BINARY, b"parquet-cpp version 1.5.1-SNAPSHOT"]}))
    assert read(path)["x"] == NUMBERS


def packed(numbers, bits):
    return sum(number << at * bits for at, number in enumerate(numbers)).to_bytes(
        -(-len(numbers) * bits // 8), "little"
    )


def alp(values, log_size):
    """With an exponent of 3 and a factor of 1, so that hundredths are whole."""
    kind, vectors = values.dtype.type, []
    for first in range(0, len(values), 2**log_size):
        own = values[first : first + 2**log_size]
        digits = np.where(np.abs(own) < 1e6, np.round(own * 100), 0).astype(f"i{own.itemsize}")
        odd = np.flatnonzero(
            (digits.astype(kind) * kind(1e1) * kind(1e-3)).view(digits.dtype) != own.view(digits.dtype)
        )
        rises = (digits - digits.min()).tolist()
        bits = max(rises).bit_length()
        head = struct.pack("<BBH", 3, 1, len(odd)) + digits.min().tobytes() + bytes([bits])
        vectors.append(head + packed(rises, bits) + odd.astype("u2").tobytes() + own[odd].tobytes())
    offsets = np.cumsum([4 * len(vectors), *map(len, vectors[:-1])], dtype="u4")
    return struct.pack("<BBBI", 0, 0, log_size, len(values)) + offsets.tobytes() + b"".join(vectors)


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("log_size", [3, 10])
def test_floats_in_the_alp_encoding(tmp_path, kind, log_size):
    values = (np.random.default_rng(0).integers(-99999, 99999, 2500) / 100).astype(kind)
    values[[0, 7, 8, 1024, 2499]] = np.nan, -0.0, np.inf, np.pi, 1e30
    values[16:32] = 1.5
    path = edit_pages(required(tmp_path, values), lambda _, page: alp(np.frombuffer(page, kind), log_size), encoding=10)
    assert pq.read_table(path)["x"].to_numpy().tobytes() == values.tobytes()
    for size in (1, 333):
        assert b"".join(batch["x"].tobytes() for batch in feedline.load(path, size)) == values.tobytes()


def test_deltas_of_64_bits_in_a_last_miniblock_that_is_not_padded(tmp_path):
    values = [2**63 - 1, -(2**63), 0, -1, 2**63 - 1]
    steps = [(after - before + 2**63) % 2**64 for before, after in pairwise(values)]
    head = b"".join(map(thrift.varint, (128, 4, len(values)))) + thrift.zigzag(values[0]) + thrift.zigzag(-(2**63))
    page = head + bytes([64, 255, 255, 255]) + packed(steps, 64)  # the widths of unused miniblocks mean nothing
    assert read(edit_pages(required(tmp_path, values), lambda *_: page, encoding=5))["x"] == values
    with pytest.raises(feedline.DataError, match="ends before all its values"):
        read(edit_pages(required(tmp_path, values), lambda *_: page[:-1], encoding=5))


@pytest.mark.parametrize("encoding", [6, 7, 10, 11])
def test_an_encoding_that_does_not_suit_the_type_is_refused(tmp_path, encoding):
    with pytest.raises(feedline.DataError, match=f"encoding number {encoding}"):
        read(edit_pages(required(tmp_path, NUMBERS), lambda _, page: page, encoding=encoding))


def test_fields_and_logical_types_of_later_releases_are_passed_over(tmp_path):
    def edit(footer):
        later = {1: [TRUE, b""], 2: [LIST, (LIST, [(TRUE, [b"\1", b"\2"])])], 3: [MAP, b"\1\x58\2\1a"]}
        for part in (footer, chunks_of(footer)[0][3][1], nodes_of(footer)[1]):
            part[900] = [STRUCT, later]
        nodes_of(footer)[1][10] = [STRUCT, {99: [STRUCT, later]}]

    assert read(edit_footer(required(tmp_path, NUMBERS), edit))["x"] == NUMBERS


def test_a_logical_type_that_does_not_suit_its_column_leaves_only_that_column_out(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": [1.5], "id": [7]})
    edit_footer(path, lambda footer: nodes_of(footer)[1].update({6: [I32, 6]}))  # a date
    with pytest.warns(UserWarning, match='"x".* left out: its logical type'):
        assert read(path) == {"id": [7]}


def nest(footer, depth):
    nodes_of(footer)[1:1] = [{3: [I32, 0], 4: [BINARY, b"a"], 5: [I32, 1]}] * depth


@pytest.mark.parametrize(
    ("edit", "part"),
    [
        (lambda footer: footer.pop(2), "footer is damaged"),
        (lambda footer: footer.pop(4), "footer is damaged"),
        (lambda footer: nodes_of(footer).pop(), "footer is damaged"),
        (lambda footer: nodes_of(footer).append(nodes_of(footer)[1]), "footer is damaged"),
        (lambda footer: footer[4][1][1][0][1][1][1].clear(), "footer is damaged"),
        (lambda footer: chunks_of(footer)[0].pop(3), "doesn't say where a column lies"),
        (lambda footer: chunks_of(footer)[0].update({8: [STRUCT, {}]}), "encrypted"),
        (lambda footer: chunks_of(footer)[0].update({1: [BINARY, b"b.parquet"]}), "summary of other files"),
        (lambda footer: chunks_of(footer)[0][3][1].update({9: [I64, 2**40]}), "lies outside the file"),
        (lambda footer: footer[4][1][1][0].update({3: [I64, -1]}), "impossible count of rows"),
        (lambda footer: nodes_of(footer)[1].update({1: [I32, 8]}), "type that Parquet doesn't define"),
        (lambda footer: nest(footer, 1025), "over the limit of .* 1024 levels"),
    ],
)
def test_a_footer_that_makes_no_sense_is_refused_with_the_files_name(tmp_path, edit, part):
    with pytest.raises(feedline.DataError, match=f"a.parquet: .*{part}"):
        read(edit_footer(required(tmp_path, NUMBERS), edit))


def test_a_footer_with_any_byte_changed_gives_all_its_rows_or_an_error(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": NUMBERS[:50], "text": ["a", "bc"] * 25}, store_schema=False)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for at in range(len(thrift.split(whole)[0]), len(whole) - 8):
        path.write_bytes(whole[:at] + bytes([rng.randrange(256)]) + whole[at + 1 :])
        try:
            assert len(read(path, fields=["x"])["x"]) == 50
        except (feedline.DataError, feedline.MemoryLimitError):
            refused += 1
    assert refused > 20


def test_columns_that_are_not_read_cost_little_more_than_their_bytes_of_the_footer(tmp_path):
    path = write(tmp_path / "a.parquet", {f"c{n}": range(200) for n in range(300)}, row_group_size=1)
    alone = write(tmp_path / "b.parquet", {"c0": range(200)}, row_group_size=1)
    wide, narrow = (feedline.load(one, fields=["c0"]).memory_bound for one in (path, alone))
    assert wide - narrow < 2.5 * pq.read_metadata(path).serialized_size


def test_pyarrow_reads_what_the_demo_writes(cli, tmp_path):
    cli("demo", "--keep", tmp_path / "demo")
    path = min((tmp_path / "demo").glob("*.parquet"))
    table = pq.read_table(path)
    assert table["id"].to_pylist() == list(range(len(table)))
    (batch,) = feedline.load(path, len(table))
    assert np.array_equal(batch["input_ids"].ravel(), table["input_ids"].combine_chunks().flatten().to_numpy())
    assert 0 == batch["input_ids"].min() < 50_000 < batch["input_ids"].max() < 50_257
