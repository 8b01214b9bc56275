"""A table of vertices as labels: which column is the class, and which cells hold none."""

from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Label, Name, text_of
from sapflow.tables import roles
from sapflow_protocols.formats.inputs.pairs import vertex_names
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.names import to_label
from sapflow_protocols.formats.tables.table import Table, fault_in_name
from sapflow_protocols.formats.tables.times import read_times, time_order

NUMBERED_ROWS = "has no column of vertices, so its rows are the vertices 0, 1, 2 and so on"


class Labels(NamedTuple):
    """The labelled rows, in time order if the file has times; a vertex may come again.

    `listed` has every vertex of the file once, with or without a label, in the file's order.
    """

    vertices: list[Name]
    labels: list[Label]
    times: np.ndarray | None
    listed: list[Name]
    report: Report

    @property
    def title(self) -> str | None:
        """That of the class's column, if it has one."""
        title = self.report.facts.get("columns", {}).get("label")
        return title if isinstance(title, str) else None

    def as_dict(self) -> dict[Name, Label]:
        """Each vertex's last label."""
        return dict(zip(self.vertices, self.labels, strict=True))


def labels_of(network: Listing, reading: Reading) -> Labels:
    """The labels in a plain table, or in the attributes of a graph file's vertices."""
    if network.numbered:
        raise network.edges.error("holds a matrix, whose vertices have no attributes to take labels from")
    if network.vertices is None:
        return _from_table(network.edges, reading)
    table = network.vertices
    if not reading.class_column:
        raise table.report.error(f"--label-attribute must name the class: {attribute_choices(table)}")
    column = table.require(reading.class_column, "--label-attribute")
    names = vertex_names(network, reading)[1]
    return _collect(table, names, np.cumsum(table.good) - 1, column, None, reading)


def attribute_choices(table: Table) -> str:
    columns = [column for column in table.others([0]) if any(table.columns[column])]
    return f"the vertices have {table.choices(columns)}" if columns else "the vertices have no attributes"


def row_names(table: Table, column: int | None, reading: Reading) -> tuple[list[Name], np.ndarray]:
    """The names in a column or, without one, the rows' numbers; and each row's position among them."""
    if column is None:
        # A refused row keeps its number, or it would shift every row after it.
        refused = np.sort([rejection.line for rejection in table.report.rejected])
        numbers = np.arange(len(table)) + np.searchsorted(refused, table.lines)
        if len(table.columns) == 1 and len(table):  # here an empty line is a vertex without a label
            numbers = table.lines - table.lines[0]
        return numbers.tolist(), np.arange(len(table))
    names, codes = table.names([column], ["the vertex"], reading.decimal)
    return names, codes[:, 0]


def _from_table(table: Table, reading: Reading) -> Labels:
    label = table.require(reading.class_column, "--label-column") if reading.class_column else None
    vertex = table.chosen(reading.vertex_column, "vertex", lambda: _vertex_column(table, label))
    time = None
    if roles.has_room_for_time(table, vertex, label):
        time = table.chosen(reading.time_column, "time", lambda: roles.time_column(table, [vertex, label]))
    if label is None:
        label = roles.class_column(table, [vertex, time])
    if vertex is None:
        table.note(NUMBERED_ROWS)
    found = {"vertex": vertex, "label": label, "time": time}
    table.report.facts["columns"] = {role: table.fact(c) for role, c in found.items() if c is not None}
    return _collect(table, *row_names(table, vertex, reading), label, time, reading)


def _vertex_column(table: Table, label: int | None) -> int | None:
    if (
        label is None
        and table.with_role("source")
        and table.with_role("target")
        and not table.with_role("vertex")
    ):
        raise table.error(
            "looks like a table of edges, for --graph or --signs; if it has labels, "
            "pass --vertex-column and --label-column"
        )
    return roles.labelled_vertex_column(table, label)


def _collect(
    table: Table, names: list[Name], rows: np.ndarray, column: int, time: int | None, reading: Reading
) -> Labels:
    report = table.report
    texts, codes = table.distinct(column)
    classes = [to_label(text, reading.keep_missing) for text in texts]
    faults = ["" if c is None or isinstance(c, bool) else fault_in_name(c) for c in classes]
    table.reject(np.array(list(map(bool, faults)), bool)[codes], lambda row: f"the label{faults[codes[row]]}")
    times = None if time is None else read_times(table, time, reading)
    table.finish()
    labelled = np.flatnonzero(table.good & np.array([c is not None for c in classes], bool)[codes])
    marks = sorted(text for text, label in zip(texts, classes, strict=True) if text and label is None)
    hint = f" (empty or {', '.join(marks)}; --keep-missing makes such marks labels)" if marks else " (empty)"
    report.count("missing_labels", table.good.sum() - len(labelled), "row", f"without a label{hint}")
    if times is not None and not np.isnan(times[labelled]).all():
        labelled = labelled[time_order(times[labelled], table)]
        times = times[labelled]
    else:
        times = None
    listed = [names[row] for row in dict.fromkeys(rows[table.good].tolist())]
    vertices = [names[row] for row in rows[labelled].tolist()]
    labels = Labels(vertices, [classes[code] for code in codes[labelled].tolist()], times, listed, report)
    _note_oddities(labels)
    return labels


def _note_oddities(labels: Labels) -> None:
    report, texts = labels.report, list(map(text_of, labels.labels))
    last = dict(zip(labels.vertices, texts, strict=True))
    changed = {vertex for vertex, text in zip(labels.vertices, texts, strict=True) if last[vertex] != text}
    report.count("relabelled", len(changed), "vertex", "with more than one label: the last one stands")
    classes = sorted(set(last.values()))
    report.facts |= {"labelled_vertices": len(last), "classes": len(classes)}
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            report.note(f"the classes {brief(other)} and {brief(name)} differ only in case, and stay apart")
            break
    if len(last) >= roles.ENOUGH_ROWS and len(classes) > 0.9 * len(last):
        report.note("nearly every vertex has a class of its own; --label-column names another column")
