"""The learning kit under either task's layout."""

import operator

import numba
import numpy as np
import pytest

from sapflow.events.options import Options
from sapflow.feedback.sign_examples import add_example
from sapflow.feedback.sign_retraining import SignRetraining
from sapflow.graph.names import Names
from sapflow.models import blend
from sapflow.models.experts import ONLINE, Layout
from sapflow.models.trees import trees_log_odds
from sapflow.runtime.tasks import sign_steps as model


@numba.njit(_nrt=False)
def add(examples, source, target, label, row):
    add_example(examples, source, target, label, -1, row)


@numba.njit(_nrt=False)
def log_odds(trees, row):
    return trees_log_odds(trees, row)


@pytest.mark.parametrize("layout", [blend.LAYOUT, model.LAYOUT], ids=["vertices", "signs"])
def test_retraining_learns_from_either_layout(layout):
    names, rng = Names(), np.random.default_rng(0)
    retraining = SignRetraining(Options(retrain_every=600), layout, names, None, operator.call)
    rows = rng.normal(size=(600, len(layout.names) + 1)).astype(np.float32)
    rows[:, -1], labels = 0, np.where(rows[:, 3] > 0, 1, -1)
    retraining.examples.reserve(600)
    for vertex, (row, label) in enumerate(zip(rows, labels.tolist(), strict=True)):
        add(retraining.examples, names.add(vertex), names.add(vertex), label, row)
    retraining.request()
    assert np.mean(np.sign([log_odds(retraining.trees, row) for row in rows]) == labels) > 0.95
    assert retraining.examples.state()["inputs"] == [*layout.names, ONLINE]


EXPERT = """
from sapflow.compiled import helper, integer
from sapflow.models.experts import Input, ExpertState

INPUTS = {{"{0}": Input(), "{0}_table": [[Input(name="{0}_a"), Input(name="{0}_b")]]}}

class {0}_calls(ExpertState):
    count: int = integer()

STATE = {0}_calls

@helper
def read(states, row):
    states.{0}_calls.count += 1
    row.{0}, row.{0}_table[0, 1] = row.first + 1, states.{0}_calls.count
    return {1}
"""


def test_experts_run_in_order_and_find_their_inputs_and_states_by_name(tmp_path, monkeypatch):
    for name, answer in (("first", 7), ("second", 8), ("third", 9)):
        (tmp_path / "made_up").mkdir(exist_ok=True)
        (tmp_path / "made_up" / f"{name}.py").write_text(EXPERT.format(name, answer))
    monkeypatch.syspath_prepend(tmp_path)
    layout = Layout("made_up", ["first", "third", "second"])
    reader, (states, _) = layout.reader(), layout.states()
    rows, answers = np.zeros(2, layout.record(np.float64)), np.zeros(3)

    @numba.njit(_nrt=False)
    def run(answers, states, rows):
        for row in rows:
            reader(answers, states, row)

    run(answers, states, rows)
    assert answers.tolist() == [7, 9, 8]
    found = dict(zip(layout.names, rows[1:].view(np.float64), strict=True))
    assert [found[name] for name in ("first", "second", "third", "third_a", "third_b")] == [1, 2, 2, 0, 2]
    assert layout.by_expert(np.ones(9)) == {"first": 3, "third": 3, "second": 3}
