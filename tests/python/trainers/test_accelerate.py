"""accelerate beyond plain epochs."""

from itertools import islice
from types import SimpleNamespace

import feedline
import feedline.accelerate
import pytest
from accelerate import Accelerator, DataLoaderConfiguration
from support.numbered import flat
from support.ranks import global_batches, on_ranks
from torch.utils.data import DataLoader
from training_jobs import ROWS, STEPS, VALIDATION_ROWS, passes, train_loader, validation_loader

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def test_gradients_are_synchronised_at_an_epochs_end_and_metrics_lose_the_padding(data):
    def run():
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=5)
        synced = []
        for step, _ in enumerate(feedline.accelerate.prepare(accelerator, train_loader(data)), 1):
            with accelerator.accumulate():
                synced += [step] * accelerator.sync_gradients
        validation = validation_loader(data, restart=True, tail="pad", lanes=1)
        prepared = feedline.accelerate.prepare(accelerator, validation)
        return synced, flat(accelerator.gather_for_metrics(batch["id"]).tolist() for batch in prepared)

    assert on_ranks(2, run) == [([5, 10, STEPS], list(range(VALIDATION_ROWS)))] * 2


def test_deepspeeds_tensor_parallel_ranks_get_the_same_rows(data, monkeypatch):
    def run():
        accelerator = Accelerator(cpu=True)
        plugin = SimpleNamespace(deepspeed_config={"tensor_parallel": {"autotp_size": 2}})
        monkeypatch.setattr(Accelerator, "deepspeed_plugin", plugin)
        return ids(feedline.accelerate.prepare(accelerator, train_loader(data)))

    assert on_ranks(2, run) == passes(data, 1) * 2


def test_batches_move_to_the_accelerators_device(data, monkeypatch):
    def run():
        monkeypatch.setattr(Accelerator, "device", "meta")
        accelerator = Accelerator(cpu=True)
        with pytest.raises(feedline.ConfigError, match="with no DataLoader"):
            feedline.accelerate.prepare(accelerator, DataLoader(train_loader(data)))
        return next(iter(feedline.accelerate.prepare(accelerator, train_loader(data))))["id"].device.type

    assert on_ranks(1, run) == ["meta"]


def test_a_prepared_data_loader_that_reads_ahead_loses_no_batch_at_a_break(data):
    def run():
        batches = Accelerator(cpu=True).prepare(DataLoader(train_loader(data), batch_size=None))
        return ids(islice(batches, 3)) + ids(batches), ids(batches)

    assert list(on_ranks(1, run)[0]) == passes(data, 2)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_data_loader_resumes_in_a_later_pass(data, tmp_path, workers):
    def run(resume):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=True))
        batches = accelerator.prepare(DataLoader(train_loader(data), batch_size=None, num_workers=workers))
        if resume:
            accelerator.load_state(tmp_path)
            return ids(batches) + ids(batches)
        ids(batches)
        ids(islice(batches, 5))
        return accelerator.save_state(tmp_path)

    on_ranks(1, lambda: run(False))
    assert on_ranks(1, lambda: run(True)) == [flat(passes(data, 3))[STEPS + 5 :]]


def test_sharding_by_accelerate_is_refused_but_dispatching_a_loader_of_all_rows_is_not(data):
    def run():
        accelerator = Accelerator(cpu=True)
        whole = train_loader(data, world_size=1, global_batch_size=2)
        batches = iter(accelerator.prepare(DataLoader(whole, batch_size=None)))
        seen = ids(islice(batches, 2))
        if accelerator.is_main_process:
            with pytest.raises(feedline.Error, match=r"feedline\.accelerate\.prepare"):
                whole.state_dict()
        seen += ids(batches)
        accelerator.dataloader_config.dispatch_batches = False
        with pytest.raises(feedline.ConfigError, match=r"feedline\.accelerate\.prepare"):
            ids(accelerator.prepare(DataLoader(train_loader(data), batch_size=None)))
        return seen

    assert sorted(flat(global_batches(on_ranks(2, run)))) == list(range(ROWS))
