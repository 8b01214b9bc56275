"""GML. networkx's reader refuses repeated edges, repeated labels and all but ASCII; real files have them."""

import html
import re
from collections.abc import Iterator
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.table import Table

_TOKEN = re.compile(r'"[^"]*"|#[^\n]*|[\[\]\n"]|[^\s\[\]"]+')
_REFERENCE = re.compile(r"&#?\w{1,10};")


def read_gml(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "GML"
    found: dict[str, list[tuple[int, dict[str, Any]]]] = {"node": [], "edge": []}
    open_lists: list[dict[str, Any]] = [{}]
    key = None
    for line, token in _tokens(data.decode(), report):
        if key is None and token == "]" and len(open_lists) > 1:
            open_lists.pop()
        elif token == "]" or (key is None and token[0] in '["'):
            raise report.error(f"is not valid GML: unexpected {brief(token)}", line)
        elif key is None:
            key = token
        elif token == "[":
            open_lists.append({})
            if len(open_lists) == 3 and key.lower() in found:
                found[key.lower()].append((line, open_lists[-1]))
            key = None
        else:
            open_lists[-1][key] = _REFERENCE.sub(lambda match: html.unescape(match[0]), token.strip('"'))
            key = None
    if len(open_lists) > 1:
        raise report.error("the GML is truncated: a [ never closes")
    edges = Table.of_records(report, found["edge"], ("source", "target"))
    return Listing(edges, Table.of_records(report, found["node"], ("id",)), "label", closed=True)


def _tokens(text: str, report: Report) -> Iterator[tuple[int, str]]:
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == '"':
            raise report.error("the GML is truncated: a quote never closes", line)
        if token[0] not in "#\n":
            yield line, token
        line += token.count("\n")
