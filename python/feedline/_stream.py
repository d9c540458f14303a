"""A native loader, and where each iteration over it starts: in this process, or in a DataLoader's workers."""

import json
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from feedline import _core as core
from feedline import _ranks
from feedline._config import ConfigText
from feedline._workers import Count, Round, Rounds, current_worker, is_spawning
from feedline.errors import ConfigError, Error


class Rules(NamedTuple):
    restart: bool = False  # every iteration gives the same pass from its start
    split_workers: bool = True
    workers_go_on: bool = True  # after a break, persistent workers finish their pass before they start another


class _Shortcut(core.Batches):
    """Ends at the first batch that can't take the shortcut, and may be iterated again."""

    def detour(self) -> NoReturn:
        raise StopIteration


class Stream:
    """What a Loader's `iter()`, `set_epoch()` and `load_state_dict()` do. The arithmetic is the native loader's."""

    def __init__(self, text: ConfigText, state: str, rules: Rules, rounds: Rounds | None = None) -> None:
        self.text = text
        self.rules = rules
        self.core = core.Loader(text, state)
        self.shortcut = _Shortcut(self.core)
        self.given = state
        """The state that the user passed, if any."""
        self.untouched = True
        """Nothing has moved the loader since it opened, or since it was given that state."""
        self.trainer: weakref.ref[Any] | None = None
        """The trainer whose training data this is, or last was."""
        self.under_trainer = False
        """A trainer counts its epochs itself, so after a resume from a pass's last batch it wants the next pass."""
        self.held = 0
        """How many delivered batches the framework that iterates holds back from its user."""
        self.before_move: Callable[[], None] = lambda: None
        """Stops whatever reads ahead."""
        self.ready = False
        """In this process, the rank has been checked and a worker's turns are set."""
        self._rounds = rounds or Rounds()
        self._count: Count | None = None
        self._mark = self.core.state()  # the start of this pass, or wherever the user has put the loader since
        self._placed = False  # in a worker: it was given a position of its own for its next iteration
        _streams.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        text = replace(self.text)
        if is_spawning():
            self._check_rank()
            self.before_workers_start()
        elif text.rank_source in _ranks.FOUND:
            _ranks.NONE.set_in(text)
        state = self.given if self.untouched else self.core.state()
        extras = {"given": self.given, "untouched": self.untouched, "under_trainer": self.under_trainer}
        if not self.untouched:
            extras["_mark"] = self._mark
        return _unpickle, (text, state, self.core.pass_is_over(), self.rules, self._rounds), extras

    def copy_for_evaluation(self, rank: _ranks.Rank) -> "Stream":
        """The first pass of the same config, with every row once and in order, again and again."""
        text = replace(self.text, evaluating=True)
        rank.set_in(text)
        return Stream(text, "", self.rules._replace(restart=True))

    def before_workers_start(self) -> None:
        self._rounds.share()
        count = Count.of_starting_iterator(lambda dataset: getattr(dataset, "_stream", None) is self)
        self._count = count or self._count  # a fork for anything else leaves it

    def worker(self) -> Any:
        return current_worker() if self.rules.split_workers else None

    def begin(self) -> None:
        """Moves to where a new iteration starts."""
        self._check_rank()
        if worker := self.worker():
            self._join_round(worker)
        else:
            self._follow_workers()
            self._rounds.restart(None)
            self._start_pass()
        self.ready = True

    def enter_process(self) -> None:
        """Gets ready for `next()` in a process that hasn't called `iter()`."""
        self._check_rank()
        self.untouched = False
        if (worker := self.worker()) and not self._placed:
            self.core.take_turns(worker.id, worker.num_workers)
        self.ready = True

    def state(self) -> tuple[str, bool]:
        """The position after the last batch that the user got, and whether it is exact."""
        if not self.worker() and (newest := self._rounds.newest()):
            return self._state_of_workers(newest)
        if self.held > 1 and not self.core.pass_is_over():
            raise Error(
                "accelerate has taken batches ahead for its other processes, so the loader's state would skip them. "
                "Write: loader = feedline.accelerate.prepare(accelerator, loader), and leave its world_size out."
            )
        return self.core.state_before_last_batch() if self.held else self.core.state(), True

    def load(self, state: str, turn: int | None = None) -> None:
        """`turn` is what a worker saved beside its state: the steps before its next."""
        self.before_move()
        self.core.load_state(state)
        if turn is None and self.worker():
            self.core.next_pass()
        self._moved(turn)
        self.given, self.untouched = state, True

    def set_pass(self, number: int) -> None:
        self.before_move()
        if not self.worker():
            self._follow_workers()
        elif self.ready:  # a persistent worker, whose peers stand at other steps
            self.core.end_pass()
        self.core.set_pass(number)
        self.under_trainer = False  # the caller knows its epoch, so the rest of that pass may well be empty
        self._moved()

    def seek(self, number: int, steps: int) -> None:
        """Moves to `steps` steps after the start of a pass."""
        self.set_pass(number)
        self.core.restart_pass()
        self.core.skip(steps)
        self._moved()

    def advance(self) -> None:
        if self.worker() or self._rounds.newest():
            raise Error(
                "advance() can't reach DataLoader workers. Iterate over the loader itself, or set num_workers=0."
            )
        self.before_move()
        self.core.advance()
        self._moved()

    def forget_peeks(self) -> None:
        """Takes back the batches of a pass that was broken off, so that a trainer's first epoch is whole."""
        if not self.untouched and not self.core.pass_is_over():
            self.before_move()
            self.core.load_state(self._mark)
        self._rounds.restart(self.core.state())

    def release_held(self) -> None:
        """Takes back the batch that a framework took ahead, and then dropped with its iterator."""
        if self.held:
            self.before_move()
            self.core.take_back()
        self.held = 0

    def join(self, rank: _ranks.Rank) -> None:
        """Takes the rank that a trainer has for this process, unless the user chose one."""
        own, world_size, source = self.core.rank()
        if source.startswith("config") or source == _ranks.GROUP:
            return
        rank.set_in(self.text)
        if (own, world_size) == (rank.rank, rank.world_size) and source != "unknown":
            return
        # The lanes and the global batch follow from the world size, so only the number of the pass carries over.
        self.before_move()
        number = json.loads(self.core.stats())["pass"] + self.core.pass_is_over()
        before, self.core = self.core, core.Loader(self.text, self.given)
        self.shortcut = _Shortcut(self.core)
        before.close_shortcut()
        before.close()
        if not self.untouched:
            self.core.set_pass(number)
        self._mark = self.core.state()
        if not self.worker():
            self._rounds.restart(self._mark)

    def _moved(self, turn: int | None = None) -> None:
        self.untouched = False
        self._mark = self.core.state()
        if worker := self.worker():
            self.core.take_turns(worker.id if turn is None else turn, worker.num_workers)
            self._placed = True
        else:
            self._rounds.restart(self._mark)

    def _check_rank(self) -> None:
        _, planned, source = self.core.rank()
        if self.text.world_size != 0 or source.startswith("config"):
            return
        job = _ranks.current()
        if job is not _ranks.NONE and job.world_size != planned:
            raise ConfigError(
                f"The loader was opened for a world size of {planned}, but {job.source} now has {job.world_size} "
                "ranks, which would read the same rows. Open it after init_process_group(), or whatever else joins the "
                "job. If this process should read all the rows, open it with world_size=1."
            )

    def _start_pass(self) -> None:
        self.untouched = False
        if not (self.rules.restart or self.core.pass_is_over() or (self.under_trainer and self.core.at_pass_end())):
            self.core.next_pass()  # which only finds out whether the loader is closed
            return
        self.before_move()
        if self.rules.restart:
            self.core.restart_pass()
        else:
            self.core.end_pass()
            self.core.next_pass()
        self._mark = self.core.state()

    def _follow_workers(self) -> None:
        """Moves to the end of the pass that workers have started since this process last moved."""
        if newest := self._rounds.newest():
            self.before_move()
            self.core.load_state(newest.state)
            self.core.end_pass()

    def _state_of_workers(self, newest: Round) -> tuple[str, bool]:
        read_ahead = self.under_trainer and self.core.steps() is None
        if self._count is None or read_ahead or (steps := self._count.steps_in(newest)) is None:
            return newest.state, False
        self.before_move()
        self.core.load_state(newest.state)
        self.core.skip(steps)
        if self._count.exhausted and self.core.at_pass_end():
            self.core.end_pass()
        return self.core.state(), True

    def _join_round(self, worker: Any) -> None:
        persistent = self.ready

        def decide(last: Round | None) -> Round:
            if self._placed:
                return Round(self.core.state())
            may_go_on = persistent and self.rules.workers_go_on and not self.rules.restart
            if last and last.joined and may_go_on and not self.core.at_pass_end():
                return Round(last.state, goes_on=True)
            if last:
                self.core.load_state(last.state)
            if last and last.joined:
                self.core.end_pass()
            self._start_pass()
            return Round(self.core.state())

        self.before_move()
        mine = self._rounds.join(worker, decide)
        if not self._placed and not (mine.goes_on and persistent):
            self.core.load_state(mine.state)
            self.core.take_turns(worker.id, worker.num_workers)
        self._placed = False


def _unpickle(text: ConfigText, state: str, pass_is_over: bool, rules: Rules, rounds: Rounds) -> Stream:
    if text.world_size == 0:
        _ranks.current().set_in(text)
    stream = Stream(text, state, rules, rounds)
    if pass_is_over:
        stream.core.end_pass()
    return stream


_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


def _before_fork() -> None:
    if "torch.utils.data" in sys.modules:
        for stream in list(_streams):
            stream.before_workers_start()


def _in_child() -> None:
    for stream in list(_streams):
        stream.ready = False


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
