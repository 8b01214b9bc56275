"""A table of vertices as labels: which column is the class, and which cells hold none."""

from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Label, Name, text_of
from sapflow_protocols.formats.inputs.pairs import column_fact, vertex_names
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import words
from sapflow_protocols.formats.tables.cells import MISSING, is_number, mostly, to_label
from sapflow_protocols.formats.tables.table import Table, fault_in_name
from sapflow_protocols.formats.tables.times import read_times, time_column, time_order

_ENOUGH_ROWS = 20  # to expect that some class comes twice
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

    def as_dict(self) -> dict[Name, Label]:
        """Each vertex's last label."""
        return dict(zip(self.vertices, self.labels, strict=True))


def labels_of(network: Listing, reading: Reading) -> Labels:
    """The labels in a plain table, or in the attributes of a graph file's vertices."""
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
    return f"the vertices have {_described(table, columns)}" if columns else "the vertices have no attributes"


def _described(table: Table, columns: list[int]) -> str:
    parts = [f"{table.title(column)} ({_variety(table, column)} values)" for column in columns[:12]]
    return ", ".join(parts) + (", ..." if len(columns) > 12 else "")


def _variety(table: Table, column: int) -> int:
    return len(set(table.distinct(column)[0]) - MISSING)


def vertex_column(table: Table, reading: Reading, taken: list[int | None]) -> int | None:
    """The column that --vertex-column or its title names."""
    if reading.vertex_column:
        none = reading.vertex_column.lower() == "none"
        return None if none else table.require(reading.vertex_column, "--vertex-column")
    named = table.with_role("vertex", taken)
    if len(named) > 1:
        table.report.note(f"took {table.title(named[0])} as the vertex; --vertex-column names another")
    return named[0] if named else None


def row_names(table: Table, column: int | None) -> tuple[list[Name], np.ndarray]:
    """The names in a column or, without one, the rows' numbers; and each row's position among them."""
    if column is None:
        # A refused row keeps its number, or it would shift every row after it.
        refused = np.sort([rejection.line for rejection in table.report.rejected])
        numbers = np.arange(len(table)) + np.searchsorted(refused, table.lines)
        if len(table.columns) == 1 and len(table):  # here an empty line is a vertex without a label
            numbers = table.lines - table.lines[0]
        return numbers.tolist(), np.arange(len(table))
    names, codes = table.names([column], ["the vertex"])
    return names, codes[:, 0]


def _from_table(table: Table, reading: Reading) -> Labels:
    label = table.require(reading.class_column, "--label-column") if reading.class_column else None
    vertex = vertex_column(table, reading, [label])
    if vertex is None and not reading.vertex_column and len(table.columns) > 1:
        vertex = _unnamed_vertex_column(table, label)
    spare = len(table.others([vertex, label])) > (label is None) or table.with_role("time", [vertex, label])
    time = time_column(table, [vertex, label], reading) if spare else None
    if label is None:
        label = _class_column(table, [vertex, time])
    if vertex is None:
        table.report.note(NUMBERED_ROWS)
    roles = {"vertex": vertex, "label": label, "time": time}
    table.report.facts["columns"] = {r: column_fact(table, c) for r, c in roles.items() if c is not None}
    return _collect(table, *row_names(table, vertex), label, time, reading)


def _unnamed_vertex_column(table: Table, label: int | None) -> int:
    if table.with_role("source") and table.with_role("target") and label is None:
        raise table.report.error(
            "looks like a table of edges, for --graph or --signs; if it has labels, "
            "pass --vertex-column and --label-column"
        )
    free = table.others([label])
    if table.titles is None:
        return free[0]
    aside = [*table.with_role("class"), *table.with_role("time")]
    likely = [column for column in free if column not in aside] or free
    if len(likely) > 1 and len(free) > 2 and not table.titles[likely[0]]:
        likely.pop(0)  # a data frame's index
    vertex = next((c for c in likely[:20] if _variety(table, c) > 0.9 * len(table)), likely[0])
    if len(table.columns) > 2 or vertex:
        table.report.note(f"took column {table.title(vertex)} as the vertex; --vertex-column names another")
    return vertex


def _class_column(table: Table, taken: list[int | None]) -> int:
    free = table.others(taken)
    if not free:
        raise table.report.error("has no column for the class; --label-column names one")
    if len(free) == 1:
        return free[0]
    if table.titles is None:
        likely = [column for column in free if not mostly(is_number, table.sample(column)[:20])]
    else:
        # In Gephi's files "Label" is a caption: nearly every vertex has its own.
        captions = [c for c in free[:50] if _is_caption(table, c) or not table.titles[c]]
        likely = table.with_role("class", [*taken, *captions]) or [c for c in free if c not in captions]
        if not likely:
            likely = table.with_role("class", taken)
    if len(likely) != 1:
        choices = _described(table, likely or free)
        raise table.report.error(
            f"cannot tell which column is the class; --label-column names one of {choices}"
        )
    rivals = set(table.with_role("class", [*taken, likely[0]]))
    if rivals or not table.titles or words.fold(table.titles[likely[0]]) not in ("label", "class"):
        table.report.note(f"took column {table.title(likely[0])} as the class; --label-column names another")
    return likely[0]


def _is_caption(table: Table, column: int) -> bool:
    if table.titles and table.titles[column] in ("label", "class") and len(table) < _ENOUGH_ROWS:
        return False
    filled = [cell for cell in table.sample(column) if cell not in MISSING]
    return not filled or len(set(filled)) > max(0.9 * len(filled), 0.5 * len(table.sample(column)), 2)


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
    if len(last) >= _ENOUGH_ROWS and len(classes) > 0.9 * len(last):
        report.note("nearly every vertex has a class of its own; --label-column names another column")
