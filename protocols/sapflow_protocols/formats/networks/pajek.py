"""Pajek networks: lists of arcs or edges, adjacency lists and matrices, and a project's partitions."""

import re
from collections.abc import Iterator
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.formats.networks.network import MAX_DECLARED_VERTICES, Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.cells import is_number
from sapflow_protocols.formats.tables.table import Table

_TOKEN = re.compile(r'"([^"]*)"|(\S+)')
_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")

Lines = list[tuple[int, list[str]]]


def read_pajek(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "Pajek"
    vertices: dict[str, tuple[int, dict[str, Any]]] = {}
    edges: list[tuple[int, dict[str, Any]]] = []
    attribute, first_side, linked = None, 0, False
    for line, (section, *arguments), rows in _sections(data.decode()):
        if section == "network" and vertices:
            report.note(f"holds several networks; only the first was read, up to line {line}")
            break
        if section in ("partition", "vector", "permutation", "cluster", "hierarchy"):
            attribute = " ".join(arguments) or section
        elif section == "vertices" and attribute:
            for (_, record), (_, row) in zip(vertices.values(), rows, strict=False):
                record[attribute] = row[0]
        elif section == "vertices":
            vertices = _vertices(line, arguments, rows, report)
            first_side = int(arguments[1]) if arguments[1:] and arguments[1].isdecimal() else 0
        elif section in _EDGE_SECTIONS:
            linked = True
            edges += _edges(section, rows, first_side, len(vertices), report)
    if not linked:
        raise report.error("is truncated or no network: it has no *Edges, *Arcs or *Matrix")
    listed = Table.of_records(report, list(vertices.values()), ("id",))
    return Listing(Table.of_records(report, edges, ("source", "target")), listed, "label", closed=True)


def _sections(text: str) -> list[tuple[int, list[str], Lines]]:
    sections: list[tuple[int, list[str], Lines]] = []
    for number, line in enumerate(text.split("\n"), 1):
        tokens = [quoted or bare for quoted, bare in _TOKEN.findall(line)]
        if tokens and tokens[0].startswith("*"):
            sections.append((number, [tokens[0][1:].lower(), *tokens[1:]], []))
        elif tokens and sections and not tokens[0].startswith(("%", "#")):
            sections[-1][2].append((number, tokens))
    return sections


def _vertices(line: int, arguments: list[str], rows: Lines, report: Report) -> dict[str, Any]:
    count = arguments[0] if arguments else str(len(rows))
    if not count.isdecimal() or len(count) > 9 or int(count) > MAX_DECLARED_VERTICES:
        raise report.error(
            f"*Vertices needs a count up to {MAX_DECLARED_VERTICES:,}, not {brief(count)}", line
        )
    first = 0 if rows and rows[0][1][0] == "0" else 1
    vertices = {str(i): (line, {"id": str(i)}) for i in range(first, first + int(count))}
    for number, (key, *rest) in rows:
        if key not in vertices:
            report.reject(number, f"vertex {brief(key)} is not among the {count} that *Vertices declares")
        elif rest:
            # After the coordinates and the shape come pairs such as `ic Red`; networkx adds attributes so.
            words = rest[1 + next((i for i, t in enumerate(rest[1:]) if not is_number(t)), len(rest)) :]
            pairs = words[len(words) % 2 :]
            extra = dict(zip(pairs[::2], pairs[1::2], strict=True))
            vertices[key] = (number, extra | {"id": key, "label": rest[0]})
    return vertices


def _edges(
    section: str, rows: Lines, first_side: int, count: int, report: Report
) -> Iterator[tuple[int, dict[str, Any]]]:
    if section == "matrix":
        cells = [(line, cell) for line, row in rows for cell in row]
        width = max(count - first_side, 1)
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
