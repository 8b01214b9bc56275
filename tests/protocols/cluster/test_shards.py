"""The driver and its shards, in one process: the plain twin is an engine that keeps its own forests."""

from itertools import pairwise

import numpy as np
import pytest

from sapflow import Engine
from sapflow.models import forest_use
from sapflow.runtime.driver import Driver
from sapflow.runtime.replica import Shipment
from sapflow.tape.steps import CAPACITY
from sapflow_protocols.cluster import forests
from sapflow_protocols.cluster.forests import LostError, ShardedForests, sharding
from sapflow_protocols.cluster.shard import Shard
from sapflow_protocols.errors import InputError
from tests.engine.retention.twins import timed_events
from tests.engine.streams import WEIGHTS, random_events
from tests.engine.vertices.synthetic import payments
from tests.protocols.cluster.answers import assert_same


class Nearby:
    """Hosts that lose a shard at each of the chosen calls."""

    def __init__(self, options, bounds, losses=()):
        self.trees = [range(*pair) for pair in pairwise(bounds)]
        self.options, self.losses, self.shards, self.calls, self.renewed = options, losses, {}, [], 0
        for shard in range(len(self.trees)):
            self.renew(shard)
        self.renewed = 0

    def renew(self, shard):
        trees = self.trees[shard]
        self.shards[shard] = Shard(trees.start, trees.stop, self.options.seed, self.options.coupling, 1)
        self.renewed += 1

    def send(self, shard, number, shipments):
        self.calls.append(shipments)
        return None if len(self.calls) in self.losses else self.shards[shard].run(number, shipments)

    def ping(self, shard):
        self.calls.append([])
        return None if len(self.calls) in self.losses else "alive"

    def receive(self, receipt):
        if receipt is None:
            raise LostError("a test")
        return receipt


def in_batches(engine, events, size):
    return [a for start in range(0, len(events), size) for a in engine.apply(events[start : start + size])]


