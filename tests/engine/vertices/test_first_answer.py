"""Under `typed`, the answer that counts is the first since the vertex's own links or features changed."""

import pytest

from sapflow import Engine
from sapflow.events import parse
from tests.engine.payments import events
from tests.engine.streams import assert_close

DESCRIBE = {"op": "describe", "vertex": "row:1", "features": {"amount": 5}}
LINK = {"op": "link", "edge": ["row:1", "card:1"]}


@pytest.mark.parametrize("options", [{}, {"model": "dprop"}, {"assume": "ok", "assume_after": "4d"}])
def test_asking_again_before_each_label_changes_no_score_and_no_later_answer(options):
    stream, again = events(0, 1500), []
    for event in stream:
        if event["op"] == "update":
            again.append({"op": "predict", "vertex": event["vertex"], "meta": "again"})
        again.append(event)
    plain, asked = (Engine(typed=True, **options) for _ in range(2))
    answers = [answer for answer in asked.apply(list(map(parse, again))) if not answer.meta]
    assert answers == plain.apply(stream)
    assert_close(asked.summary()["vertex"], plain.summary()["vertex"], 0)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("event", "counts_anew"),
    [
        (LINK, False),
        (DESCRIBE, False),
        ({"op": "link", "edge": ["row:2", "card:1"]}, False),
        (LINK | {"weight": 2}, True),
        ({"op": "link", "edge": ["shop:1", "row:1"]}, True),
        ({"op": "unlink", "edge": ["row:1", "shop:2"]}, True),
        ({"op": "erase", "vertex": "shop:2"}, True),
        (DESCRIBE | {"features": {"amount": 6}}, True),
        (DESCRIBE | {"features": {}}, True),
    ],
)
def test_only_a_change_to_the_vertex_itself_lets_a_later_answer_count(event, counts_anew, restarts):
    engine = Engine("vote", typed=True)
    engine.load_labels({"card:1": "ok", "card:2": "ok", "card:3": "fraud"})
    engine.apply([LINK, {"op": "link", "edge": ["row:1", "shop:2"]}, DESCRIBE])
    assert engine.predict("row:1").label == "ok"
    engine.apply([event, {"op": "update", "vertex": "card:1", "label": "fraud"}])
    engine = Engine.from_state(engine.state()) if restarts else engine
    assert engine.predict("row:1").label == "fraud"
    engine.update("row:1", "fraud")
    assert engine.summary()["vertex"]["served"] == {"trials": 1, "mistakes": not counts_anew}
