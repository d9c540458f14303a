"""Training loaders that give a row at a time, in worker processes. Their workers' imports are off the clock too."""

import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from race.work import Batch, Config, Start, batch_rows, collate, uris, window_rows


def _workers(config: Config) -> int:
    """These loaders split the data by shard."""
    return min(int(config["threads"]), len(uris(config)))


def _collate_tensors(fields: list[dict[str, Any]], rows: list[Batch]) -> Batch:
    """Tensors leave a DataLoader's worker through shared memory, where arrays would be pickled."""
    import torch

    batch = collate(fields, rows)
    return {name: cells if isinstance(cells, list) else torch.from_numpy(cells) for name, cells in batch.items()}


def _as_arrays(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        yield {name: cells if isinstance(cells, list) else cells.numpy() for name, cells in batch.items()}


def with_datasets(config: Config) -> Start:
    """Hugging Face streaming under a PyTorch DataLoader."""
    import datasets
    import torch

    def start() -> Iterator[Batch]:
        workers = _workers(config)
        stream = datasets.IterableDataset.from_parquet(uris(config))
        if any(field["shape"] for field in config["fields"]):  # scalars and strings are faster as Python objects
            stream = stream.with_format("numpy")
        stream = stream.shuffle(seed=0, buffer_size=max(1, window_rows(config) // workers), max_buffer_input_shards=1)
        loader = torch.utils.data.DataLoader(
            stream,
            batch_rows(config),
            num_workers=workers,
            collate_fn=partial(_collate_tensors, config["fields"]),
            multiprocessing_context="fork",
        )
        return _as_arrays(loader)

    return start


def with_litdata(config: Config) -> Start:
    """StreamingDataset with ParquetLoader. It has its own shuffle, of shards and within them, in place of a window.

    Its index is written off the clock. Its manual warns against forked workers, so they come from a fork server.
    """
    import litdata
    from litdata.streaming.item_loader import ParquetLoader

    folder = Path(tempfile.mkdtemp())  # LitData writes beside the shards
    for index, uri in enumerate(uris(config)):
        shutil.copyfile(uri, folder / f"{index:05}.parquet")  # it refuses a link that leads outside
    litdata.index_parquet_dataset(str(folder))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["litdata", "pyarrow.parquet", __name__, "race.run"])
    warm_up = context.Process(target=os.getpid)
    warm_up.start()
    warm_up.join()

    def start() -> Iterator[Batch]:
        loader = litdata.StreamingDataLoader(
            litdata.StreamingDataset(str(folder), item_loader=ParquetLoader(), shuffle=True, drop_last=False),
            batch_size=batch_rows(config),
            num_workers=int(config["threads"]),
            collate_fn=partial(_collate_tensors, config["fields"]),
            multiprocessing_context=context,
        )
        return _as_arrays(loader)

    return start


def _wait_at_gate(folder: Path, worker: int, _workers: int) -> None:
    import pyarrow as pa

    pa.chunked_array([[0]]).to_numpy()  # its lazy imports
    (folder / f"worker-{worker}").touch()
    while not (folder / "go").exists():
        time.sleep(0.002)


def with_grain(config: Config) -> Start:
    """ParquetIterDataset under InterleaveIterDataset, WindowShuffleIterDataset and mp_prefetch.

    Grain spawns its workers, so they are started early and held, before any opens a shard, until the clock runs.
    """
    import grain

    workers, gate = _workers(config), Path(tempfile.mkdtemp())
    shards = grain.MapDataset.source(uris(config)).map(grain.experimental.ParquetIterDataset)
    rows = grain.experimental.InterleaveIterDataset(shards, cycle_length=1)
    rows = grain.experimental.WindowShuffleIterDataset(rows, window_size=max(1, window_rows(config) // workers), seed=0)
    batches = rows.batch(batch_rows(config), batch_fn=partial(collate, config["fields"]))
    options = grain.MultiprocessingOptions(num_workers=workers)
    iterator = iter(batches.mp_prefetch(options, worker_init_fn=partial(_wait_at_gate, gate)))
    iterator.start_prefetch()
    while len(list(gate.iterdir())) < workers:
        time.sleep(0.01)

    def start() -> Iterator[Batch]:
        (gate / "go").touch()
        try:
            yield from iterator
        finally:
            iterator.close()

    return start
