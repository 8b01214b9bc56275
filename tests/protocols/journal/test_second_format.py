"""States as the release of format 2 left them, both from the first rows of the sample payments.

`expired` has had a tick that took every vertex. `payments` has windows, assumed labels, a watch and trees,
and a journal after its snapshot. `recorded.json` has what that release made of it: the summary, the alerts
and the facts on opening, and its scores for the next thousand rows.

`graph.tar.xz` is an untyped graph with features, trees and a neighbour regression, with that release's inputs
and answers for ten vertices. Never edit them.
"""

import json
import tarfile
from pathlib import Path

import pytest
from sklearn.metrics import log_loss

from sapflow_protocols import load
from tests.engine import payments
from tests.engine.streams import assert_close
from tests.protocols.journal.test_released import assert_alike_for_vertices


@pytest.fixture
def states(tmp_path):
    with tarfile.open(Path(__file__).parent / "released" / "2" / "states.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_state_whose_every_vertex_had_expired_opens(states, run_sapflow):
    before = load(states / "expired").summary()
    assert (before["graph"]["vertices"], before["expired"]["links"]) == (0, 1200)
    assert run_sapflow("compact", "--state", "expired").returncode == 0
    assert json.loads(run_sapflow("export", "--state", "expired", "--out", "-").stdout)["op"] == "tick"
    assert load(states / "expired").summary() == before


def test_its_journal_means_what_it_did_and_the_engine_goes_on_as_well(states):
    engine, recorded = load(states / "payments"), json.loads((states / "recorded.json").read_text())
    summary, vertices = engine.summary(), set(engine.vertices())
    del summary["withdrawn_mistakes"]
    # The rows after the snapshot are scored again, on aggregates that are now exact.
    assert_alike_for_vertices(summary.pop("vertex"), recorded["summary"].pop("vertex"))
    assert summary.pop("alerts") == pytest.approx(recorded["summary"].pop("alerts"), abs=2)
    assert_close(summary, recorded["summary"])
    ours, theirs = (
        engine.alerts()["alerts"],
        [each for each in recorded["alerts"] if each["vertex"] in vertices],
    )
    assert_close(ours[:250], theirs[:250])
    assert len({each["vertex"] for each in ours} ^ {each["vertex"] for each in theirs}) <= 2
    facts = [fact.to_dict() for fact in engine.facts()]
    stated = [
        {json.dumps(fact) for fact in each if fact["op"] != "tick"} for each in (facts, recorded["facts"])
    ]
    assert stated[0] >= stated[1]  # an export now has the questions about labelled rows too
    assert {json.loads(fact)["op"] for fact in stated[0] - stated[1]} == {"predict"}

    answers = engine.apply(payments.only_bad_news(payments.events(1600, 2600)))
    truth = [payments.TRUTH[answer.vertex] == "fraud" for answer in answers]
    ours = log_loss(truth, [answer.probabilities["fraud"] for answer in answers])
    assert_close([answer.probabilities["fraud"] for answer in answers[:5]], recorded["later"][:5], 0.03)
    assert ours < 1.02 * log_loss(truth, recorded["later"])


def test_a_trained_graph_has_the_same_inputs_and_answers(tmp_path):
    with tarfile.open(Path(__file__).parent / "released" / "2" / "graph.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    engine, recorded = load(tmp_path / "graph.sapflow"), json.loads((tmp_path / "recorded.json").read_text())
    inputs = json.loads(engine.inputs(range(410, 420))[[*recorded["inputs"]]].to_json(double_precision=8))
    assert_close(inputs, recorded["inputs"], 1e-6)
    assert_close([engine.predict(vertex).to_dict() for vertex in range(410, 420)], recorded["answers"])


def test_its_clock_knows_the_pace_from_the_start(states):
    engine = load(states / "payments")
    before = engine.summary()
    engine.link("row:wrong", "card:1", time=before["clock"] + 5 * payments.DAY)
    assert (engine.summary()["clock"], engine.summary()["expired"]) == (before["clock"], before["expired"])
