"""GraphML and GEXF of any version, in one pass of expat, which knows each element's line."""

import math
from typing import Any
from xml.parsers import expat

from sapflow.events.errors import brief
from sapflow.events.values import as_time
from sapflow.tables.cells import is_number
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.table import Table

_FORMATS = {"graphml": "GraphML", "gexf": "GEXF"}
_OWN_ATTRIBUTES = {"node": ("id", "label", "labels"), "edge": ("source", "target", "weight", "label")}
_ENDED_EARLY = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)


def read_markup(data: bytes, reading: Reading, report: Report) -> Listing:
    document = _Document(report)
    body = data.lstrip()
    document.skipped_lines = data.count(b"\n", 0, len(data) - len(body))
    try:
        document.parser.Parse(body, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        problem = "the XML is truncated" if cause in _ENDED_EARLY else f"is not valid XML: {cause}"
        raise report.error(problem, error.lineno + document.skipped_lines) from None
    _unite_weights([record for _, record in document.records["edge"]])
    edges = Table.of_records(report, document.records["edge"], ("source", "target"))
    return Listing(edges, Table.of_records(report, document.records["node"], ("id",)))


def _unite_weights(edges: list[dict[str, Any]]) -> None:
    """Some edges may have their weight in the element, and others in an attribute titled "Weight"."""
    if any("weight" in edge for edge in edges):
        for edge in edges:
            if "weight" not in edge and "Weight" in edge:
                edge["weight"] = edge.pop("Weight")


def _moment(attributes: dict[str, str], keys: tuple[str, ...], default: float) -> float:
    text = next((attributes[key] for key in keys if key in attributes), "")
    try:
        return float(text) if is_number(text) else as_time(text)
    except ValueError:
        return default


class _Document:
    """Gathers nodes and edges. GraphML's keys and GEXF's attributes both give a title and a default."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.skipped_lines = 0
        self.records: dict[str, list[tuple[int, dict[str, Any]]]] = {"node": [], "edge": []}
        self.titles: dict[tuple[str, str], str] = {}
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self.open: list[tuple[str, dict[str, Any]]] = []
        self.tags: list[str] = []
        self.spells: list[dict[str, tuple[float, float]]] = []  # of the open elements' dynamic values
        self.kinds: tuple[str, ...] = ()  # what the latest declaration applies to
        self.key = ""
        self.text: list[str] = []
        self.caption_start = 0
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self.text.append
        self.parser.EntityDeclHandler = self._refuse_entity

    @property
    def line(self) -> int:
        return self.parser.CurrentLineNumber + self.skipped_lines

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self.report.error(
            f"declares the XML entity {brief(name)}; entities are not expanded", self.line
        )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if "format" not in self.report.facts:
            if (root := tag.rpartition(":")[2].lower()) not in _FORMATS:
                raise self.report.error(f"is markup that begins with {brief(tag)}, not GraphML or GEXF")
            self.report.facts["format"] = _FORMATS[root]
        self.tags.append(tag := tag.rpartition(":")[2])
        if tag in self.records:
            self.spells.append({})
            inline = {key: attributes[key] for key in _OWN_ATTRIBUTES[tag] if key in attributes}
            self.open.append((tag, self.defaults[tag] | inline))
            self.records[tag].append((self.line, self.open[-1][1]))
        elif tag == "hyperedge":
            self.report.reject(self.line, "a hyperedge is not a link between two vertices")
        elif tag == "attvalue":
            self._set_if_latest(attributes)
        elif tag == "NodeLabel":
            self.caption_start = len(self.text)
        elif tag in ("data", "default"):
            self.key = attributes.get("key", self.key)
            self.text.clear()
        elif tag in ("key", "attributes", "attribute"):
            self._declare(tag, attributes)

    def _declare(self, tag: str, attributes: dict[str, str]) -> None:
        if tag != "attribute":
            scope = attributes.get("for", attributes.get("class", "all"))
            self.kinds = tuple(kind for kind in self.records if scope in (kind, "all"))
        self.key = attributes.get("id", "")
        title = attributes.get("attr.name", attributes.get("title", self.key))
        if tag == "attribute" and self.key == "weight" == title.lower():  # GEXF's own dynamic weight
            title = self.key
        for kind in self.kinds:
            clashes = title in (("id",) if kind == "node" else ("source", "target"))
            self.titles[kind, self.key] = f"{title} attribute" if clashes else title

    def _end(self, tag: str) -> None:
        tag = self.tags.pop()
        if tag in self.records:
            self.open.pop()
            self.spells.pop()
        elif tag == "data" and self.tags[-1] in self.records:  # a port or a nested graph has data of its own
            self._set(self.key, "".join(self.text))
        elif (
            tag == "NodeLabel" and self.open and (caption := "".join(self.text[self.caption_start :]).strip())
        ):
            self.open[-1][1].setdefault("label", caption)  # yEd keeps it among the drawing instructions
        elif tag == "default":
            for kind in self.kinds:
                self.defaults[kind][self.titles.get((kind, self.key), self.key)] = "".join(self.text)

    def _set_if_latest(self, attributes: dict[str, str]) -> None:
        key = attributes.get("for", attributes.get("id", ""))
        start = _moment(attributes, ("start", "startopen", "timestamp"), -math.inf)
        spell = start, _moment(attributes, ("end", "endopen"), math.inf)
        if self.open and spell >= self.spells[-1].get(key, spell):
            self.spells[-1][key] = spell
            self._set(key, attributes.get("value", ""))

    def _set(self, key: str, value: str) -> None:
        if self.open:
            kind, record = self.open[-1]
            record[self.titles.get((kind, key), key)] = value
