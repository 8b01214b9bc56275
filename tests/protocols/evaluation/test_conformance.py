"""One suite for every model: the engine's, the baselines and a user's own."""

import numpy as np
import pytest

from sapflow.loading.graphs import learning_order
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.forests import TREE_KINDS
from sapflow_protocols.evaluation.models.catalogue import SIGN_MODELS, VERTEX_MODELS, make_model
from sapflow_protocols.evaluation.predictor import Predictor
from tests.protocols.evaluation.cases import LastLabel, clustered_labels, context_of, random_network

CASES = [
    *((model, "engine", False) for model in (*VERTEX_MODELS, LastLabel)),
    *((model, kind, False) for model in ("shazoo", "dprop", "wta") for kind in TREE_KINDS[1:]),
    *((model, "engine", True) for model in (*SIGN_MODELS, LastLabel)),
]


class Case:
    """Several components, an isolated vertex or two, unlabelled vertices, and pairs signed twice."""

    def __init__(self, model, kind, signed):
        rng = np.random.default_rng(3)
        network = random_network(rng, 50, extra=12, apart=0.2)
        self.model, self.context = model, context_of(network, 3, kind, signed)
        if signed:
            pairs = rng.integers(0, 9, (60, 2))
            self.targets = pairs[pairs[:, 0] != pairs[:, 1]][:40]
            self.labels = (self.targets[:, 1] % 3 > 0).astype(int)
        else:
            self.targets = rng.permutation(50)[:40]
            self.labels = clustered_labels(rng, network, 3, cut=0.5)[self.targets]

    def new(self):
        return make_model(self.model, self.context)


@pytest.fixture(params=CASES, ids=lambda c: f"{getattr(c[0], '__name__', c[0])}-{'signs' if c[2] else c[1]}")
def case(request):
    return Case(*request.param)


def assert_same(a, b):
    np.testing.assert_allclose(a.probabilities, b.probabilities, atol=1e-9)
    np.testing.assert_array_equal(a.guesses, b.guesses)


def test_answers_are_well_formed(case):
    guesses, probabilities = case.new().online(case.targets, case.labels)
    assert probabilities.shape == (40, len(case.context.classes))
    assert guesses[0] == NO_CLASS
    assert not probabilities[0].any()
    assert (guesses[1:] != NO_CLASS).all()
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities[1:].sum(axis=1), 1)
    np.testing.assert_allclose(
        probabilities[np.arange(1, 40), guesses[1:]], probabilities[1:].max(axis=1), atol=1e-8
    )


@pytest.mark.parametrize("delay", [0, 4, 100])
def test_a_whole_run_equals_its_single_steps(case, delay):
    stepwise = Predictor.online(case.new(), case.targets, case.labels, delay)
    assert_same(case.new().online(case.targets, case.labels, delay), stepwise)


def test_batch_equals_single_steps(case):
    """The blend learns a batch in the engine's order, so that is the order given."""
    pairs = [(case.context.network.names[v], i) for i, v in enumerate(case.targets[:15].flat)]
    order = (
        np.arange(15)
        if case.context.signed
        else [i for _, i in learning_order(pairs, case.context.options.seed)]
    )
    split = case.targets[order], case.labels[order], case.targets[15:]
    assert_same(case.new().batch(*split), Predictor.batch(case.new(), *split))
    split = case.targets[:15], case.labels[:15], case.targets[15:]
    assert_same(case.new().stepwise(*split), Predictor.batch(case.new(), *split))


@pytest.mark.parametrize("delay", [0, 4])
def test_no_answer_depends_on_a_label_that_has_not_arrived(case, delay):
    changed = case.labels.copy()
    changed[20:] = (changed[20:] + 1) % len(case.context.classes)
    a, b = (case.new().online(case.targets, labels, delay) for labels in (case.labels, changed))
    np.testing.assert_array_equal(a.probabilities[: 21 + delay], b.probabilities[: 21 + delay])
    np.testing.assert_array_equal(a.guesses[: 21 + delay], b.guesses[: 21 + delay])
    assert (a.probabilities != b.probabilities).any()


def test_asking_teaches_nothing(case):
    model = case.new()
    for target, label in zip(case.targets[:10].tolist(), case.labels[:10].tolist(), strict=True):
        model.update(target, label)
    first, *_, again = (model.predict(case.targets[i].tolist()) for i in (10, 11, 12, 10))
    assert first[0] == again[0]
    np.testing.assert_allclose(first[1], again[1], atol=1e-9)
