"""Turns the native loader's batches into tensors, and transforms, pins or sends them."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch

from feedline import _core as core
from feedline import ragged
from feedline.torch.device import Sender
from feedline.torch.skipping import Attempt

Transform = Callable[[dict[str, Any]], Any]


class Ragged(ragged.Ragged):
    """A feedline.Ragged whose values and offsets are tensors. Strings and bytes stay on the CPU."""

    __slots__ = ()

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        return self._map(lambda part: part.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        return self._map(lambda part: part.pin_memory())

    def _map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(change(self.values), change(self.offsets)) if self._numeric() else self

    def _numeric(self) -> bool:
        return self.kind == "array" and (not isinstance(self.values, Ragged) or self.values._numeric())

    def _row(self, start: int, stop: int) -> Any:
        if self.kind == "array":
            return self.values[start:stop]
        data = self.values[start:stop].numpy().tobytes()
        return data.decode() if self.kind == "str" else data


@dataclass(frozen=True)
class Options:
    transform: Transform | None
    pin: bool
    device: Any
    workers: int

    @property
    def sends(self) -> bool:
        """Whether batches go to the device as they are. A transform's results have no one buffer to send."""
        return self.transform is None and self.device is not None and self.device.type == "cuda"


class Maker:
    """Finishes batches, on any thread. It doesn't refer to the Loader, so its threads don't keep that alive."""

    def __init__(self, source: core.Loader, options: Options) -> None:
        self._options = options
        plan = json.loads(source.plan())
        self._skips = plan["on_error"] == "skip" and options.transform is not None
        self._bf16 = [
            {output["name"] for output in stage["outputs"] if output["dtype"] == "bf16"} for stage in plan["stages"]
        ]
        self._seconds: dict[int, float] = {}  # each thread adds to its own
        self._sender = Sender(options.pin) if options.sends else None

    def close(self) -> None:
        if self._sender:
            self._sender.close()

    @property
    def transform_seconds(self) -> float:
        return sum(list(self._seconds.values()))

    def only_wraps(self, stage: int) -> bool:
        """Whether torch.from_numpy is all that a stage's arrays need."""
        options = self._options
        return options.transform is None and options.device is None and not options.pin and not self._bf16[stage]

    def finish(self, fetched: core.Fetched, cuda_index: int | None = None) -> core.Fetched:
        """`cuda_index` is for a thread other than the caller's, which would otherwise be on device 0."""
        ticket, arrays, stage, number, step, warning = fetched
        if stage is None:
            return fetched
        if cuda_index is not None:
            torch.cuda.set_device(cuda_index)
        batch = {name: _tensors(value, name in self._bf16[stage]) for name, value in arrays.items()}
        if self._sender:
            sent = self._sender.send(_owner_of(arrays), batch, self.cuda_index() or 0)
            return ticket, sent, stage, number, step, warning
        make = partial(self._make, number=number, step=step)
        return ticket, Attempt(batch, make) if self._skips else make(batch), stage, number, step, warning

    def _make(self, batch: Any, number: int, step: int) -> Any:
        if self._options.transform is not None:
            batch = self._transform(self._options.transform, batch, number, step)
        return call_each(batch, "pin_memory") if self._options.pin else batch

    def cuda_index(self) -> int | None:
        """The device that the caller works on, unless nothing here has reason to start CUDA."""
        device = self._options.device
        on_cuda = device is not None and device.type == "cuda"
        if on_cuda and device.index is not None:
            return int(device.index)
        return int(torch.cuda.current_device()) if on_cuda or self._options.pin or torch.cuda.is_initialized() else None

    def _transform(self, transform: Transform, batch: dict[str, Any], number: int, step: int) -> Any:
        start = time.perf_counter()
        try:
            try:
                return transform(batch)
            except StopIteration as error:  # which would pass for the end of the data
                raise RuntimeError("The transform raised StopIteration.") from error
        except Exception as error:
            error.add_note(
                f"The transform failed on step {step} of pass {number}. loader.explain({step}) has its rows."
            )
            raise
        finally:
            thread = threading.get_ident()
            self._seconds[thread] = self._seconds.get(thread, 0) + time.perf_counter() - start


def _owner_of(arrays: dict[str, Any]) -> object:
    first = next(value for value in arrays.values() if not isinstance(value, int))
    return (first.offsets if isinstance(first, ragged.Ragged) else first).base


def _tensors(value: Any, bf16: bool) -> Any:
    if isinstance(value, int):
        return value
    if isinstance(value, ragged.Ragged):
        return Ragged(_tensors(value.values, bf16), torch.from_numpy(value.offsets), value.kind)
    return torch.from_numpy(value.view("int16")).view(torch.bfloat16) if bf16 else torch.from_numpy(value)


def call_each(value: Any, method: str, *args: Any, **options: Any) -> Any:
    """Calls a method of everything that has it, inside dicts, lists and tuples."""
    if hasattr(value, method):
        return getattr(value, method)(*args, **options)
    if isinstance(value, Mapping):
        return {key: call_each(item, method, *args, **options) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [call_each(item, method, *args, **options) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value
