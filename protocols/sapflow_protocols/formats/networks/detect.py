"""Tell a file's format from its content, whatever its name."""

import re

from sapflow_protocols.formats.networks import gml, markup, matrix_market, node_link, pajek
from sapflow_protocols.formats.networks.adjacency_table import is_matrix, read_matrix
from sapflow_protocols.formats.networks.dict_list import read_dict_list
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.delimited import read_table

_COMMENTS = rb"(?:\s*+[#%][^\n]*+)*+\s*+"
_FORMATS = (
    (rb"\s*%+\s*MatrixMarket", matrix_market.read_matrix_market),
    (rb"\s*<(?:[?!]|(?:\w+:)?(?:graphml|gexf|html)\b)", markup.read_markup),
    (rb'\s*(?:\{\s*(?:["}]|$)|\[\s*[\[{\]])', node_link.read_node_link),
    (_COMMENTS + rb"\*(?:network|vertices)\b", pajek.read_pajek),
    (_COMMENTS + rb'(?:\w++\s++(?:"[^"]*+"|[\d.]++)\s++){0,9}graph\s*\[', gml.read_gml),
    (_COMMENTS + rb"""[^\n{"]+[ \t,;]\{(?:'[^\n]*)?\}[ \t]*(?:\n|$)""", read_dict_list),
)


def read_network(data: bytes, kind: str, reading: Reading, report: Report) -> Listing:
    head = data[: 1 << 16]
    for pattern, read in _FORMATS:
        if re.match(pattern, head, re.IGNORECASE):
            return read(data, reading, report)
    if re.match(rb"\s*(?:strict )?(?:di)?graph\b[^\n,;]{0,100}\{", head):
        raise report.error("is Graphviz's DOT, which is not read; save it as GraphML or an edge list")
    table = read_table(data, kind, reading, report)
    if kind != "labels" and not reading.source_column and is_matrix(table):
        return read_matrix(table, reading)
    konect_bipartite = bool(re.match(rb"%\s*bip\b", head))
    return Listing(table, bipartite=konect_bipartite)
