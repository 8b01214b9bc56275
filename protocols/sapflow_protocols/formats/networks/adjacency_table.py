"""A delimited table that is an adjacency matrix, as Gephi, pandas and NumPy write one."""

import numpy as np

from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.cells import to_name
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table

_LEAST_UNTITLED = 5  # a smaller square could as well be a few edges with weights and times


def is_matrix(table: Table) -> bool:
    if table.titles is None:
        return len(table) == len(table.columns) >= _LEAST_UNTITLED and table.sample(0)[0].strip("0.e+") in (
            "",
            "1",
        )
    rows = (to_name(str(cell)) for cell in table.columns[0])
    return len(table) == len(table.columns) - 1 > 1 and list(map(to_name, table.titles[1:])) == list(rows)


def read_matrix(table: Table, reading: Reading) -> Listing:
    """Zero and empty cells are no link."""
    report, count = table.report, len(table)
    report.facts["format"] = "adjacency matrix"
    report.note("read as an adjacency matrix; if it lists edges, pass --source-column and --target-column")
    names = table.exact(0) if table.titles else np.arange(count)
    matrix = np.column_stack([read_numbers(table, i, "a weight", reading) for i in table.others(())[-count:]])
    rows, columns = np.nonzero(np.nan_to_num(matrix) * table.good[:, None])
    cells = [names[rows], names[columns], matrix[rows, columns]]
    edges = Table(report, ["source", "target", "weight"], cells, table.lines[rows])
    return Listing(edges, Table(report, ["id"], [names], table.lines))
