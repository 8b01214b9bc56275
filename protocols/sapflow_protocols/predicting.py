"""The work of `sapflow predict`: from files that were read to a row for each target without a label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sapflow import Engine
from sapflow.events import Predict
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError
from sapflow.events.values import text_of
from sapflow.loading.features import describe_all, feature_rows
from sapflow.offline.labelling import learn_labels
from sapflow_protocols.errors import InputError
from sapflow_protocols.estimate import estimate_error
from sapflow_protocols.formats.files import Inputs
from sapflow_protocols.formats.inputs.features import Features

_DIGITS = 6


class Predictions(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    summary: dict[str, Any]


def predict_vertices(
    engine: Engine, inputs: Inputs, features: Features | None = None, diffuse: bool = True
) -> Predictions:
    """Label every unlabelled vertex, with an empty engine."""
    assert inputs.labels is not None
    labels = inputs.checked_labels(engine.options.max_classes)
    if not labels:
        raise inputs.labels.report.error("has no labels to learn from")
    inputs.load_links_into(engine)
    if features is not None:
        try:
            describe_all(
                engine, features.names, feature_rows(features.numbers, features.titles, features.categories)
            )
        except EventError as error:
            raise features.report.error(str(error)) from None
    vertices = dict.fromkeys([*inputs.names(), *(features.names if features else ())])
    labelling = learn_labels(engine, labels, diffuse)
    answers = labelling.answers(v for v in vertices if v not in labels)
    estimate = estimate_error(labelling.trials, labelling.truths)
    summary = _summary(engine, answers) | {
        "diffused": labelling.revision is not None,
        "estimated_error": estimate and estimate.error,
        "estimate": estimate and estimate._asdict(),
    }
    rows = [(answer.vertex, *_cells(answer)) for answer in answers]
    return Predictions(("vertex", "label", "probability", "basis"), rows, summary)


def predict_signs(engine: Engine, inputs: Inputs) -> Predictions:
    """Give a sign to every link of the graph that has none in either direction, with an empty engine."""
    if inputs.graph is None:
        raise InputError("--signs needs --graph, the pairs to predict, or --labels")
    inputs.load_into(engine)
    answers = engine.apply(Predict(edge=pair, record=False) for pair in _unsigned(inputs))
    rows = [(*(answer.edge or ()), *_cells(answer)) for answer in answers]
    return Predictions(("source", "target", "label", "probability", "basis"), rows, _summary(engine, answers))


def _unsigned(inputs: Inputs) -> Iterator[tuple[Any, Any]]:
    graph = inputs.graph
    assert graph is not None and inputs.signs is not None
    signed = {(a, b) for a, b, _ in inputs.signs.triples()}
    for source, target in zip(graph.sources.tolist(), graph.targets.tolist(), strict=True):
        pair = graph.names[source], graph.names[target]
        if pair not in signed and pair[::-1] not in signed:
            yield pair


def _cells(answer: Prediction) -> tuple[Any, float | None, str]:
    if answer.label is None:
        return None, None, answer.basis
    return answer.label, round(max(answer.probabilities.values()), _DIGITS), answer.basis


def _summary(engine: Engine, answers: list[Prediction]) -> dict[str, Any]:
    return {
        "graph": engine.summary()["graph"],
        "predicted": len(answers),
        "basis": dict(Counter(answer.basis for answer in answers).most_common()),
        "classes": dict(Counter(text_of(a.label) for a in answers if a.label is not None).most_common()),
    }
