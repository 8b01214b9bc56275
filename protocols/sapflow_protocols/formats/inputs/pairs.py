"""The two ends of each row of an edge table, as positions in one list of names."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Name
from sapflow.tables import ends as end_roles
from sapflow.tables import words
from sapflow.tables.columns import texts_in
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbering import factorize
from sapflow_protocols.formats.tables.table import Table, fault_in_name, text_column

_MAX_UNTITLED_COLUMNS = 8
_LISTED_ANYWAY = 100_000  # vertices that are declared but in no row
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class Pairs(NamedTuple):
    """One pair for each good row, in the file's order, with repeats and self loops.

    `names` is a list, or a range if a small file declares a great many numbered vertices.
    """

    names: Sequence[Name]
    sources: np.ndarray
    targets: np.ndarray
    report: Report


def positions_in(names: Sequence[Name], vertices: Collection[Name]) -> dict[Name, int]:
    """Where each of these vertices is, if it is there. They come as a set or a dict."""
    if isinstance(names, range):
        return {v: names.index(v) for v in vertices if isinstance(v, int) and v in names}
    return {name: position for position, name in enumerate(names) if name in vertices} if vertices else {}


def end_columns(network: Listing, reading: Reading) -> tuple[int, int]:
    table = network.edges
    if len(table.columns) < 2:
        raise table.error("has one column, and an edge needs two; --delimiter names what separates them")
    source = table.require(reading.source_column, "--source-column") if reading.source_column else None
    target = table.require(reading.target_column, "--target-column") if reading.target_column else None
    if None in (source, target) and lists_vertices(table):
        raise table.error(
            "looks like a table of vertices, for --labels; "
            "if it has edges, pass --source-column and --target-column"
        )
    source, target = end_roles.end_columns(table, source, target, network.plain)
    table.report.facts["columns"] = {"source": table.fact(source), "target": table.fact(target)}
    return source, target


def lists_vertices(table: Table) -> bool:
    """Whether a table looks like one row for each vertex, not one for each edge."""
    if table.titles is None:
        return len(table.columns) > _MAX_UNTITLED_COLUMNS
    has_ends = table.with_role("source") or words.numbered_pair(table.titles)
    return bool(not has_ends and table.with_role("vertex") and table.with_role("class"))


def read_ends(
    network: Listing, columns: tuple[int, int], reading: Reading
) -> tuple[Sequence[Name], np.ndarray]:
    """The names, the listed vertices first, and an (m, 2) array of positions with a row for each row."""
    table = network.edges
    names, ends = table.names(columns, ("the source", "the target"), reading.decimal)
    if network.numbered:
        numbers = _within(network.numbered, table, names, ends)
        if not network.bipartite:
            ids = network.numbered[0]
            return list(ids) if len(ids) <= 2 * len(table) + _LISTED_ANYWAY else ids, numbers[
                ends
            ] - ids.start
        distinct, renumbering = factorize(numbers)
        names, ends = distinct.tolist(), renumbering[ends]
    if network.bipartite:
        table.note("is bipartite, so the ids of its second column were named b1, b2 and so on")
        return [*names, *(f"b{name}" for name in names)], ends + np.array([0, len(names)])
    if network.plain and reading.keep_apart:
        kinds = _kinds(table, columns)
        return [f"{kind}:{name}" for kind in kinds for name in names], ends + np.array([0, len(names)])
    if network.plain and end_roles.name_different_kinds(table, columns):
        remedy = "pass --keep-apart, which names them {}:ID and {}:ID".format(*_kinds(table, columns))
        if note := end_roles.shared_ids(
            table, columns, names, ends if table.good.all() else ends[table.good], remedy
        ):
            table.note(note)
    if network.vertices is None or not len(network.vertices):
        return names, ends
    return _among_listed(network, names, ends, reading)


def _kinds(table: Table, columns: tuple[int, int]) -> tuple[str, str]:
    source, target = (table.titles[column] if table.titles else "" for column in columns)
    return (source, target) if source and target and source != target else ("source", "target")


def _integer(name: Name) -> int | None:
    """Where a format's ids are numbers, 02 and +2 are 2."""
    return int(name) if _INTEGER.fullmatch(str(name)) else None


