"""The Trainer."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

from feedline._ranks import Rank
from feedline.accelerate import data_parallel_rank
from feedline.errors import ConfigError
from feedline.ragged import Ragged
from feedline.torch import Loader, collate
from feedline.transformers.batches import FLATTENED, Batches, EvaluationBatches, TrainingBatches, is_flattened

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(
        f"feedline.transformers needs a newer transformers than {transformers.__version__}. "
        "Run: pip install --upgrade transformers"
    )

STATE_FILE = "feedline_state.json"


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers.Trainer, taking a feedline.torch loader as `train_dataset` or `eval_dataset`, or in `predict`.

    The loader's batch size and order hold, and its state is part of each checkpoint. Other datasets work as ever.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._loader_is_placed = True
        self._state_at_step: tuple[int, dict[str, Any]] | None = None
        self._evaluations: weakref.WeakKeyDictionary[Loader, EvaluationBatches] = weakref.WeakKeyDictionary()

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        if isinstance(loader := self.train_dataset, Loader):
            self._join(loader)
            self._state_at_step = None
            checkpoint = resume_from_checkpoint
            if checkpoint is True:
                checkpoint = get_last_checkpoint(self.args.output_dir)
            saved = checkpoint and not self.args.ignore_data_skip and Path(checkpoint, STATE_FILE).is_file()
            if saved:
                loader.load_state_dict(Path(checkpoint, STATE_FILE).read_bytes())
            elif not checkpoint:
                loader._stream.forget_peeks()
            self._loader_is_placed = bool(saved) or not checkpoint
        return super().train(resume_from_checkpoint, *args, **options)

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return super().get_train_dataloader()
        self._join(self.train_dataset)
        batches = TrainingBatches(self.accelerator, self.train_dataset, self._to_inputs, self._loader_is_placed)
        self._train_batch_size = batches.stages[0]["batch_size"]
        return batches

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, TrainingBatches):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.steps_done = num_batches
        return dataloader

    def get_batch_samples(self, *args: Any, **options: Any) -> Any:
        # A checkpoint on SIGTERM is saved in mid-step, and resumes at that step's start.
        if isinstance(self.train_dataset, Loader):
            self._state_at_step = self.state.global_step, self.train_dataset.state_dict()
        return super().get_batch_samples(*args, **options)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """The first thing that a checkpoint saves, so a checkpoint that is complete has the loader's state."""
        super().save_model(output_dir, _internal_call)
        if _internal_call and output_dir and self.args.should_save and isinstance(self.train_dataset, Loader):
            step, state = self._state_at_step or (None, {})
            state = state if step == self.state.global_step else self.train_dataset.state_dict()
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            Path(output_dir, STATE_FILE).write_text(state["feedline"], encoding="utf-8")

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        return self._evaluation(dataset) if isinstance(dataset, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._evaluation(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def num_examples(self, dataloader: Any) -> int:
        return dataloader.rows if isinstance(dataloader, Batches) else int(super().num_examples(dataloader))

    def evaluation_loop(self, dataloader: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(dataloader, EvaluationBatches):
            return super().evaluation_loop(dataloader, *args, **options)
        # A batch's loss counts once for each of its real rows, so it must be the mean over those rows alone. The
        # Trainer would divide the count of tokens among tensor-parallel ranks, whose counts are no longer summed.
        size = max(stage["batch_size"] for stage in dataloader.stages)
        with (
            _set(self, gather_function=dataloader.gather, get_tp_size=lambda: 1),
            _set(self.args, per_device_eval_batch_size=size, average_tokens_across_devices=False),
        ):
            return super().evaluation_loop(dataloader, *args, **options)

    def _rank(self) -> Rank:
        return data_parallel_rank(self.accelerator, self.get_tp_size() * self.get_cp_size())

    def _join(self, loader: Loader) -> None:
        rank = self._rank()
        loader._stream.join(rank)
        if (world_size := loader.plan()["world_size"]) != rank.world_size:
            raise ConfigError(
                f"The training loader has a world size of {world_size}, but the Trainer has {rank.world_size} "
                "data-parallel ranks. Leave its rank, world_size and group out."
            )

    def _evaluation(self, loader: Loader) -> EvaluationBatches:
        if loader not in self._evaluations:
            self._evaluations[loader] = EvaluationBatches(self.accelerator, loader, self._to_inputs, self._rank())
        return self._evaluations[loader]

    def _to_inputs(self, batch: Any) -> Any:
        """Drops unused columns and collates, as the Trainer does for rows. Stacking is already done."""
        if not isinstance(batch, Mapping):
            return batch
        flattened = is_flattened(batch)
        batch = {name: value for name, value in batch.items() if name != "_valid"}  # a filler copies a good row
        if self.args.remove_unused_columns:
            self._set_signature_columns_if_needed()
            used = {*self._signature_columns, *((*FLATTENED, "position_ids") if flattened else ())}
            batch = {name: value for name, value in batch.items() if name in used}
        if flattened:  # it has no rows to collate
            return batch
        ragged = [name for name, value in batch.items() if isinstance(value, Ragged) and value.kind == "array"]
        pads = type(self.data_collator) is transformers.DataCollatorWithPadding
        if self.data_collator is not transformers.default_data_collator and (ragged or not pads):
            batch = collate(self.data_collator)(batch)
        elif ragged:
            raise ConfigError(
                f'The rows of "{ragged[0]}" differ in length. Give its field a "shape" and a "pad", or give the '
                "Trainer data_collator=transformers.DataCollatorWithPadding(tokenizer)."
            )
        inputs = {"labels" if name in ("label", "label_ids") else name: value for name, value in batch.items()}
        labels = inputs.get("labels")
        if isinstance(labels, torch.Tensor):  # a loss takes these types only
            inputs["labels"] = labels.float() if labels.is_floating_point() else labels.long()
        return inputs


@contextmanager
def _set(target: object, **values: Any) -> Iterator[None]:
    before = {name: getattr(target, name) for name in values}
    vars(target).update(values)
    try:
        yield
    finally:
        vars(target).update(before)
