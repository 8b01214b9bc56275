"""An explanation's reasons state facts, and the ones that matter."""

import random
import re
from collections import Counter

import pytest

from sapflow import Engine
from sapflow.reads.reader import Reader
from tests.engine import payments as sample
from tests.engine.vertices.synthetic import mines, payments


@pytest.fixture(scope="module")
def trained():
    engine = Engine(typed=True)
    engine.apply(payments()[0])
    return engine


def reasons_for(engine, name, card, terminal, amount):
    engine.link(name, card, role="card")
    engine.link(name, terminal, role="terminal")
    engine.describe(name, {"amount": amount})
    answer = engine.predict(name, explain=True)
    reasons = answer.explanation["reasons"]
    shares = [reason["share"] for reason in reasons]
    assert 0 < len(reasons) <= 5 and shares == sorted(shares, reverse=True) and sum(shares) < 1 + 1e-9
    assert all(len(reason.keys() & {"vertex", "feature"}) == 1 for reason in reasons)
    assert sum(expert["share"] for expert in answer.explanation["experts"].values()) > 0
    assert answer.label == "ok" or answer.explanation["experts"]["retrained"]["label"] == "fraud"
    return answer.label, reasons


def test_a_run_of_frauds_is_named_with_its_entity(trained):
    for n in range(8):
        reasons_for(trained, f"row:a{n}", f"card:{n}", "terminal:new", 20)
        trained.update(f"row:a{n}", "fraud")
    label, reasons = reasons_for(trained, "row:asked", "card:9", "terminal:new", 20)
    stated = {reason["text"]: reason.get("vertex") for reason in reasons[:2]}
    assert (label, stated.get("terminal:new: its last 8 labelled rows were fraud")) == (
        "fraud",
        "terminal:new",
    )


def test_a_large_amount_is_set_beside_the_cards_mean(trained):
    for n in range(6):
        reasons_for(trained, f"row:b{n}", "card:new", f"terminal:{n}", 40)
        trained.update(f"row:b{n}", "ok")
    label, (first, *_) = reasons_for(trained, "row:large", "card:new", "terminal:7", 200)
    assert (label, first["text"], first["feature"]) == (
        "fraud",
        "amount 200 is 5 times card:new's mean",
        "amount",
    )


def test_before_any_tree_the_neighbours_are_counted():
    engine = Engine.from_edges([("v", n) for n in range(5)], {0: "spam", 1: "spam", 2: "spam", 3: "ham"})
    (first, *_) = engine.predict("v", explain=True).explanation["reasons"]
    assert (first["text"], first["vertex"]) == ("3 of its 4 labelled neighbours are spam", "v")


def test_a_hint_names_the_neighbour_that_gives_a_mine_away():
    graph, labels, features = mines()
    engine, named = Engine.from_networkx(graph), 0
    engine.apply({"op": "describe", "vertex": v, "features": given} for v, given in features.items())
    engine.load_labels({v: "mine" if labels[v] else "safe" for v in graph if v % 13})
    for v in range(0, len(graph), 13):
        answer = engine.predict(v, explain=True)
        if answer.probabilities["mine"] > 0.9:
            first, named = answer.explanation["reasons"][0], named + 1
            assert re.fullmatch(rf"{first['vertex']}: .* \d+% likely to be mine", first["text"])
            assert first["vertex"] in graph[v] and features[first["vertex"]]["around"] != "hidden"
    assert named > 10


@pytest.mark.parametrize("options", [{"schema": sample.SCHEMA | {"noun": "payment"}}, {"typed": True}])
def test_no_reason_for_a_class_reads_as_one_against_it(options):
    engine, texts = Engine(**options), []
    engine.apply((sample.rows if "schema" in options else sample.events)(0, 3000))
    usual = Counter(engine.labels().values())["fraud"] / len(engine.labels())
    with Reader(engine).explaining("fraud"):
        for name in sample.waiting(3000):
            texts += [each["text"] for each in engine.predict(name, True, False).explanation["for"]]
    counts = [
        re.search(r"(\d+) of (?:its|their|the table's) (?:last )?(\d+) labelled", text) for text in texts
    ]
    shares = [int(found[1]) / int(found[2]) for found in counts if found]
    shares += [int(found[1]) / 100 for text in texts if (found := re.match(r"(\d+)% of", text))]
    assert len(shares) > 10 and min(shares) > 1.5 * usual
    assert (
        any("payment" in text for text in texts) == ("schema" in options) != any(" row" in t for t in texts)
    )


def test_where_opposites_attract_the_reason_says_so():
    rng, engine = random.Random(0), Engine()
    engine.load_links(
        range(400),
        *zip(*((2 * rng.randrange(200), 2 * rng.randrange(200) + 1) for _ in range(900)), strict=True),
    )
    engine.load_labels({v: "seller" if v % 2 else "buyer" for v in range(1, 150)})
    for seller in (1, 3, 5):
        engine.link("new", seller)
    answer = engine.predict("new", explain=True)
    assert answer.label == "buyer"
    texts = [reason["text"] for reason in answer.explanation["reasons"]]
    assert "buyer tends to be linked to seller, and 3 of its 3 labelled neighbours are seller" in texts
