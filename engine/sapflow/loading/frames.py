"""What data frames hold: edges, labels and signs. `sapflow.tables` says which column is what."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.events.errors import EventError
from sapflow.events.values import Name, as_time, is_missing
from sapflow.tables import ends, roles, words
from sapflow.tables.columns import seconds_in
from sapflow.tables.frames import Frame, is_frame, log

NAMES_NO_VERTEX = "names no vertex of the graph; give their column the title 'vertex'"


def edge_columns(
    frame: Frame, source: Any = None, target: Any = None, weight: int | None = None
) -> tuple[int, int]:
    given = frame.position(source), frame.position(target)
    frame.require_two_ends([weight])
    return ends.end_columns(frame, *given, taken=[weight])


def warn_of_shared_ids(frame: Frame, pair: tuple[int, int], names: list[Name], positions: np.ndarray) -> None:
    remedy = "put a prefix before one column's ids"
    if ends.name_different_kinds(frame, pair) and (
        note := ends.shared_ids(frame, pair, names, positions, remedy)
    ):
        log.warning("the frame of edges: %s", note)


def label_columns(frame: Frame) -> tuple[int | None, int]:
    """The vertex and the class. Without a column of vertices, pandas' index or the rows' order gives them."""
    lowered = [title.lower() for title in frame.titles or ()]
    if "vertex" in lowered and "label" in lowered:
        return lowered.index("vertex"), lowered.index("label")
    by_index = frame.has_own_index() and not frame.with_role("vertex")
    if by_index and (len(frame.columns) != 2 or words.with_role([str(frame.index.name)], "vertex")):  # type: ignore[union-attr]
        vertex = None
    else:
        vertex = roles.labelled_vertex_column(frame, None)
    time = roles.time_column(frame, [vertex]) if len(frame.columns) > 2 else None
    return vertex, roles.class_column(frame, [vertex, time])


def class_title(labels: Any) -> Any:
    """The title of a frame's class column, the name of a Series, or the attribute that the labels are in."""
    if is_frame(labels):
        frame = Frame(labels, "labels")
        return frame.titles[label_columns(frame)[1]] if frame.titles else None
    return labels if isinstance(labels, str) else getattr(labels, "name", None)


def label_pairs(given: Any, known: Sequence[Any] = ()) -> list[tuple[Any, Any]]:
    """(vertex, label) for each row, in time order if the frame has times."""
    frame = Frame(given, "labels")
    vertex, label = label_columns(frame)
    vertices = frame.vertices(vertex)
    if vertex is None and len(known) and set(map(str, known)).isdisjoint(map(str, vertices)):
        raise frame.error(NAMES_NO_VERTEX)
    pairs = list(zip(vertices, frame.columns[label].tolist(), strict=True))
    repeats = len(set(map(str, vertices))) < len(pairs)
    time = roles.time_column(frame, [vertex, label]) if repeats else None
    return pairs if time is None else [pairs[row] for row in np.argsort(_times(frame, time), kind="stable")]


def sign_rows(given: Any) -> list[tuple[Any, ...]]:
    """(source, target, sign) for each row that has a sign, and its time if the frame has times."""
    frame = Frame(given, "signs")
    pair = edge_columns(frame)
    if (sign := roles.sign_column(frame, pair)) is None:
        raise frame.error("has no column of signs or ratings")
    columns = [frame.columns[column].tolist() for column in (*pair, sign)]
    if (time := roles.rating_time_column(frame, [*pair, sign])) is not None:
        columns.append(_times(frame, time).tolist())
    return [row for row in zip(*columns, strict=True) if not is_missing(row[2])]


def signs_in_order(given: Any, times: Any = None) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """(source, target, sign), in time order if the frame has times; and those times, or NaN."""
    if times is not None:
        raise EventError("a frame of signs has its times in a column: title that one 'time'")
    rows = sign_rows(given)
    found = np.array([row[3] if row[3:] else np.nan for row in rows], float)
    order = np.argsort(found, kind="stable")
    return [rows[position][:3] for position in order], found[order]


def link_times(frame: Frame, wanted: Any, taken: Sequence[int | None]) -> np.ndarray | None:
    column = roles.time_column(frame, taken) if wanted is None else frame.position(wanted)
    return None if column is None else _times(frame, column)


def label_times(given: Any) -> dict[Any, float]:
    """When each vertex last got a label, if the frame has times."""
    frame = Frame(given, "labels")
    vertex, label = label_columns(frame)
    if (column := roles.time_column(frame, [vertex, label])) is None:
        return {}
    times, vertices, labels = _times(frame, column), frame.vertices(vertex), frame.columns[label].tolist()
    return {
        vertices[row]: times[row] for row in np.argsort(times, kind="stable") if not is_missing(labels[row])
    }


def _times(frame: Frame, column: int) -> np.ndarray:
    """Unix seconds, and NaN, which sorts last, for no time."""
    cells = frame.columns[column]
    if cells.dtype.kind == "M":
        return seconds_in(cells)
    try:
        dated = (cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in cells.tolist())
        return np.array([np.nan if is_missing(cell) or cell == "NaT" else as_time(cell) for cell in dated])
    except EventError as error:
        raise frame.error(f"column {frame.title(column)}: {error}") from None
