"""Where each `for` starts: after a break, a whole pass, a resume, `set_epoch`, an interrupt, or with `restart`."""

import pickle
import warnings
from itertools import islice

import feedline
import numpy as np
import pytest
from support.interrupts import take_under_interrupts
from support.numbered import World, flat, ids_in, job, padded, stage, take

SHARDS = [[40, 7, 60], [1], [], [90, 33]]
IDS = ids_in(0, SHARDS)
WINDOW = {"windowRows": 50, "cursors": 3}


@pytest.fixture
def config(source):
    return job(stage(source(SHARDS), 11, shuffle=WINDOW))


def passes_of(config, count):
    loader = feedline.Loader(config)
    return [take(loader) for _ in range(count)]


def test_a_caller_that_stops_at_len_gets_every_pass(config):
    loader = feedline.Loader(config)
    assert [take(loader, len(loader)) for _ in range(4)] == passes_of(config, 4)


def test_a_resume_from_the_last_batch_first_ends_that_pass_but_a_copy_knows_that_it_is_over(config):
    loader = feedline.Loader(config)
    take(loader, len(loader))
    second = passes_of(config, 2)[1]
    resumed = feedline.Loader(config, loader.state_dict())
    assert [take(resumed), take(resumed)] == [[], second]
    assert take(pickle.loads(pickle.dumps(loader))) == second


def test_restart_gives_the_same_pass_whatever_was_taken_before(config):
    first, second = passes_of(config, 2)
    loader = feedline.Loader(config, restart=True)
    assert [take(loader, steps) for steps in (2, None, len(loader), None)] == [first[:2], first, first, first]
    loader.set_epoch(1)
    assert [take(loader, 3), take(loader), take(loader)] == [second[:3], second, second]
    with pytest.raises(feedline.ConfigError, match="True or False"):
        feedline.Loader(config, restart="no")


def test_set_epoch_goes_to_any_pass_and_keeps_a_position_inside_it(config):
    passes = passes_of(config, 4)
    loader = feedline.Loader(config)
    for epoch in (2, 0, 3, 3, np.int64(1)):
        loader.set_epoch(epoch)
        assert take(loader) == passes[epoch]
    loader.set_epoch(2)
    take(loader, 5)
    for same in (loader, feedline.Loader(config, loader.state_dict())):
        same.set_epoch(2)
        assert take(same) == passes[2][5:]


def test_set_epoch_after_a_resume_from_the_last_batch_repeats_nothing(config):
    loader = feedline.Loader(config)
    take(loader, len(loader))
    for epoch, expected in enumerate([[], passes_of(config, 2)[1]]):
        resumed = feedline.Loader(config, loader.state_dict())
        resumed.set_epoch(epoch)
        assert take(resumed) == expected


@pytest.mark.parametrize("lanes", [1, 4, 12])
def test_set_epoch_reaches_the_state_that_running_there_does(source, lanes):
    small, other = source([[13]]), source([[9, 20]], 1)
    stages = (
        stage([small, other], 12, [3, 1], steps=3),
        stage([other, small], 12, tail="drop"),
        stage(small, 12, steps=2),
    )
    config = job(*stages, lanes=lanes)
    running = feedline.Loader(config)
    for epoch in range(40):
        jumping = feedline.Loader(config)
        jumping.set_epoch(epoch)
        batches = iter(running)
        assert jumping.state_dict() == running.state_dict()
        assert take(jumping) == take(batches)


def test_a_far_epoch_costs_no_more_and_one_past_the_limit_is_refused(config):
    loader = feedline.Loader(config | {"lanes": 11})
    loader.set_epoch(10**15)
    assert sorted(flat(take(loader))) == IDS
    assert loader.stats()["pass"] == 10**15
    for epoch, part in ((2**61, "past the limit"), (2**63, "past the limit"), (-1, "count from 0")):
        with pytest.raises(feedline.ConfigError, match=part):
            loader.set_epoch(epoch)
    assert loader.stats()["pass"] == 10**15


def test_each_pass_of_an_infinite_stage_starts_on_whole_epochs_of_its_own(source):
    config = job(stage(source(SHARDS), 11, shuffle=WINDOW, infinite=True))
    loader, orders = feedline.Loader(config), []
    for epoch in range(3):
        loader.set_epoch(epoch)
        orders.append(flat(take(loader, 21)))
    assert [sorted(order) for order in orders] == [IDS] * 3
    assert len(set(map(tuple, orders))) == 3
    fresh = feedline.Loader(config)
    fresh.set_epoch(2)
    assert flat(take(fresh, 21)) == orders[2]


