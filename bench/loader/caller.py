"""The caller's own CPU time in next(), for a batch that is ready.

python bench/loader/caller.py [--against PYTHON]

--against is a Python that has another release of feedline, which is then timed in turn with this one.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
STEPS = 600


def microseconds(module: str, config: str) -> float:
    """The mean of the calls, each of which also frees the batch before. A pause stands in for the training step."""
    job = json.loads(config)
    job["stages"][0]["infinite"] = True
    batches, total = iter(importlib.import_module(module).Loader(job)), 0
    batch = next(batches)
    for _ in range(STEPS):
        time.sleep(0.002)
        start = time.thread_time_ns()
        batch = next(batches)
        total += time.thread_time_ns() - start
    del batch
    return total / STEPS / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--workloads", nargs="+", default=["tokens", "ragged", "tabular"])
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return print(microseconds(*args.child))
    sys.path.insert(0, str(BENCH))
    from race import workloads

    pythons = [sys.executable, *([args.against] if args.against else [])]
    print("| workload | module | microseconds | the other release | ratio |\n|---|---|--:|--:|--:|")
    for name in args.workloads:
        config = json.dumps(workloads.ensure(BENCH.parent / "build/bench/data", name))
        for module in "feedline", "feedline.torch":
            commands = [[python, __file__, "--child", module, config] for python in pythons]
            runs = [[float(subprocess.check_output(command)) for command in commands] for _ in range(args.repeat)]
            ours, *other = map(statistics.median, zip(*runs, strict=True))
            beside = f"{other[0]:.1f} | {ours / other[0]:.2f}" if other else "|"
            print(f"| {name} | {module} | {ours:.1f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
