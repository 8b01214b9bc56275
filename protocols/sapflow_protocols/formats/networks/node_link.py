"""Node-link JSON, as networkx, D3, Cytoscape and graphology write it. A row's "line" is its position."""

import json
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.table import Table

Records = list[tuple[int, dict[str, Any]]]


def read_node_link(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "node-link JSON"
    document = _decode(data, report)
    elements = document.get("elements") if isinstance(document, dict) else document
    if isinstance(elements, list) and any(isinstance(e, dict) and "data" in e for e in elements):
        document = _grouped(elements) or document
    if isinstance(document, list):
        return Listing(Table.of_records(report, _records(document, ("source", "target"), report)), plain=True)
    for wrapper in ("elements", "graph"):
        if "nodes" not in document and isinstance(document.get(wrapper), dict):
            document = document[wrapper]
    nodes, links = document.get("nodes", []), document.get("links", document.get("edges"))
    if links is None and isinstance(document.get("adjacency"), list) and isinstance(nodes, list):
        links = _from_adjacency(nodes, document["adjacency"])
    if isinstance(nodes, dict):
        nodes = [(node if isinstance(node, dict) else {}) | {"id": key} for key, node in nodes.items()]
    if not isinstance(nodes, list) or not isinstance(links, list):
        if document and all(isinstance(others, list | dict) for others in document.values()) and not nodes:
            raise report.error('is JSON without a list of "links" or "edges"; adjacency lists are not read')
        raise report.error('is JSON without a list of "links" or "edges"')
    own = {key for node in nodes if isinstance(node, dict) for key in node}
    vertices, edges = _records(nodes, ("id",), report), _records(links, ("source", "target"), report)
    named_by = _identify(vertices, edges, own)
    return Listing(Table.of_records(report, edges), Table.of_records(report, vertices, ("id",)), named_by)


def _decode(data: bytes, report: Report) -> Any:
    try:
        # Numbers stay text, so that a name keeps its spelling and no integer is too long.
        return json.loads(data, parse_int=str, parse_float=str, parse_constant=str, strict=False)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            cause = "holds several JSON values; an event log is read by `sapflow replay LOG`"
        elif error.msg.startswith("Unterminated") or not error.doc.rstrip().endswith(("}", "]")):
            cause = "the JSON is truncated"
        else:
            cause = f"is truncated or not valid JSON: {error.msg}"
        raise report.error(cause, error.lineno) from None
    except RecursionError:
        raise report.error("the JSON is nested too deeply") from None


def _grouped(elements: list[Any]) -> dict[str, list[Any]] | None:
    """Cytoscape's flat list of nodes and edges, in which "group" may be left out."""
    groups: dict[str, list[Any]] = {"nodes": [], "edges": []}
    for element in elements:
        data = element.get("data") if isinstance(element, dict) else None
        if not isinstance(data, dict) or "source" in element or not data.keys() & {"id", "source"}:
            return None
        group = element.pop("group", None) or ("edges" if {"source", "target"} <= data.keys() else "nodes")
        groups["nodes" if group == "nodes" else "edges"].append(element)
    return groups


def _records(items: list[Any], keys: tuple[str, ...], report: Report) -> Records:
    records = []
    for position, item in enumerate(items, 1):
        if isinstance(item, list):
            item = dict(zip((*keys, "attributes"), item, strict=False))
            if isinstance(item.get("attributes"), str):
                item["weight"] = item.pop("attributes")
        elif isinstance(item, str) and len(keys) == 1:
            item = {"id": item}
        if not isinstance(item, dict):
            report.reject(position, f"item {position} must be an object, not {brief(item)}")
            continue
        for nested in ("data", "attributes", "properties", "metadata"):
            if isinstance(item.get(nested), dict):
                item = item.pop(nested) | item
        for key in keys:
            if isinstance(item.get(key), dict):  # D3 puts the node itself in place of its id
                item[key] = item[key].get("id", item[key].get("index"))
        records.append((position, item))
    return records


def _from_adjacency(nodes: list[Any], adjacency: list[Any]) -> list[dict[str, Any]]:
    return [
        other | {"source": node.get("id"), "target": other.get("id")}
        for node, row in zip(nodes, adjacency, strict=False)
        if isinstance(node, dict) and isinstance(row, list)
        for other in row
        if isinstance(other, dict)
    ]


def _identify(vertices: Records, edges: Records, own: set[str]) -> str | None:
    """Put under "id" what the links call each node. If that is its position, return what names it.

    Where several keys fit, one of the nodes' `own` outranks one from among their attributes.
    """
    ends = {str(edge[end]) for _, edge in edges for end in ("source", "target", "from", "to") if end in edge}
    keys = [key for key in ("id", "key", "name", "label") if any(key in node for _, node in vertices)]
    matches = {key: len(ends & {str(node.get(key)) for _, node in vertices}) for key in keys}
    best = max(keys, key=lambda key: (matches[key], key in own), default=None)
    by_position = best is None or len(ends & {str(position - 1) for position, _ in vertices}) > matches[best]
    for position, node in vertices:
        if (by_position or best != "id") and "id" in node:
            node["id attribute"] = node["id"]
        node["id"] = position - 1 if by_position else node.get(str(best))
    if not by_position or not keys:
        return None
    return "id attribute" if keys[0] == "id" else keys[0]
