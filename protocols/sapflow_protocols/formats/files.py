"""Read users' graph, label, rating and feature files, in the forms of docs/reference/file-formats.md.

A file that cannot be read raises `InputError`. Every result has a `report`, with notes on the choices
that were made and the rows that were refused.
"""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Label, Name, text_of
from sapflow_protocols.formats.inputs import features as feature_tables
from sapflow_protocols.formats.inputs.features import Features, without_class
from sapflow_protocols.formats.inputs.labels import NUMBERED_ROWS, Labels, attribute_choices, labels_of
from sapflow_protocols.formats.inputs.links import Graph, graph_of
from sapflow_protocols.formats.inputs.pairs import Pairs, lists_vertices, pairs_of, positions_in, vertex_names
from sapflow_protocols.formats.inputs.signs import Signs, count_pairs, signs_of
from sapflow_protocols.formats.networks.detect import read_network
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.opening import read_bytes
from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.detect import read_table, text_if_any
from sapflow_protocols.formats.tables.names import to_name

_DEFAULT = Reading()
_HARDLY_ANY = 0.2
_NAMING, _MOST_ATTRIBUTES = ("id", "label", "name"), 50


def _network(path: PathLike, kind: str, reading: Reading) -> Listing:
    report = Report(str(path))
    return read_network(read_bytes(path, reading, report), kind, reading, report)


def read_graph(path: PathLike, reading: Reading = _DEFAULT) -> Graph:
    return graph_of(_network(path, "graph", reading), reading)


def read_labels(path: PathLike, reading: Reading = _DEFAULT) -> Labels:
    return labels_of(_network(path, "labels", reading), reading)


def read_signs(path: PathLike, reading: Reading = _DEFAULT) -> Signs:
    return signs_of(_network(path, "signs", reading), reading)


def read_pairs(path: PathLike, reading: Reading = _DEFAULT) -> Pairs:
    """One pair for each row, with repeats and self loops kept and other columns ignored."""
    return pairs_of(_network(path, "pairs", reading), reading)


def read_features(
    path: PathLike, reading: Reading = _DEFAULT, known: Iterable[Name] | None = None
) -> Features:
    """A table of numbers and categories. The `known` vertices help to find its column of names."""
    report = Report(str(path))
    data = read_bytes(path, reading, report)
    if feature_tables.is_sparse_matrix(data):
        return feature_tables.sparse_features(data, reading, report)
    table = read_table(data, text_if_any(data, reading, report), "features", reading, report)
    return feature_tables.features_of(table, reading, None if known is None else frozenset(known))


class Inputs(NamedTuple):
    """The files of one command, read together."""

    graph: Graph | None = None
    labels: Labels | None = None
    signs: Signs | None = None

    @property
    def reports(self) -> list[Report]:
        """One for each file. A graph file that holds its own labels has one report."""
        return list({id(part.report): part.report for part in self if part is not None}.values())

    def names(self) -> list[Name]:
        """Every vertex: the graph's first, in the same positions, then those that only the labels list."""
        listed = self.labels.listed if self.labels else []
        return [*self.graph.names, *self.graph.lacks(listed)] if self.graph else list(listed)

    def counts(self, undirected: bool = False) -> dict[str, int]:
        """The `graph` block of the summary of an engine that has loaded these files."""
        labels = self.labels.as_dict() if self.labels else {}
        return {
            "vertices": self._vertex_count(),
            "links": len(self.graph.sources) if self.graph else 0,
            "labelled_vertices": len(labels),
            "labelled_edges": count_pairs(self.signs, undirected) if self.signs else 0,
            "classes": len(set(map(text_of, labels.values()))),
        }

    def _vertex_count(self) -> int:
        listed = self.labels.listed if self.labels else []
        *fewer, most = sorted([listed, *(part.names for part in (self.graph, self.signs) if part)], key=len)
        others = {name for names in fewer for name in names}
        return len(most) + len(others) - len(positions_in(most, others))

    def checked_labels(self, max_classes: int) -> dict[Name, Label]:
        if self.labels and (classes := self.labels.report.facts["classes"]) > max_classes:
            raise self.labels.report.error(
                f"has {classes:,} classes, and the limit is {max_classes}; "
                "--label-column names another column, and --max-classes raises the limit"
            )
        return self.labels.as_dict() if self.labels else {}

    def load_links_into(self, engine: Any) -> None:
        names = list(dict.fromkeys([*self.names(), *self.signs.names])) if self.signs else self.names()
        if self.graph:
            engine.load_links(
                names, self.graph.sources, self.graph.targets, self.graph.weights, times=self.graph.times
            )
        else:
            engine.load_links(names, np.empty(0, np.int64), np.empty(0, np.int64))

    def load_into(self, engine: Any) -> None:
        """Give an engine the vertices, links, labels and signs. It learns from them and counts no trial."""
        labels = self.checked_labels(engine.options.max_classes)
        self.load_links_into(engine)
        if self.labels and labels:
            times = self.labels.times if engine.options.has_clock else None
            engine.load_labels(
                labels,
                times=None if times is None else dict(zip(self.labels.vertices, times.tolist(), strict=True)),
            )
        if self.signs:
            engine.load_signs(self.signs.triples(engine.options.edge_labels), times=self.signs.times)


