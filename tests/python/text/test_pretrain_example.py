import shutil
import signal
import time

import pytest
from support.example_jobs import ExampleJob

pytestmark = pytest.mark.torch

STEPS, SAVE_EVERY, KILLED_AFTER = 40, 10, 13


@pytest.fixture
def job(model, tokenizer):
    job = ExampleJob("pretrain_text", f"--tokenizer={model}", f"--steps={STEPS}", f"--save-every={SAVE_EVERY}")
    job.example.AutoTokenizer.from_pretrained(model)  # so that the ranks inherit what it imports
    return job


def steps_in(out):
    """From "step 1 batch 0123abcd loss 4.1 held-out 4.2": the step and the batch, and the losses."""
    rows = [line.split()[1::2] for line in (out / "log").read_text().splitlines(keepends=True) if line.endswith("\n")]
    return [(int(row[0]), row[1]) for row in rows], [[float(loss) for loss in row[2:]] for row in rows]


def run_to_end(job, ranks, out):
    job.run(ranks, out)
    return steps_in(out)


def test_killed_on_2_ranks_and_resumed_on_1_and_on_4_it_sees_the_same_global_batches(tmp_path, job):
    batches, losses = run_to_end(job, 2, tmp_path / "unbroken")
    assert len({batch for _, batch in batches}) == STEPS
    assert max(losses[-1]) < losses[0][0] - 0.5

    killed = tmp_path / "killed"
    with job.started(2, killed) as processes:
        while len(steps_in(killed)[0]) < KILLED_AFTER:
            assert processes[0].is_alive()
            time.sleep(0.005)
    assert processes[0].exitcode == -signal.SIGKILL
    before, _ = steps_in(killed)
    assert before == batches[: len(before)]

    for ranks in 1, 4:
        after, later_losses = run_to_end(job, ranks, shutil.copytree(killed, tmp_path / f"on-{ranks}"))
        saved = STEPS - len(after)
        assert SAVE_EVERY <= saved <= len(before) < STEPS
        assert after == batches[saved:]
        assert later_losses[-1] == pytest.approx(losses[-1], abs=0.02)
