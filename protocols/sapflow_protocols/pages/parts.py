"""What a report is made of, as plain data. A terminal prints the same tables."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """`remarks` stand under it. The last column of one with `prose` holds sentences."""

    title: str
    header: list[str]
    rows: list[list[str]]
    remarks: Sequence[str] = ()
    prose: bool = False
    folded: bool = False


class Series(NamedTuple):
    """A line, or a point if there is one value. A bound is dashed, in the colour of `bound_of`.

    The points of a curve are not marked.
    """

    name: str
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None
    bound_of: str | None = None
    is_curve: bool = False


class Chart(NamedTuple):
    """With `dates`, x is in seconds since 1970. With a `top`, y is shown from 0 to that."""

    title: str
    caption: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    dates: bool = False
    top: float | None = None


class Picture(NamedTuple):
    title: str
    caption: str
    png: bytes
