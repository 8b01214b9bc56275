"""The batch case: a fixed graph, its features, and all the labels at once.

`sapflow predict`, `GraphClassifier` and the harness all come this way.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from sapflow.compiled import Array
from sapflow.engine import Engine
from sapflow.events import Event, Predict, Update
from sapflow.events.answers import Prediction
from sapflow.events.values import Label, Name, text_of
from sapflow.graph.graph import Graph
from sapflow.loading.graphs import checked_labels, learning_order
from sapflow.offline.diffusion import Diffusion, fit_weights, with_online
from sapflow.runtime.driver import end_labels, settled_graph

_LEAST_LABELS_TO_DIFFUSE = 50
_MOST_DIFFUSED_CELLS = 20_000_000  # (vertices + links) × classes
_MOST_EXAMPLE_CELLS = 400_000  # examples × classes


class Revision(NamedTuple):
    """What the second stage adds to the engine's answers: by vertex, and by class as in `columns`."""

    columns: dict[str, int]
    scores: Array
    online_weight: float
    isolated: Array
    isolated_prior: Array


class Labelling(NamedTuple):
    """An engine that has learned. It has no `revision` without diffusion.

    `truths` are its labels' texts in the order of learning, and `trials` the answers for the last of those.
    """

    engine: Engine
    trials: Sequence[Prediction] = ()
    truths: Sequence[str] = ()
    revision: Revision | None = None

    def answers(self, vertices: Iterable[Any]) -> list[Prediction]:
        """An unknown vertex is taken for one without links. Asking leaves no trace."""
        answers = self.engine.apply(Predict(vertex=vertex, record=False) for vertex in vertices)
        if (revision := self.revision) and (open_ones := [a for a in answers if a.basis != "known"]):
            rows = _numbers(settled_graph(self.engine), (answer.vertex for answer in open_ones))
            online = _probabilities(open_ones, revision.columns)
            probabilities = with_online(revision.scores[rows], revision.online_weight, online)
            _revise(
                open_ones, probabilities, revision.isolated[rows], revision.isolated_prior, revision.columns
            )
        return answers


def learn_labels(engine: Engine, labels: Mapping[Any, Any], diffuse: bool = True) -> Labelling:
    """Teach the labels to an engine that has its links and features, and no label yet.

    They come in `Engine.load_labels`' random order, and each is predicted before it is learned. The last
    third of those predictions are kept as `trials`.
    """
    order = learning_order(checked_labels(labels), engine.options.seed)
    engine.load_links([vertex for vertex, _ in order], [], [])
    graph, truths = settled_graph(engine), [text_of(label) for _, label in order]
    classes, held_out = len(set(truths)), len(order) // 3
    labelled = _numbers(graph, (vertex for vertex, _ in order))
    # Other vertices count for nothing, so that it does not matter whether a caller lists them.
    counted = np.union1d(np.flatnonzero(graph.links.lists["degree"]), labelled)
    fits = (len(counted) + graph.links.count) * classes <= _MOST_DIFFUSED_CELLS
    suits = engine.options.model == "blend" and not graph.columns.numbers  # features tell the blend more
    if not (diffuse and suits and fits and classes > 1 and len(order) >= _LEAST_LABELS_TO_DIFFUSE):
        trials = engine.apply(_training_events(order, held_out))
        end_labels(engine, len(order))
        return Labelling(engine, trials, truths)

    trials = engine.apply(_training_events(order, min(len(order) * 4 // 5, _MOST_EXAMPLE_CELLS // classes)))
    held_out = min(held_out, len(trials) * 2 // 5)
    columns = {text: i for i, text in enumerate(sorted(set(truths)))}
    right = np.array([columns[text] for text in truths])
    model = Diffusion(_adjacency(graph), labelled, right, classes, counted)
    examples, right = model.examples(_probabilities(trials, columns)), right[-len(trials) :]
    # The held-out trials are revised with weights that were fitted without them.
    probabilities = softmax(
        examples[-held_out:] @ fit_weights(examples[:-held_out], right[:-held_out]), axis=1
    )
    isolated, prior = model.isolated[labelled[-held_out:]], model.isolated_prior(len(labelled) - held_out)
    _revise(trials[-held_out:], probabilities, isolated, prior, columns)
    scores = model.scores(fit_weights(examples, right))
    revision = Revision(columns, *scores, model.isolated, model.isolated_prior(len(labelled)))
    return Labelling(engine, trials[-held_out:], truths, revision)


def _training_events(order: list[tuple[Name, Label]], asked: int) -> Iterator[Event]:
    for position, (vertex, label) in enumerate(order):
        if position >= len(order) - asked:
            yield Predict(vertex=vertex)
        yield Update(vertex=vertex, label=label)


def _numbers(graph: Graph, vertices: Iterable[Any]) -> Array:
    return np.fromiter(map(graph.names.find, vertices), np.int64)


def _adjacency(graph: Graph) -> sparse.csr_array:
    links = graph.links.records[graph.links.live()]
    half = sparse.csr_array((links["weight"], tuple(links["ends"].T)), shape=(graph.size, graph.size))
    return half + half.T


def _probabilities(answers: list[Prediction], columns: dict[str, int]) -> Array:
    probabilities = np.zeros((len(answers), len(columns)))
    for row, answer in zip(probabilities, answers, strict=True):
        for label, probability in answer.probabilities.items():
            row[columns[text_of(label)]] = probability
    return probabilities


def _revise(
    answers: list[Prediction], probabilities: Array, isolated: Array, prior: Array, columns: dict[str, int]
) -> None:
    """Among equal probabilities, the engine's label stands."""
    probabilities[isolated] = prior
    for answer, row, alone in zip(answers, probabilities.round(9).tolist(), isolated, strict=True):
        if alone or answer.basis == "evidence":
            answer.probabilities = {label: row[columns[text_of(label)]] for label in answer.probabilities}
            ranked = ((p, label == answer.label, label) for label, p in answer.probabilities.items())
            answer.label = max(ranked, key=lambda entry: entry[:2])[2]
