"""Runs a training example as torchrun would. The ranks are forked, which spares each the import of transformers."""

import importlib.util
import multiprocessing
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from support.stores import free_port


class ExampleJob:
    """examples/NAME.py with these flags. Each run has a folder `out`, and its ranks print to `out / "log"`."""

    def __init__(self, name, *flags):
        path = Path(__file__).resolve().parents[3] / "examples" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(name, path)
        self.example = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.example)
        self.flags = flags

    @contextmanager
    def started(self, ranks, out):
        """Gives the ranks' processes, and kills them on the way out."""
        out.mkdir(exist_ok=True)
        (out / "log").write_text("")
        context, port = multiprocessing.get_context("fork"), free_port()
        processes = [context.Process(target=self._run_rank, args=(rank, ranks, port, out)) for rank in range(ranks)]
        try:
            for process in processes:
                process.start()
            yield processes
        finally:
            for process in processes:
                process.kill()
                process.join()

    def run(self, ranks, out):
        with self.started(ranks, out) as processes:
            for process in processes:
                process.join(200)
            statuses = [process.exitcode for process in processes]
        assert statuses == [0] * ranks, statuses

    def _run_rank(self, rank, ranks, port, out):
        import torch

        torch.set_num_threads(1)
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
        with (out / "log").open("a") as sys.stdout:
            self.example.main([f"--out={out}", *self.flags])
        sys.stdout = sys.__stdout__
