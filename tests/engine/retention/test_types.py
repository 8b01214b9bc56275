import numpy as np
import pytest

from sapflow import Engine, EventError
from sapflow.graph.types import MAX_ROLES, MAX_TYPES


def links(engine):
    return sorted(
        (*fact.edge, fact.role or "", fact.weight) for fact in engine.facts() if hasattr(fact, "role")
    )


def test_the_summary_counts_by_type_with_no_times_at_all():
    engine = Engine("vote", typed=True)
    for a, b in [("card:927", "terminal:927"), ("card:1:2", 927), (":odd", "card:927")]:
        engine.link(a, b)
    for vertex, label in [("card:927", "bad"), ("terminal:927", "bad"), ("card:1:2", "ok"), (927, "ok")]:
        engine.update(vertex, label)
    engine.erase("terminal:927")
    assert engine.summary()["types"] == {
        "card": {"vertices": 2, "trials": 2, "mistakes": 2},
        "terminal": {"vertices": 0, "trials": 1, "mistakes": 0},
    }
    assert engine.summary()["warnings"] == []


def test_a_pair_holds_several_roles_until_it_is_unlinked():
    engine, event = Engine(typed=True), {"op": "link", "edge": ["tx:1", "account:7"], "id": 1}
    engine.apply([event | {"role": "sender"}, event | {"role": "receiver"}, event | {"role": "sender"}])
    engine.link("account:7", "tx:1")
    engine.load_links(["shop:1", "tx:1", "plain"], [1, 0], [0, 2])
    assert links(engine) == [
        ("account:7", "tx:1", "tx", 1),
        ("shop:1", "plain", "", 1),
        ("tx:1", "account:7", "receiver", 1),
        ("tx:1", "account:7", "sender", 1),
        ("tx:1", "shop:1", "shop", 1),
    ]
    assert [engine.summary()[key] for key in ("duplicates", "ignored_keys")] == [1, 0]
    engine.unlink("account:7", "tx:1")
    engine.link("tx:1", "account:7")
    assert [link for link in links(engine) if "account:7" in link] == [("tx:1", "account:7", "account", 1)]


@pytest.mark.parametrize("key", ["Role", "rolle", "roles", "rloe"])
def test_a_slip_of_role_is_refused_where_a_role_would_count(key):
    link, typed, untyped = {"op": "link", "edge": [1, 2], key: "payer"}, Engine(typed=True), Engine()
    with pytest.raises(EventError, match=f"unknown key '{key}': did you mean \"role\""):
        typed.apply([link])
    assert typed.vertices() == []
    typed.apply([link | {"role": "payee"}])
    untyped.apply([link])
    assert typed.summary()["ignored_keys"] == untyped.summary()["ignored_keys"] == 1


def test_summed_links_add_up_to_the_greatest_weight():
    engine = Engine("dprop", sum_links=True)
    engine.link("a", "b", 0.5)
    engine.predict("a")
    engine.link("b", "a", 2)
    engine.load_links("abc", [0, 1, 1, 2], [1, 0, 2, 1], [1, 1, 1e12, 1e12])
    assert (
        Engine.from_state(engine.state()).forest() == engine.forest() == [("a", "b", 4.5), ("b", "c", 1e12)]
    )
    engine.unlink("a", "b")
    engine.link("a", "b")
    assert ("a", "b", 1) in engine.forest()


def test_a_type_past_the_limit_is_refused_until_one_is_out_of_use():
    engine = Engine("vote", typed=True)
    engine.load_labels({f"t{n}:1": "x" for n in range(MAX_TYPES - 1)})
    refusals = [
        lambda: engine.link("one:1", "two:1"),
        lambda: engine.update_edge("one:1", "two:1", 1),
        lambda: engine.describe_edge("one:1", "two:1", {}),
        lambda: engine.load_labels({"one:1": "x", "two:1": "x"}),
        lambda: engine.load_signs([("one:1", "t0:1", 1), ("t0:1", "two:1", 1)]),
        lambda: engine.load_links(["one:1", "two:1"], [], []),
    ]
    for refused in refusals:
        with pytest.raises(EventError, match=r"type 'two' is past the limit of 256 types.*card:927"):
            refused()
    assert len(engine.vertices()) == MAX_TYPES - 1
    engine.update("one:1", "x")
    engine.erase("one:1")
    engine.link("two:1", "t0:2")
    types = Engine.from_state(engine.state()).summary()["types"]
    assert (types["two"], "one" in types) == ({"vertices": 1, "trials": 0, "mistakes": 0}, False)


def test_a_role_past_the_limit_is_refused_until_one_is_out_of_use():
    engine = Engine("vote", typed=True)
    for number in range(MAX_ROLES):
        engine.link("hub", str(number // 2), role=f"r{number}")
    engine = Engine.from_state(engine.state())
    for refused in (
        lambda: engine.link("hub", "card:1"),
        lambda: engine.load_links([0, "card:1"], [0], np.array([1])),
    ):
        with pytest.raises(EventError, match="role 'card' is past the limit of 256 roles"):
            refused()
    engine.link("hub", "no role")
    engine.erase(0)
    engine.link("hub", "card:1")
    assert {link[2] for link in links(engine)} == {"", "card", *(f"r{n}" for n in range(2, MAX_ROLES))}
