import pytest

from sapflow import Engine
from sapflow.reads.reader import Reader
from tests.engine.streams import random_events


def test_a_page_has_the_facts_and_the_explained_answer():
    engine = Engine(typed=True, assume="ok", assume_after="1d")
    engine.link("tx:1", "account:7", 2, role="sender", time=0)
    engine.link("tx:1", "account:7", 2, role="receiver")
    engine.link("tx:2", "account:7")
    engine.describe("tx:1", {"amount": 5, "country": "NL"})
    engine.update("tx:2", "fraud")
    engine.predict("tx:1")
    engine.tick(2 * 86_400)
    assert engine.vertex("tx:1") == {
        "vertex": "tx:1",
        "type": "tx",
        "label": None,
        "assumed": "ok",
        "features": {"amount": 5.0, "country": "NL"},
        "degree": 1,
        "neighbours": [
            {"vertex": "account:7", "label": None, "weight": 2.0, "roles": ["receiver", "sender"]}
        ],
        "next": None,
        "answer": engine.predict("tx:1", explain=True, record=False).to_dict(),
    }
    assert engine.vertex("account:7")["neighbours"] == [
        {"vertex": "tx:2", "label": "fraud", "weight": 1.0, "roles": []},
        {"vertex": "tx:1", "label": "ok", "assumed": True, "weight": 2.0, "roles": []},
    ]
    assert (engine.vertex("tx:2")["label"], engine.vertex("tx:2")["answer"]["basis"]) == ("fraud", "known")


def test_the_pages_of_a_hub_have_each_neighbour_once():
    engine, found, offset = Engine.from_edges([("a:hub", n) for n in range(250)]), [], 0
    while offset is not None:
        page = engine.vertex("a:hub", offset)
        found, offset = found + [each["vertex"] for each in page["neighbours"]], page["next"]
    assert (found, page["degree"], page["type"]) == (list(range(250))[::-1], 250, None)
    assert engine.vertex("a:hub", 10**18)["neighbours"] == []
    for arguments in ({"limit": 1001}, {"offset": -1}):
        with pytest.raises(ValueError, match="must be an integer from 0"):
            engine.vertex("a:hub", **arguments)


def test_an_unknown_name_is_a_key_error():
    engine = Engine.from_edges([("ann", 7)])
    with pytest.raises(KeyError, match=r"^no vertex has the name 'ann ': did you mean 'ann'\?$"):
        engine.vertex("ann ")
    assert engine.vertex("7")["vertex"] == 7
    assert engine.vertices() == ["ann", 7]


@pytest.mark.parametrize("seed", range(3))
def test_a_drawing_is_a_true_part_of_the_graph(seed):
    engine = Engine()
    engine.apply(random_events(seed, 1500, 200, link=8 + 20 * seed, update=1.5))
    links = {frozenset(fact.edge) for fact in engine.facts() if type(fact).__name__ == "Link"}
    for vertex in engine.vertices()[::5]:
        around = Reader(engine).case(vertex, "c0")["around"]
        names = [each["vertex"] for each in around["vertices"]]
        assert (names[0], len(set(names))) == (vertex, len(names))
        drawn = {frozenset((names[i], names[j])) for i, j in around["links"]}
        assert drawn == {link for link in links if link <= set(names)}
        for place, each in enumerate(around["vertices"][1:], 1):
            assert [each["parent"], place] in around["links"]
            assert each["label"] == engine.labels().get(each["vertex"])
