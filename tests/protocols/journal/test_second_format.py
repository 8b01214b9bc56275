"""States as the release of format 2 left them, both from the first rows of the sample payments.

`expired` has had a tick that took every vertex. `payments` has windows, assumed labels, a watch and trees,
and a journal after its snapshot. `recorded.json` has what that release made of it: the summary, the alerts
and the facts on opening, and its scores for the next thousand rows. Never edit them.
"""

import json
import tarfile
from pathlib import Path

import pytest
from sklearn.metrics import log_loss

from sapflow_protocols import load
from tests.engine import payments
from tests.engine.streams import assert_close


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
    assert_close(summary, recorded["summary"])
    assert_close(
        engine.alerts()["alerts"], [each for each in recorded["alerts"] if each["vertex"] in vertices]
    )
    facts = [fact.to_dict() for fact in engine.facts()]
    assert json.loads(json.dumps([fact for fact in facts if fact["op"] != "tick"])) == recorded["facts"]

    answers = engine.apply(payments.only_bad_news(payments.events(1600, 2600)))
    truth = [payments.TRUTH[answer.vertex] == "fraud" for answer in answers]
    ours = log_loss(truth, [answer.probabilities["fraud"] for answer in answers])
    assert ours < 1.02 * log_loss(truth, recorded["later"])


def test_its_clock_knows_the_pace_from_the_start(states):
    engine = load(states / "payments")
    before = engine.summary()
    engine.link("row:wrong", "card:1", time=before["clock"] + 5 * payments.DAY)
    assert (engine.summary()["clock"], engine.summary()["expired"]) == (before["clock"], before["expired"])
