"""Fill an empty engine from a networkx graph, a SciPy matrix or a list of edges.

Links have no direction, a self loop makes none, and a pair that comes again keeps its last weight,
unless the engine sums links. None, NaN and pandas' NA mean no label, and weight 1.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sapflow.events.errors import EventError, brief
from sapflow.events.values import (
    MAX_WEIGHT,
    MIN_WEIGHT,
    Given,
    Label,
    Name,
    SparseMatrix,
    as_label,
    as_name,
    is_missing,
    plain,
)
from sapflow.loading import frames
from sapflow.loading.arrays import checked_times
from sapflow.loading.features import describe_all, described
from sapflow.tables.frames import DataFrame, Frame, is_frame, values_of
from sapflow.tables.roles import weight_column

Table = ArrayLike | SparseMatrix | DataFrame
GivenEdges = ArrayLike | DataFrame | Iterable[Sequence[Given]]
GivenLabels = (
    Mapping[Any, Given | None] | ArrayLike | DataFrame | Iterable[Given | tuple[Given, Given] | None]
)


def from_networkx(
    engine: Any,
    graph: Any,
    label: Any = None,
    weight: str | None = "weight",
    *,
    sign: str | None = None,
    features: Sequence[str] = (),
) -> None:
    """See `Engine.from_networkx`."""
    if not hasattr(graph, "nodes") or not hasattr(graph, "edges"):
        raise ValueError(f"expected a networkx graph, not {type(graph).__name__}")
    nodes, label = list(graph.nodes), values_of(label)
    position = {node: i for i, node in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    ends = np.array([(position[a], position[b]) for a, b, _ in edges], np.int64).reshape(-1, 2)
    features = [features] if isinstance(features, str) else features
    attributes = [data for _, data in graph.nodes(data=True)]
    for wanted in [label, *features] if isinstance(label, str) else features:
        _require_attribute(wanted, attributes, "node")
    for key in {None if weight == "weight" else weight, sign} - {None}:
        _require_attribute(key, [data for _, _, data in edges], "edge")
    weights = None if weight in (None, sign) else [data.get(weight) for _, _, data in edges]
    _load_links(engine, nodes, ends, weights)
    pairs = label_pairs([data.get(label) for data in attributes] if isinstance(label, str) else label, nodes)
    if features:
        given = ({key: data[key] for key in features if not is_missing(data.get(key))} for data in attributes)
        rows = described(dict(zip(nodes, given, strict=True)), nodes, pairs, label)
        describe_all(engine, rows, rows.values())
    _load_labels(engine, label, pairs)
    if sign is not None:
        signs = [(a, b, data[sign]) for a, b, data in edges if not is_missing(data.get(sign))]
        both_ways = not graph.is_directed() and not engine.options.undirected
        engine.load_signs(signs + [(b, a, value) for a, b, value in signs if both_ways])


def from_scipy(engine: Any, matrix: Any, labels: Any = None, *, names: Iterable[Any] | None = None) -> None:
    """See `Engine.from_scipy`."""
    from scipy import sparse

    cells = sparse.coo_array(matrix, copy=True)
    if cells.ndim != 2 or cells.shape[0] != cells.shape[1] or cells.dtype.kind not in "biuf":
        raise ValueError(f"expected a square matrix of real numbers, not {cells.shape} of {cells.dtype}")
    vertices = list(range(cells.shape[0]) if names is None else names)
    if len(vertices) != cells.shape[0] or len({str(plain(name)) for name in vertices}) < len(vertices):
        raise ValueError(f"names must be {cells.shape[0]} different names, one for each row")
    cells = cells.astype(float).tocsr().tocoo()
    _check_weights(cells.data, vertices, np.column_stack([cells.row, cells.col]))
    upper = sparse.triu(cells.maximum(cells.T), 1, "coo")
    upper.eliminate_zeros()
    _load_links(engine, vertices, np.column_stack([upper.row, upper.col]), upper.data)
    _load_labels(engine, labels, label_pairs(labels, vertices))


def from_edges(
    engine: Any,
    edges: Any,
    labels: Any = None,
    weights: Any = None,
    *,
    source: Any = None,
    target: Any = None,
    weight: Any = None,
    time: Any = None,
    features: Any = None,
) -> None:
    """See `Engine.from_edges`."""
    frame = Frame(edges, "edges") if is_frame(edges) else None
    is_one_table = features is labels is not None
    weights, labels, times = values_of(weights), values_of(labels), None
    if frame is None:
        columns = _array_columns(edges)
    else:
        third = frame.position(weight)
        pair = frames.edge_columns(frame, source, target, third)
        if third is None and weights is None:
            third = weight_column(frame, pair, guess=False)
        columns = [frame.columns[column] for column in (*pair, third) if column is not None]
        if engine.options.has_clock:
            times = frames.link_times(frame, time, [*pair, third])
    if weights is None and len(columns) == 3:
        weights = columns[2]
    if weights is not None and len(weights) != len(columns[0]):
        raise ValueError(f"there are {len(columns[0])} edges but {len(weights)} weights")
    names, ends = _numbered(columns[0], columns[1])
    if frame is not None:
        frames.warn_of_shared_ids(frame, pair, names, ends)
    is_keyed = labels is None or is_frame(labels) or hasattr(labels, "items")
    if not is_keyed and not _are_pairs(labels := list(labels)):
        if any(type(name) is not int or not 0 <= name < len(labels) for name in names):
            raise ValueError(
                f"a sequence of {len(labels)} labels needs the vertices 0..{len(labels) - 1}; "
                "pass a mapping from vertex to label"
            )
        labels = dict(enumerate(labels))
    _load_links(engine, names, ends, weights, times)
    pairs = label_pairs(labels, names)
    if features is not None:
        rows = described(labels if is_one_table else features, names, pairs, labels)
        describe_all(engine, rows, rows.values())
    _load_labels(engine, labels, pairs)


def from_any(engine: Any, graph: Any, labels: Any = None) -> None:
    """By what the graph is."""
    if is_frame(graph):  # whose columns may be attributes, with any name
        return from_edges(engine, graph, labels)
    fill = from_scipy if hasattr(graph, "tocoo") else from_networkx if hasattr(graph, "nodes") else from_edges
    return fill(engine, graph, labels)


def checked_labels(labels: Any) -> list[tuple[Name, Label]]:
    """From a frame, a mapping or pairs: each vertex once, with its last label."""
    if is_frame(labels):
        labels = [pair for pair in frames.label_pairs(labels) if not is_missing(pair[1])]
    pairs = labels.items() if hasattr(labels, "items") else labels
    checked = ((as_name(vertex), as_label(label)) for vertex, label in pairs)
    return list({str(pair[0]): pair for pair in checked}.values())


def label_times(pairs: list[tuple[Name, Label]], labels: Any, times: Any) -> np.ndarray | None:
    """For each pair, from a mapping by vertex, or else from the frame that the labels came in."""
    if times is None and is_frame(labels):
        times = frames.label_times(labels)
    if times is None:
        return None
    if not hasattr(times, "items"):
        raise EventError(f"times must be a mapping from vertex to time, not {brief(times)}")
    by_text = {str(as_name(vertex)): time for vertex, time in times.items()}
    return checked_times([by_text.get(str(vertex)) for vertex, _ in pairs], len(pairs))


def learning_order(pairs: list[tuple[Name, Label]], seed: int) -> list[tuple[Name, Label]]:
    """A random order that depends on the names and the seed alone."""
    ordered = sorted(pairs, key=lambda pair: str(pair[0]))
    random.Random(seed).shuffle(ordered)
    return ordered


def _require_attribute(wanted: Any, records: list[dict[str, Any]], kind: str) -> None:
    if records and not any(wanted in record for record in records):
        there = sorted({str(key) for record in records for key in record})
        raise ValueError(f"no {kind} has the attribute {brief(wanted)}; the {kind}s have {brief(there)}")


def _array_columns(edges: Any) -> list[np.ndarray]:
    if hasattr(edges, "shape"):
        array = np.asarray(edges)
        if array.size and (array.ndim != 2 or array.shape[1] not in (2, 3)):
            raise ValueError(f"edges must have shape (m, 2) or (m, 3), not {array.shape}")
        return list(array.T) if array.size else [np.empty(0, int)] * 2
    rows = []
    for index, row in enumerate(edges):
        if isinstance(row, str | Mapping) or not hasattr(row, "__len__") or len(row) not in (2, 3):
            raise ValueError(
                f"edge {index} must be (source, target) or (source, target, weight): {brief(row)}"
            )
        rows.append((*row, None))
    return [np.fromiter((row[i] for row in rows), object, len(rows)) for i in range(3)]


def _numbered(sources: np.ndarray, targets: np.ndarray) -> tuple[list[Name], np.ndarray]:
    if sources.dtype == targets.dtype and sources.dtype.kind in "iu":
        distinct, codes = np.unique(np.column_stack([sources, targets]), return_inverse=True)
        return distinct.tolist(), codes.reshape(-1, 2)
    position: dict[Name, int] = {}
    ends = np.empty((len(sources), 2), np.int64)
    for index, pair in enumerate(zip(sources.tolist(), targets.tolist(), strict=True)):
        try:
            ends[index] = [position.setdefault(as_name(end), len(position)) for end in pair]
        except EventError as error:
            raise EventError(f"edge {index}: {error}") from None
    return list(position), ends


def _load_links(engine: Any, vertices: list[Any], ends: np.ndarray, weights: Any, times: Any = None) -> None:
    try:
        names = [as_name(vertex) for vertex in vertices]
    except EventError as error:
        raise EventError(
            f"{error}; rename the vertices, as with networkx.relabel_nodes(graph, str)"
        ) from None
    if weights is not None:
        weights = _as_floats(weights, names, ends)
        _check_weights(weights, names, ends)
        weights = np.maximum(weights, MIN_WEIGHT)
    engine.load_links(names, ends[:, 0].astype(np.int64), ends[:, 1].astype(np.int64), weights, times=times)


def _as_floats(weights: Any, names: list[Name], ends: np.ndarray) -> np.ndarray:
    if getattr(getattr(weights, "dtype", None), "kind", "O") in "biuf" and np.ndim(weights) == 1:
        floats = np.asarray(weights, float)
        return np.where(np.isnan(floats), 1.0, floats)
    floats = np.ones(len(ends))
    for index, weight in enumerate(weights):
        try:
            floats[index] = 1.0 if is_missing(weight) else float(weight)
        except (TypeError, ValueError, OverflowError):
            raise EventError(
                f"{_edge(names, ends[index])} has weight {brief(weight)}, not a number"
            ) from None
    return floats


def _check_weights(weights: np.ndarray, names: list[Any], ends: np.ndarray) -> None:
    if not (fits := (weights >= 0) & (weights <= MAX_WEIGHT)).all():
        index = int(fits.argmin())
        hint = "; a sign is given with update_edge or from_networkx(sign=...)" if weights[index] < 0 else ""
        raise EventError(
            f"{_edge(names, ends[index])} has weight {weights[index]:g}, not from 0 to {MAX_WEIGHT:g}{hint}"
        )


def _edge(names: list[Any], ends: np.ndarray) -> str:
    return f"the edge from {brief(names[ends[0]])} to {brief(names[ends[1]])}"


def _are_pairs(items: list[Any]) -> bool:
    return all(isinstance(item, tuple | list | np.ndarray) and len(item) == 2 for item in items)


def label_pairs(labels: Any, vertices: Sequence[Any]) -> list[Any]:
    """From a frame, a mapping or pairs; or from an entry for each of the vertices."""
    if labels is None:
        return []
    if is_frame(labels):
        return frames.label_pairs(labels, vertices)
    if hasattr(labels, "items"):
        return list(labels.items())
    items = list(values_of(labels))
    if _are_pairs(items):
        return items
    if len(items) != len(vertices):
        raise ValueError(f"there are {len(vertices)} vertices but {len(items)} labels")
    return list(zip(vertices, items, strict=True))


def _load_labels(engine: Any, labels: Any, pairs: list[Any]) -> None:
    if labels is None:
        return
    known = [(vertex, label) for vertex, label in pairs if not is_missing(label)]
    if len(known) < len(pairs):  # a vertex that is listed without a label exists all the same
        _load_links(engine, [vertex for vertex, label in pairs if is_missing(label)], np.empty((0, 2)), None)
    is_timed = engine.options.has_clock and is_frame(labels)
    engine.load_labels(known, times=frames.label_times(labels) if is_timed else None)
