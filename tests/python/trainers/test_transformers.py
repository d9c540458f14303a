"""feedline.transformers.Trainer beyond plain epochs."""

from types import SimpleNamespace

import feedline
import feedline.torch
import feedline.transformers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
import torch
import transformers
from feedline.transformers import Trainer
from support.numbered import flat
from support.ranks import global_batches, on_ranks
from training_jobs import (
    ROWS,
    STEPS,
    TransformersModel,
    passes,
    train_loader,
    training_arguments,
    validation_loader,
)

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]

RAGGED = [{"name": "input_ids", "shape": [-1]}, "label", "note"]


def train(loader, folder, resume=None, world_size=1, callbacks=(), **options):
    def run():
        model, own = TransformersModel(), loader()
        trainer = Trainer(model, training_arguments(folder, **options), train_dataset=own, callbacks=list(callbacks))
        trainer.train(resume_from_checkpoint=resume)
        return model.record.batches, own.stats()["batches"], trainer.state.epoch

    batches, counts, epochs = zip(*on_ranks(world_size, run), strict=True)
    return SimpleNamespace(batches=global_batches(batches), decoded=counts[0], epoch=epochs[0])


def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0}, "<pad>"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")


@pytest.mark.parametrize("length", [{}, {"infinite": True}], ids=["passes", "endless"])
def test_a_resume_decodes_nothing_to_skip_it_on_any_world_size(data, tmp_path, length):
    options = {"max_steps": 7, "gradient_accumulation_steps": 5, "save_strategy": "steps", "save_steps": 4}
    unbroken = train(lambda: train_loader(data, **length), tmp_path, world_size=2, **options)
    done = 20 if length else STEPS + 5  # an epoch of 12 batches takes steps of 5, 5 and 2
    resumed = train(lambda: train_loader(data, **length), tmp_path, str(tmp_path / "checkpoint-4"), **options)
    assert resumed.batches == unbroken.batches[done:] != []
    assert (resumed.decoded, resumed.epoch) == (len(resumed.batches), unbroken.epoch)


def test_a_checkpoint_without_a_loaders_state_resumes_by_the_trainers_counts(data, tmp_path):
    train(lambda: train_loader(data), tmp_path, max_steps=17, save_strategy="steps", save_steps=17)
    ignoring = train(lambda: train_loader(data), tmp_path, True, max_steps=20, ignore_data_skip=True)
    assert ignoring.batches == passes(data, 2)[1][:3]
    (tmp_path / "checkpoint-17" / "feedline_state.json").unlink()
    resumed = train(lambda: train_loader(data), tmp_path, True, num_train_epochs=3)
    assert (resumed.batches, resumed.decoded) == (flat(passes(data, 3))[17:], 3 * STEPS - 17)


def test_a_checkpoint_in_mid_step_resumes_at_the_steps_start(data, tmp_path):
    class SaveInMidStep(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **others):
            if state.global_step == 2:
                trainers[0]._save_checkpoint(trainers[0].model, trial=None)  # as enable_jit_checkpoint does on SIGTERM

    trainers = []

    def run():
        arguments = training_arguments(tmp_path, max_steps=4, gradient_accumulation_steps=2)
        model = TransformersModel()
        trainers.append(Trainer(model, arguments, train_dataset=train_loader(data), callbacks=[SaveInMidStep()]))
        trainers[0].train()

    on_ranks(1, run)
    resumed = train(lambda: train_loader(data), tmp_path, True, max_steps=4, gradient_accumulation_steps=2)
    assert resumed.batches == passes(data, 1)[0][4:8]


def test_a_look_at_the_loader_before_train_costs_nothing(data, tmp_path):
    def looked_at():
        next(iter(loader := train_loader(data)))
        return loader

    assert train(looked_at, tmp_path, num_train_epochs=1).batches == passes(data, 1)[0]


@pytest.mark.parametrize(("world_size", "batch"), [(1, 8), (2, 5), (2, 4), (3, 30)])
def test_evaluation_and_prediction_have_every_row_once_and_in_order(data, tmp_path, world_size, batch):
    """Of 21 rows, the last batch leaves a rank with fewer than another, or with none."""

    def run():
        loader = feedline.torch.load(data / "validation", batch, transform=lambda rows: rows | {"id": rows["id"] * 2})
        arguments = training_arguments(tmp_path, per_device_eval_batch_size=3)
        trainer = Trainer(TransformersModel(), arguments, eval_dataset={"a": loader})
        result = trainer.predict(loader)
        return result.predictions.tolist(), result.label_ids.tolist(), trainer.evaluate()["eval_a_loss"]

    for predictions, labels, loss in on_ranks(world_size, run):
        assert (predictions, labels) == (list(range(0, 42, 2)), [n % 2 for n in range(21)])
        assert loss == pytest.approx(20)


