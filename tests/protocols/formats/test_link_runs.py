"""Runs of links as columns, against the same log taken one event at a time."""

import json
import random

import msgpack
import numpy as np
import pytest

from sapflow import Engine
from sapflow.runtime.linking import Linker
from sapflow_protocols.formats.logs import read_log
from sapflow_protocols.link_runs import LinkRuns
from sapflow_protocols.replay import apply_batches, replay

ODD_NAMES = ["", "x" * 1025, 2**64 - 1, 7.0, 7.5, None, True, [1], {"a": 1}]
ODD_FIELDS = [
    {"weight": 0},
    {"weight": 1e13},
    {"weight": "1"},
    {"id": 1},
    {"role": "a"},
    {"time": "2025-01-01"},
]
OTHERS = [
    {"op": "erase", "vertex": 3},
    {"op": "update", "vertex": 5, "label": "a"},
    {"op": "predict", "vertex": 6},
    {"op": "watch", "label": "a", "above": 0.5},
    {"edge": [1, 2]},
    {"op": "link", "edge": [1, 2, 3]},
]


def log_of(seed, count=20_000):
    rng = random.Random(seed)

    def name(size):
        number = rng.randrange(size)
        return rng.choice([number, number, str(number), f"é{number}", -number])

    for place in range(count):
        a, b = name(10 + place // 4), name(10 + place // 4)
        event = {"op": "link", "edge": [a, rng.choice([a, str(a)]) if rng.random() < 0.02 else b]}
        event |= rng.choice([{}, {}, {"weight": rng.choice([2, 0.5, 1e-20])}, {"time": 17}])
        if rng.random() < 0.0005:
            odd_name = {"edge": [a, rng.choice(ODD_NAMES)]}
            yield event | rng.choice([odd_name, rng.choice(ODD_FIELDS)])
        elif rng.random() < 0.0005:
            other = rng.choice(OTHERS)
            yield from [other, event, other | {"above": None}] if other.get("op") == "watch" else [other]
        yield event


def assert_replays_as_its_events(path, monkeypatch, **options):
    """Returns how many links went in as columns."""
    sizes, link_all = [], Linker.link_all
    monkeypatch.setattr(Linker, "link_all", lambda *given: sizes.append(len(given[-1])) or link_all(*given))
    engine, twin, found, expected = Engine(trees=1, **options), Engine(trees=1, **options), [], []
    replay(engine, [path], found.extend, found.append)
    apply_batches(twin, str(path), read_log(path), expected.extend, expected.append)
    assert sorted(map(repr, found)) == sorted(map(repr, expected))
    np.testing.assert_equal(engine.state(), twin.state())
    return sum(sizes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("packed", [False, True])
def test_a_log_of_mostly_links_does_what_its_events_do(seed, packed, tmp_path, monkeypatch):
    def encode(event):
        return msgpack.packb(event) if packed else json.dumps(event, ensure_ascii=seed > 0).encode() + b"\n"

    (path := tmp_path / "log").write_bytes(b"".join(map(encode, log_of(seed))))
    assert assert_replays_as_its_events(path, monkeypatch, sum_links=seed == 1) > 5000


LINK = b'{"op":"link","edge":[1,2]}'


@pytest.mark.parametrize(
    "odd",
    [
        b"",
        LINK + LINK,
        b'{"op":"link",\n"edge":[1,9]}',
        b'{"op":"link","edge":["\xff",9]}',
        b'{"op":"link","edge":["\\ud800",9]}',
        b'{"op":"link","edge":[1,9],"weight":NaN}',
        b'{"op":"link","edge":[1,9],"time":1e999}',
        b'{"op":"link","edge":[1,' + b"[" * 50_000 + b"]" * 50_000 + b"]}",
        b'{"op":"link","edge":[1,9]' + b" " * (1 << 20) + b"}",
    ],
    ids=range(9),
)
def test_an_odd_line_among_links_is_judged_as_ever(odd, tmp_path, monkeypatch):
    (path := tmp_path / "log").write_bytes(b"\r\n".join([*[LINK] * 600, odd, *[LINK] * 12_000]))
    assert assert_replays_as_its_events(path, monkeypatch) > 10_000


def test_a_clock_sees_each_link(tmp_path, monkeypatch):
    (path := tmp_path / "log").write_bytes(b"\n".join([LINK] * 600))
    assert assert_replays_as_its_events(path, monkeypatch, keep_links="1d") == 0


def test_a_vertex_that_another_thread_erases_meanwhile_lends_its_links_to_no_other(tmp_path, monkeypatch):
    (path := tmp_path / "log").write_bytes(b"\n".join([LINK] * 30_000))
    engine, number = Engine("vote"), LinkRuns._number

    def then_erase(*given):
        codes = number(*given)
        if 1 in engine.vertices() and "bystander" not in engine.vertices():
            engine.erase(1)
            engine.update("bystander", "a")
        return codes

    monkeypatch.setattr(LinkRuns, "_number", then_erase)
    replay(engine, [path], print, print)
    assert "bystander" in engine.vertices()
    assert [set(link[:2]) for link in engine.forest()] == [{1, 2}]
