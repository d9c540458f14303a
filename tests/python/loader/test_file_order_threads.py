"""In file order, threads take parts of one large row group or file in turn."""

import json

import feedline
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS, WIDTH, BATCH = 20_000, 256, 500
TOKENS = np.arange(ROWS * WIDTH, dtype=np.int32).reshape(ROWS, WIDTH) % 999_983 + 1
WIDE = {"name": "tokens", "dtype": "i64", "shape": [WIDTH]}


def write(path, rows=TOKENS, **options):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"tokens": row.tolist()}) + "\n" for row in rows))
    else:
        pq.write_table(pa.table({"tokens": list(rows)}), path, data_page_size=50_000, use_dictionary=False, **options)
    return path


def open_in_parts(path, **options):
    def pages(loader):
        return next(item["bytes"] for item in loader.plan()["items"] if item["name"] == "pages")

    loader = feedline.load(path, BATCH, threads=3, **options)
    assert pages(loader) >= 2 * pages(feedline.load(path, BATCH, threads=1, **options))  # so it has several readers
    return loader


def joined(batches):
    return np.concatenate([batch["tokens"] for batch in batches])


@pytest.mark.parametrize(("name", "version"), [("a.parquet", "1.0"), ("a.parquet", "2.0"), ("a.jsonl", None)])
def test_rows_and_sequences_are_in_order_also_after_a_resume(tmp_path, name, version):
    path = write(tmp_path / name, data_page_version=version)
    stream = np.column_stack([TOKENS, np.zeros(ROWS, np.int32)]).ravel()
    packed = stream[: len(stream) // 300 * 300].reshape(-1, 300)
    jobs = [({"fields": [WIDE]}, TOKENS), ({"fields": ["tokens"], "pack": {"length": 300, "eos": 0}}, packed)]
    for options, expected in jobs:
        loader = open_in_parts(path, epochs=2, **options)
        before = [next(loader) for _ in range(11)]
        after = list(open_in_parts(path, epochs=2, state=loader.state_dict(), **options))
        assert np.array_equal(joined(before + after), np.tile(expected, (2, 1)))
        assert loader.stats()["lean_restarts"] == 0


def test_every_batch_before_a_bad_row_is_delivered(tmp_path):
    rows = list(TOKENS)
    rows[13_250] = rows[13_250][1:]
    loader = open_in_parts(write(tmp_path / "a.parquet", rows), fields=[WIDE])
    assert np.array_equal(joined(next(loader) for _ in range(26)), TOKENS[:13_000])
    with pytest.raises(feedline.DataError, match="row 13250"):
        next(loader)


def test_light_columns_do_not_count_as_work_for_the_other_threads(tmp_path):
    table = pa.table({"id": range(ROWS), "label": range(ROWS), "tokens": list(TOKENS)})
    pq.write_table(table, tmp_path / "a.parquet", data_page_size=50_000, use_dictionary=False)
    assert np.array_equal(joined(open_in_parts(tmp_path / "a.parquet", fields=["id", "label", WIDE])), TOKENS)