def read_vertex_features(
    path: PathLike, inputs: Inputs, reading: Reading = _DEFAULT, vertices: list[Name] | None = None
) -> Features:
    """The features of the inputs' `vertices`. Rows without names follow the labels file, or count from 0."""
    vertices, listed = vertices or inputs.names(), inputs.labels.listed if inputs.labels else []
    if inputs.labels and inputs.labels.report.source == str(path):  # one table holds both
        column = inputs.labels.report.facts["columns"]["label"]
        reading = dataclasses.replace(reading, label_column=str(column))
    elif inputs.labels:  # a column's number says nothing about another file
        reading = dataclasses.replace(reading, label_column=None)
    features = read_features(path, reading, vertices)
    report, rows = features.report, len(features.names) + len(features.report.rejected)
    if features.named:
        strangers = len(set(features.names).difference(vertices))
        if strangers == len(features.names):
            raise report.error(
                "names no vertex of the graph or the labels; --vertex-column names another column"
            )
        report.count(
            "not_in_graph", strangers, "vertex", "with features but not in the graph: added without links"
        )
    elif rows == len(listed):
        report.note("has no column of vertices, so its rows were taken to follow the labels file")
        features = features._replace(names=[listed[int(row)] for row in features.names])
    elif set(vertices) <= set(range(rows)):
        report.note(NUMBERED_ROWS)
    else:
        raise report.error(
            f"has no column of vertices, and its {rows:,} rows are neither the labels file's "
            f"{len(listed):,} nor vertices numbered from 0; --vertex-column names one"
        )
    report.count("undescribed", len(set(vertices).difference(features.names)), "vertex", "without features")
    if inputs.labels is None:
        return features
    return without_class(features, inputs.labels.as_dict().items(), inputs.labels.title)


def read_inputs(
    graph: PathLike | None = None,
    labels: PathLike | None = None,
    signs: PathLike | None = None,
    reading: Reading = _DEFAULT,
) -> Inputs:
    """Read whichever files are given. Without `labels`, `label_attribute` takes them from the graph file."""
    found = None if labels is None else read_labels(labels, reading)
    links = None
    if graph is not None:
        links, found = _graph_and_labels(_network(graph, "graph", reading), found, reading)
    return Inputs(links, found, None if signs is None else read_signs(signs, reading))


def _graph_and_labels(network: Listing, labels: Labels | None, reading: Reading) -> tuple[Graph | None, Any]:
    report, listed = network.edges.report, network.vertices
    if labels is not None:
        graph = graph_of(network, _naming_that_matches(network, labels, reading))
        if _first_row_is_a_header(labels, graph):
            labels = read_labels(labels.report.source, dataclasses.replace(reading, header="yes"))
            labels.report.note("took the first row as a header, since it names no vertex; see --header")
        _note_strangers(graph, labels, listed is not None and len(listed.columns) > 1)
        return graph, labels
    if not reading.class_column:
        if listed is not None and len(listed.columns) > 1 + bool(network.named_by):
            report.note(f"--label-attribute can take labels from this file: {attribute_choices(listed)}")
        return graph_of(network, reading), None
    if listed is not None:
        reading = dataclasses.replace(reading, label_attribute=reading.class_column)
        return graph_of(network, reading), labels_of(network, reading)
    if not network.plain or not lists_vertices(network.edges):
        raise report.error("has no attributes of vertices to take labels from; give their file with --labels")
    report.note("is a table of vertices, so the graph has no links")
    return None, labels_of(network, reading)


def _naming_that_matches(network: Listing, labels: Labels, reading: Reading) -> Reading:
    """A label file may call a graph file's vertices by their ids or by their names."""
    if network.vertices is None or reading.name_attribute:
        return reading
    wanted, table = set(labels.listed), network.vertices
    best, most = None, len(wanted.intersection(vertex_names(network, reading)[1]))
    for title in (*_NAMING, *(table.titles or ())[:_MOST_ATTRIBUTES]):
        if 2 * most < len(wanted) and (column := table.find(title)) is not None:
            names = {to_name(text) for text in table.distinct(column)[0]} - {""}
            least = 2 * most if title in _NAMING else max(2 * most, len(wanted) // 2)
            if len(names) == len(table) and len(wanted & names) > least:
                best, most = title, len(wanted & names)
    if best is None:
        return reading
    table.report.facts.pop("named_by", None)
    table.report.note(
        f"named the vertices by {brief(best)}, as the labels do; --name-attribute names another"
    )
    return dataclasses.replace(reading, name_attribute=best)


def _first_row_is_a_header(labels: Labels, graph: Graph) -> bool:
    """Where the label file alone could not tell, the graph can: every row but that one names a vertex."""
    facts = labels.report.facts
    if facts.get("header") or not facts.get("header_is_a_guess") or not Path(labels.report.source).is_file():
        return False
    if len(labels.vertices) < 3 or labels.labels.count(labels.labels[0]) > 1:
        return False
    return set(graph.lacks(labels.listed)) == {labels.listed[0]} == {labels.vertices[0]}


def _note_strangers(graph: Graph, labels: Labels, has_attributes: bool) -> None:
    labelled = labels.as_dict()
    strangers = graph.lacks(labelled)
    outcome = "with a label but not in the graph: added without links"
    labels.report.count("not_in_graph", len(strangers), "vertex", outcome)
    matched = len(labelled) - len(strangers)
    if matched < _HARDLY_ANY * min(len(labelled), len(graph.names)):
        labels.report.note(
            f"hardly any label matches a vertex ({matched:,} of {len(labelled):,}): the labels name vertices "
            f"like {brief(strangers[0])} and the graph like {brief(graph.names[0])}; "
            + ("--name-attribute names the graph's vertices otherwise, and " if has_attributes else "")
            + "--vertex-column names another column"
        )
