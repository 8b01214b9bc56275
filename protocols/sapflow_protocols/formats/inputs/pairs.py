"""The two ends of each row of an edge table, as positions in one list of names."""

from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Name
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import words
from sapflow_protocols.formats.tables.cells import is_number, mostly, to_name
from sapflow_protocols.formats.tables.numbering import factorize
from sapflow_protocols.formats.tables.table import Table, fault_in_name, text_column

_MAX_UNTITLED_COLUMNS = 8


class Pairs(NamedTuple):
    """One pair for each good row, in the file's order, with repeats and self loops."""

    names: list[Name]
    sources: np.ndarray
    targets: np.ndarray
    report: Report


def end_columns(table: Table, reading: Reading) -> tuple[int, int]:
    report, width = table.report, len(table.columns)
    if width < 2:
        raise report.error("has one column, and an edge needs two; --delimiter names what separates them")
    source = table.require(reading.source_column, "--source-column") if reading.source_column else None
    target = table.require(reading.target_column, "--target-column") if reading.target_column else None
    if source is None:
        source = next(iter(table.with_role("source", [target])), None)
    if target is None:
        target = next(iter(table.with_role("target", [source])), None)
    if source is None or target is None:
        source, target = _unnamed_ends(table, source, target)
    if source == target:
        raise report.error("--source-column and --target-column name the same column")
    report.facts["columns"] = {"source": column_fact(table, source), "target": column_fact(table, target)}
    return source, target


def column_fact(table: Table, column: int) -> str | int:
    return table.titles[column] if table.titles and table.titles[column] else column + 1


def lists_vertices(table: Table) -> bool:
    """Whether a table looks like one row for each vertex, not one for each edge."""
    if table.titles is None:
        return len(table.columns) > _MAX_UNTITLED_COLUMNS
    has_ends = table.with_role("source") or words.numbered_pair(table.titles)
    return bool(not has_ends and table.with_role("vertex") and table.with_role("class"))


def _unnamed_ends(table: Table, source: int | None, target: int | None) -> tuple[int, int]:
    options = "--source-column and --target-column"
    if source is None and target is None and (pair := words.numbered_pair(table.titles or ())):
        return pair[0], pair[1]
    if lists_vertices(table):
        raise table.report.error(
            f"looks like a table of vertices, for --labels; if it has edges, pass {options}"
        )
    free = table.others([source, target])
    needed = (source is None) + (target is None)
    if not table.titles and len(free) == 3 == needed + 1 and _has_relation_between(table):
        free.pop(1)
    if table.titles:
        aside = {i for role in ("weight", "sign", "time") for i in table.with_role(role)}
        aside |= {
            i for i, title in enumerate(table.titles) if words.fold(title) in ("", "id", "index", "unnamed0")
        }
        if len(likely := [i for i in free if i not in aside]) >= needed:
            free = likely
        elif needed == 1 and set(free) <= set(table.with_role("weight")):
            raise table.report.error(f"has a column for only one end of an edge; {options} name the two")
    source = free.pop(0) if source is None else source
    target = free.pop(0) if target is None else target
    if (table.titles and len(table.columns) > 2) or (needed == 2 and target != 1):
        table.report.note(
            f"took columns {table.listing([source, target])} as the ends; {options} name others"
        )
    return source, target


def _has_relation_between(table: Table) -> bool:
    """As in `a -> b`, or Cytoscape's `a binds b`."""
    first, middle, last = (set(table.sample(column)) for column in range(3))
    if first & middle or any(map(is_number, middle)) or len(middle) >= len(last):
        return False
    return bool(first & last) and (len(middle) == 1 or not mostly(is_number, last))


def read_ends(network: Listing, columns: tuple[int, int], reading: Reading) -> tuple[list[Name], np.ndarray]:
    """The names, the listed vertices first, and an (m, 2) array of positions with a row for each row."""
    table = network.edges
    names, ends = table.names(columns, ("the source", "the target"))
    if network.bipartite:
        table.report.note("is bipartite, so the ids of its second column were named b1, b2 and so on")
        return [*names, *(f"b{name}" for name in names)], ends + np.array([0, len(names)])
    if network.vertices is None or not len(network.vertices):
        return names, ends
    ids, shown = vertex_names(network, reading)
    merged, positions = factorize(text_column([*ids, *names]))
    ends = positions[len(ids) :][ends]
    unlisted = ends >= len(ids)
    names = [*shown, *merged[len(ids) :].tolist()]
    if network.closed or shown != ids:
        table.reject(
            unlisted.any(axis=1),
            lambda row: f"vertex {brief(names[ends[row].max()])} is not among the file's vertices",
        )
    return names, ends


def vertex_names(network: Listing, reading: Reading) -> tuple[list[Name], list[Name]]:
    """The id and the name of each listed vertex, in the order of the rows that stay good."""
    table = network.vertices
    assert table is not None
    distinct, codes = table.names([0], ["the vertex's id"])
    again = np.ones(len(table), bool)
    again[np.unique(codes[:, 0], return_index=True)[1]] = False
    table.reject(again, lambda row: f"vertex {brief(distinct[codes[row, 0]])} is listed again")
    ids = [distinct[code] for code in codes[table.good, 0].tolist()]
    if reading.name_attribute:
        column: int | None = table.require(reading.name_attribute, "--name-attribute")
    else:
        column = table.find(network.named_by) if network.named_by else None
        if reading.label_attribute and column == table.find(reading.label_attribute):
            column = None
    if not column:
        return ids, ids
    names = [to_name(cell) for cell in table.columns[column][table.good]]
    if len(set(names)) == len(names) and not any(map(fault_in_name, names)):
        table.report.facts["named_by"] = column_fact(table, column)
        return ids, names
    problem = f"not every vertex has a {table.title(column)} of its own"
    if reading.name_attribute:
        raise table.report.error(f"{problem}, so --name-attribute cannot name them")
    table.report.note(f"{problem}, so their ids name them")
    return ids, ids


def keep_good(network: Listing, names: list[Name], ends: np.ndarray) -> Pairs:
    """Leave out the refused rows, and the names that only they brought."""
    table = network.edges
    table.finish()
    table.report.facts["rows"] = int(np.count_nonzero(table.good))
    if network.bipartite or not table.good.all():
        ends = ends[table.good]
        used = np.zeros(len(names), bool)
        used[ends] = True
        used[: 0 if network.vertices is None else network.vertices.good.sum()] = True
        names, ends = [names[i] for i in np.flatnonzero(used).tolist()], (np.cumsum(used) - 1)[ends]
    if not names:
        raise table.report.error("has no vertices and no edges")
    return Pairs(names, np.ascontiguousarray(ends[:, 0]), np.ascontiguousarray(ends[:, 1]), table.report)


def pairs_of(network: Listing, reading: Reading) -> Pairs:
    return keep_good(network, *read_ends(network, end_columns(network.edges, reading), reading))
