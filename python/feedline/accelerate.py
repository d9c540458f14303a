"""Prepares a loader for Hugging Face accelerate."""

from collections.abc import Iterator
from typing import Any

from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import send_to_device

from feedline._ranks import Rank
from feedline.errors import ConfigError
from feedline.torch import Loader

__all__ = ["PreparedLoader", "prepare"]


class PreparedLoader(DataLoaderStateMixin):  # type: ignore[misc]
    """A loader's batches on the accelerator's device. Every method of the loader works on this too."""

    def __init__(self, accelerator: Any, loader: Loader) -> None:
        self.loader = loader
        self.gradient_state = accelerator.gradient_state
        self._accelerator = accelerator

    def __iter__(self) -> Iterator[Any]:
        return self._batches(iter(self.loader))

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        if name == "loader":  # while this is being unpickled
            raise AttributeError(name)
        return getattr(self.loader, name)

    def _batches(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Tells `accumulate` and `gather_for_metrics` which batch is the last, as accelerate's own loaders do."""
        self.begin()
        self.remainder = _rows_before_padding(self.loader.plan())
        try:
            for batch in batches:
                self.end_of_dataloader = self.loader._stream.core.pass_is_over()
                yield self._finish(batch)
        finally:
            self.end()

    def _finish(self, batch: Any) -> Any:
        if not self._accelerator.device_placement:
            return batch
        return send_to_device(batch, self._accelerator.device, self._accelerator.non_blocking)


def prepare(accelerator: Any, loader: Loader) -> PreparedLoader:
    """Does for a loader what `accelerator.prepare` does for a DataLoader.

    The loader takes its data-parallel rank, its batches move to the device, and unless it has `restart`, its position
    is part of `accelerator.save_state()`.
    """
    if not isinstance(loader, Loader):
        raise ConfigError(f"prepare takes a loader from feedline.torch, with no DataLoader, not {type(loader)}.")
    loader._stream.join(data_parallel_rank(accelerator, _replicas(accelerator)))
    if not loader._stream.rules.restart:
        accelerator.register_for_checkpointing(loader)
    return PreparedLoader(accelerator, loader)


def _replicas(accelerator: Any) -> int:
    if deepspeed := accelerator.deepspeed_plugin:
        return int(deepspeed.deepspeed_config.get("tensor_parallel", {}).get("autotp_size") or 1)
    parallel = accelerator.parallelism_config
    return int(parallel.tp_size * parallel.cp_size) if parallel else 1


def data_parallel_rank(accelerator: Any, replicas: int) -> Rank:
    """`replicas` neighbouring processes share one model's work, and so need the same rows."""
    return Rank(accelerator.process_index // replicas, accelerator.num_processes // replicas, "accelerate")


def _rows_before_padding(plan: dict[str, Any]) -> int:
    """The real rows of the last global batch, if all its padding comes after them. Otherwise 0."""
    last = plan["stages"][-1]
    padded = last["pads_tail"]
    return int(last["rows"] % last["global_batch_size"]) if padded and plan["lanes"] == 1 and last["rows"] else 0
