from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import log_softmax

from sapflow import Engine
from sapflow.offline import diffusion
from sapflow.offline.labelling import learn_labels
from sapflow_protocols.estimate import _wilson, estimate_error


def planted(seed, agreement, n=600):
    """Links among vertices 0..n-1, of which this share is drawn inside the classes v % 3."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, n, (2, 3 * n))
    b = np.where(rng.random(len(a)) < agreement, b - b % 3 + a % 3, b)
    return np.unique(np.sort([a, b], axis=0)[:, a != b], axis=1)


def run(edges, labels, diffuse, n=600):
    labelling = learn_labels(Engine.from_edges(edges.T), labels, diffuse)
    answers = labelling.answers(v for v in range(n) if v not in labels)
    estimate = estimate_error(labelling.trials, labelling.truths)
    return SimpleNamespace(answers=answers, estimate=estimate, diffused=bool(labelling.revision))


@pytest.mark.parametrize("diffuse", [False, True])
@pytest.mark.parametrize("agreement", [0, 0.7])
def test_the_estimate_tracks_the_true_error_even_of_meaningless_links(diffuse, agreement):
    runs = [run(planted(seed, agreement), {v: v % 3 for v in range(240)}, diffuse) for seed in range(5)]
    assert {(found.diffused, len(found.answers)) for found in runs} == {(diffuse, 360)}
    true = np.mean([answer.label != answer.vertex % 3 for found in runs for answer in found.answers])
    estimated = np.mean([found.estimate.error for found in runs])
    assert true > 0.6 if agreement == 0 else true < 0.15
    assert abs(estimated - true) < 0.08  # three standard errors of 400 trials, at an error of two thirds


def test_few_labels_get_the_engines_answers_and_no_estimate():
    found = run(planted(0, 0.7), {0: "a", 1: "b"}, diffuse=True)
    assert (found.estimate, found.diffused) == (None, False)


def test_revised_answers_are_distributions_over_the_labels_as_given():
    labels = {v: ("x", 7, True)[v % 3] for v in range(90)}
    found = run(planted(0, 0.7), labels, diffuse=True, n=601)
    for answer in found.answers:
        assert sum(answer.probabilities.values()) == pytest.approx(1)
        assert answer.probabilities[answer.label] == max(answer.probabilities.values())
    assert {type(answer.label) for answer in found.answers} == {str, int, bool}
    assert found.answers[-1].basis == "prior"
    assert run(planted(0, 0.7), {v: v % 3 for v in range(600)}, diffuse=True).answers == []


def test_vertices_without_links_follow_their_own_kind():
    labels = {v: "ab"[v % 3 > 0] for v in range(120)} | dict.fromkeys(range(600, 620), "a")
    last = run(planted(0, 0.7), labels, diffuse=True, n=621).answers[-1]
    assert (last.label, last.basis) == ("a", "prior")
    alone = [label for v, label in labels.items() if v not in planted(0, 0.7)]
    assert last.probabilities["a"] == pytest.approx((alone.count("a") + 10 * 60 / 140) / (len(alone) + 10))


def test_a_vertexs_own_label_never_reaches_its_inputs():
    half = sparse.csr_array((np.ones(planted(0, 0.7).shape[1]), tuple(planted(0, 0.7))), shape=(600, 600))
    online, classes = np.full((60, 3), 1 / 3), np.arange(60) % 3
    changed = np.append(classes[:-1], 0)
    one, other = (
        diffusion.Diffusion(half + half.T, np.arange(60), c, 3, np.arange(600)).examples(online)
        for c in (classes, changed)
    )
    assert (one[-1] == other[-1]).all()
    assert (one[-2] != other[-2]).any()


def test_newton_finds_what_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    examples, classes = rng.normal(size=(80, 3, 16)) * 5, rng.integers(0, 3, 80)

    def loss(w):
        ridge = diffusion._RIDGE / 2 * np.sum((w - diffusion._START) ** 2)
        return ridge - log_softmax(examples @ w, axis=1)[np.arange(80), classes].sum()

    expected = optimize.minimize(loss, np.zeros(16)).x
    np.testing.assert_allclose(diffusion.fit_weights(examples, classes), expected, atol=1e-4)


def test_wilsons_interval():
    assert _wilson(10, 100) == pytest.approx((0.0552, 0.1744), abs=1e-4)
