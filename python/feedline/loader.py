"""The loader: shards in, batches of numpy arrays out."""

from __future__ import annotations

import atexit
import json
import operator
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Self

from feedline import _core as core
from feedline import _ranks, _trainers
from feedline._config import Config, ConfigText, Fields, Files, State, config_for, config_text, state_text
from feedline._stream import Rules, Stream
from feedline.errors import ConfigError
from feedline.ragged import Ragged

__all__ = ["Batch", "Config", "Loader", "State", "config_for", "load", "plan"]

Batch = dict[str, Any]

_FOR_A_DATA_LOADER = "For a DataLoader or a trainer, open it with feedline.torch.load or feedline.torch.Loader."


class Loader:
    """An iterable of batches, each a dict from output names to numpy arrays or Ragged.

    `config` is a dict or the path of a JSON file, and `state` an earlier `state_dict()`. A second `for` goes on from
    where the first broke off, or starts the next pass if that one's last batch has been delivered. With `restart`,
    every `for` gives the same pass from its start.

    Inside the workers of a torch DataLoader, the workers take the steps in turn, so that no row repeats. Pass
    `split_workers=False` if each worker's config already gives it rows of its own.
    """

    def __init__(
        self, config: Config, state: State | None = None, *, restart: bool = False, split_workers: bool = True
    ) -> None:
        self._open(config_text(config), state, Rules(restart, split_workers))

    def _open(self, text: ConfigText, state: State | None, rules: Rules, group: Any = None) -> None:
        if not isinstance(rules.restart, bool):
            raise ConfigError(f"restart is {rules.restart!r}, but must be True or False.")
        _ranks.current(group).set_in(text)
        text.rank_may_follow = any(name in sys.modules for name in _trainers.LIGHTNING)
        self._adopt(Stream(text, state_text(state), rules))
        for warning in self._stream.core.warnings():
            warnings.warn(warning, stacklevel=3)

    def _adopt(self, stream: Stream) -> None:
        self._stream = stream
        self._warned = False
        self.stage = stream.core.stage()
        """The stage of the last batch delivered."""
        _open_loaders.add(self)

    def __iter__(self) -> Iterator[Any]:
        _trainers.on_iter(self._stream)
        self._stream.begin()
        overridden = type(self).__next__ is not Loader.__next__
        return _Pass(None, self.__next__) if overridden else _Pass(self._stream.core, self._next)

    def __next__(self) -> Any:
        for batch in self._stream.shortcut:  # unlike after a call, no signal handler runs before the return
            return batch
        return self._next()

    def _next(self) -> Any:
        if not self._stream.ready:
            self._stream.enter_process()
        while True:
            ticket, batch, stage, _, _, warning = self._oldest()
            if warning and not self._warned:
                self._warned = True
                warnings.warn(warning, stacklevel=3)
            try:
                if not self._deliver(ticket):
                    continue  # another thread has taken this batch, or has moved the loader
                if stage is not None:
                    self.stage = stage
                    self._open_shortcut(stage)
            except BaseException:  # from a signal handler, just before or after the position moved
                self._stream.core.cancel_delivery(ticket)
                raise
            if stage is None:
                raise StopIteration
            return batch

    def _open_shortcut(self, stage: int) -> None:
        """Lets the native loader deliver the rest of this stage's batches by itself."""
        self._stream.core.open_shortcut(stage, Ragged, None)

    def _oldest(self) -> core.Fetched:
        """The batch after the last one delivered. Until that is delivered too, every call gives it again."""
        return self._stream.core.peek(Ragged)

    def _deliver(self, ticket: int) -> bool:
        return self._stream.core.deliver(ticket)

    def __len__(self) -> int:
        """The steps of this pass, counted from its start. They are the same on every rank."""
        _trainers.on_len(self._stream)
        steps = self.steps
        if steps is None:
            raise TypeError(f"The loader has no len(), as a stage is infinite. {self._advice}".strip())
        return steps

    _advice = _FOR_A_DATA_LOADER

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(f"A loader gives its batches in order, and can't be indexed. {self._advice}".strip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> Any:
        return (self._stream,)

    def __setstate__(self, saved: Any) -> None:
        self._adopt(saved[0])

    @property
    def memory_bound(self) -> int:
        """The most bytes that the loader and the two newest batches add to the process."""
        return self._stream.core.memory_bound()

    @property
    def steps(self) -> int | None:
        """The steps of this pass, or None while a stage without end remains."""
        return self._stream.core.steps()

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` give pass `epoch`, counted from 0. A position already inside that pass is kept."""
        if not 0 <= operator.index(epoch) < 2**64:
            raise ConfigError(f"There is no pass {epoch}: passes count from 0.")
        if _trainers.means_set_epoch(self._stream):
            self._stream.set_pass(operator.index(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered. It is small, JSON-safe and the same on every rank."""
        text, exact = self._stream.state()
        if not exact:
            warnings.warn(
                "This loader is read by workers whose batches it can't count, so its state is only the start of their "
                "current pass. For an exact state, iterate over the loader itself or over DataLoader(loader, "
                "batch_size=None). With a StatefulDataLoader, save that one's state_dict().",
                stacklevel=2,
            )
        state = self._state_from(text)
        return state | {"skip": self._stream.core.steps_before_turn()} if self._stream.worker() else state

    def _state_from(self, text: str) -> dict[str, Any]:
        return _parsed(text)

    def load_state_dict(self, state: State) -> None:
        self._stream.load(state_text(state) or " ", state.get("skip") if isinstance(state, Mapping) else None)
        self._stream.core.close_shortcut()
        self.stage = self._stream.core.stage()
        _trainers.on_load(self._stream)

    def advance(self) -> None:
        """Ends the current stage after the last batch delivered. Every rank must call it at the same step."""
        self._stream.advance()

    def plan(self) -> dict[str, Any]:
        """The bound item by item, the steps, the outputs and the read amplification."""
        return _parsed(self._stream.core.plan())

    def stats(self) -> dict[str, Any]:
        """Memory, rows by source, and where the time went. The position is that of the last batch delivered."""
        return _parsed(self._stream.core.stats())

    def explain(self, step: int) -> dict[str, Any]:
        """The source, shard and row of each row of a step of this pass, on all ranks. It reads no data."""
        if not 0 <= step < 2**64:
            raise ConfigError(f"There is no step {step}: steps count from 0.")
        return _parsed(self._stream.core.explain(step))

    def close(self) -> None:
        """Stops the threads and frees the buffers. Batches stay valid."""
        self._stream.core.close()


class _Pass(core.Batches):
    """An iterator that stays ended, and unlike a generator can go on after an error."""

    def __init__(self, source: core.Loader | None, take: Callable[[], Any]) -> None:
        super().__init__(source)
        self._take: Callable[[], Any] | None = take

    def detour(self) -> Any:
        if self._take is None:
            raise StopIteration
        try:
            return self._take()
        except StopIteration:
            self._take = None
            self.leave_shortcut()
            raise


def load(
    files: Files = None,
    batch_size: int | None = None,
    shuffle: bool | str | Mapping[str, int] = False,
    *,
    fields: Fields = None,
    state: State | None = None,
    restart: bool = False,
    **options: Any,
) -> Loader:
    """A Loader over one source: paths, folders, globs or URIs. Batches have 64 rows unless told otherwise.

    `options` are the config's source, stage and top-level keys, in snake_case or camelCase: `seed=1`, `drop_last=True`.
    """
    return Loader(config_for(files, batch_size, shuffle, fields=fields, **options), state, restart=restart)


def plan(config: Config, state: State | None = None) -> dict[str, Any]:
    """What a Loader would do with this config, from the footers alone."""
    text = config_text(config)
    _ranks.current().set_in(text)
    return _parsed(core.Loader(text, state_text(state)).plan())


def _parsed(text: str) -> dict[str, Any]:
    return dict(json.loads(text))


_open_loaders: weakref.WeakSet[Loader] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """No thread may be decoding while the libraries that it calls are torn down."""
    for loader in list(_open_loaders):
        loader.close()
