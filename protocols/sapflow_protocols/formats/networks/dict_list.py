"""networkx's edge list, whose rows end in a Python dict: `a b {'weight': 2.0}`."""

import ast
import functools
import re
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.rows import SPACES, comment_test, split_rows
from sapflow_protocols.formats.tables.table import Table

_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_MAX_DICT_LENGTH = 10_000


def read_dict_list(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "networkx edge list"
    is_comment = comment_test(reading.comments)
    records = []
    for number, line in enumerate(data.decode().split("\n"), 1):
        if not line.strip() or is_comment(line):
            continue
        ends, brace, rest = line.partition("{")
        pair, attributes = _pair(ends, reading), _attributes(brace + rest.strip() or "{}")
        if len(pair) != 2:
            report.reject(number, f"expected two vertices, not {brief(ends.strip())}")
        elif attributes is None:
            report.reject(number, f"cannot read the attributes {brief(brace + rest)}")
        else:
            records.append((number, attributes | {"source": pair[0], "target": pair[1]}))
    return Listing(Table.of_records(report, records, ("source", "target")))


def _pair(ends: str, reading: Reading) -> list[str]:
    """The delimiter is whatever stands before the dict."""
    last = ends.rstrip(" ")[-1:]
    delimiter = reading.separator or (last if last in (",", ";", "\t") else SPACES)
    rows = split_rows([ends.rstrip(" ").removesuffix(delimiter)], delimiter, lambda line: False)
    return next((cells for _, cells in rows if cells), [])


@functools.lru_cache(maxsize=4096)
def _attributes(text: str) -> dict[str, Any] | None:
    if len(text) > _MAX_DICT_LENGTH:
        return None
    try:
        value = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else None
