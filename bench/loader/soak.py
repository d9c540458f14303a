"""Kills a mixed, packed, infinite stream again and again, and resumes it on changing world sizes.

python bench/loader/soak.py --seconds 1200 --cores 0.1 [--text]

Every global batch must equal that of a witness that is never killed. Apart from that, every token must come once in
each epoch of its source, every process must stay within its bound, and the witness's memory must stay flat.
With --text, the rows are filtered and tokenised, and come from a faulty store through a cache too small to hold them.
"""

import argparse
import json
import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import feedline
from peak_memory import anonymous_bytes
from soak_jobs import BATCH, LANES, LENGTH, Job, text_job, token_job

WORLD_SIZES = (1, 2, 3, 4, 6)


def serve(config: dict[str, Any], state: dict[str, Any] | None) -> None:
    """Sends each batch to the parent, for as long as that reads them."""
    open_loader = feedline.Loader  # loads the libraries
    baseline = anonymous_bytes()
    loader = open_loader(config, state)
    for batch in loader:
        memory = anonymous_bytes() - baseline, loader.memory_bound
        pickle.dump((batch, loader.state_dict(), memory, time.process_time()), sys.stdout.buffer)
        sys.stdout.buffer.flush()


class Rank:
    """A process that streams until it is killed."""

    def __init__(self, config: dict[str, Any], state: dict[str, Any] | None) -> None:
        command = [sys.executable, __file__, "--serve", json.dumps([config, state])]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.state, self.memory, self.bound, self.cpu_seconds = state, 0, 0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self.process:
            self.process.kill()

    def rows(self) -> list[dict[str, Any]]:
        assert self.process.stdout
        batch, self.state, (self.memory, self.bound), self.cpu_seconds = pickle.load(self.process.stdout)
        require(self.memory <= self.bound, f"a rank holds {self.memory} bytes, above its bound of {self.bound}")
        return [dict(zip(batch, row, strict=True)) for row in zip(*(a.tolist() for a in batch.values()), strict=True)]


class Ledger:
    """The tokens seen in each epoch that is under way. It knows only that rows are dealt to the lanes in turn."""

    def __init__(self, tokens: list[Counter[int]]) -> None:
        self.tokens = tokens
        self.epoch_rows = [own.total() // LENGTH for own in tokens]
        self.draws: Counter[tuple[int, int]] = Counter()
        self.sequences: Counter[tuple[int, int]] = Counter()
        self.seen: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        self.epochs = 0

    def add(self, rows: list[dict[str, Any]]) -> None:
        for place, row in enumerate(rows):
            source, lane = row["_source"], place // (BATCH // LANES)
            epoch = source, (self.draws[source, lane] * LANES + lane) // self.epoch_rows[source]
            self.draws[source, lane] += 1
            self.seen[epoch].update(row["tokens"])
            self.sequences[epoch] += 1
            # The epoch has all its sequences. If no token came too often, then only a tail under LENGTH is missing.
            if self.sequences[epoch] == self.epoch_rows[source]:
                require(self.seen.pop(epoch) <= self.tokens[source], f"a token came twice in (source, epoch) {epoch}")
                self.epochs += 1


def require(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"error: {failure}")


def soak(job: Job, options: argparse.Namespace) -> dict[str, Any]:
    seconds, least_kills, cores, chance = options.seconds, options.kills, options.cores, random.Random(options.seed)
    config = job.config | {"orderVersion": options.order_version}
    ledger, state, start = Ledger(job.tokens), None, time.monotonic()
    lives: Counter[int] = Counter()
    memory: list[int] = []
    with Rank({**config, "rank": 0, "worldSize": 1}, None) as witness:
        while time.monotonic() - start < seconds or lives.total() < least_kills:
            size = chance.choice(WORLD_SIZES)
            lives[size] += 1
            with ExitStack() as stack:
                own = {**config, "worldSize": size, "threads": chance.randint(1, 3)}
                ranks = [stack.enter_context(Rank({**own, "rank": rank}, state)) for rank in range(size)]
                for _ in range(chance.choice((0, 1, chance.randrange(100), chance.randrange(1000)))):
                    rows = [row for rank in ranks for row in rank.rows()]
                    require(rows == witness.rows(), f"step {len(memory)} differs on {size} ranks")
                    require(all(rank.state == witness.state for rank in ranks), "the ranks' states differ")
                    ledger.add(rows)
                    memory.append(witness.memory)
                    used = sum(os.times()[:4]) + sum(rank.cpu_seconds for rank in [witness, *ranks])
                    time.sleep(max(0, used / cores - (time.monotonic() - start)))
                state = chance.choice(ranks).state
    require(len(memory) >= 4, "the run was too short to judge")
    quarters = [memory[len(memory) * n // 4 : len(memory) * (n + 1) // 4] for n in range(4)]
    peaks, medians = ([figure(quarter) for quarter in quarters] for figure in (max, statistics.median_low))
    require(
        max(peaks) - peaks[0] <= options.creep_mib * 2**20,
        f"the witness grew. By quarters, its peaks are {peaks} bytes and its medians {medians}",
    )
    return {
        "seconds": round(time.monotonic() - start),
        "steps": len(memory),
        "kills_by_world_size": dict(sorted(lives.items())),
        "epochs_checked": ledger.epochs,
        "faults": dict(job.faults),
        "first_quarter_peak_bytes": peaks[0],
        "peak_bytes": max(peaks),
        "median_bytes_by_quarter": medians,
        "memory_bound": witness.bound,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200, help="run for at least this long")
    parser.add_argument("--kills", type=int, default=1, help="and for at least this many kills")
    parser.add_argument("--cores", type=float, default=float("inf"), help="sleep enough to use this many on average")
    parser.add_argument("--seed", type=int, default=0, help="of the kills and world sizes")
    parser.add_argument("--creep-mib", type=float, default=4, help="the most growth after the first quarter")
    parser.add_argument("--order-version", type=int, default=2)
    parser.add_argument("--text", action="store_true", help="needs MinIO and Python's tokenizers")
    parser.add_argument("--serve", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
    with tempfile.TemporaryDirectory() as folder, (text_job if options.text else token_job)(Path(folder)) as job:
        print(json.dumps(soak(job, options)))


if __name__ == "__main__":
    main()
