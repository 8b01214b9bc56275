"""Files and Python objects as a `Dataset`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events import Describe, values
from sapflow.events.errors import brief
from sapflow.events.options import Options
from sapflow.events.values import Label, Name, text_of
from sapflow.loading import frames, graphs
from sapflow.loading.features import described, feature_rows
from sapflow.offline.nearest import nearest_neighbour_graph
from sapflow.tables.class_columns import class_columns
from sapflow.tables.frames import Frame, is_frame, values_of
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.dataset import Dataset, Topology
from sapflow_protocols.formats import files
from sapflow_protocols.formats.inputs.features import Features, require_numbers, without_class
from sapflow_protocols.formats.inputs.labels import Labels
from sapflow_protocols.formats.inputs.links import Graph
from sapflow_protocols.formats.inputs.signs import Signs
from sapflow_protocols.formats.reading import Reading, Report

NEIGHBOURS = 10
Show = Callable[[Report], None]


class _Recorder:
    """Takes links and labels as an engine does, so that the engine's adapters can fill it."""

    options = Options()

    def __init__(self) -> None:
        self._names: list[Name] = []
        self._index: dict[str, int] = {}
        self._ends, self._weights = np.zeros((0, 2), np.int64), np.zeros(0)
        self._labels: list[Label] = []
        self._vertices: list[int] = []

    def indices(self, names: Iterable[Any]) -> Array:
        found = []
        for name in map(values.as_name, names):
            found.append(self._index.setdefault(text_of(name), len(self._names)))
            if found[-1] == len(self._names):
                self._names.append(name)
        return np.array(found, np.int64)

    def load_links(
        self, names: Iterable[Any], sources: Array, targets: Array, weights: Any = None, times: None = None
    ) -> None:
        ends = self.indices(names)[np.column_stack([sources, targets])]
        weights = np.ones(len(ends)) if weights is None else np.maximum(weights, values.MIN_WEIGHT)
        self._ends, self._weights = np.vstack([self._ends, ends]), np.concatenate([self._weights, weights])

    def load_labels(self, pairs: Iterable[tuple[Any, Any]], times: None = None) -> None:
        pairs = list(pairs)
        self._vertices += self.indices(vertex for vertex, _ in pairs).tolist()
        self._labels += [values.as_label(label) for _, label in pairs]

    def pairs(self) -> list[tuple[Name, Label]]:
        return [(self._names[v], label) for v, label in zip(self._vertices, self._labels, strict=True)]

    def network(self) -> Topology:
        """A pair's last weight stands."""
        low, high = self._ends.min(axis=1), self._ends.max(axis=1)
        rows = _last_of_each(low * len(self._names) + high)
        rows = rows[low[rows] != high[rows]]
        return Topology(self._names, low[rows], high[rows], self._weights[rows])

    def labelled(self, times: Array | None) -> Dataset:
        """A vertex's last label stands. Classes are sorted by their text, as the engine breaks ties."""
        vertices = np.array(self._vertices, np.int64)
        rows = _last_of_each(vertices)
        labels = [self._labels[row] for row in rows.tolist()]
        classes = dict(sorted({text_of(label): label for label in labels}.items()))
        index = {text: i for i, text in enumerate(classes)}
        codes = np.array([index[text_of(label)] for label in labels], np.int64)
        times = None if times is None else times[rows]
        return Dataset(self.network(), vertices[rows], codes, list(classes.values()), times)


def _last_of_each(keys: Array) -> Array:
    return np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])


def load(
    graph: Any = None,
    labels: Any = None,
    signs: Any = None,
    points: Any = None,
    neighbours: int | None = None,
    features: Any = None,
    reading: Reading | None = None,
    show: Show = lambda report: None,
) -> Dataset:
    """`show` is given each file's report, with its notes and refused rows."""
    _check_choice(graph, labels, signs, points, neighbours, features)
    recorder, reading = _Recorder(), reading or Reading()
    if is_path(points) and labels is None and reading.class_column:
        labels = points
    if is_one_file := is_path(points) and is_path(labels) and Path(points).samefile(labels):
        reading = _points_with_labels(points, reading)
    is_attribute = hasattr(graph, "nodes") and isinstance(labels, str) and not Path(labels).is_file()
    paths = [x if is_path(x) else None for x in (graph, None if is_attribute else labels, signs)]
    inputs = files.read_inputs(paths[0], paths[1], paths[2], reading)
    for report in inputs.reports:
        show(report)
    given = None if inputs.labels else values_of(labels)
    if points is None:
        _fill(recorder, inputs.graph or graph, given)
    else:
        given = list(given) if isinstance(given, Iterator) else given
        of_points = replace(reading, label_column=None) if inputs.labels and not is_one_file else reading
        names, table = _points(points, inputs.labels, given, of_points, show)
        near = nearest_neighbour_graph(table, NEIGHBOURS if neighbours is None else neighbours)
        graphs.from_scipy(recorder, near.adjacency(), given, names=names)
    if signs is not None:
        return _signed(recorder, inputs.signs or signs, reading)
    if inputs.labels:
        recorder.indices(inputs.labels.listed)
        recorder.load_labels(zip(inputs.labels.vertices, inputs.labels.labels, strict=True))
    dataset = recorder.labelled(inputs.labels.times if inputs.labels else None)
    if features is None:
        return dataset
    if is_path(features):
        table = files.read_vertex_features(features, inputs, reading, dataset.network.names)
        if given is not None:
            table = without_class(table, recorder.pairs(), frames.class_title(given))
        show(table.report)
        rows = dict(
            zip(table.names, feature_rows(table.numbers, table.titles, table.categories), strict=True)
        )
    else:
        source = inputs.labels.title if inputs.labels else given
        rows = described(
            given if features is labels else features, dataset.network.names, recorder.pairs(), source
        )
    return replace(dataset, features=tuple(Describe(vertex=v, features=row) for v, row in rows.items()))


