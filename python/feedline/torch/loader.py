"""A loader whose batches hold tensors."""

from __future__ import annotations

import time
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from feedline import _core as core
from feedline import loader as plain
from feedline._config import Config, Fields, Files, State, config_for, config_text
from feedline._ranks import Rank
from feedline._stream import Rules, Stream
from feedline.errors import ConfigError
from feedline.torch.ahead import Prefetcher
from feedline.torch.batches import Maker, Options, Ragged, Transform, call_each
from feedline.torch.device import Sent
from feedline.torch.skipping import Attempt, good_batch_ahead

_MOST_AHEAD = 1024


class Loader(plain.Loader, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """A feedline.Loader whose batches hold tensors. Iterate over it directly: it needs no DataLoader.

    Unless the config gives them, the rank and world size are those of `group`, or of torch.distributed's default group.

    `transform` takes a batch and returns anything. It runs on `workers` threads, as does pinning, and its results come
    in order. Up to `ahead` batches are made before the caller asks, and one more for each further worker. With
    `ahead=0` all this runs on the caller's thread. Without a transform, the copy to a CUDA `device` starts ahead too.
    With one, it comes last.
    """

    _advice = ""

    def __init__(
        self,
        config: Config,
        state: State | None = None,
        *,
        transform: Transform | None = None,
        workers: int = 1,
        ahead: int = 2,
        pin_memory: bool = False,
        device: Any = None,
        group: Any = None,
        restart: bool = False,
        split_workers: bool = True,
    ) -> None:
        if transform is not None and not callable(transform):
            raise ConfigError(f"transform must be a function of a batch, not {type(transform).__name__}.")
        if not isinstance(ahead, int) or not 0 <= ahead <= _MOST_AHEAD:
            raise ConfigError(f"ahead is {ahead!r}, but must be a number of batches from 0 to {_MOST_AHEAD}.")
        if not isinstance(workers, int) or not 0 <= workers <= _MOST_AHEAD:
            raise ConfigError(f"workers is {workers!r}, but must be a number of threads from 0 to {_MOST_AHEAD}.")
        if workers > 1 and ahead == 0:
            raise ConfigError(f"workers is {workers}, but ahead=0 asks for no threads. Leave one of them out.")
        device = None if device is None else torch.device(device)
        if device is not None and device.type == "cuda" and not torch.cuda.is_available():
            raise ConfigError(f"The device is {device}, but PyTorch finds no CUDA device. Leave `device` out.")
        if pin_memory and not torch.cuda.is_available():
            warnings.warn("pin_memory is ignored, as PyTorch finds no CUDA device.", stacklevel=2)
            pin_memory = False
        self._options = Options(transform, pin_memory, device, workers)
        text = config_text(config)
        if (transform is not None or pin_memory or self._options.sends) and ahead and workers:
            text.extra_batches = ahead + workers - 1
        self._open(text, state, Rules(restart, split_workers, workers_go_on=False), group)

    def _adopt(self, stream: Stream) -> None:
        super()._adopt(stream)
        self._maker = Maker(stream.core, self._options)
        self._ahead = Prefetcher()
        self._waited = 0.0
        self._last_good: dict[str, Any] | None = None
        self._transformed = 0  # the ticket of the last batch that was given to a transform on the caller's thread
        stream.before_move = self._ahead.stop
        weakref.finalize(self, self._ahead.close).atexit = False

    def __getstate__(self) -> Any:
        return self._stream, self._options

    def __setstate__(self, saved: Any) -> None:
        self._options = saved[1]
        self._adopt(saved[0])

    def __iter__(self) -> Iterator[Any]:
        if self._stream.worker() and (self._options.device is not None or self._options.pin):
            raise ConfigError("device and pin_memory don't work in a DataLoader's workers. Set num_workers=0.")
        return super().__iter__()

    def stats(self) -> dict[str, Any]:
        stats = super().stats()
        stats["wait_seconds"] += self._waited
        stats["transform_seconds"] = self._maker.transform_seconds
        return stats

    def close(self) -> None:
        super().close()
        self._ahead.close()
        self._maker.close()

    def _copy_for_evaluation(self, rank: Rank, transform: Transform | None) -> Loader:
        copy = Loader.__new__(Loader)
        copy.__setstate__((self._stream.copy_for_evaluation(rank), replace(self._options, transform=transform)))
        return copy

    def _state_from(self, text: str) -> dict[str, Any]:
        """torch.distributed.checkpoint flattens dicts and lists, and loads only the keys that the fresh state has. As
        one value, a state still loads when its stages and sources have changed in number.
        """
        return {"feedline": text}

    def _open_shortcut(self, stage: int) -> None:
        if self._maker.only_wraps(stage):
            self._stream.core.open_shortcut(stage, Ragged, torch.from_numpy)
        else:
            self._stream.core.close_shortcut()

    def _oldest(self) -> core.Fetched:
        stream, options = self._stream, self._options
        # A DataLoader's worker is itself ahead of the caller, so one thread more would gain nothing there.
        threaded = stream.text.extra_batches != 0 and (options.workers > 1 or not stream.worker())
        fetched = None if threaded else self._peek_unwritten()
        start = time.perf_counter()
        try:
            fetched = self._from_threads() if fetched is None else self._maker.finish(fetched)
            if isinstance(fetched[1], Attempt):
                fetched = fetched[0], self._settle(fetched), *fetched[2:]
            if isinstance(fetched[1], Sent):
                return fetched[0], fetched[1].receive(), *fetched[2:]
            if options.device is None:
                return fetched
            return fetched[0], call_each(fetched[1], "to", options.device, non_blocking=options.pin), *fetched[2:]
        finally:
            self._waited += time.perf_counter() - start

    def _settle(self, fetched: core.Fetched) -> Any:
        """The transform's result, or if it raised, its result for the last good batch with no row valid."""
        ticket, attempt, _, number, step, _ = fetched
        if attempt.error is None:
            self._last_good = attempt.batch
            return attempt.result
        if self._last_good is None:
            self._ahead.stop()
            self._last_good = good_batch_ahead(self._stream.core, self._maker.finish)  # the ticket is then void
        if self._last_good is None:
            raise attempt.error
        filler = attempt.filler(self._last_good)
        self._stream.core.skip_fetched(ticket, f"step {step} of pass {number}: the transform raised {attempt.error!r}")
        return filler

    def _peek_unwritten(self) -> core.Fetched:
        """A transform may write to its batch, so one that it has had, and that wasn't delivered, is read again."""
        fetched = super()._oldest()
        if self._options.transform is not None and fetched[0] == self._transformed:
            self._stream.core.drop_fetched()
            fetched = super()._oldest()
        self._transformed = fetched[0]
        return fetched

    def _from_threads(self) -> core.Fetched:
        if not self._ahead.running:
            finish = partial(self._maker.finish, cuda_index=None if self._stream.worker() else self._maker.cuda_index())
            self._ahead.start(self._stream.core, finish, self._options.workers, self._stream.text.extra_batches)
        return self._ahead.oldest()

    def _deliver(self, ticket: int) -> bool:
        delivered = super()._deliver(ticket)
        if delivered:
            self._ahead.pop(ticket)
        else:
            self._ahead.stop()  # what it has made is of an earlier position
        return delivered


def load(
    files: Files = None,
    batch_size: int | None = None,
    shuffle: bool | str | Mapping[str, int] = False,
    *,
    fields: Fields = None,
    state: State | None = None,
    transform: Transform | None = None,
    workers: int = 1,
    ahead: int = 2,
    pin_memory: bool = False,
    device: Any = None,
    group: Any = None,
    restart: bool = False,
    **options: Any,
) -> Loader:
    """feedline.load, with the arguments of feedline.torch.Loader."""
    return Loader(
        config_for(files, batch_size, shuffle, fields=fields, **options),
        state,
        transform=transform,
        workers=workers,
        ahead=ahead,
        pin_memory=pin_memory,
        device=device,
        group=group,
        restart=restart,
    )
