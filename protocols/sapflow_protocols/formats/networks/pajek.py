"""Pajek networks: lists of arcs or edges, adjacency lists and matrices, and a project's partitions."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sapflow.events.errors import brief
from sapflow.tables.cells import is_number
from sapflow_protocols.formats.networks.network import MAX_DECLARED_VERTICES, Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.table import Table

_TOKEN = re.compile(r'"([^"]*)"|(\[[-0-9*, ]+\](?!\S)|\S+)')
_TIMES = re.compile(r"\[[-0-9*, ]+\]")
_RELATION = re.compile(r"[0-9]+:")
_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_FEW = 10_000

Lines = list[tuple[int, list[str]]]


def read_pajek(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "Pajek"
    vertices: dict[str, tuple[int, dict[str, Any]]] = {}
    edges: list[tuple[int, dict[str, Any]]] = []
    attribute, first_side, linked, ids = None, 0, False, range(0)
    for line, (section, *arguments), rows in _sections(data.decode(), report):
        if section == "network" and ids:
            report.note(f"holds several networks; only the first was read, up to line {line}")
            break
        if section in ("partition", "vector", "permutation", "cluster", "hierarchy"):
            attribute = " ".join(arguments) or section
        elif section == "vertices" and attribute:
            for (_, record), (_, row) in zip(vertices.values(), rows, strict=False):
                record[attribute] = row[0]
        elif section == "vertices":
            ids = _ids(line, arguments, rows, report)
            # More vertices than bytes can have neither labels nor a partition, so none needs a record.
            vertices = _vertices(line, ids, rows, report) if len(ids) <= len(data) + _FEW else {}
            first_side = int(arguments[1]) if arguments[1:] and arguments[1].isdecimal() else 0
        elif section in _EDGE_SECTIONS:
            linked = True
            edges += _edges(section, rows, first_side, len(ids), report)
    if not linked:
        raise report.error("is truncated or no network: it has no *Edges, *Arcs or *Matrix")
    table = Table.of_records(report, edges, ("source", "target"))
    if ids and not vertices:
        return Listing(table, numbered=(ids, ids))
    return Listing(table, Table.of_records(report, list(vertices.values()), ("id",)), "label", closed=True)


def _sections(text: str, report: Report) -> list[tuple[int, list[str], Lines]]:
    sections: list[tuple[int, list[str], Lines]] = []
    title: tuple[int, str] | None = None
    for number, line in enumerate(text.split("\n"), 1):
        tokens = [quoted or bare for quoted, bare in _TOKEN.findall(line)]
        if tokens and tokens[0].startswith("*"):
            sections.append((number, [tokens[0][1:].lower().partition(":")[0], *tokens[1:]], []))
        elif tokens and not tokens[0].startswith(("%", "#")):
            if not sections:
                title = title or (number, line)
                continue
            tokens = tokens[bool(_RELATION.fullmatch(tokens[0])) and len(tokens) > 1 :]
            sections[-1][2].append((number, tokens[:2] + [t for t in tokens[2:] if not _TIMES.fullmatch(t)]))
    if title:
        report.note(f"skipped line {title[0]} as a title: {brief(title[1])}")
    return sections


def _ids(line: int, arguments: list[str], rows: Lines, report: Report) -> range:
    count = arguments[0] if arguments else str(len(rows))
    if not count.isdecimal() or len(count) > 9 or int(count) > MAX_DECLARED_VERTICES:
        raise report.error(
            f"*Vertices needs a count up to {MAX_DECLARED_VERTICES:,}, not {brief(count)}", line
        )
    first = 0 if rows and rows[0][1][0] == "0" else 1
    return range(first, first + int(count))


def _vertices(line: int, ids: range, rows: Lines, report: Report) -> dict[str, Any]:
    vertices = {str(i): (line, {"id": str(i)}) for i in ids}
    for number, (key, *rest) in rows:
        key = key.lstrip("+0") or "0"
        if key not in vertices:
            report.reject(number, f"vertex {brief(key)} is not among the {len(ids)} that *Vertices declares")
        elif rest:
            # After the coordinates and the shape come pairs such as `ic Red`; networkx adds attributes so.
            words = rest[1 + next((i for i, t in enumerate(rest[1:]) if not is_number(t)), len(rest)) :]
            pairs = words[len(words) % 2 :]
            extra = dict(zip(pairs[::2], pairs[1::2], strict=True))
            vertices[key] = (number, extra | {"id": key, "label": rest[0]})
    return vertices


def _without_margins(rows: Lines, height: int, width: int, report: Report) -> Lines:
    """A matrix pasted from a spreadsheet may have its totals, or its rows' names, around it."""
    if sum(len(row) for _, row in rows) == height * width or len(rows) not in (height, height + 1):
        return rows
    if {len(row) for _, row in rows[:height]} == {width + 1}:
        if 2 * sum(_ends_in_total(row) for _, row in rows) > len(rows):
            report.note("*Matrix has an extra column, of row totals, which was left out")
            rows = [(line, row[:width]) for line, row in rows]
        elif all(row[0] == str(i) or not is_number(row[0]) for i, (_, row) in enumerate(rows, 1)):
            report.note("*Matrix has an extra column, of the rows' names, which was left out")
            rows = [(line, row[1:]) for line, row in rows]
        else:
            cause = f"*Matrix has an extra column, and it holds no totals: its rows need {width:,} cells"
            raise report.error(cause, rows[0][0])
    if len(rows) > height and all(map(_ends_in_total, zip(*(row for _, row in rows), strict=False))):
        report.note("*Matrix has an extra row, of column totals, which was left out")
        return rows[:height]
    return rows


def _ends_in_total(cells: Sequence[str]) -> bool:
    try:
        *numbers, total = map(float, cells)
    except ValueError:
        return False
    return math.isclose(sum(numbers), total, rel_tol=1e-3) or sum(map(bool, numbers)) == total


def _edges(
    section: str, rows: Lines, first_side: int, count: int, report: Report
) -> Iterator[tuple[int, dict[str, Any]]]:
    if section == "matrix":
        width = max(count - first_side, 1)
        rows = _without_margins(rows, first_side or count, width, report)
        cells = [(line, cell) for line, row in rows for cell in row]
        if len(cells) != (first_side or count) * width:
            raise report.error(
                f"is truncated or damaged: *Matrix has {len(cells):,} cells for {count:,} vertices"
            )
        for i, (line, cell) in enumerate(cells):
            if cell.strip("0.,"):
                yield line, {"source": i // width + 1, "target": first_side + i % width + 1, "weight": cell}
        return
    for line, row in rows:
        if section.endswith("list"):
            yield from ((line, {"source": row[0], "target": other.lstrip("-")}) for other in row[1:])
        else:
            drawing = len(row) > 3 and len(row) % 2 == 0 and not is_number(row[2])
            yield line, dict(zip(("source", "target", "weight"), row[:2] if drawing else row, strict=False))