def _within(ids: tuple[range, range], table: Table, names: list[Name], ends: np.ndarray) -> np.ndarray:
    """Each name as a number. A row with an end beyond the declared ones is refused."""
    values = (name if type(name) is int and abs(name) < 2**63 else _integer(name) for name in names)
    numbers = np.fromiter((-1 if value is None else value for value in values), np.int64, len(names))
    place = f"outside the {len(ids[0]):,} by {len(ids[1]):,} matrix"
    for side, allowed in enumerate(ids):
        outside = (numbers < allowed.start) | (numbers >= allowed.stop)
        table.reject(
            outside[ends[:, side]],
            lambda row, side=side: (  # type: ignore[misc]
                f"vertex {brief(names[ends[row, side]])} is not among the file's vertices: it lies {place}"
            ),
        )
    return numbers


def _among_listed(
    network: Listing, names: list[Name], ends: np.ndarray, reading: Reading
) -> tuple[list[Name], np.ndarray]:
    ids, shown = vertex_names(network, reading)
    if network.closed and not (listed := set(ids)).issuperset(names):
        aliases = _aliases(network, ids)
        names = [n if n in listed else aliases.get(_integer(n), aliases.get(n, n)) for n in names]
    merged, positions = factorize(text_column([*ids, *names]))
    ends = positions[len(ids) :][ends]
    names = [*shown, *merged[len(ids) :].tolist()]
    if network.closed or shown != ids:
        network.edges.reject(
            (ends >= len(ids)).any(axis=1),
            lambda row: f"vertex {brief(names[ends[row].max()])} is not among the file's vertices",
        )
    return names, ends


def _aliases(network: Listing, ids: list[Name]) -> dict[Name | None, Name]:
    """What else an edge may call a listed vertex: its id's value, or a label that is its alone."""
    table = network.vertices
    assert table is not None
    column = table.find(network.named_by) if network.named_by else None
    labels = [] if column is None else list(map(to_name, texts_in(table.columns[column][table.good])))
    found: dict[Name | None, set[Name]] = {}
    for alias, vertex in [*zip(map(_integer, ids), ids, strict=True), *zip(labels, ids, strict=False)]:
        found.setdefault(alias, set()).add(vertex)
    return {alias: min(some) for alias, some in found.items() if len(some) == 1 and alias not in (None, "")}


def vertex_names(network: Listing, reading: Reading) -> tuple[list[Name], list[Name]]:
    """The id and the name of each listed vertex, in the order of the rows that stay good."""
    table = network.vertices
    assert table is not None
    distinct, codes = table.names([0], ["the vertex's id"])
    table.reject_repeats(distinct, codes[:, 0])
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
        table.report.facts["named_by"] = table.fact(column)
        return ids, names
    problem = f"not every vertex has a {table.title(column)} of its own"
    if reading.name_attribute:
        raise table.report.error(f"{problem}, so --name-attribute cannot name them")
    table.report.note(f"{problem}, so their ids name them")
    return ids, ids


def keep_good(network: Listing, reading: Reading, names: Sequence[Name], ends: np.ndarray) -> Pairs:
    """Leave out the refused rows, and the names that only they brought."""
    table = network.edges
    table.finish()
    table.report.facts["rows"] = int(np.count_nonzero(table.good))
    ends = ends if table.good.all() else ends[table.good]
    if network.bipartite or (not network.numbered and (reading.keep_apart or not table.good.all())):
        used = np.zeros(len(names), bool)
        used[ends] = True
        used[: 0 if network.vertices is None else network.vertices.good.sum()] = True
        names, ends = [names[i] for i in np.flatnonzero(used).tolist()], (np.cumsum(used) - 1)[ends]
    if not names:
        raise table.report.error("has no vertices and no edges")
    return Pairs(names, np.ascontiguousarray(ends[:, 0]), np.ascontiguousarray(ends[:, 1]), table.report)


def pairs_of(network: Listing, reading: Reading) -> Pairs:
    return keep_good(network, reading, *read_ends(network, end_columns(network, reading), reading))