def test_ranks_that_share_a_model_report_the_loss_of_one(tmp_path):
    class Shared(Trainer):
        def get_tp_size(self):
            return self.args.world_size

    def run():
        torch.manual_seed(0)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=1000, n_embd=8, n_layer=1, n_head=1))
        loader = feedline.torch.load(
            tmp_path / "0.parquet", 4, fields=["input_ids", {"name": "labels", "from": "input_ids"}]
        )
        return Shared(model, training_arguments(tmp_path)).evaluate(loader)["eval_loss"]

    pq.write_table(pa.table({"input_ids": [[n, n + 1, n + 2] for n in range(10)]}), tmp_path / "0.parquet")
    assert on_ranks(2, run) == pytest.approx(on_ranks(1, run) * 2)


def test_batch_eval_metrics_is_told_of_the_last_batch(data, tmp_path):
    def run():
        seen = []

        def metrics(result, compute_result):
            seen.extend(result.predictions.tolist())
            return {"rows": len(seen)} if compute_result else None

        arguments = training_arguments(tmp_path, batch_eval_metrics=True)
        return Trainer(TransformersModel(), arguments, compute_metrics=metrics).evaluate(validation_loader(data))

    assert [result["eval_rows"] for result in on_ranks(2, run)] == [21, 21]


def test_a_real_model_trains_on_ragged_rows_through_its_tokenizers_collator_and_resumes_to_the_same_weights(
    data, tmp_path
):
    def run(resume):
        torch.manual_seed(0)
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=ROWS + 1, **sizes))
        arguments = training_arguments(tmp_path, num_train_epochs=2, save_strategy="steps", save_steps=15)
        loaders = {"train_dataset": train_loader(data, RAGGED), "eval_dataset": validation_loader(data, RAGGED)}
        trainer = Trainer(model, arguments, processing_class=tokenizer(), **loaders)
        trainer.train(resume)
        return model.classifier.weight.tolist(), trainer.evaluate()["eval_loss"]

    assert on_ranks(1, lambda: run(None)) == on_ranks(1, lambda: run(str(tmp_path / "checkpoint-15")))


def test_stock_collators_take_a_batch_through_collate(data):
    def first(collator, fields):
        return next(validation_loader(data, fields, transform=feedline.torch.collate(collator)))

    padded = first(transformers.DataCollatorWithPadding(tokenizer()), RAGGED[:2])
    assert padded["input_ids"][:2].tolist() == [[1, 0, 0, 0, 0], [2, 2, 0, 0, 0]]
    assert (padded["attention_mask"].sum().item(), padded["labels"].tolist()) == (21, [0, 1] * 4)
    causal = first(transformers.DataCollatorForLanguageModeling(tokenizer(), mlm=False), RAGGED[:1])
    assert causal["labels"][1].tolist() == [2, 2, -100, -100, -100]
    assert first(transformers.DataCollatorWithFlattening(), RAGGED[:1])["position_ids"][0, :4].tolist() == [0, 0, 1, 0]
    stacked = first(torch.utils.data.default_collate, ["id", "note", {"name": "input_ids", "shape": [5], "pad": 0}])
    assert (stacked["input_ids"].shape, stacked["id"].tolist(), stacked["note"][7]) == ((8, 5), [*range(8)], "row 7")


@pytest.mark.parametrize(
    ("options", "world_size", "part"),
    [
        ({"fields": [{"name": "id", "from": "input_ids", "shape": [-1]}, "label"]}, 1, "DataCollatorWithPadding"),
        ({"tail": "pad"}, 1, "Leave `tail` out"),
        ({"world_size": 1}, 2, "Leave its rank, world_size and group out"),
    ],
)
def test_a_loader_that_would_train_on_wrong_rows_is_refused(data, tmp_path, options, world_size, part):
    with pytest.raises(feedline.ConfigError, match=part):
        train(lambda: train_loader(data, **options), tmp_path, world_size=world_size)


def test_other_datasets_work_as_ever_and_an_endless_evaluation_is_refused(data, tmp_path):
    def run():
        rows = [{"id": n, "label": 0} for n in range(16)]
        model = TransformersModel()
        trainer = Trainer(model, training_arguments(tmp_path, num_train_epochs=1), train_dataset=rows)
        trainer.train()
        with pytest.raises(feedline.ConfigError, match="infinite"):
            trainer.evaluate(validation_loader(data, infinite=True))
        return sorted(flat(model.record.batches)), trainer.predict(rows).predictions.tolist()

    assert on_ranks(1, run) == [(list(range(16)), list(range(16)))]


def test_the_stock_trainer_still_takes_a_loader_through_a_collator_that_unwraps_its_batches(data, tmp_path):
    def run():
        model = TransformersModel()
        arguments = training_arguments(tmp_path, num_train_epochs=2, per_device_train_batch_size=1)
        unwrap = lambda batches: {"id": batches[0]["id"], "labels": batches[0]["label"].long()}  # noqa: E731
        transformers.Trainer(model, arguments, unwrap, train_loader(data)).train()
        return model.record.batches

    assert on_ranks(1, run) == [flat(passes(data, 2))]
