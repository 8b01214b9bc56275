"""Graph formats that are not read. Taken for delimited text, each would give some other graph."""

import re

from sapflow.tables.cells import is_number
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables.adjacency_lists import ADJACENCY_LIST

COMMENTS = rb"(?:\s*+[#%][^\n]*+)*+\s*+"
_OPENINGS = {
    "Graphviz's DOT": rb"(?:(?://[^\n]*+|/\*.*?\*/)\s*+)*+(?:strict )?(?:di)?graph\b[^\n,;]{0,100}\s*\{",
    "UCINET DL": rb"dl[\s,]+(?:n[rcm]?(?:\s*=\s*|\s+)[0-9]|format\s*[= ])",
    "DIMACS": rb"(?:c(?: [^\n]*+)?\n\s*+)*+p (?:edges?|col|sp|max|min|tw) +[0-9]+ +[0-9]+",
    "GUESS's GDF": rb"(?:node|edge)def>",
    "NetDraw's VNA": rb"\*(?:node|tie) (?:data|properties)",
    "Network Workbench's NWB": rb"\*nodes\b[^\n]*+\s*id\*int",
    "Tulip's TLP": rb"\(tlp ",
    "LEDA's format": rb"LEDA\.GRAPH",
    "graph6 or sparse6": rb">>(?:graph|sparse)6<<",
}
_BY_NETWORKX = re.compile(rb"#[^\n]*\n# GMT \w{3} \w{3} ")


def refuse_unread(head: bytes, by_shape: bool, report: Report) -> None:
    """Without `by_shape`, only a format that announces itself is refused."""
    found = [name for name, form in _OPENINGS.items() if re.match(COMMENTS + form, head, re.I | re.DOTALL)]
    if by_shape:
        if _BY_NETWORKX.match(head):
            raise report.error(ADJACENCY_LIST)
        rows = [row for line in head.decode(errors="ignore").split("\n") if (row := line.split())]
        found += [name for name, test in (("LGL", _is_lgl), ("TGF", _is_tgf)) if test(rows)]
    if found:
        raise report.error(f"is {found[0]}, which is not read; save it as GraphML or an edge list")


def _is_lgl(rows: list[list[str]]) -> bool:
    """A line `# vertex`, then a line for each neighbour, which may have a weight."""
    heads, others = [row for row in rows if row[0] == "#"], [row for row in rows if row[0] != "#"]
    if not others or rows[0][0] != "#" or any(len(row) != 2 for row in heads[:-1] or heads):
        return False
    if any(len(row) > 2 or re.search("[,;|]", row[0]) or not all(map(is_number, row[1:])) for row in others):
        return False
    if 2 * sum(len(row) == 1 for row in others) >= len(others):
        return True
    names, neighbours = {row[-1] for row in heads}, {row[0] for row in others}
    return len(heads) > 1 and (bool(names & neighbours) or all(map(is_number, names)))


def _is_tgf(rows: list[list[str]]) -> bool:
    """A line for each vertex, a line with only `#`, then the edges."""
    if ["#"] not in rows or rows[0][0].startswith("#"):
        return False
    at = rows.index(["#"])
    ids, edges = {row[0] for row in rows[:at]}, rows[at + 1 :][:100]
    return len(ids) == at and bool(edges) and all(len(row) > 1 and set(row[:2]) <= ids for row in edges)
