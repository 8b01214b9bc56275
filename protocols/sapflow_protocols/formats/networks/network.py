"""What every graph format is read into."""

from typing import NamedTuple

from sapflow_protocols.formats.tables.table import Table

MAX_DECLARED_VERTICES = 20_000_000
"""A few bytes can declare any number of vertices, so that number has a limit of its own."""


class Listing(NamedTuple):
    """Where there is a table of vertices, its first column holds the ids that the edges use.

    `named_by` is the attribute that names the vertices, if each has its own. `closed` formats allow no
    edge to a vertex that they do not list. In a `bipartite` one, each side counts its ids from 1.
    `numbered` has the ids that each end may take, where the file only declares how many there are.
    In a `plain` table, no format says which columns are the ends.
    """

    edges: Table
    vertices: Table | None = None
    named_by: str | None = None
    closed: bool = False
    bipartite: bool = False
    numbered: tuple[range, range] | None = None
    plain: bool = False