def _fill(recorder: _Recorder, graph: Any, labels: Any) -> None:
    if isinstance(graph, Graph):
        recorder.load_links(graph.names, graph.sources, graph.targets, graph.weights)
        graphs.from_edges(recorder, [], labels)
    else:
        graphs.from_any(recorder, [] if graph is None or is_path(graph) else graph, labels)


def _points_with_labels(path: Any, reading: Reading) -> Reading:
    """In one table, no coordinate may be taken for the names, nor the class for a coordinate."""
    if not reading.vertex_column and not files.read_features(path, reading).named:
        reading = replace(reading, vertex_column="none")
    if reading.class_column:
        return reading
    return replace(
        reading, label_column=str(files.read_labels(path, reading).report.facts["columns"]["label"])
    )


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _check_choice(graph: Any, labels: Any, signs: Any, points: Any, neighbours: Any, features: Any) -> None:
    if graph is None and signs is None and points is None:
        raise InputError("nothing to evaluate: give --graph and --labels, --points and --labels, or --signs")
    if graph is not None and points is not None:
        raise InputError("give --graph or --points, not both")
    if signs is not None and (labels is not None or points is not None):
        raise InputError("vertex labels and signs are evaluated apart: give --labels or --signs, not both")
    if features is not None and signs is not None:
        raise InputError("--features inform only vertex labels, not signs")
    if neighbours is not None and points is None:
        raise InputError("--neighbours is for --points")


def _points(
    points: Any, labels: Labels | None, given: Any, reading: Reading, show: Show
) -> tuple[list[Name] | None, Any]:
    """Their names, and their coordinates without the class. The labels are from a file, or else `given`."""
    title = labels.title if labels else frames.class_title(given)

    def pairs(names: Sequence[Name]) -> Iterable[Any]:
        return labels.as_dict().items() if labels else graphs.label_pairs(given, names)

    if is_path(points):
        table = _named_points(files.read_features(points, reading, labels.listed if labels else None), labels)
        table = require_numbers(without_class(table, pairs(table.names), title))
        show(table.report)
        return table.names, table.numbers
    if not is_frame(points):
        return None, points
    frame = Frame(points, "points")
    columns, rows = dict(zip(frame.distinct_titles(), frame.columns, strict=True)), range(len(frame))
    classes = class_columns(columns, rows, pairs(rows), title) if frame.titles else []
    return None, np.column_stack([cells for name, cells in columns.items() if name not in classes])


def _named_points(table: Features, labels: Labels | None) -> Features:
    """Points with no names are called by their row numbers, or else follow the labels' rows."""
    if labels is None:
        return table
    listed = set(labels.listed)
    if not table.named and len(listed) == len(table.names) and listed != set(table.names):
        return table._replace(names=labels.listed)
    if listed.isdisjoint(table.names):
        raise table.report.error(
            f"none of its {len(table.names):,} points is among the {len(listed):,} vertices of the labels;"
            " --vertex-column names the column of vertices"
        )
    return table


def _signed(recorder: _Recorder, signs: Any, reading: Reading) -> Dataset:
    if isinstance(signs, Signs):
        pairs = recorder.indices(signs.names)[np.column_stack([signs.sources, signs.targets])]
        return Dataset(recorder.network(), pairs, (signs.ratings > 0).astype(np.int64), [-1, 1], signs.times)
    rows = frames.sign_rows(signs) if is_frame(signs) else list(map(tuple, signs))
    for row in rows:
        if len(row) not in (3, 4) or len(row) != len(rows[0]):
            raise InputError(f"each sign is (source, target, sign), or each has a time too; not {brief(row)}")
    pairs = recorder.indices(end for row in rows for end in row[:2]).reshape(-1, 2)
    positive = np.array([_is_positive(row[2], reading) for row in rows], np.int64)
    kept = pairs[:, 0] != pairs[:, 1]
    timed = rows and rows[0][3:] and not any(values.is_missing(row[3]) for row in rows)
    times = np.array([values.as_time(row[3]) for row in rows])[kept] if timed else None
    return Dataset(recorder.network(), pairs[kept], positive[kept], [-1, 1], times)


def _is_positive(given: Any, reading: Reading) -> bool:
    sign, named = values.as_edge_label(given), reading.edge_labels
    if named and (text := text_of(values.as_label(sign))) in map(text_of, named):
        return text == text_of(named[1])
    if named or isinstance(sign, str) or (sign == 0 and sign is not False):
        expected = " or ".join(map(brief, named)) if named else "a non-zero number or a boolean"
        raise InputError(f"a sign must be {expected}, not {brief(given)}")
    return sign > 0
