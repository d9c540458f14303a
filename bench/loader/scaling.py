#!/usr/bin/env python3
"""Measures how feedline scales, on the workloads of loader_race.py.

    bench/loader/scaling.py threads serial --workloads tokens tabular

threads  two threads against one over five epochs: shuffled, in file order, and in file order from one row group
data     ten times the shards at the same cursors, against one epoch and against ten
serial   the share of the work that more threads can't divide
resume   resuming at step 10^9 of an infinite stage against starting
mix      4 and 50 weighted sources against one
pack     packed sequences against the rows of `tokens`

Each run is a fresh process, with the clock from opening to the last batch. Runs that are compared take turns, and
medians count.
"""

import argparse
import copy
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import feedline

Config = dict[str, Any]
Figures = dict[str, float]
Row = dict[str, str | float]
WORK = ("read", "decompress", "decode", "gather", "order", "schedule")


@dataclass
class Run:
    config: Config
    state: dict[str, Any] | None = None
    first_only: bool = False
    sample_memory: bool = False


def anonymous_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon:", "RssShmem:"))) / 1024


def measure(run: Run) -> Figures:
    import numpy  # noqa: F401  (off the clock)

    open_loader = feedline.Loader
    levels, done = [anonymous_mib()], threading.Event()

    def sample() -> None:
        while not done.wait(0.002):
            levels.append(anonymous_mib())

    if run.sample_memory:
        threading.Thread(target=sample, daemon=True).start()
    began = time.perf_counter()
    with open_loader(run.config, run.state) as loader:
        opened, cpu = time.perf_counter() - began, time.thread_time()
        for _batch in loader:
            if run.first_only:
                break
        seconds, consumer = time.perf_counter() - began, time.thread_time() - cpu
        done.set()
        stats = loader.stats()
    return {part: stats[f"{part}_seconds"] for part in (*WORK, "walk")} | {
        "seconds": seconds,
        "open": opened,
        "consumer": consumer,
        "mb_per_s": stats["bytes"] / seconds / 1e6,
        "rows_per_s": stats["rows"] / seconds,
        "bound_mib": stats["memory_bound"] / 2**20,
        "peak_mib": max(levels) - levels[0],
    }


def in_fresh_process(run: Run) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, run).result()


def with_stage(config: Config, **settings: object) -> Config:
    """A copy with these settings in its stage. None removes one."""
    stage = copy.deepcopy(config["stages"][0]) | settings
    return config | {"stages": [{key: value for key, value in stage.items() if value is not None}]}


def linked(config: Config, folder: Path, copies: int) -> list[list[str]]:
    """The shards under new names, once for each copy. They share the page cache, as if it held them all."""
    shards = config["stages"][0]["sources"][0]["files"]
    names = [[str(folder / f"{turn}-{index}.parquet") for index in range(len(shards))] for turn in range(copies)]
    for paths in names:
        for shard, path in zip(shards, paths, strict=True):
            os.symlink(shard["uri"], path)
    return names


def as_one_row_group(config: Config, folder: Path) -> str:
    import pyarrow.parquet as pq  # not at the top, which each run imports again

    table = pq.read_table([shard["uri"] for shard in config["stages"][0]["sources"][0]["files"]])
    pq.write_table(table, folder / "0.parquet", row_group_size=len(table))
    return str(folder / "0.parquet")