def ring(engine, size):
    engine.load_links(range(size), np.arange(size), (np.arange(size) + 1) % size)
    engine.load_labels({0: "a", 1: "a", size // 2: "b", size // 2 + 1: "b"})
    return engine


@pytest.mark.parametrize("model", ["blend", "shazoo", "dprop"])
@pytest.mark.parametrize("seed, weights", list(enumerate(WEIGHTS)))
@pytest.mark.parametrize("losses", [(), (2, 20, 21, 23, 50, 80, 81, 82)], ids=["calm", "losses"])
def test_answers_equal_a_single_process(model, seed, weights, losses):
    events = list(random_events(seed, 1200, 40, classes=2 + seed, weights=weights))
    options = {"model": model, "trees": 5, "seed": seed, "coupling": 1.5}
    alone, engine = Engine(**options), Engine(**options)
    hosts = Nearby(engine.options, [0, 1, 3, 5], losses)
    with sharding(engine, hosts):
        answers = in_batches(engine, events, 50)
        assert not engine._runtime.machine.committee.forests
    assert hosts.renewed == len(losses)
    assert_same(answers, in_batches(alone, events, 50), rebuilt=bool(losses))


@pytest.mark.parametrize("losses", [(), (4, 9)], ids=["calm", "losses"])
def test_what_expires_or_adds_up_travels_in_full_batches(losses):
    events = list(timed_events(0, 3000, 200, erase=0, tick=0))
    options = {"trees": 3, "typed": True, "sum_links": True, "keep_links": "40d", "keep_labels": "60d"}
    alone, engine = (Engine(**options, assume="ok", assume_after="9d") for _ in range(2))
    with sharding(engine, hosts := Nearby(engine.options, [0, 1, 3], losses)):
        answers = in_batches(engine, events, 300)
    assert_same(answers, in_batches(alone, events, 300), rebuilt=bool(losses))
    assert len(hosts.calls) < 80 < engine.summary()["expired"]["vertices"]


@pytest.mark.parametrize("losses", [(), (4, 9)], ids=["calm", "losses"])
def test_the_trees_for_vertices_answer_as_in_a_single_process(losses):
    events, (alone, engine) = payments(8, 120)[0], (Engine(typed=True, trees=3) for _ in range(2))
    with sharding(engine, Nearby(engine.options, [0, 1, 3], losses)):
        answers = in_batches(engine, events, 300)
    assert_same(answers, in_batches(alone, events, 300), rebuilt=bool(losses))
    assert engine.summary()["vertex_retraining"]["model"] == "built-in"


@pytest.mark.parametrize("windows", [{}, {"keep_links": "4d"}, {"keep_links": "4d", "keep_labels": "3d"}])
def test_typed_rows_travel_in_full_batches(windows):
    """A row is five steps, and its expiry four at most. A batch also ends for each 1,024 vertices that go."""
    events, rows = payments(24, 250)[0], 18 * 250
    first = next(n for n, event in enumerate(events) if event.get("edge", "-")[0] == f"row:{6 * 250}")
    alone, engine = (Engine(typed=True, trees=2, retrain_every=0, **windows) for _ in range(2))
    with sharding(engine, hosts := Nearby(engine.options, [0, 2])):
        answers = engine.apply(events[:first])  # until the classes are known, and the windows are full
        hosts.calls.clear()
        answers += engine.apply(events[first:])
    assert_same(answers, alone.apply(events[:first]) + alone.apply(events[first:]))
    assert (engine.summary()["expired"]["links"] > 2 * rows) == bool(windows)
    assert len(hosts.calls) <= 1 + (9 * rows // CAPACITY + rows // 1024 if windows else 5 * rows // CAPACITY)


def test_alerts_and_the_forests_rest_are_as_in_a_single_process(monkeypatch):
    monkeypatch.setattr(forest_use, "ENOUGH_UPDATES", 300)
    monkeypatch.setattr(forest_use, "REST", 2)
    events, asked = [{"op": "watch", "label": "fraud", "above": 0.3}, *payments(14, 120)[0]], []
    alone, engine = (Engine(typed=True, trees=2, retrain_every=200) for _ in range(2))
    with sharding(engine, Nearby(engine.options, [0, 1, 2])):
        for start in range(0, len(events), 300):
            assert_same(*(each.apply(events[start : start + 300]) for each in (engine, alone)), rebuilt=True)
            asked.append(engine._runtime.machine.tape.page.asked)
    assert 2 in asked[asked.index(0, asked.index(2)) :]
    assert engine.alerts() == alone.alerts() != {"alerts": []}


def test_a_late_first_question_rounds_as_in_a_single_process():
    events = [*random_events(7, 6000, 700, update=0, predict=0), *random_events(8, 6000, 700, erase=2)]
    engine = Engine("dprop", coupling=0.3)
    with sharding(engine, Nearby(engine.options, [0, 4, 8])):
        assert_same(in_batches(engine, events, 90), in_batches(Engine("dprop", coupling=0.3), events, 90))


def test_an_engine_can_be_sharded_in_mid_stream_and_taken_back(monkeypatch):
    monkeypatch.setattr(forests, "COPIED_AT_ONCE", 7)
    events = list(random_events(5, 1500, 60, classes=3))
    events[700:700] = [{"op": "predict", "vertex": v, "explain": True} for v in range(60)]
    engine = Engine(trees=8)
    answers = engine.apply(events[:500])
    with sharding(engine, Nearby(engine.options, [0, 4, 8])):
        answers += engine.apply(events[500:1000])
    answers += engine.apply(events[1000:])
    assert_same(answers, Engine(trees=8).apply(events), rebuilt=True)


def test_a_graph_longer_than_a_tape_is_copied():
    engine, alone = ring(Engine(trees=8), 10_000), ring(Engine(trees=8), 10_000)
    events = [{"op": "predict", "vertex": v} for v in range(10_000)]
    with sharding(engine, Nearby(engine.options, [0, 3, 8])):
        assert_same(engine.apply(events), alone.apply(events))


def test_a_tape_costs_one_round_trip_if_it_asks_and_none_if_not():
    engine = Engine(trees=8)
    hosts = Nearby(engine.options, [0, 8])
    with sharding(engine, hosts):
        engine.apply({"op": "link", "edge": [v, v + 1]} for v in range(9000))
        assert not hosts.calls
        ring(engine, 200)
        hosts.calls.clear()
        for v in range(100):
            engine.apply([{"op": "link", "edge": [v, v + 7]}, {"op": "unlink", "edge": [v, v + 1]}])
        assert not hosts.calls
        pairs = [({"op": "unlink", "edge": [v, v + 7]}, {"op": "predict", "vertex": v}) for v in range(100)]
        engine.apply(event for pair in pairs for event in pair)
    assert [len(shipments) for shipments in hosts.calls] == [101]
    assert {type(part) for shipment in hosts.calls[0] for part in shipment} == {int, bytes}


@pytest.mark.parametrize("lost", [(), (1,), (1, 2)])
def test_steps_without_a_question_do_not_pile_up(monkeypatch, lost):
    monkeypatch.setattr(forests, "MOST_HELD", 100)
    engine, alone = ring(Engine(trees=8), 50), ring(Engine(trees=8), 50)
    hosts = Nearby(engine.options, [0, 4, 8])
    changes = list(random_events(1, 2000, 50, update=0, predict=0, delete=0, erase=0, describe=0))
    questions = [{"op": "predict", "vertex": v} for v in range(50)]
    with sharding(engine, hosts):
        engine.predict(5)
        hosts.calls, hosts.losses = [], lost
        answers = in_batches(engine, changes + questions, 10)
    tapes = [[Shipment(*shipment) for shipment in shipments] for shipments in hosts.calls]
    held = [sum(shipment.length for shipment in shipments if not shipment.places) for shipments in tapes]
    assert 100 <= max(held) < 110
    assert hosts.renewed == len(lost)
    assert_same(answers, alone.apply(changes + questions), rebuilt=True)


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("lost", [(), (1,), (1, 2), (2, 3), (1, 4)])
def test_mending_rebuilds_a_lost_shard_without_a_question(lost, asked):
    engine, alone = ring(Engine(trees=8), 50), ring(Engine(trees=8), 50)
    hosts = Nearby(engine.options, [0, 4, 8])
    changes = list(random_events(1, 100, 50, update=0, predict=0, delete=0, erase=0, describe=0))
    questions = [{"op": "predict", "vertex": v} for v in range(50)]
    sharded = ShardedForests(engine._runtime.machine.tape.page, hosts)
    with Driver(engine).forests_from(lambda page: sharded):
        for each in (engine, alone):
            each.apply(questions[: 5 * asked] + changes[:50])
            each.apply(changes[50:])  # which are held back
        hosts.calls, hosts.losses = [], lost
        sharded.mend()
        assert (hosts.renewed, sharded.is_rebuilding) == (len(lost), False)
        assert all(hosts.shards[call - 1]._replica._machine.committee.forests for call in lost[:1])
        hosts.calls.clear()
        hosts.losses = ()
        answers = engine.apply(questions)
    assert (len(hosts.calls) == 2) == bool(asked or lost)
    assert_same(answers, alone.apply(questions), rebuilt=bool(lost))


def test_a_shard_that_keeps_dying_ends_the_run():
    engine = ring(Engine(trees=8), 20)
    hosts = Nearby(engine.options, [0, 8], losses=range(100))
    with pytest.raises(InputError, match=r"shard 0 was lost 3 times.*add nodes"), sharding(engine, hosts):
        engine.predict(5)


@pytest.mark.parametrize("number", [0, 2])
def test_a_batch_out_of_turn_is_refused(number):
    shard, nothing = Shard(0, 1, 0, 2.0, 1), [(1, 1, 0, b"", b"")]
    shard.run(0, nothing)
    with pytest.raises(ValueError, match="batch 1 was due"):
        shard.run(number, nothing)