def test_a_signal_handler_that_raises_never_moves_the_state_past_a_batch_that_did_not_arrive(source):
    config = job(stage(source(SHARDS), 11, shuffle=WINDOW, infinite=True), fields=["id", padded(4096)])
    loader = feedline.Loader(config)
    got = take_under_interrupts(loader, lambda batch: batch["id"].tolist())
    assert loader.state_dict()["step"] == len(got) > 0
    assert got == [batch["id"].tolist() for batch in islice(feedline.Loader(config), len(got))]


def test_rows_dropped_unasked_are_told_once_and_the_advice_gives_every_row_in_order(source):
    files = source([[60], [41]])["files"]
    loader = feedline.load(files, 10, rank=1, world_size=2)
    with pytest.warns(UserWarning, match='1 row is dropped.* tail="pad" and lanes=1') as told:
        assert [len(flat(take(loader, len(loader)))) for _ in range(2)] == [50, 50]
    assert len(told) == 1
    with warnings.catch_warnings(action="error"):
        take(feedline.load(files, 10, rank=1, world_size=2, drop_last=True))
        with World(job(stage({"files": files}, 20, tail="pad"), lanes=1), 2) as world:
            assert flat(world.take()) == ids_in(0, [[60], [41]])
    with pytest.warns(UserWarning, match="3 rows are dropped"):
        assert take(feedline.load(source([[3]])["files"], 1, rank=0, world_size=4)) == []


def seeds_by_row(loaders):
    batches = [batch for loader in loaders for batch in loader]
    return {number: seed for batch in batches for number, seed in zip(batch["id"], batch["_seed"], strict=True)}


def test_row_seeds_follow_the_row_and_differ_by_seed_source_and_epoch(source):
    def config(batch=11, shuffle=WINDOW, **top):
        both = [source(SHARDS), source([[110]], 1)]
        return job(stage(both, batch, shuffle=shuffle), rowSeeds=True, **top)

    loader = feedline.Loader(config())
    first, second = seeds_by_row([loader]), seeds_by_row([loader])
    assert seeds_by_row(World(config(33, False, provenance=True, threads=3), 3).loaders) == first
    every = [*first.values(), *second.values(), *seeds_by_row([feedline.Loader(config(seed=1))]).values()]
    assert len(set(every)) == 3 * (len(IDS) + 110) and min(every) >= 0
    # These never change, as users' augmentation depends on them.
    assert (first[0], second[0]) == (7343608927378593866, 8092244813106636729)
    assert take(feedline.Loader(config())) == take(feedline.Loader(config() | {"rowSeeds": False}))


def test_packed_rows_have_seeds_too_and_a_resume_gives_the_same(source):
    options = {"fields": ["tokens"], "pack": {"length": 8, "eos": 0}, "row_seeds": True, "epochs": 2}
    loader = feedline.load(source(SHARDS)["files"], 4, WINDOW, **options)
    seeds = flat(batch["_seed"].tolist() for batch in islice(loader, 9))
    resumed = feedline.load(source(SHARDS)["files"], 4, WINDOW, state=loader.state_dict(), **options)
    rest = flat(batch["_seed"].tolist() for batch in loader)
    assert flat(batch["_seed"].tolist() for batch in resumed) == rest
    assert len(set(seeds + rest)) == len(seeds + rest) > 200


def test_load_takes_a_sources_keys(source, cli, tmp_path):
    cli("index", *source(SHARDS)["files"], "--output", tmp_path / "m.json")
    loader = feedline.load(manifest=tmp_path / "m.json", split="train", name="web", batch_size=50)
    assert (flat(take(loader)), loader.plan()["sources"][0]["name"]) == (IDS, "web")
    with pytest.raises(feedline.ConfigError, match='Give it "files" or a "manifest"'):
        feedline.load()


def test_the_stage_is_that_of_the_last_batch_through_an_iterator_that_outlasts_moves(source):
    loader = feedline.Loader(job(*[stage(source(SHARDS), 2, steps=3)] * 2))
    batches = iter(loader)

    def stages(count):
        return [loader.stage for _ in islice(batches, count)]

    assert stages(3) == [0, 0, 0]
    between = loader.state_dict()
    assert stages(2) == [1, 1]
    loader.load_state_dict(between)
    assert stages(9) == [1, 1, 1]
    assert len([next(iter(loader)), next(loader)]) == 2
    assert (loader.stage, stages(9)) == (0, [])  # it stays ended


def test_a_subclass_sees_every_batch_in_its_next(config):
    class Wrapping(feedline.Loader):
        def __next__(self):
            return [super().__next__()["id"].tolist()]

    assert list(Wrapping(config)) == [[batch["id"].tolist()] for batch in feedline.Loader(config)]