@dataclass
class Bench:
    config_of: Callable[[str], Config]
    names: list[str]
    repeat: int
    steps: int

    def compare(self, *runs: Run, repeat: int | None = None) -> list[Figures]:
        rounds = [[in_fresh_process(run) for run in runs] for _ in range(repeat or self.repeat)]
        columns = zip(*rounds, strict=True)
        return [{key: statistics.median(each[key] for each in column) for key in column[0]} for column in columns]

    def threads(self) -> Iterator[Row]:
        for name in self.names:
            config = self.config_of(name)
            with tempfile.TemporaryDirectory() as folder:
                shuffled = with_stage(config, infinite=None, epochs=5)
                in_order = with_stage(shuffled, shuffle=None)
                one_group = with_stage(in_order, sources=[{"files": [as_one_row_group(config, Path(folder))]}])
                runs = (Run(each | {"threads": n}) for each in (shuffled, in_order, one_group) for n in (1, 2))
                speeds = [figures["mb_per_s"] for figures in self.compare(*runs)]
            yield {
                "workload": name,
                "1 thread, MB/s": speeds[0],
                "shuffled": speeds[1] / speeds[0],
                "file order": speeds[3] / speeds[2],
                "one row group": speeds[5] / speeds[4],
            }

    def data(self) -> Iterator[Row]:
        for name in self.names:
            small = self.config_of(name)
            source = feedline.plan(small)["sources"][0]
            cursors = min(source["cursors"], source["row_groups"])
            small = with_stage(small, shuffle={"windowRows": source["window_rows"], "cursors": cursors})
            with tempfile.TemporaryDirectory() as folder:
                files = [path for paths in linked(small, Path(folder), 10) for path in paths]
                large = with_stage(small, sources=[{"files": files}])
                once, ten, tenfold = self.compare(
                    Run(small), Run(with_stage(small, infinite=None, epochs=10)), Run(large)
                )
                low, high = self.compare(Run(small, sample_memory=True), Run(large, sample_memory=True), repeat=1)
            yield {
                "workload": name,
                "cursors": str(cursors),
                "10x data, MB/s": tenfold["mb_per_s"],
                "over 1 epoch": tenfold["mb_per_s"] / once["mb_per_s"],
                "over 10 epochs": tenfold["mb_per_s"] / ten["mb_per_s"],
                "10x data, peak MiB": high["peak_mib"],
                "over 1x": high["peak_mib"] / low["peak_mib"],
            }

    def serial(self) -> Iterator[Row]:
        """The scheduler's lock and the caller each run one at a time. So does a window's walk, and the rest of its
        order runs on up to four threads. These can overlap each other, so their sum is an upper bound. It is taken over
        ten epochs. Opening comes once a job, and is shown apart."""
        for name in self.names:
            (times,) = self.compare(Run(with_stage(self.config_of(name), infinite=None, epochs=10)))
            work = sum(times[part] for part in (*WORK, "consumer"))
            times["order"] = times["walk"] + (times["order"] - times["walk"]) / 4
            parts = {f"{part}, %": 100 * times[part] / work for part in ("schedule", "order", "consumer")}
            share = sum(parts.values()) / 100
            yield {
                "workload": name,
                "open, ms": 1e3 * times["open"],
                "all work, ms": 1e3 * work,
                **parts,
                "serial, %": 100 * share,
                "Amdahl's speed-up on 16 cores": 1 / (share + (1 - share) / 16),
            }

    def resume(self) -> Iterator[Row]:
        for name in self.names:
            config = with_stage(self.config_of(name), infinite=True)
            with feedline.Loader(config) as loader:
                state = loader.state_dict() | {"step": 10**9}
            runs = Run(config, first_only=True), Run(config, state, first_only=True)
            start, resume = (1e3 * figures["seconds"] for figures in self.compare(*runs))
            yield {"workload": name, "first batch, ms": start, "at step 10^9, ms": resume, "ratio": resume / start}

    def mix(self) -> Iterator[Row]:
        """Each source is a copy of `tokens`. The weights run from 1 up, and the shuffle is the default."""
        one = with_stage(self.config_of("tokens"), infinite=None, steps=self.steps, shuffle=True)
        with tempfile.TemporaryDirectory() as folder:
            copies = enumerate(linked(one, Path(folder), 50), 1)
            many = [{"name": f"s{n}", "files": files, "weight": n} for n, files in copies]
            results = self.compare(Run(one), Run(with_stage(one, sources=many[:4])), Run(with_stage(one, sources=many)))
        for sources, figures in zip(("1", "4", "50"), results, strict=True):
            yield {
                "sources": sources,
                "MB/s": figures["mb_per_s"],
                "speed ratio": figures["mb_per_s"] / results[0]["mb_per_s"],
                "bound, MiB": figures["bound_mib"],
                "bound ratio": figures["bound_mib"] / results[0]["bound_mib"],
            }

    def pack(self) -> Iterator[Row]:
        """A packed row has position_ids and segment_ids beside its tokens, and so more bytes."""
        plain = with_stage(self.config_of("tokens"), infinite=None, steps=self.steps)
        length = plain["fields"][1]["shape"][0]
        runs = {"tokens": Run(plain)}
        for name in ("tokens", "ragged"):
            sources = self.config_of(name)["stages"][0]["sources"]
            packed = with_stage(plain, sources=sources, pack={"length": length, "eos": 50_256})
            runs[f"{name}, packed"] = Run(packed | {"fields": [{"name": "input_ids", "dtype": "i32"}]})
        results = self.compare(*runs.values())
        for name, figures in zip(runs, results, strict=True):
            yield {
                "workload": name,
                "million tokens/s": figures["rows_per_s"] * length / 1e6,
                "ratio in tokens": figures["rows_per_s"] / results[0]["rows_per_s"],
                "MB/s": figures["mb_per_s"],
                "ratio in bytes": figures["mb_per_s"] / results[0]["mb_per_s"],
            }


def shown(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if value >= 20 else f"{value:.2f}"


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from race import report, workloads  # not at the top, which each run imports again

    parts = ("threads", "data", "serial", "resume", "mix", "pack")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="default all")
    add("--workloads", nargs="+", choices=workloads.WORKLOADS, default=list(workloads.WORKLOADS))
    add("--data", type=Path, default=Path(__file__).resolve().parents[2] / "build/bench/data")
    add("--scale", type=float, default=1.0, help="multiplies the size of the workloads that are written")
    add("--repeat", type=int, default=3)
    add("--steps", type=int, default=8192, help="the length of a run in mix and pack")
    add("--json", action="store_true", help="print JSON in place of the tables")
    args = parser.parse_args()
    for part in args.parts:
        if part not in parts:
            parser.error(f"there is no part {part}; choose from {', '.join(parts)}")
    if min(args.scale, args.repeat, args.steps) <= 0:
        parser.error("--scale, --repeat and --steps must be above 0")

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's pool spins on a core for a tenth of a second after the import

    def warm_config(name: str) -> Config:
        config = workloads.ensure(args.data, name, args.scale)
        for shard in config["stages"][0]["sources"][0]["files"]:
            with open(shard["uri"], "rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
        return config

    bench = Bench(warm_config, args.workloads, args.repeat, args.steps)
    results = {}
    for part in args.parts or parts:
        rows = results[part] = list(getattr(bench, part)())
        if not args.json:
            table = report.markdown(list(rows[0]), ([shown(value) for value in row.values()] for row in rows))
            print(f"{part}\n\n{table}\n", flush=True)
    print(json.dumps(results) if args.json else report.machine(2))


if __name__ == "__main__":
    main()
