"""Sapflow's side of the `trees` benchmark. It has the functions of `trees_peer`, and answers as they do."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks.trees_data import Graph, Table
from sapflow import Engine, GraphClassifier, Prediction
from sapflow.events import Describe, Event, Predict, Update
from sapflow_protocols.backtesting.checks import truth_of
from sapflow_protocols.backtesting.events import events_of
from sapflow_protocols.backtesting.plan import plan_of
from sapflow_protocols.backtesting.reading.rows import rows_of
from sapflow_protocols.formats.reading import Reading

BAD_LAST = 1e-3  # seconds


def on_graph(graph: Graph, order: np.ndarray) -> np.ndarray:
    engine = Engine(workers=1)
    engine.load_links(graph.names, graph.edges[:, 0], graph.edges[:, 1])
    answers = engine.apply(_graph_events(graph, order))
    return _probabilities(answers[len(order) // 2 :], graph.classes)


def on_split(graph: Graph, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return GraphClassifier(graph.edges, graph.features).fit(train, graph.labels[train]).predict_proba(test)


def on_table(table: Table) -> np.ndarray:
    """By the backtest's events. Of the labels of one time, the bad ones come last."""
    columns = {"time": table.times, "label": table.labels, "known": table.known + BAD_LAST * table.labels}
    frame = pd.DataFrame(columns | table.entities | table.features)
    plan = plan_of(
        {"entity": dict.fromkeys(table.entities, table.type), "feature": list(table.features), "positive": 1}
        | {"time_column": "time", "label_column": "label", "label_time_column": "known"}
    )
    rows = rows_of(frame, plan, Reading())
    answers = Engine(workers=1).apply(events_of(rows, plan, truth_of(rows, plan)))
    return _probabilities(answers[table.first_scored :], 2)


def _probabilities(answers: Sequence[Prediction], classes: int) -> np.ndarray:
    return np.array([[answer.probabilities.get(label, 0) for label in range(classes)] for answer in answers])


def _graph_events(graph: Graph, order: np.ndarray) -> Iterator[Event]:
    features = graph.features.tolil()
    for name, columns, values in zip(graph.names, features.rows, features.data, strict=False):
        yield Describe(vertex=name, features=dict(zip(map(str, columns), values, strict=True)))
    for vertex, label in zip(order.tolist(), graph.labels[order].tolist(), strict=True):
        yield Predict(vertex=graph.names[vertex])
        yield Update(vertex=graph.names[vertex], label=label)
