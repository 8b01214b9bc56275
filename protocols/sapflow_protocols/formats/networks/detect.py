"""Tell a file's format from its content, whatever its name."""

import dataclasses
import re

from sapflow_protocols.formats.networks import gml, markup, matrix_market, node_link, pajek
from sapflow_protocols.formats.networks.adjacency_table import read_matrix
from sapflow_protocols.formats.networks.dict_list import read_dict_list
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.networks.unread import COMMENTS, refuse_unread
from sapflow_protocols.formats.opening import encoding_of
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.detect import read_table, text_if_any

_FORMATS = (
    (rb"\s*%+\s*MatrixMarket", matrix_market.read_matrix_market),
    (rb"\s*<(?:[?!]|(?:\w+:)?(?:graphml|gexf|html)\b)", markup.read_markup),
    (rb'\s*(?:\{\s*(?:["}]|$)|\[\s*[\[{\]])', node_link.read_node_link),
    (COMMENTS + rb"\*(?:network|vertices)\b", pajek.read_pajek),
    (rb"(?:[^\n]*+\n)+?[ \t]*\*vertices[ \t]+[0-9]", pajek.read_pajek),
    (COMMENTS + rb'(?:\w++\s++(?:"[^"]*+"|[\d.]++)\s++){0,9}graph\s*\[', gml.read_gml),
    (COMMENTS + rb"""[^\n{"]+[ \t,;]\{(?:'[^\n]*)?\}[ \t]*(?:\n|$)""", read_dict_list),
)
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding=["'](?!utf)([\w.-]+)""", re.IGNORECASE)


def read_network(data: bytes, kind: str, reading: Reading, report: Report) -> Listing:
    if not reading.encoding and (declared := _XML_ENCODING.match(data)) and encoding_of(data) == "cp1252":
        reading = dataclasses.replace(reading, encoding=declared[1].decode())
    text = text_if_any(data, reading, report)
    head, guess = (text or b"")[: 1 << 16], kind != "labels" and not reading.source_column
    if text is not None:
        refuse_unread(head, guess, report)
        for pattern, read in _FORMATS:
            if re.match(pattern, head, re.IGNORECASE):
                return read(text, reading, report)
    table = read_table(data, text, kind, reading, report)
    if guess and (matrix := read_matrix(table, reading)):
        return matrix
    konect_bipartite = bool(re.match(rb"%\s*bip\b", head))
    return Listing(table, bipartite=konect_bipartite, plain=not konect_bipartite)
